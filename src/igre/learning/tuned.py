"""Teaching a lesson whose photos have tuned the backbone.

Those photos are too easy afterwards, and lie so close together that they would pass for one scene.
So scenes are counted before tuning, and only scenes that the tuning never saw are examined.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from igre.heads.confidence import MOST_HELD
from igre.learning.crossfit import Plan
from igre.learning.heldout import Fold, Survey, survey
from igre.learning.learner import Learner, Studied
from igre.learning.records import LEAST_SCENES, Record
from igre.learning.rows import LocalRows
from igre.learning.scaling import Scaling
from igre.learning.scenes import reaches
from igre.types import Array, Progress, silent


class Split(NamedTuple):
    """The scenes that are kept from the tuning. The masks have an entry for each embedding."""

    scenes: dict[str, int]
    """For each class that has enough to tune on, their number."""
    held: Array
    tested: Array
    """One photo of each held-out scene."""

    @classmethod
    def of(cls, rows: LocalRows) -> Self:
        """Hold out one fold of each class, by the embeddings of the backbone as it was."""
        scaling = Scaling(rows.width, rows.non_negative)
        means = rows.map(lambda _, x: scaling.apply(x).mean(axis=0), "Finding scenes", silent)
        reach = dict(zip(means, reaches(np.stack(list(means.values()))).tolist(), strict=True))
        surveys = rows.map(
            lambda label, x: survey(scaling.apply(x), reach[label], 0), "Finding scenes", silent
        )
        split = cls({}, *np.zeros((2, len(rows.values)), bool))
        for label, (scenes, folds) in surveys.items():
            if scenes >= LEAST_SCENES:
                split.scenes[label] = scenes
                split.held[rows.by_label[label][folds[0].removed]] = True
                split.tested[rows.by_label[label][folds[0].tested]] = True
        return split

    def learn(
        self,
        learner: Learner,
        rows: LocalRows,
        attributes: Mapping[str, Array] | None,
        without_images: Collection[str],
        progress: Progress,
    ) -> dict[str, Studied]:
        """`learner.learn` for a first lesson, with evidence from the held-out scenes alone."""
        surveys = {x: self._survey(x, rows) for x in self.scenes if x in rows.counts}
        trial = _SurveyedLearner(learner, surveys)
        studied = trial.learn(rows, attributes, without_images, progress)
        for label in surveys:
            trial.records[label] = record = _standing_for_all(trial.records[label])
            studied[label] = studied[label]._replace(record=record)
        vars(learner).update({key: vars(trial)[key] for key in vars(learner)})
        return studied

    def _survey(self, label: str, rows: LocalRows) -> Survey:
        own = rows.by_label[label]
        fold = Fold(np.flatnonzero(self.tested[own]), np.flatnonzero(self.held[own]))
        return Survey(self.scenes[label], [fold] if len(fold.tested) else [])


def _standing_for_all(record: Record) -> Record:
    """The record with its few held-out scenes weighed as the usual number would be.

    A class with more scenes than were held out is otherwise taken to have grown since its exam,
    and is trusted more. The counts behind recall stay as they are.
    """
    evidence = record.evidence
    if not evidence.held:
        return record
    weight = min(record.scenes, MOST_HELD) / evidence.held
    sums = {x: weight * getattr(evidence, x) for x in ("held", "distance", "distance_squared")}
    return replace(record, evidence=replace(evidence, **sums))


@dataclass(frozen=True)
class _SurveyedPlan(Plan):
    surveys: dict[str, Survey]

    def split(self, label: str, embeddings: Array) -> tuple[Array, Survey]:
        if (found := self.surveys.get(label)) is None:
            return super().split(label, embeddings)
        return self.scaling.apply(embeddings), found if self.calibrate else Survey(found.scenes, [])


class _SurveyedLearner(Learner):
    """A copy of a learner that is told the scenes and folds of some classes."""

    def __init__(self, learner: Learner, surveys: dict[str, Survey]) -> None:
        vars(self).update(vars(learner))
        self.surveys = surveys

    def _plan(self, means: dict[str, Array], scaling: Scaling) -> Plan:
        return _SurveyedPlan(**vars(super()._plan(means, scaling)), surveys=self.surveys)
