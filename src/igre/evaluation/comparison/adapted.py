"""A benchmark's embeddings from a backbone that is adapted to the first task."""

from collections.abc import Collection
from dataclasses import replace

from igre.backbones import retention
from igre.backbones.spec import BackboneSpec
from igre.data.dataset import Embeddings, Images
from igre.embedding import Material, Parts
from igre.evaluation.comparison.scenario import split_classes
from igre.learning.rows import LocalRows
from igre.lesson import adapting
from igre.results import Adaptation
from igre.storage.model import Model


def check_adaptable(model: Model, sides: list[Parts], base: int, tasks: int, seed: int) -> None:
    """Refuse, before any work, training and test data that cannot be run so."""
    labels = [label for part in sides[0] for label in part.labels or []]
    first = set(split_classes(labels, base, tasks, seed)[0])
    lesson = Images(labels=[label for label in labels if label in first])
    given = [part for side in sides for part in side if isinstance(part, Embeddings)]
    adapting.check(model, [lesson, *given])


def adapted_data(
    model: Model, sides: list[Parts], frozen: list[Embeddings], first: Collection[str], seed: int
) -> tuple[list[Embeddings], Adaptation]:
    """The training and test embeddings after adapting to the training photos of `first`.

    `frozen` are the embeddings of `sides`, and remain the answer if the change is not kept.
    """
    sources = [adapting.readable(side, x.unreadable) for side, x in zip(sides, frozen, strict=True)]
    train, labels = frozen[0], frozen[0].labels or []
    rows = [row for row, label in enumerate(labels) if label in first]
    lesson = LocalRows.of(train.values[rows], [labels[row] for row in rows])
    material = Material(lesson, BackboneSpec.from_dict(train.backbone or {}), [], [])
    adapted = adapting.adapt(model, [sources[0][row] for row in rows], material, seed)
    spec = adapted.material.backbone
    if not (spec and adapted.outcome.kept):
        return frozen, adapted.outcome
    try:
        values = [adapting.embed(model, spec, side) for side in sources]
    finally:
        retention.discard(spec)
    data = [
        replace(x, values=new, backbone=spec.to_dict())
        for x, new in zip(frozen, values, strict=True)
    ]
    return data, adapted.outcome
