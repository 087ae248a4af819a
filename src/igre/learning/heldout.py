"""Cross-fitting: scoring some of a lesson's images with a model that has not seen them."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from igre.heads.confidence import GAP_POWER, Evidence
from igre.heads.decider import Decider
from igre.learning.scaling import Scaling
from igre.types import Array

MOST_FOLDS = 5
_MOST_HELD = 40  # for each class and lesson
_RIVALS = 128  # an image meets only its class's nearest classes, so the cost is linear in classes


def folds(embeddings: Array, known: int, scaling: Scaling) -> list[Array]:
    """The rows to hold out in each fold, for a class that already has `known` images."""
    count = len(embeddings)
    rng = np.random.default_rng(count)
    held = rng.permutation(count)[:_MOST_HELD]
    if count <= known:  # the class as it stands is model enough
        return [held]
    if count + known < 2:
        return []
    needed = math.ceil(len(held) / math.ceil(count / MOST_FOLDS))
    if needed == 1:  # there are no folds to keep twins within
        return [held]
    scenes = rng.permutation(len(held))[_scenes(scaling.apply(embeddings[held]))]
    return np.array_split(held[np.argsort(scenes, kind="stable")], needed)


def _scenes(embeddings: Array) -> Array:
    """For each embedding, the first row that is its twin, which may be itself.

    People take several shots of one scene. An image whose twin stays in the fit is too easy a
    test, so twins are held out together. Twins are half as far apart, squared, as the usual pair.
    """
    offsets = embeddings - embeddings.mean(axis=0)
    norms = np.einsum("nd,nd->n", offsets, offsets)
    distances = norms[:, None] + norms - 2 * offsets @ offsets.T
    return np.asarray((distances <= norms.mean()).argmax(axis=0))


@dataclass(frozen=True)
class Exam:
    """How one class's held-out images fared."""

    evidence: Evidence = field(default_factory=Evidence)
    mistaken_for: Counter[str] = field(default_factory=Counter)
    runners_up: list[tuple[str, float]] = field(default_factory=list)
    """For each image, the best other class and the distance to it."""

    def __add__(self, other: "Exam") -> "Exam":
        return Exam(
            self.evidence + other.evidence,
            self.mistaken_for + other.mistaken_for,
            self.runners_up + other.runners_up,
        )


class Examiner:
    """Scores the images that one fold held out, with the decider that was built without them."""

    def __init__(self, decider: Decider, rivals: dict[str, list[str]] | None) -> None:
        self._decider, self._rivals = decider, rivals
        self._rows = {label: row for row, label in enumerate(decider.labels)}

    def examine(self, label: str, embeddings: Array) -> Exam:
        """The exam for held-out embeddings of the class `label`."""
        names = self._decider.labels if self._rivals is None else self._rivals[label]
        rows, truth = np.array([self._rows[name] for name in names]), names.index(label)
        scores = self._decider.head.scores(embeddings, None if self._rivals is None else rows)
        anchors = self._decider.anchors
        # The finished class also has the held-out images. Its scores will be less noisy than
        # these, and so deserve a little more trust.
        kept = anchors.counts[rows[truth]]
        scores *= ((1 + 5 / (kept + len(embeddings))) / (1 + 5 / kept)) ** (1 / GAP_POWER)
        nearest = anchors.distances(embeddings, rows[scores.argmax(axis=1)])
        evidence = Evidence.of(scores, truth, nearest)
        if len(names) == 1:
            return Exam(evidence)
        mistakes = Counter(names[best] for best in scores.argmax(axis=1) if best != truth)
        scores[:, truth] = -np.inf
        others = scores.argmax(axis=1)
        # Only a class that takes most of the images can be a look-alike.
        usual = int(np.bincount(others).argmax())
        near = embeddings[others == usual]
        distances = anchors.distances(near, np.full(len(near), rows[usual]))
        return Exam(evidence, mistakes, [(names[usual], float(one)) for one in distances])


def nearest_classes(
    labels: list[str], means: Array, wanted: Collection[str]
) -> dict[str, list[str]] | None:
    """For each class in `wanted`, itself and its nearest classes; None if that would be all."""
    if len(labels) <= _RIVALS:
        return None
    rows = [row for row, label in enumerate(labels) if label in wanted]
    halves = np.einsum("cd,cd->c", means, means) / 2
    rivals = {}
    for start in range(0, len(rows), 256):
        chosen = rows[start : start + 256]
        distances = halves - means[chosen] @ means.T
        distances[np.arange(len(chosen)), chosen] = -np.inf
        for row, nearest in zip(
            chosen, np.argpartition(distances, _RIVALS)[:, :_RIVALS], strict=True
        ):
            rivals[labels[row]] = [labels[index] for index in np.sort(nearest)]
    return rivals
