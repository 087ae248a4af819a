"""Keeping a model to one backbone, whatever mix of images and embeddings it is given."""

import os
from typing import Any

from igre.backbones import store
from igre.backbones.builtin import BUILT_IN
from igre.backbones.embedder import BackboneFunction, Embedder, open_backbone, open_function
from igre.backbones.folders import is_folder
from igre.backbones.spec import CALLABLE, DEFAULT_BACKBONE, OTHER_FUNCTION, BackboneSpec
from igre.data.dataset import Embeddings
from igre.errors import BackboneError
from igre.types import Progress, silent

Asked = str | os.PathLike[str] | BackboneFunction | None
_DETAILS = ("digest", "probe", "changes")


class BackboneChoice:
    """What a model records of its backbone, and what the user asks for now.

    Nothing is downloaded or loaded until there is an image to embed.
    """

    def __init__(self, asked: Asked, device: str, precision: str) -> None:
        self.asked = os.fspath(asked) if isinstance(asked, os.PathLike) else asked
        self.device, self.precision = device, precision
        self.recorded: BackboneSpec | None = None
        self.settled = False
        """Whether the model has been taught, so that the default backbone is no longer on offer."""
        self._embedder: Embedder | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A running backbone cannot be copied or sent to another process, so a copy reopens it."""
        return vars(self) | {"_embedder": None}

    def embedder(self, progress: Progress) -> Embedder:
        """The backbone, ready to run."""
        adaptation = self.recorded and self.recorded.adaptation
        if self._embedder and self._embedder.spec.adaptation != adaptation:  # adapted since
            self._embedder = None
        if self._embedder is None and callable(self.asked):
            self._embedder = open_function(self.asked)
        elif self._embedder is None:
            spec = self.cached(progress)
            self._embedder = open_backbone(spec, self.device, self.precision, progress)
        self.check(self._embedder.spec)
        if self.recorded and self.recorded.probe and not self._embedder.spec.probe:
            self._embedder = None
            raise BackboneError(OTHER_FUNCTION)
        return self._embedder

    def cached(self, progress: Progress = silent) -> BackboneSpec:
        """The full spec of the backbone, which is not a function."""
        recorded = self.recorded
        if recorded and recorded.adaptation and not recorded.changes:
            raise BackboneError(
                "The model was taught from the embeddings of an adapted model, which alone has "
                "that backbone. To read images, merge this model into that one."
            )
        if isinstance(self.asked, str) and (recorded is None or self.asked != recorded.name):
            if not is_folder(self.asked):  # refuse another name without downloading it
                self.check(BackboneSpec(self.asked))
            spec = store.find(self.asked, progress)
            if recorded and spec.key == recorded.key:  # the right weights, under any name
                return recorded
            self.check(spec)
            return spec
        if callable(self.asked) or (recorded and recorded.name.startswith(CALLABLE)):
            raise BackboneError(
                "The model's backbone is a Python function, which igre can neither find nor copy. "
                "Give embeddings, or use Classifier.load(path, backbone=function)."
            )
        if recorded is None and self.settled:
            raise BackboneError(
                "The model was taught from embeddings and names no backbone, so it cannot read "
                "images. Give embeddings, or name the backbone that made them with --backbone."
            )
        if recorded:
            return store.recover(recorded, progress)
        return store.find_named(DEFAULT_BACKBONE)

    @property
    def is_adapted(self) -> bool:
        """Whether the backbone has learned from the first lesson, which no forgetting undoes."""
        return bool(self.recorded and self.recorded.adaptation)

    def is_adaptable(self) -> bool:
        """Whether the backbone is `base` or `small`, as published. Nothing is downloaded."""
        if callable(self.asked) or self.is_adapted:
            return False
        name = self.asked or (self.recorded.name if self.recorded else DEFAULT_BACKBONE)
        return (name in BUILT_IN or is_folder(name)) and self.cached().is_adaptable

    def check(self, spec: BackboneSpec) -> None:
        """Refuse a backbone other than the model's."""
        if self.recorded:
            self.recorded.check_same(spec)

    def origin(self, parts: list[Embeddings]) -> BackboneSpec | None:
        """The one backbone behind the model, the user's choice and these embeddings."""
        specs = [BackboneSpec.from_dict(part.backbone) for part in parts if part.backbone]
        specs = [store.noted(spec) for spec in specs]
        names = [spec.name for spec in (self.recorded, *specs) if spec]
        if callable(self.asked):
            specs.append(self.embedder(silent).spec)
        elif self.asked and self.asked not in names:
            specs.append(self.cached())
        return self.joined_with(*specs)

    def joined_with(self, *specs: BackboneSpec | None) -> BackboneSpec | None:
        """The fullest record among the model's backbone and these, which must all be the same."""
        best = self.recorded
        for spec in filter(None, specs):
            if best:
                best.check_same(spec)
            if not best or any(getattr(spec, x) and not getattr(best, x) for x in _DETAILS):
                best = spec
        return best
