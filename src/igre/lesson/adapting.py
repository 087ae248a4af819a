"""Adapting the backbone to a first lesson, if held-out scenes show a gain (docs/adapting.md)."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from igre.backbones import retention, store
from igre.backbones.embedder import open_backbone
from igre.backbones.spec import BackboneSpec
from igre.data.dataset import Images, Unreadable
from igre.data.images import ImageSource, read_pixels
from igre.editing.parts import PART_DIGITS, numbers_of
from igre.embedding import Material, Parts, is_readable, unreadable_error
from igre.errors import BackboneError, DataError, SettingsError
from igre.learning.records import LEAST_SCENES
from igre.learning.rows import LocalRows
from igre.learning.tuned import Split
from igre.lesson.verdict import verdict
from igre.results import Adaptation
from igre.storage.model import Model, photos_of
from igre.system.devices import choose_device
from igre.system.extras import require
from igre.system.threads import ahead
from igre.types import Array, Arrays

LEAST_IN_CLASS, LEAST_IN_ALL = 8, 100
MOST_TUNED = 2000
"""The photos that the tuning sees, which bounds its time and its memory."""


class Adapted(NamedTuple):
    """A lesson after the attempt to adapt to it."""

    material: Material
    """From the adapted backbone if the change is kept, and otherwise as it was."""
    outcome: Adaptation
    split: Split
    frozen: Array
    """The embeddings from before, in which a wrong label still shows."""


def check(model: Model, parts: Parts) -> None:
    """Refuse, before any work, a lesson that the backbone cannot be adapted to."""
    if model.backbone.settled:
        raise SettingsError(
            "Only a model's first lesson can adapt the backbone, since the classes that it has "
            "would no longer fit. Leave --adapt out, or teach all the photos to a new model."
        )
    if not all(isinstance(part, Images) for part in parts):
        raise DataError("Adapting needs the photos, not their embeddings. Or leave --adapt out.")
    if not model.backbone.is_adaptable():
        raise BackboneError(
            "Only the backbones base and small can be adapted. Choose one, or leave --adapt out."
        )
    require("torch", "Adapting the backbone")
    counts = Counter(label for part in parts for label in part.labels or [])
    _check_size(counts, LEAST_IN_CLASS, LEAST_IN_ALL, "photos")


def adapt(model: Model, sources: list[ImageSource], material: Material, seed: int) -> Adapted:
    """Tune the backbone that made `material` of these photos. The model is not changed."""
    rows, frozen = material.rows, material.backbone
    if not (isinstance(rows, LocalRows) and rows.counts and frozen):
        raise unreadable_error(material.unreadable)
    split = Split.of(rows)
    _check_size(split.scenes, LEAST_SCENES, LEAST_IN_ALL // 2, "distinct scenes")
    spec = frozen.adapted(_tuned(model, frozen, sources, rows, split, seed))
    outcome = None
    try:
        after = with_values(rows, embed(model, spec, sources))
        outcome = verdict(rows, after, split, spec.early_width)
    finally:
        if not (outcome and outcome.kept):
            retention.discard(spec)
    if outcome.kept:
        material = replace(material, rows=after, backbone=spec)
    return Adapted(material, outcome, split, rows.values)


def tuning_id(spec: BackboneSpec | None) -> str:
    """The id under which the history keeps the fingerprints of the photos that tuned a backbone.

    The log marks it as a part that was taken out, so they outlast the classes that they were in.
    """
    return (spec.adaptation if spec and spec.adaptation else "0")[:PART_DIGITS]


def memorised(model: Model, places: Arrays, prints: Array) -> Arrays:
    """For each class of a later lesson that has such photos, the mask of their rows."""
    if not model.backbone.is_adapted:
        return {}
    tuned = photos_of(model).within(numbers_of([tuning_id(model.backbone.recorded)]))
    found = np.asarray(np.isin(prints, tuned.pairs[:, 0]).any(axis=1))
    return {label: found[own] for label, own in places.items() if found[own].any()}


def with_values(rows: LocalRows, values: Array) -> LocalRows:
    """The same photos, as another backbone embeds them."""
    return LocalRows(values, {label: own.tolist() for label, own in rows.by_label.items()})


def readable(parts: Parts, unreadable: list[Unreadable]) -> list[ImageSource]:
    """The photo behind each embedding that the parts gave."""
    given = [one for part in parts if isinstance(part, Images) for one in part.sources]
    return [given[row] for row in np.flatnonzero(is_readable(parts, unreadable))]


def embed(model: Model, spec: BackboneSpec, sources: list[ImageSource]) -> Array:
    """Embed photos that have been read before, with a backbone that is not yet the model's."""
    choice = model.backbone
    embedder = open_backbone(spec, choice.device, choice.precision, model.progress)
    embedded = embedder.embed(Images(sources), model.progress)
    if embedded.unreadable:
        raise unreadable_error(embedded.unreadable, " They changed during the lesson.")
    return embedded.values


def _check_size(counts: Mapping[str, int], in_class: int, in_all: int, unit: str) -> None:
    enough = [count for count in counts.values() if count >= in_class]
    if len(enough) < 2 or sum(enough) < in_all:
        raise DataError(
            f"The lesson is too small to adapt to. That needs two or more classes of at least "
            f"{in_class} {unit} each, with {in_all} between them. It has {len(enough)} of that "
            f"size, with {sum(enough)}. Add {unit}, or leave --adapt out."
        )


def _tuned(
    model: Model,
    spec: BackboneSpec,
    sources: list[ImageSource],
    rows: LocalRows,
    split: Split,
    seed: int,
) -> Arrays:
    """The changes that the photos outside the held-out scenes ask for."""
    from igre.backbones.torch.network import Network
    from igre.backbones.torch.tuning import TuningSettings, tune

    rng, most = np.random.default_rng(seed), max(MOST_TUNED // len(split.scenes), 2)
    classes = [rows.by_label[label] for label in split.scenes]
    chosen = [rng.permutation(own[~split.held[own]])[:most] for own in classes]
    return tune(
        Network(spec, store.config_of(spec), store.weights_of(spec, model.progress)),
        ahead(lambda row: read_pixels(sources[row], spec.size or 0), [*np.concatenate(chosen)]),
        np.repeat(np.arange(len(chosen)), list(map(len, chosen))),
        choose_device(model.backbone.device),
        TuningSettings(),
        seed,
        model.progress,
    )
