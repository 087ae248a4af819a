"""One lesson for a generator, with its cross-fitting. Nothing that is passed in is changed."""

import copy
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from igre.errors import DivergenceError
from igre.generators.factor import scatter
from igre.generators.protocol import Describable, Generator, Separable
from igre.generators.summary import Summary
from igre.heads.decider import Decider, from_likelihood
from igre.learning.heldout import Exam, Examiner, folds, nearest_classes
from igre.learning.rows import ClassRows
from igre.learning.scaling import Scaling
from igre.types import Array, Progress

Build: TypeAlias = Callable[[Generator, Mapping[str, int]], Decider]
"""Trains a replay head for a generator whose classes have these counts."""


@dataclass(frozen=True)
class Plan:
    """What a worker needs to know to treat one class. It is small, so it travels well."""

    scaling: Scaling
    known: dict[str, int]
    """The images that each class already has."""
    calibrate: bool

    def held_out(self, label: str, embeddings: Array) -> list[Array]:
        """The rows to hold out in each fold."""
        return folds(embeddings, self.known.get(label, 0), self.scaling) if self.calibrate else []

    def split(self, label: str, embeddings: Array) -> tuple[Array, list[Array]]:
        """The scaled embeddings, and the rows to hold out in each fold."""
        return self.scaling.apply(embeddings), self.held_out(label, embeddings)


def teach(
    generator: Generator,
    groups: ClassRows,
    scaling: Scaling,
    known: dict[str, int],
    *,
    without_images: list[str],
    attributes: Mapping[str, Array] | None,
    calibrate: bool,
    build: Build | None,
    seed: list[int],
    progress: Progress,
) -> tuple[Generator, dict[str, Exam]]:
    """The taught generator, and each class's exam. `build` is None for the `bayes` head."""
    plan = Plan(scaling, known, calibrate)
    if isinstance(generator, Separable):
        taught, examiners = _teach_separable(generator, groups, plan, build, progress)
    else:
        taught, examiners = _teach_any(
            generator, groups, plan, without_images, attributes, build, seed, progress
        )
    if not examiners:
        return taught, {label: Exam() for label in groups.counts}
    return taught, groups.map(
        partial(_examine, plan, examiners), "Checking held-out images", progress
    )


def _teach_separable(
    generator: Separable,
    groups: ClassRows,
    plan: Plan,
    build: Build | None,
    progress: Progress,
) -> tuple[Generator, list[Examiner]]:
    """Works from summaries alone, and builds a fold's head for just the classes that it needs."""
    work = partial(_summarise, plan, generator.rank)
    studied = groups.map(work, "Summarising classes", progress)

    def taught_with(fold: int) -> Separable:
        chosen = {label: each[fold if fold < len(each) else 0] for label, each in studied.items()}
        result = copy.deepcopy(generator)
        result.absorb({label: summary for label, summary in chosen.items() if summary})
        return result

    taught = taught_with(0)
    trials = map(taught_with, range(1, max(map(len, studied.values()))))
    means = np.stack([one.mean for one in taught.summaries.values()])
    rivals = nearest_classes(taught.labels, means, studied) if plan.calibrate else None
    needed = set(taught.labels if rivals is None else itertools.chain(*rivals.values()))
    others = [one for label, one in taught.summaries.items() if label not in studied]
    unchanged = scatter(others) if others and plan.calibrate and not build else 0
    examiners = []
    for trial in trials:
        if build:
            decider = build(trial, {label: one.count for label, one in trial.summaries.items()})
        else:
            covariance = trial.covariance(
                unchanged + scatter([trial.summaries[x] for x in studied])
            )
            trial.forget(set(trial.labels) - needed)
            decider = from_likelihood(trial, covariance)
        examiners.append(Examiner(decider, rivals))
    return taught, examiners


def _teach_any(
    generator: Generator,
    groups: ClassRows,
    plan: Plan,
    without_images: list[str],
    attributes: Mapping[str, Array] | None,
    build: Build | None,
    seed: list[int],
    progress: Progress,
) -> tuple[Generator, list[Examiner]]:
    """Works through the protocol: one copy learns the lesson, and one more for each fold."""
    split = groups.map(plan.split, "Gathering embeddings", progress)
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
    for fold in range(max((len(held) for _, held in split.values()), default=0)):
        kept = {
            label: np.delete(rows, held[fold] if fold < len(held) else [], axis=0)
            for label, (rows, held) in split.items()
        }
        trial = taught_with(
            {label: rows for label, rows in kept.items() if len(rows)},
            lambda _, done, total: progress("Training without the held-out images", done, total),
        )
        assert build is not None
        decider = build(
            trial, {x: plan.known.get(x, 0) + len(kept.get(x, ())) for x in trial.labels}
        )
        examiners.append(
            Examiner(decider, nearest_classes(decider.labels, decider.anchors.means, split))
        )
    return taught, examiners


def _summarise(plan: Plan, rank: int, label: str, embeddings: Array) -> list[Summary | None]:
    """The summary of all the embeddings, and then of those that each fold keeps."""
    scaled, held = plan.split(label, embeddings)
    parts = itertools.chain([scaled], (np.delete(scaled, rows, axis=0) for rows in held))
    return [Summary.of(part, rank) if len(part) else None for part in parts]


def _examine(plan: Plan, examiners: list[Examiner], label: str, embeddings: Array) -> Exam:
    held = (plan.scaling.apply(embeddings[rows]) for rows in plan.held_out(label, embeddings))
    pairs = zip(examiners, held, strict=False)
    return sum((examiner.examine(label, rows) for examiner, rows in pairs), Exam())
