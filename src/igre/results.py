"""What a model answers: a prediction, and the report on a lesson."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from igre.data.dataset import Unreadable
from igre.heads.confidence import DEFAULT_REJECT, Calibration, novelty_limit
from igre.learning.heldout import Exam
from igre.learning.learner import Learner
from igre.types import Array

RELIABLE_COUNT = 10
"""A class with fewer images than this is pointed out."""


@dataclass(frozen=True)
class Prediction:
    """The best class for an input or, if the input could not be read, `error`."""

    input: str
    label: str | None = None
    """Always the best class, even when `known` is false."""
    confidence: float = 0.0
    """The calibrated probability of `label`, given that the input is of some known class."""
    known: bool = False
    """False when the input resembles no class."""
    novelty: float = 0.0
    """How many deviations further from `label` the input is than held-out images were."""
    top: list[tuple[str, float]] = field(default_factory=list)
    """The best classes with their probabilities, best first."""
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The prediction as JSON."""
        if self.error is not None:
            return {"input": self.input, "error": self.error}
        return {
            "input": self.input,
            "label": self.label,
            "confidence": self.confidence,
            "known": self.known,
            "novelty": self.novelty,
            "top": [{"label": label, "score": score} for label, score in self.top],
        }


def predictions(
    learner: Learner, embeddings: Array, inputs: Sequence[str], top: int, limit: float
) -> Iterator[Prediction]:
    """A prediction for each embedding. It is known if its novelty is at most `limit`."""
    labels, names = learner.decider().labels, iter(inputs)
    top = min(top, len(labels))
    for probabilities, novelties in learner.judge(embeddings):
        best = np.argpartition(-probabilities, top - 1, axis=1)[:, :top]
        scores = np.take_along_axis(probabilities, best, axis=1)
        for rows, row_scores, novelty in zip(
            best.tolist(), scores.tolist(), novelties.tolist(), strict=True
        ):
            ranked = sorted(
                zip(rows, row_scores, strict=True), key=lambda pair: (-pair[1], pair[0])
            )
            pairs = [(labels[row], score) for row, score in ranked]
            yield Prediction(next(names), *pairs[0], novelty <= limit, novelty, pairs)


@dataclass(frozen=True)
class LessonReport:
    """What a lesson did. The first four fields map classes to their images in the lesson."""

    added: dict[str, int]
    extended: dict[str, int]
    replaced: dict[str, int]
    repeated: dict[str, int]
    """Classes that had been taught these very images before, and are unchanged."""
    too_few: list[str]
    """Classes of the lesson that have too few images to be reliable."""
    unreadable: list[Unreadable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    recall: dict[str, float] = field(default_factory=dict)
    """The share of each class's held-out images that were recognised."""
    look_alikes: dict[str, str] = field(default_factory=dict)
    """For a class whose images look like another class, that class."""

    @classmethod
    def planned(
        cls, counts: dict[str, int], known: dict[str, int], repeated: Collection[str], replace: bool
    ) -> Self:
        """What a lesson with these counts does to a model with the classes `known`."""
        fresh = {label: count for label, count in counts.items() if label not in repeated}
        again = {label: count for label, count in fresh.items() if label in known}
        totals = {x: count + (0 if replace else known.get(x, 0)) for x, count in fresh.items()}
        return cls(
            added={label: count for label, count in fresh.items() if label not in known},
            extended={} if replace else again,
            replaced=again if replace else {},
            repeated={label: counts[label] for label in repeated},
            too_few=[label for label, total in totals.items() if total < RELIABLE_COUNT],
        )

    def add_exams(
        self, exams: dict[str, Exam], known: Collection[str], calibration: Calibration
    ) -> None:
        """Fill in `recall` and `look_alikes`. `known` are the classes from before the lesson."""
        limit = novelty_limit(DEFAULT_REJECT)
        for label, exam in exams.items():
            if not (held := exam.evidence.contested):
                continue
            self.recall[label] = exam.evidence.correct / held
            # A class looks like another if it is often mistaken for it or, when new, if most of
            # its images would have passed for it.
            suspects = Counter(
                {x: n for x, n in exam.mistaken_for.items() if n >= max(2, held / 4)}
            )
            if label not in self.extended:
                passed = Counter(
                    other
                    for other, distance in exam.runners_up
                    if other in known and calibration.novelty(distance) <= limit
                )
                suspects += Counter({x: n for x, n in passed.items() if n >= held / 2})
            if suspects:
                self.look_alikes[label] = suspects.most_common(1)[0][0]
