"""One lesson for a generator, with its cross-fitting. Nothing that is passed in is changed."""

import copy
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from igre.errors import DivergenceError
from igre.generators.noise import SharedNoise
from igre.generators.protocol import Describable, Generator, Separable
from igre.generators.scatter import Scatter
from igre.generators.summary import Summary
from igre.heads.decider import Decider, from_likelihood
from igre.heads.whitening import Whitener
from igre.learning.heldout import Exam, Examiner, Survey, nearest_classes, survey, survey_without
from igre.learning.rows import ClassRows
from igre.learning.scaling import Scaling
from igre.types import Array, Progress

Build: TypeAlias = Callable[[Generator, Mapping[str, float]], Decider]
"""Trains a replay head for a generator whose classes have this many scenes."""

_WORTH_AN_EXAM = 3  # scenes that a known class is given; fewer cannot show a wrong name
_SMALL_SHARE = 0.2  # of a model's images: a lesson this small hardly moves the shared noise


@dataclass(frozen=True)
class Plan:
    """What a worker needs to know to treat one class. It is small, so it travels well."""

    scaling: Scaling
    known: dict[str, float]
    """The scenes that each class already has."""
    reaches: dict[str, float]
    calibrate: bool
    unfair: Mapping[str, Survey | Array]
    """The classes with photos that tuned the backbone, which are too easy to be examined.

    Each has the mask of those rows or, in the lesson that tuned it, its scenes and folds.
    """

    def split(self, label: str, embeddings: Array) -> tuple[Array, Survey]:
        """The scaled embeddings, with their scenes and folds."""
        scaled, known = self.scaling.apply(embeddings), self.known.get(label, 0)
        if (found := self.unfair.get(label)) is None:
            found = survey(scaled, self.reaches[label], known)
        elif not isinstance(found, Survey):
            found = survey_without(found, scaled, self.reaches[label], known)
        if not self.calibrate or (known and found.scenes < _WORTH_AN_EXAM):
            return scaled, Survey(found.scenes, [])
        return scaled, found


class Taught(NamedTuple):
    """A generator after a lesson, and what the lesson showed of each class."""

    generator: Generator
    surveys: dict[str, Survey]
    examiners: list[Examiner]
    summaries: dict[str, Summary]
    """Of the lesson's own images, if the generator keeps its classes apart."""

    def exams(self, rows: ClassRows, scaling: Scaling, progress: Progress) -> dict[str, Exam]:
        """How each class's held-out scenes fare."""
        if not self.examiners:
            return {label: Exam() for label in rows.counts}
        work = partial(_examine, scaling, self.surveys, self.examiners)
        return rows.map(work, "Checking held-out images", progress)


def teach_summaries(
    generator: Separable,
    rows: ClassRows,
    plan: Plan,
    early: int,
    scatter: Scatter | None,
    build: Build | None,
    progress: Progress,
) -> Taught:
    """Works from summaries alone. `build` is None for the `bayes` head."""
    studied = rows.map(partial(_summarise, plan, generator.rank), "Summarising classes", progress)
    surveys = {label: found for label, (found, _) in studied.items()}

    def taught_with(fold: int) -> Separable:
        chosen = {x: each[fold if fold < len(each) else 0] for x, (_, each) in studied.items()}
        result = copy.deepcopy(generator)
        result.absorb({label: summary for label, summary in chosen.items() if summary})
        return result

    def whitener(source: Separable) -> Whitener:
        return Whitener(SharedNoise(list(source.summaries.values()), early, scatter))

    taught, examiners = taught_with(0), []
    if folds := max(len(one.folds) for one in surveys.values()):
        means = np.stack([one.mean for one in taught.summaries.values()])
        rivals = nearest_classes(taught.labels, means, studied)
        votes = sum(one.votes for one in generator.summaries.values())
        is_small = not build and sum(rows.counts.values()) < _SMALL_SHARE * votes
        unmoved = whitener(generator) if is_small else None
        for fold in range(folds):
            trial, scenes = taught_with(fold + 1), _scenes(plan, surveys, fold)
            if build:
                decider = build(trial, scenes)
            else:
                decider = from_likelihood(
                    trial.summaries, scenes, early, unmoved or whitener(trial)
                )
            examiners.append(Examiner(decider, rivals))
    whole = {label: each[0] for label, (_, each) in studied.items() if each[0]}
    return Taught(taught, surveys, examiners, whole)


def teach_rows(
    generator: Generator,
    rows: ClassRows,
    plan: Plan,
    without_images: list[str],
    attributes: Mapping[str, Array] | None,
    build: Build,
    seed: list[int],
    progress: Progress,
) -> Taught:
    """Works through the protocol: one copy learns the lesson, and one more for each fold."""
    split = rows.map(plan.split, "Gathering embeddings", progress)
    surveys = {label: found for label, (_, found) in split.items()}
    empty = {label: np.empty((0, plan.scaling.width), np.float32) for label in without_images}

    def taught_with(lesson: dict[str, Array], progress: Progress) -> Generator:
        result = copy.deepcopy(generator)
        if attributes and isinstance(result, Describable):
            result.learn(lesson | empty, np.random.default_rng(seed), progress, attributes)
        elif lesson:
            result.learn(lesson, np.random.default_rng(seed), progress)
        return result

    taught = taught_with({label: scaled for label, (scaled, _) in split.items()}, progress)
    if not all(np.isfinite(array).all() for array in taught.state().values()):
        raise DivergenceError("The generator's numbers are not finite, so the model is unchanged.")
    examiners = []
    for fold in range(max((len(one.folds) for one in surveys.values()), default=0)):
        kept = {
            label: np.delete(scaled, folds[fold].removed if fold < len(folds) else [], axis=0)
            for label, (scaled, (_, folds)) in split.items()
        }
        trial = taught_with(
            {label: scaled for label, scaled in kept.items() if len(scaled)},
            lambda _, done, total: progress("Training without the held-out images", done, total),
        )
        decider = build(trial, dict.fromkeys(trial.labels, 0) | _scenes(plan, surveys, fold))
        rivals = nearest_classes(decider.labels, decider.anchors.means, split)
        examiners.append(Examiner(decider, rivals))
    return Taught(taught, surveys, examiners, {})


def _scenes(plan: Plan, surveys: dict[str, Survey], fold: int) -> dict[str, float]:
    """The scenes that each class has without those of one fold."""
    return plan.known | {
        label: plan.known.get(label, 0)
        + scenes
        - (len(folds[fold].tested) if fold < len(folds) else 0)
        for label, (scenes, folds) in surveys.items()
    }


def _summarise(
    plan: Plan, rank: int | None, label: str, embeddings: Array
) -> tuple[Survey, list[Summary | None]]:
    """The survey, the summary of all the embeddings, and then of those that each fold keeps."""
    scaled, found = plan.split(label, embeddings)
    parts = itertools.chain([scaled], (np.delete(scaled, x.removed, axis=0) for x in found.folds))
    return found, [Summary.of(part, rank) if len(part) else None for part in parts]


def _examine(
    scaling: Scaling,
    surveys: dict[str, Survey],
    examiners: list[Examiner],
    label: str,
    embeddings: Array,
) -> Exam:
    held = (scaling.apply(embeddings[fold.tested]) for fold in surveys[label].folds)
    pairs = zip(examiners, held, strict=False)
    return sum((examiner.examine(label, rows) for examiner, rows in pairs), Exam())
