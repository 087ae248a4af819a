"""A backbone as a PyTorch module, on a CPU or a GPU."""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from timm.models.vision_transformer import Block, VisionTransformer

from igre.backbones.adaptation import changed_weights
from igre.backbones.spec import BackboneSpec
from igre.errors import BackboneError
from igre.types import Array


class Network(torch.nn.Module):
    """From uint8 pixels (batch, size, size, 3) to embeddings (batch, d)."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, spec: BackboneSpec, config: dict[str, Any], weights: Path) -> None:
        super().__init__()
        settings = config["pretrained_cfg"] | {"file": str(weights), "source": None}
        arguments = config.get("model_args", {}) | {"num_classes": 0}
        if settings.get("fixed_input_size"):
            arguments["img_size"] = spec.size
        try:
            self.body: Any = timm.create_model(
                config["architecture"], pretrained=True, pretrained_cfg=settings, **arguments
            )
        except Exception as error:  # timm raises whatever the architecture's own code raises
            raise BackboneError(f"timm cannot build the backbone {spec.name}: {error}") from error
        if not runs_at(self.body, spec.size or 0):
            raise BackboneError(
                f"The backbone {spec.name} cannot run at {spec.size} px. Give --backbone a folder "
                "whose config.json has an input_size that suits it."
            )
        if spec.changes:
            own = {name: values.numpy() for name, values in self.body.state_dict().items()}
            for name, values in changed_weights(own, spec.changes):
                own[name][:] = values  # which the network shares
        self.early_blocks = [number - 1 for number in spec.early_blocks]
        if type(self.body) is VisionTransformer and self.body.global_pool == "token":
            blocks: Any = self.body.blocks
            if type(blocks[-1]) is Block:
                blocks[-1] = _ClassTokenBlock(blocks[-1])
        self.register_buffer("mean", 255 * torch.tensor(spec.mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(spec.std).view(3, 1, 1))
        self.eval().requires_grad_(False)

    def normalised(self, pixels: torch.Tensor) -> torch.Tensor:
        """The pictures as timm takes them."""
        return (pixels.to(self.mean.dtype).permute(0, 3, 1, 2) - self.mean) / self.std

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Normalise and embed."""
        images = self.normalised(pixels)
        if not self.early_blocks:
            embeddings: torch.Tensor = self.body(images)
            return embeddings
        last, early = self.body.forward_intermediates(
            images, self.early_blocks, norm=True, output_fmt="NLC"
        )
        parts = [last[:, 0], *(patches.mean(dim=1) for patches in early)]
        return torch.cat([torch.nn.functional.normalize(part) for part in parts], dim=1)


def runs_at(network: torch.nn.Module, size: int) -> bool:
    """Whether a network on the CPU takes pictures of this size. It is left in evaluation mode."""
    try:
        with torch.no_grad():
            network.eval()(torch.zeros(1, 3, size, size))
    except (AssertionError, RuntimeError, ValueError):
        return False
    return True


class _ClassTokenBlock(torch.nn.Module):
    """A transformer's last block, less the work on tokens that the embedding does not use."""

    def __init__(self, block: Block) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: torch.Tensor) -> Any:
        block = self.block
        first = tokens[:, :1] + block.ls1(block.attn(block.norm1(tokens))[:, :1])
        return first + block.ls2(block.mlp(block.norm2(first)))


class TorchRunner:
    """Embeds batches of pixels with PyTorch."""

    def __init__(self, network: Network, device: str, half: bool) -> None:
        self.device = torch.device(device)
        self.network = network.to(self.device)
        self.half = half

    def __call__(self, pixels: list[Array]) -> Array:
        """Embeddings of shape (len(pixels), d)."""
        batch = torch.from_numpy(np.stack(pixels)).to(self.device)
        with torch.inference_mode():
            with torch.autocast(self.device.type, torch.float16, enabled=self.half):
                embeddings = self.network(batch)
            if self.half and not embeddings.isfinite().all():  # some networks overflow float16
                embeddings = self.network(batch)
        return np.asarray(embeddings.float().cpu().numpy())
