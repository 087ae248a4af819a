"""What a model answers: a prediction, and the report on a lesson."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from igre.data.dataset import Unreadable
from igre.errors import SettingsError
from igre.heads.confidence import DEFAULT_REJECT, Calibration, novelty_limit
from igre.learning.heldout import Exam
from igre.learning.learner import Learner, Studied
from igre.learning.records import LEAST_SCENES, Recall
from igre.types import Array

RELIABLE_COUNT = 10
"""A class with fewer images than this is pointed out."""
SORT_CONFIDENCE = 0.8
"""By default, sorting leaves a photo with less confidence to a person."""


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
    """How many deviations less like `label` the input is than held-out images were."""
    top: list[tuple[str, float]] = field(default_factory=list)
    """The best classes with their probabilities, best first."""
    error: str | None = None
    sure: bool = False
    """Whether `confidence` reaches the least that was asked for."""

    @property
    def status(self) -> Literal["known", "unsure", "new"] | None:
        """The answer in one word, of which only "known" needs no person. None for an error."""
        if self.error is not None:
            return None
        return "new" if not self.known else "known" if self.sure else "unsure"

    def to_dict(self) -> dict[str, Any]:
        """The prediction as JSON."""
        if self.error is not None:
            return {"input": self.input, "error": self.error}
        return {
            "input": self.input,
            "label": self.label,
            "confidence": self.confidence,
            "known": self.known,
            "sure": self.sure,
            "novelty": self.novelty,
            "top": [{"label": label, "score": score} for label, score in self.top],
        }


@dataclass(frozen=True)
class Grouped:
    """The proposed class of an input or, if the input could not be read, `error`."""

    input: str
    group: int | None = None
    """From 1, the largest group first. None for a photo that fits nowhere."""
    rank: int | None = None
    """From 1, the most typical photo of the group first."""
    copy: str | None = None
    """Where it was copied to, relative to the output folder."""
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The row as JSON, in which only an unreadable input has `error`."""
        return {key: x for key, x in asdict(self).items() if key != "error" or x is not None}


@dataclass(frozen=True)
class Sorted(Prediction):
    """A prediction, with the fields of `Grouped`. Only a new photo can have a group."""

    group: int | None = None
    rank: int | None = None
    copy: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The row as JSON."""
        place = {"group": self.group, "rank": self.rank, "copy": self.copy}
        return super().to_dict() | {"status": self.status} | place


@dataclass(frozen=True)
class Suspect:
    """A photo whose label is probably wrong."""

    index: int
    """Its position in the data, from 0."""
    input: str
    label: str
    suggested: str
    score: float
    """From 0.5, which is just enough to be named, to 1."""
    same_as: str | None = None
    """The input that is the same photo under the label `suggested`, if there is one."""

    def to_dict(self) -> dict[str, Any]:
        """The suspect as JSON."""
        return asdict(self)


def check_confidence(min_confidence: float) -> None:
    """Refuse a threshold that is no probability."""
    if not 0 <= min_confidence <= 1:
        raise SettingsError(
            f"The least confidence must be from 0 to 1, such as 0.8, not {min_confidence}."
        )


def check_answering(top: int, min_confidence: float) -> None:
    """Refuse options of `predictions` that are out of range."""
    if top < 1:
        raise SettingsError(f"top must be at least 1, not {top}.")
    check_confidence(min_confidence)


def predictions(
    learner: Learner,
    embeddings: Array,
    inputs: Sequence[str],
    top: int,
    limit: float,
    min_confidence: float = 0.0,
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
            known, sure = novelty <= limit, pairs[0][1] >= min_confidence
            yield Prediction(next(names), *pairs[0], known, novelty, pairs, sure=sure)


@dataclass(frozen=True)
class Photo:
    """An input of a lesson that needs its teacher's attention."""

    index: int
    """Its position among the lesson's inputs, from 0."""
    input: str
    label: str
    other: str | None = None
    """The other class that it was taught as, if that is the trouble."""


