"""The rows of the report's tables."""

import base64
from collections import Counter
from dataclasses import dataclass

import numpy as np

from igre.data.dataset import rows_by_label
from igre.data.images import ImageSource
from igre.data.thumbnails import thumbnail
from igre.errors import ImageError
from igre.evaluation.scoring import Evaluation, Outcomes

MOST_OF_A_CLASS, AMPLE, FEWEST_OF_A_CLASS = 50, 500, 2
"""Once the worse classes have shown `AMPLE` mistakes, each further class shows its fewest."""
_THUMBNAIL = 160


@dataclass(frozen=True)
class Mistake:
    """An image that was given the wrong class, or called unknown."""

    input: str
    predicted: str
    confidence: float
    known: bool
    thumbnail: str | None
    """A data URI."""


@dataclass(frozen=True)
class ClassResult:
    """How the images of a class that the model knows fared."""

    rank: int
    name: str
    images: int
    outcomes: Outcomes
    mistaken_for: str | None
    """The most frequent wrong answer."""
    mistakes: list[Mistake]
    """Wrong answers before unknown ones, and the surest first."""

    @property
    def correct(self) -> int:
        return self.images - self.outcomes.wrong


@dataclass(frozen=True)
class LessonResult:
    """How the classes of one lesson fare now."""

    number: int
    time: str
    classes: list[str]
    images: int
    accuracy: float | None
    """None if the data has no image of these classes."""


@dataclass(frozen=True)
class Pair:
    """Two classes, and how often each was taken for the other."""

    first: str
    second: str
    forth: int
    back: int


@dataclass(frozen=True)
class Stranger:
    """How the images of a class that the model does not know fared."""

    name: str
    images: int
    rejected: float
    nearest: str


def by_class(evaluation: Evaluation) -> list[ClassResult]:
    """Worst first, by the share that was right and known."""
    classes = [
        (name, rows, evaluation.outcomes(rows))
        for name, rows in rows_by_label(evaluation.truth).items()
        if evaluation.taught[rows[0]]
    ]
    classes.sort(key=lambda one: (one[2].right_and_known / len(one[1]), -one[2].wrong))
    results, names, left = [], evaluation.data.short_names(), AMPLE
    for rank, (name, rows, outcomes) in enumerate(classes, 1):
        answers = Counter(answer for answer in evaluation.predicted[rows] if answer != name)
        usual = answers.most_common(1)[0][0] if answers else None
        shown = _missed(evaluation, rows)[: MOST_OF_A_CLASS if left > 0 else FEWEST_OF_A_CLASS]
        left -= len(shown)
        mistakes = [_mistake(evaluation, row, names[row]) for row in shown]
        results.append(ClassResult(rank, name, len(rows), outcomes, usual, mistakes))
    return results


def by_lesson(evaluation: Evaluation, classes: list[ClassResult]) -> list[LessonResult]:
    """Oldest first. A class counts in each lesson that added or extended it."""
    by_name, results = {one.name: one for one in classes}, []
    for number, lesson in enumerate(evaluation.model.lessons, 1):
        tested = [by_name[name] for name in lesson.classes if name in by_name]
        images = sum(one.images for one in tested)
        accuracy = sum(one.correct for one in tested) / images if images else None
        results.append(LessonResult(number, lesson.time, list(lesson.classes), images, accuracy))
    return results


def confused_pairs(evaluation: Evaluation) -> list[Pair]:
    """Most mistakes first."""
    rows = evaluation.taught & (evaluation.truth != evaluation.predicted)
    counts = Counter(zip(evaluation.truth[rows], evaluation.predicted[rows], strict=True))
    pairs: dict[frozenset[str], Pair] = {}
    for (first, second), count in counts.most_common():
        pair = Pair(first, second, count, counts[second, first])
        pairs.setdefault(frozenset((first, second)), pair)
    return sorted(pairs.values(), key=lambda pair: -pair.forth - pair.back)


def untaught_classes(evaluation: Evaluation) -> list[Stranger]:
    """Least often called unknown first."""
    strangers = [
        Stranger(
            name,
            len(rows),
            float(np.mean(~evaluation.known[rows])),
            Counter(evaluation.predicted[rows]).most_common(1)[0][0],
        )
        for name, rows in rows_by_label(evaluation.truth).items()
        if not evaluation.taught[rows[0]]
    ]
    return sorted(strangers, key=lambda one: one.rejected)


def _missed(evaluation: Evaluation, rows: list[int]) -> list[int]:
    right = evaluation.truth[rows] == evaluation.predicted[rows]
    known = evaluation.known[rows]
    order = np.lexsort((-evaluation.confidence[rows], ~known, right))
    return [rows[place] for place in order if not (right[place] and known[place])]


def _mistake(evaluation: Evaluation, row: int, name: str) -> Mistake:
    answer = evaluation.predicted[row], evaluation.confidence[row], evaluation.known[row]
    return Mistake(name, *answer, data_uri(evaluation.sources[row]))


def data_uri(source: ImageSource | None) -> str | None:
    """A thumbnail that a page can hold, if the image is there to be read."""
    if source is None:
        return None
    try:
        return "data:image/jpeg;base64," + base64.b64encode(thumbnail(source, _THUMBNAIL)).decode()
    except ImageError:  # the file has gone since it was embedded
        return None
