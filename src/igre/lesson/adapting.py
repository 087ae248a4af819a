"""Adapting the backbone to a first lesson, if held-out scenes show a gain (docs/adapting.md)."""

import math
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
from igre.embedding import Material, Parts, is_readable, unreadable_error
from igre.errors import BackboneError, DataError, SettingsError
from igre.learning.learner import Learner
from igre.learning.recipe import Recipe
from igre.learning.records import LEAST_SCENES
from igre.learning.rows import LocalRows
from igre.learning.tuned import Split
from igre.results import Adaptation
from igre.storage.model import Model
from igre.system.devices import choose_device
from igre.system.extras import require
from igre.system.threads import ahead
from igre.types import Array, Arrays

LEAST_IN_CLASS, LEAST_IN_ALL = 8, 100
MOST_TUNED = 2000
"""The photos that the tuning sees, which bounds its time and its memory."""
_DEVIATIONS = 1.28  # a change that does nothing gains this much in one lesson of ten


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
        outcome = _judged(*(_recognised(one, split, spec.early_width) for one in (rows, after)))
    finally:
        if not (outcome and outcome.kept):
            retention.discard(spec)
    if outcome.kept:
        material = replace(material, rows=after, backbone=spec)
    return Adapted(material, outcome, split, rows.values)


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
        np.stack([rows.values[own].mean(axis=0) for own in chosen]),
        choose_device(model.backbone.device),
        TuningSettings(),
        seed,
        model.progress,
    )


def _recognised(rows: LocalRows, split: Split, early_width: int) -> Array:
    """For each held-out scene, whether a model that is taught the other photos gets it right."""
    learner = Learner(Recipe.of("factor", None, {"calibrate": False}, 0))
    learner.early_width = early_width
    learner.learn(LocalRows(rows.values, {x: r[~split.held[r]] for x, r in rows.by_label.items()}))
    labels = np.empty(len(rows.values), object)
    for label, own in rows.by_label.items():
        labels[own] = label
    return np.asarray(learner.predict(rows.values[split.tested]) == labels[split.tested])


def _judged(before: Array, after: Array) -> Adaptation:
    """A sign test on the scenes that only one of the two backbones gets right."""
    mended, spoiled = int((after & ~before).sum()), int((before & ~after).sum())
    kept = mended - spoiled > _DEVIATIONS * math.sqrt(mended + spoiled)
    return Adaptation(kept, len(before), int(before.sum()), int(after.sum()))