@dataclass(frozen=True)
class Adaptation:
    """What came of adapting the backbone, on scenes that the tuning did not see."""

    kept: bool
    held_out: int
    right_before: int
    right_after: int
    later: tuple[float, float] | None = None
    """For classes that did not tune, the share recognised from one photo each, before and after."""

    def __str__(self) -> str:
        found = (
            f"Of {self.held_out:,} held-out scenes, {self.right_after:,} were recognised with the "
            f"change and {self.right_before:,} without it."
        )
        if self.later:
            found += (
                f" Classes that it had not seen were recognised from one photo each "
                f"{self.later[1]:.0%} of the time with it, and {self.later[0]:.0%} without."
            )
        if self.kept:
            return f"The backbone was adapted. {found}"
        return f"Adapting brought no clear gain, so the backbone is unchanged. {found}"


@dataclass(frozen=True)
class LessonReport:
    """What a lesson did. The first four fields map classes to numbers of images."""

    added: dict[str, int]
    extended: dict[str, int]
    replaced: dict[str, int]
    skipped: dict[str, int]
    """Images that their class had been given before."""
    too_few: list[str]
    """Classes of the lesson that have too few images to be reliable."""
    unreadable: list[Unreadable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    recall: dict[str, float] = field(default_factory=dict)
    """The share of a class's later images that should be recognised, where that can be told."""
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The range in which that share probably lies."""
    look_alikes: dict[str, str] = field(default_factory=dict)
    """For a class whose images look like another class, that class."""
    few_scenes: dict[str, int] = field(default_factory=dict)
    """For a class whose images are frames of a few scenes, the number of those."""
    conflicts: list[Photo] = field(default_factory=list)
    """Photos that are taught under two names."""
    unrecognised: list[Photo] = field(default_factory=list)
    """Corrections that the model still gets wrong, or calls unknown."""
    suspects: list[Suspect] = field(default_factory=list)
    """Photos whose label is probably wrong, the worst first. They were taught all the same."""
    change: str | None = None
    """The id that takes the lesson back; None if it changed nothing."""
    adaptation: Adaptation | None = None
    """If the lesson was asked to adapt the backbone, what came of it."""

    @property
    def repeated(self) -> dict[str, int]:
        """The classes whose images were all skipped, and which are therefore unchanged."""
        changed = self.added | self.extended | self.replaced
        return {label: count for label, count in self.skipped.items() if label not in changed}

    @classmethod
    def planned(
        cls, counts: dict[str, int], known: dict[str, int], skipped: dict[str, int], replace: bool
    ) -> Self:
        """What new images in these numbers do to a model with the classes `known`."""
        again = {label: count for label, count in counts.items() if label in known}
        totals = {x: count + (0 if replace else known.get(x, 0)) for x, count in counts.items()}
        return cls(
            added={label: count for label, count in counts.items() if label not in known},
            extended={} if replace else again,
            replaced=again if replace else {},
            skipped=skipped,
            too_few=[label for label, total in totals.items() if total < RELIABLE_COUNT],
        )

    def examined(
        self,
        studied: dict[str, Studied],
        known: Collection[str],
        learner: Learner,
        recalls: dict[str, Recall | None],
        change: str,
    ) -> Self:
        """The report with what teaching showed. `known` are the classes from before the lesson."""
        for label, (record, _, exam) in studied.items():
            if recall := recalls[label]:
                self.recall[label], self.intervals[label] = (
                    recall.estimate,
                    (recall.low, recall.high),
                )
            if record.scenes < LEAST_SCENES <= record.count and 3 * record.scenes <= record.count:
                self.few_scenes[label] = max(round(record.scenes), 1)
            if other := _look_alike(
                exam, () if label in self.extended else known, learner.calibration
            ):
                self.look_alikes[label] = other
        return replace(self, change=change)


def _look_alike(exam: Exam, older: Collection[str], calibration: Calibration) -> str | None:
    """A class that the images are often mistaken for, or an older one that most would pass for."""
    held, limit = exam.evidence.contested, novelty_limit(DEFAULT_REJECT)
    suspects = Counter({x: n for x, n in exam.mistaken_for.items() if n >= max(2, held / 4)})
    passed = Counter(
        x
        for x, distance in exam.runners_up
        if x in older and calibration.novelty(distance) <= limit
    )
    suspects += Counter({x: n for x, n in passed.items() if n >= held / 2})
    return suspects.most_common(1)[0][0] if suspects else None
