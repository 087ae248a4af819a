"""All of the backbones that needs PyTorch."""
