"""The backbones that need no PyTorch: DINOv2, at pinned revisions of timm's weights."""

from dataclasses import dataclass, replace
from typing import Any

SIZE, MEAN, STD = 224, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class BuiltIn:
    """Where a backbone's weights are published, and how its embedding is made from them."""

    architecture: str
    revision: str
    digest: str
    width: int
    """Of one token."""
    early_blocks: tuple[int, ...] = (4, 8)
    """The blocks, counted from 1, whose mean patch token follows the class token."""

    @property
    def repository(self) -> str:
        """Its name on Hugging Face."""
        return f"timm/{self.architecture}.lvd142m"

    @property
    def config(self) -> dict[str, Any]:
        """What timm needs to build it."""
        settings = {"input_size": [3, SIZE, SIZE], "fixed_input_size": True, "num_classes": 0}
        return {
            "architecture": self.architecture,
            "pretrained_cfg": settings | {"mean": list(MEAN), "std": list(STD)},
        }


_BASE = BuiltIn(
    "vit_base_patch14_dinov2",
    revision="4685c99dabffe5affac90bd99dbffd25801ae58d",
    digest="55cbb5d887b336d430e649c277b85a1429e724871f9d02ac16203235886d8c7b",
    width=768,
)
_SMALL = BuiltIn(
    "vit_small_patch14_dinov2",
    revision="4610ca143709d58a633b6397a74412c2c3842454",
    digest="04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
    width=384,
)
BUILT_IN = {
    "base": _BASE,
    "small": _SMALL,
    "vit_small_patch14_dinov2.lvd142m": replace(_SMALL, early_blocks=()),
}
