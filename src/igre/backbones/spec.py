"""What identifies a backbone: its name, its weights and its preprocessing."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import PureWindowsPath
from typing import Any, Self

import numpy as np

from igre.backbones.adaptation import DIGITS, digest_of
from igre.backbones.builtin import BUILT_IN, MEAN, SIZE, STD, BuiltIn
from igre.backbones.probe import Probe, agree
from igre.errors import BackboneError
from igre.types import Arrays

DEFAULT_BACKBONE = "base"
CALLABLE, FOLDER = "callable:", "folder:"
OTHER_FUNCTION = (
    "The backbone function is not the one that the model was taught with: it embeds igre's probe "
    "pictures differently. Give the original function, or start a new model."
)


@dataclass(frozen=True)
class BackboneSpec:
    """A backbone as a model file records it. An embeddings file may give the name alone."""

    name: str
    """`base`, `small`, timm's `architecture.tag`, `folder:` and the start of the digest, or
    `callable:` and a function's name."""
    digest: str | None = None
    """The SHA-256 of the weights file."""
    revision: str | None = None
    """The Hugging Face commit that the weights came from."""
    size: int | None = None
    """The side of the square that the whole picture is resized to, with a bicubic filter."""
    mean: list[float] | None = None
    std: list[float] | None = None
    probe: Probe | None = None
    """What a function makes of fixed pictures."""
    adaptation: str | None = None
    """The digest of `changes`."""
    changes: Arrays | None = field(default=None, compare=False, repr=False)
    """What adapting did to the weights. A model file has them, and an embeddings file has not."""
    place: str | None = field(default=None, compare=False)
    """The folder that a file gave as the name. It is never written again."""

    def __hash__(self) -> int:
        return hash((self.name, self.digest))

    @classmethod
    def from_dict(cls, fields: dict[str, Any], changes: Arrays | None = None) -> Self:
        """The spec that a file records."""
        try:
            spec = cls(**fields, changes=changes or None, place=None)
            if not isinstance(spec.name, str) or (
                spec.digest and not 0 < int(spec.size or 0) <= 2048
            ):
                raise ValueError("bad name or size")
            if spec.probe is not None and np.array(spec.probe, float).ndim != 2:
                raise ValueError("bad probe")
            if spec.adaptation is not None and not (
                spec.is_adaptable and re.fullmatch(f"[0-9a-f]{{{DIGITS}}}", spec.adaptation)
            ):
                raise ValueError("bad adaptation")
            if changes and digest_of(changes) != spec.adaptation:
                raise ValueError("the changes are not those of its adaptation")
            if is_path(spec.name):
                return replace(spec, name=folder_name(spec.digest), place=spec.name)
        except (TypeError, ValueError) as error:
            raise BackboneError(
                f"The file's record of its backbone is damaged: {error}."
            ) from error
        return spec

    @classmethod
    def of_built_in(cls, name: str) -> Self:
        """The spec of one of `BUILT_IN`."""
        pinned = BUILT_IN[name]
        return cls(name, pinned.digest, pinned.revision, SIZE, list(MEAN), list(STD))

    def adapted(self, changes: Arrays | None) -> Self:
        """The backbone with these changes to its original weights, or with none."""
        return replace(self, adaptation=digest_of(changes) if changes else None, changes=changes)

    @property
    def is_adaptable(self) -> bool:
        """Whether it is `base` or `small`."""
        return bool(self.early_blocks and self.built_in)

    @property
    def early_blocks(self) -> tuple[int, ...]:
        """The blocks whose mean patch token follows the class token in the embedding."""
        return BUILT_IN[self.name].early_blocks if self.name in BUILT_IN else ()

    @property
    def early_width(self) -> int:
        """How many of the embedding's last dimensions come from early blocks."""
        return len(self.early_blocks) * BUILT_IN[self.name].width if self.early_blocks else 0

    @property
    def key(self) -> str:
        """Equal for two backbones exactly when their weights files and preprocessing are."""
        identity = json.dumps([self.digest, self.size, self.mean, self.std])
        return hashlib.sha256(identity.encode()).hexdigest()[:24]

    @property
    def built_in(self) -> BuiltIn | None:
        """The built-in backbone with these weights and this preprocessing, under any name."""
        same = (one for name, one in BUILT_IN.items() if self.of_built_in(name).key == self.key)
        return next(same, None)

    def check_same(self, other: "BackboneSpec") -> None:
        """Refuse embeddings from `other` in a model that was taught with this backbone."""
        if self._matches(other):
            return
        if self.name.startswith(CALLABLE) and other.name.startswith(CALLABLE):
            raise BackboneError(OTHER_FUNCTION)
        if self.name == other.name and self.adaptation != other.adaptation:
            first, second = (
                f"adaptation {x.adaptation}" if x.adaptation else "not adapted"
                for x in (self, other)
            )
            raise BackboneError(
                f"The two backbones are adapted differently ({first}; {second}), so their "
                "embeddings cannot be mixed nor their models merged. Teach the photos to one "
                "model or to copies of it, or embed them with `igre embed --model MODEL`."
            )
        if self.name != other.name:
            raise BackboneError(
                f"The model was taught with the backbone {self.name}, not {other.name}, and their "
                "embeddings cannot be mixed. Leave --backbone out, make embeddings with "
                "`igre embed --model MODEL`, or start a new model."
            )
        what = "weights" if self.digest != other.digest else "preprocessing"
        raise BackboneError(
            f"The {what} of {self.name} changed since the model was taught, which would spoil its "
            "answers. Give --backbone a folder that holds the original."
        )

    def _matches(self, other: "BackboneSpec") -> bool:
        if self.adaptation != other.adaptation:
            return False
        if self.digest and other.digest:
            return (self.key, self.early_blocks) == (other.key, other.early_blocks)
        if self.probe and other.probe:
            return agree(self.probe, other.probe)
        for kind in (CALLABLE, FOLDER):  # such a name says nothing of what is computed
            if self.name.startswith(kind):
                return other.name.startswith(kind)
        short, full = sorted((self.name, other.name), key=len)
        return short in (full, full.partition(".")[0])  # timm lets the tag be left out

    def to_dict(self) -> dict[str, Any]:
        """The spec as a file records it, which says nothing of this machine."""
        fields = asdict(replace(self, changes=None))
        del fields["place"], fields["changes"]
        for key in ("probe", "adaptation"):
            if fields[key] is None:
                del fields[key]
        return fields


def is_path(name: str) -> bool:
    """Whether a name is spelt as a path, on any system."""
    return name.startswith(".") or bool(PureWindowsPath(name).root)


def folder_name(digest: str | None) -> str:
    """What a backbone from a folder is called. Its path would tell of its owner's machine."""
    return FOLDER + (digest or "unknown")[:8]
