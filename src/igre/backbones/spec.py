"""What identifies a backbone: its name, its weights and its preprocessing."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from igre.errors import BackboneError

DEFAULT_BACKBONE = "vit_small_patch14_dinov2.lvd142m"
CALLABLE = "callable:"
CONFIG, WEIGHTS = "config.json", "model.safetensors"


@dataclass(frozen=True)
class BackboneSpec:
    """A backbone as a model file records it. An embeddings file may give the name alone."""

    name: str
    """timm's `architecture.tag`, an absolute folder, or `callable:` and a function's name."""
    digest: str | None = None
    """The SHA-256 of the weights file."""
    revision: str | None = None
    """The Hugging Face commit that the weights came from."""
    size: int | None = None
    """The side of the square that the whole picture is resized to, with a bicubic filter."""
    mean: list[float] | None = None
    std: list[float] | None = None

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """The spec that a file records."""
        try:
            spec = cls(**fields)
            if not isinstance(spec.name, str) or (
                spec.digest and not 0 < int(spec.size or 0) <= 2048
            ):
                raise ValueError("bad name or size")
        except (TypeError, ValueError) as error:
            raise BackboneError(
                f"The file's record of its backbone is damaged: {error}."
            ) from error
        return spec

    @property
    def key(self) -> str:
        """Equal for two backbones exactly when they give the same embeddings."""
        identity = json.dumps([self.digest, self.size, self.mean, self.std])
        return hashlib.sha256(identity.encode()).hexdigest()[:24]

    def check_same(self, other: "BackboneSpec") -> None:
        """Refuse embeddings from `other` in a model that was taught with this backbone."""
        if self._matches(other):
            return
        if self.name != other.name:
            raise BackboneError(
                f"The model was taught with the backbone {self.name}, not {other.name}, and their "
                "embeddings cannot be mixed. Use the model's backbone, or start a new model."
            )
        what = "weights" if self.digest != other.digest else "preprocessing"
        raise BackboneError(
            f"The {what} of {self.name} changed since the model was taught, which would spoil its "
            "answers. Give --backbone a folder that holds the original."
        )

    def _matches(self, other: "BackboneSpec") -> bool:
        if self.digest and other.digest:
            return self.key == other.key
        if self.name.startswith(CALLABLE):  # a function's name says nothing of what it computes
            return other.name.startswith(CALLABLE)
        short, full = sorted((self.name, other.name), key=len)
        return short in (full, full.partition(".")[0])  # timm lets the tag be left out

    def to_dict(self) -> dict[str, Any]:
        """The spec as a file records it."""
        return asdict(self)


def file_digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
