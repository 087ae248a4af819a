"""The rows of the report's tables."""

import base64
import io
from collections import Counter
from dataclasses import dataclass

import numpy as np

from igre.data.dataset import rows_by_label
from igre.data.images import ImageSource, read_image
from igre.errors import ImageError
from igre.evaluation.scoring import Evaluation

MOST_MISTAKES, MOST_OF_A_KIND = 24, 3
_THUMBNAIL = 200


@dataclass(frozen=True)
class ClassResult:
    """How the images of a class that the model knows fared."""

    name: str
    images: int
    correct: int
    mistaken_for: str | None
    """The most frequent wrong answer."""

    @property
    def accuracy(self) -> float:
        return self.correct / self.images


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
class Mistake:
    """One wrong answer."""

    input: str
    truth: str
    predicted: str
    confidence: float
    known: bool
    thumbnail: str | None
    """A data URI."""


@dataclass(frozen=True)
class Stranger:
    """How the images of a class that the model does not know fared."""

    name: str
    images: int
    rejected: float
    nearest: str


def by_class(evaluation: Evaluation) -> list[ClassResult]:
    """Worst first."""
    results = []
    for name, rows in rows_by_label(evaluation.truth).items():
        if evaluation.taught[rows[0]]:
            answers = Counter(evaluation.predicted[rows])
            correct = answers.pop(name, 0)
            usual = answers.most_common(1)[0][0] if answers else None
            results.append(ClassResult(name, len(rows), correct, usual))
    return sorted(results, key=lambda one: (one.accuracy, -one.images))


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
    rows = _wrong_rows(evaluation)
    counts = Counter(zip(evaluation.truth[rows], evaluation.predicted[rows], strict=True))
    pairs: dict[frozenset[str], Pair] = {}
    for (first, second), count in counts.most_common():
        pair = Pair(first, second, count, counts[second, first])
        pairs.setdefault(frozenset((first, second)), pair)
    return sorted(pairs.values(), key=lambda pair: -pair.forth - pair.back)


def worst_mistakes(evaluation: Evaluation) -> list[Mistake]:
    """The surest wrong answers, with only a few of each kind. Those called unknown come last."""
    known, confidence = evaluation.known, evaluation.confidence
    seen: Counter[tuple[str, str]] = Counter()
    mistakes: list[Mistake] = []
    for row in sorted(_wrong_rows(evaluation), key=lambda x: (not known[x], -confidence[x])):
        kind = evaluation.truth[row], evaluation.predicted[row]
        seen[kind] += 1
        if seen[kind] <= MOST_OF_A_KIND and len(mistakes) < MOST_MISTAKES:
            name = (evaluation.data.inputs and evaluation.data.inputs[row]) or f"#{row}"
            picture = _thumbnail(evaluation.sources[row])
            mistakes.append(Mistake(name, *kind, confidence[row], known[row], picture))
    return mistakes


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


def _wrong_rows(evaluation: Evaluation) -> list[int]:
    wrong = evaluation.taught & (evaluation.truth != evaluation.predicted)
    return list(np.flatnonzero(wrong).tolist())


def _thumbnail(source: ImageSource | None) -> str | None:
    if source is None:
        return None
    try:
        picture = read_image(source, at_least=_THUMBNAIL).copy()  # it may be the caller's own
    except ImageError:  # the file has gone since it was embedded
        return None
    picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
    picture.info = {}  # Pillow would carry a JPEG's comment over
    picture.save(encoded := io.BytesIO(), "JPEG", quality=75)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
