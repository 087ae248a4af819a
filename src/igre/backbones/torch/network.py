"""A cached backbone as a PyTorch module, on a CPU or a GPU."""

import json
from typing import Any

import numpy as np
import timm
import torch
from timm.models.vision_transformer import Block, VisionTransformer

from igre.backbones.spec import CONFIG, WEIGHTS, BackboneSpec, file_digest
from igre.backbones.store import folder_of
from igre.errors import BackboneError
from igre.types import Array


class Network(torch.nn.Module):
    """From uint8 pixels (batch, size, size, 3) to embeddings (batch, d)."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        folder = folder_of(spec)
        if file_digest(folder / WEIGHTS) != spec.digest:
            raise BackboneError(f"The cached weights of {spec.name} are damaged. Delete {folder}.")
        try:
            fixed = json.loads((folder / CONFIG).read_bytes())["pretrained_cfg"].get(
                "fixed_input_size"
            )
            self.body: Any = timm.create_model(
                f"local-dir:{folder}",
                pretrained=True,
                num_classes=0,
                img_size=spec.size if fixed else None,
            )
        except Exception as error:  # timm raises whatever the architecture's own code raises
            raise BackboneError(f"timm cannot build the backbone {spec.name}: {error}") from error
        if type(self.body) is VisionTransformer and self.body.global_pool == "token":
            blocks: Any = self.body.blocks
            if type(blocks[-1]) is Block:
                blocks[-1] = _ClassTokenBlock(blocks[-1])
        self.register_buffer("mean", 255 * torch.tensor(spec.mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(spec.std).view(3, 1, 1))
        self.eval().requires_grad_(False)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Normalise and embed."""
        images = (pixels.to(self.mean.dtype).permute(0, 3, 1, 2) - self.mean) / self.std
        embeddings: torch.Tensor = self.body(images)
        return embeddings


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

    def __init__(self, spec: BackboneSpec, device: str, half: bool) -> None:
        self.device = torch.device(device)
        self.network = Network(spec).to(self.device)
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
