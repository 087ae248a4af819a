"""Measuring one model on labelled data."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from igre import embedding
from igre.classifier import Classifier, PathLike
from igre.data.dataset import Embeddings, Images, Unreadable, rows_by_label
from igre.data.images import ImageSource
from igre.data.sources import Reading, read_labelled
from igre.errors import DataError, some
from igre.evaluation.metrics import calibration_error
from igre.heads.confidence import DEFAULT_REJECT
from igre.types import Array

THRESHOLDS = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class Outcomes:
    """How many images had each outcome. Accuracy counts both kinds of right answer."""

    right_and_known: int
    right_but_unknown: int
    """The best class was the right one, but the image was called unknown."""
    wrong: int


@dataclass(frozen=True)
class Threshold:
    """What is answered if a person gets the unknown images and those below a confidence."""

    min_confidence: float
    answered: int
    wrong: int
    untaught_answered: int
    """Images of classes that the model lacks. They are not in `answered` or `wrong`."""


@dataclass(frozen=True)
class Evaluation:
    """A model's answers on labelled data. Each array has an entry for each row of `data`."""

    model: Classifier
    data: Embeddings
    sources: list[ImageSource | None]
    """The image behind each row, where there is one."""
    truth: Array
    predicted: Array
    confidence: Array
    known: Array
    taught: Array
    """Whether the model has the row's class. Only such rows count toward accuracy."""
    unreadable: list[Unreadable]
    """As in `data`, but named relative to the data."""

    def outcomes(self, rows: Array | list[int]) -> Outcomes:
        """The outcomes of some rows."""
        right, known = self.truth[rows] == self.predicted[rows], self.known[rows]
        return Outcomes(*(int(x.sum()) for x in (right & known, right & ~known, ~right)))

    def threshold(self, min_confidence: float) -> Threshold:
        """What `--min-confidence` would leave answered."""
        sure = self.known & (self.confidence >= min_confidence)
        answered = sure & self.taught
        kinds = answered, answered & (self.truth != self.predicted), sure & ~self.taught
        return Threshold(min_confidence, *(int(kind.sum()) for kind in kinds))

    def to_dict(self) -> dict[str, Any]:
        """The scores, as JSON."""
        taught, untaught = self.taught, ~self.taught
        correct = (self.truth == self.predicted)[taught]
        rows, places = rows_by_label(self.truth[taught]), np.flatnonzero(taught)
        per_class = {name: float(correct[found].mean()) for name, found in rows.items()}
        return {
            "count": len(correct),
            "accuracy": float(correct.mean()),
            "balanced_accuracy": float(np.mean(list(per_class.values()))),
            "ece": calibration_error(self.confidence[taught], correct),
            "unknown_rate": float(np.mean(~self.known[taught])),
            "outcomes": asdict(self.outcomes(places)),
            "thresholds": [asdict(self.threshold(least)) for least in THRESHOLDS],
            "per_class": per_class,
            "class_outcomes": {x: asdict(self.outcomes(places[at])) for x, at in rows.items()},
            "class_counts": {name: len(found) for name, found in rows.items()},
            "unknown_classes": dict(sorted(Counter(self.truth[untaught]).items())),
            "unknown_classes_rejected": float(np.mean(~self.known[untaught]))
            if untaught.any()
            else None,
            "unreadable": [vars(one) for one in self.data.unreadable],
        }


def evaluate(
    model: Classifier,
    data: Any,
    labels: Any = None,
    *,
    classes: str | None = None,
    encoding: str = "utf-8",
    images: PathLike | None = None,
    reject: float = DEFAULT_REJECT,
) -> Evaluation:
    """Measure a model on data of any kind that `learn` takes. Classes are matched by name."""
    how = Reading(None, classes, encoding, "test", "igre evaluate MODEL {}", images)
    return evaluate_parts(model, read_labelled(data, labels, how), reject)


def evaluate_parts(
    model: Classifier, parts: list[Images | Embeddings], reject: float
) -> Evaluation:
    """Measure a model on data that has been read."""
    classes = model.classes
    _check_overlap({label for part in parts for label in part.labels or []}, classes)
    data = embedding.embed(model, parts)
    _check_overlap(set(data.labels or []), classes)
    answers = model.predict(Embeddings(data.values), top=1, reject=reject)
    images = {
        part.name(index): source
        for part in parts
        if isinstance(part, Images)
        for index, source in enumerate(part.sources)
    }
    return Evaluation(
        model,
        data,
        [images.get(name) for name in data.inputs or []],
        np.array(data.labels, object),
        np.array([one.label for one in answers], object),
        np.array([one.confidence for one in answers]),
        np.array([one.known for one in answers]),
        np.array([label in classes for label in data.labels or []]),
        [Unreadable(_short_name(one.input, parts), one.error) for one in data.unreadable],
    )


def _short_name(path: str, parts: list[Images | Embeddings]) -> str:
    """A part that does not hold the file gives its name alone, so the longest is its own part's."""
    names = (part.shorten(path) for part in parts if isinstance(part, Images))
    return max(names, key=len, default=Images().shorten(path))


def _check_overlap(labels: set[str], classes: dict[str, int]) -> None:
    if labels.isdisjoint(classes):
        raise DataError(
            f"The model knows none of the data's classes ({some(sorted(labels), 5)}); it has "
            f"{some(classes, 5) or 'none'}. Classes are matched by name, so spell them alike."
        )
