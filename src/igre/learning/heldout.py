"""Cross-fitting: scoring some of a lesson's images with a model that has not seen them."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from igre.heads.confidence import GAP_POWER, MOST_HELD, Evidence
from igre.heads.decider import Decider
from igre.learning.records import LEAST_SCENES
from igre.learning.scenes import linked, squared_distances
from igre.types import Array

MOST_FOLDS = 5
_SAMPLE = 64  # the images of a class among which scenes are looked for
_RIVALS = 128  # an image meets only its class's nearest classes, so the cost is linear in classes


class Fold(NamedTuple):
    """Rows of one class."""

    tested: Array
    """One image of each of some scenes."""
    removed: Array
    """Every image of those scenes."""


class Survey(NamedTuple):
    """A class's images in a lesson, scene by scene."""

    scenes: int
    folds: list[Fold]


def survey(scaled: Array, reach: float, known: float) -> Survey:
    """Count the scenes and choose the folds, for a class that already has `known` scenes."""
    count = len(scaled)
    rng = np.random.default_rng(count)
    sample = rng.permutation(count)[:_SAMPLE]
    distances = squared_distances(scaled[sample], scaled[sample])
    firsts = linked(distances <= reach)
    leaders, sizes = np.unique(firsts, return_counts=True)
    # An image outside the sample is a new scene as often as one inside it was alone.
    scenes = len(leaders) + round((count - len(sample)) * np.sum(sizes == 1) / len(sample))
    if scenes + known < 2:
        return Survey(scenes, [])
    held = leaders[:MOST_HELD]
    if scenes <= known:  # the class as it stands is model enough
        return Survey(scenes, [Fold(sample[held], np.arange(count))])
    scene_of = np.full(count, -1)
    if len(leaders) < len(sample) < count:
        to_sample = squared_distances(scaled, scaled[sample])
        scene_of = np.where(to_sample.min(axis=1) <= reach, firsts[to_sample.argmin(axis=1)], -1)
    scene_of[sample] = firsts
    # Shots of one subject, half as far apart as the usual pair, also stay in one fold.
    among = distances[np.ix_(held, held)]
    subjects = rng.permutation(len(held))[(among <= among.mean() / 2).argmax(axis=0)]
    needed = math.ceil(len(held) / math.ceil(scenes / MOST_FOLDS))
    if np.isin(scene_of, held).all():  # one fold would leave nothing of the class
        needed = max(needed, 2)
    parts = np.array_split(held[np.argsort(subjects, kind="stable")], needed)
    return Survey(scenes, [Fold(sample[x], np.flatnonzero(np.isin(scene_of, x))) for x in parts])


def survey_without(left_out: Array, scaled: Array, reach: float, known: float) -> Survey:
    """The same, for a class with rows that may be taught but not examined.

    They are taken to hold as many scenes, for their number, as the others.
    """
    if not len(rows := np.flatnonzero(~left_out)):
        return Survey(len(scaled), [])
    scenes, folds = survey(scaled[rows], reach, known + left_out.sum())
    folds = [Fold(rows[fold.tested], rows[fold.removed]) for fold in folds]
    return Survey(round(scenes * len(scaled) / len(rows)), folds)


@dataclass(frozen=True)
class Exam:
    """How one class's held-out images fared."""

    evidence: Evidence = field(default_factory=Evidence)
    mistaken_for: Counter[str] = field(default_factory=Counter)
    runners_up: list[tuple[str, float]] = field(default_factory=list)
    """For each image, the best other class and the distance to it."""

    def shares(self) -> dict[str, float]:
        """The share of the scenes that each of the strongest rivals won, if there were enough."""
        held = self.evidence.contested
        rivals = self.mistaken_for.most_common(3) if held >= LEAST_SCENES else []
        return {label: round(count / held, 2) for label, count in rivals if count >= held / 20}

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
        scores, _, nearest, margins = self._decider.assess(embeddings, rows)
        anchors = self._decider.anchors
        # The finished class also has the held-out images. Its scores will be less noisy than
        # these, and so deserve a little more trust.
        kept = anchors.scenes[rows[truth]]
        scores *= ((1 + 5 / (kept + len(embeddings))) / (1 + 5 / kept)) ** (1 / GAP_POWER)
        evidence = Evidence.of(scores, truth, nearest, margins)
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
