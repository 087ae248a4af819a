"""From inputs of any kind to embeddings, with a model's backbone."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from igre.backbones.spec import BackboneSpec
from igre.data.dataset import Embeddings, Images, Unreadable, joined
from igre.errors import UnreadableError
from igre.learning.rows import ClassRows, LocalRows
from igre.storage.model import Model
from igre.types import Array

Parts: TypeAlias = list[Images | Embeddings]


@dataclass(frozen=True)
class Material:
    """A lesson's readable inputs, embedded."""

    rows: ClassRows
    backbone: BackboneSpec | None
    unreadable: list[Unreadable]
    notes: list[str]


Prepare: TypeAlias = Callable[[Model, Parts], Material]


def embed(model: Model, parts: Parts) -> Embeddings:
    """The embeddings of all readable inputs."""
    embedded = [embed_part(model, part) for part in parts]
    unreadable = [one for part in embedded for one in part.unreadable]
    if unreadable and not any(len(part.values) for part in embedded):
        raise unreadable_error(unreadable)
    spec = model.backbone.origin(embedded)
    return joined(embedded, spec.to_dict() if spec else None)


def unreadable_error(unreadable: list[Unreadable], remedy: str = "") -> UnreadableError:
    """The error for inputs that may not be skipped."""
    listed = "".join(f"\n  {one.input}: {one.error}" for one in unreadable)
    message = f"These inputs cannot be used, so nothing was done.{remedy}{listed}"
    return UnreadableError(message, [(one.input, one.error) for one in unreadable])


def prepare_here(model: Model, parts: Parts) -> Material:
    """Embed a lesson in this process."""
    embedded: Parts = [embed_part(model, part) for part in parts]
    if not any(part.labels for part in embedded):
        return no_material(model, embedded)
    data = embed(model, embedded)
    spec = BackboneSpec.from_dict(data.backbone) if data.backbone else None
    return Material(LocalRows.of(data.values, data.labels or []), spec, data.unreadable, data.notes)


def no_material(model: Model, parts: Parts) -> Material:
    """The material of parts that hold nothing to teach."""
    width = model.learner.scaling.width if model.learner.scaling else 1
    unreadable = [one for part in parts for one in part.unreadable]
    notes = [note for part in parts for note in part.notes]
    return Material(LocalRows(np.empty((0, width)), {}), None, unreadable, notes)


def embed_part(model: Model, part: Images | Embeddings) -> Embeddings:
    """The embeddings of one part's readable inputs, which may be none."""
    if isinstance(part, Embeddings):
        return part
    if not part.sources:  # which needs no backbone
        return Embeddings(np.empty((0, 0)), unreadable=part.unreadable, notes=part.notes)
    return model.backbone.embedder(model.progress).embed(part, model.progress)


def failures(parts: Parts, unreadable: list[Unreadable]) -> dict[str, str]:
    """The errors that arose in embedding the parts, by input.

    What the parts left out beforehand does not count, since a list may give that file too.
    """
    before = Counter(one for part in parts for one in part.unreadable)
    return {one.input: one.error for one in Counter(unreadable) - before}


def is_readable(parts: Parts, unreadable: list[Unreadable]) -> Array:
    """For each labelled input, whether it is not among those that could not be read."""
    bad = failures(parts, unreadable)
    flags = [
        not (bad and isinstance(part, Images) and part.name(row) in bad)
        for part in parts
        for row in range(len(part.labels or []))
    ]
    return np.array(flags, bool)
