"""Calibrated confidence and "unknown", from what held-out images showed when they were taught.

The images are gone by the next lesson, so each class keeps sums over them instead.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from igre.errors import SettingsError
from igre.generators.summary import USUAL_WIDTH
from igre.types import Array

DEFAULT_REJECT = 0.05
GAP_POWER = 0.6
SHARPNESSES = 2.0 ** np.arange(-7, 6.25, 0.25)
"""The multipliers of the logits, or inverse temperatures, at which confidence is recorded."""
MOST_HELD = 40
"""The scenes of a class that a lesson holds out, and that count when classes are pooled."""
MARGIN_SUMS = 5
_UNSEEN_ERROR = 0.045
_LEAST_MARGINS, _MOST_GROWTH = 20, 2.5

# What to assume until held-out images say otherwise. The distance is per dimension.
_PRIOR_SHARPNESS = 0.3
_PRIOR_IMAGES, _PRIOR_MEAN, _PRIOR_DEVIATION = 2, 0.3, 0.1


def logits(scores: Array) -> Array:
    """Each class's gap to the best score, compressed.

    Real embeddings have heavier tails than any head assumes, so a large gap means less than a
    plain softmax makes of it.
    """
    return np.asarray(-((scores.max(axis=1, keepdims=True) - scores) ** GAP_POWER))


@dataclass(frozen=True)
class Evidence:
    """Sums over the held-out scenes of one class."""

    held: float = 0
    distance: float = 0
    distance_squared: float = 0
    contested: float = 0
    """The held-out scenes that had other classes to be mistaken for."""
    correct: float = 0
    confidence: Array = field(default_factory=lambda: np.zeros(len(SHARPNESSES)))
    """The top probability, at each of `SHARPNESSES`."""
    margins: Array = field(default_factory=lambda: np.zeros(MARGIN_SUMS))
    """For `bayes`: 1, the margin, its square, the distance, and the product of the two."""

    @classmethod
    def of(cls, scores: Array, truth: int, distances: Array, margins: Array | None) -> Self:
        """The evidence of images with these scores (n, classes) and distances to the best class."""
        sums = (len(distances), float(distances.sum()), float(np.square(distances).sum()))
        if scores.shape[1] == 1:
            return cls(*sums)
        # The floor keeps exp() clear of subnormal numbers, which are slow.
        exponents = np.maximum(SHARPNESSES.astype(np.float32)[:, None, None] * logits(scores), -30)
        confidence = (1 / np.exp(exponents).sum(axis=2)).sum(axis=1, dtype=np.float64)
        found = cls(*sums, len(scores), int((scores.argmax(axis=1) == truth).sum()), confidence)
        if margins is None:
            return found
        terms = [np.ones_like(margins), margins, margins**2, distances, margins * distances]
        return replace(found, margins=np.array(terms, float).sum(axis=1))

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence.from_row(self.row + other.row)

    def standing_for(self, scenes: float) -> "Evidence":
        """The evidence of a few held-out scenes, weighed as the usual number of them would be.

        A class with more scenes than were held out is otherwise taken to have grown since its exam,
        and is trusted more. The counts behind recall stay as they are.
        """
        weight = min(scenes, MOST_HELD) / self.held if self.held else 1
        sums = {x: weight * getattr(self, x) for x in ("held", "distance", "distance_squared")}
        return replace(self, **sums)

    def uncontested(self) -> "Evidence":
        """The evidence for distances, and none that depends on the other classes or the head."""
        return Evidence(self.held, self.distance, self.distance_squared)

    @cached_property
    def row(self) -> Array:
        """The sums as one vector."""
        counts = (self.held, self.distance, self.distance_squared, self.contested, self.correct)
        return np.concatenate([counts, self.confidence, self.margins])

    @classmethod
    def from_row(cls, row: Array) -> Self:
        """The inverse of `row`."""
        held, distance, squared, contested, correct = row[:5].tolist()
        confidence = row[5:-MARGIN_SUMS].reshape(len(SHARPNESSES))
        return cls(held, distance, squared, contested, correct, confidence, row[-MARGIN_SUMS:])


@dataclass(frozen=True)
class Calibration:
    """What turns scores into probabilities, and distances and margins into novelty."""

    sharpness: float
    mean: float
    deviation: float
    trusted: float
    """The distance beyond which the sharpness falls in proportion."""
    margin_mean: float = 0
    margin_deviation: float | None = None
    """None if too few margins have been seen to go by."""
    correlation: float = 0
    """Between a large distance and a small margin."""

    @classmethod
    def pooled(
        cls, evidence: Collection[Evidence], scenes: Sequence[float], bayes: bool, width: int
    ) -> Self:
        """Pool the classes' evidence, for the `bayes` head or a replay head.

        Later images, from another day or camera, are harder than held-out ones. A replay head's
        scores grow with distance, so it is trusted less beyond the usual distance. `bayes` allows
        for distance itself, and is instead taken to make a few errors that no fold can show.
        `scenes` are each class's scenes now, which corrections may have added to.
        """
        rows = np.array([one.row for one in evidence])
        # However often one class is taught, it does not outvote the others.
        total = Evidence.from_row(MOST_HELD / np.maximum(rows[:, 0], MOST_HELD) @ rows)
        sharpness = _PRIOR_SHARPNESS * (min(USUAL_WIDTH / width, 1) ** 0.55 if bayes else 1)
        if total.contested:
            # The sharpness at which mean confidence equals accuracy. Laplace's rule keeps it
            # finite when every held-out image was right.
            accuracy = (total.correct + 1) / (total.contested + 2)
            if bayes:
                accuracy = 1 - math.hypot(1 - accuracy, _UNSEEN_ERROR)
            curve = total.confidence / total.contested
            sharpness = 2 ** float(np.interp(accuracy, curve, np.log2(SHARPNESSES)))
            if bayes:  # classes that have grown since their exams are right more often by now
                grown = np.minimum(scenes, MOST_HELD)[rows[:, 0] > 0].sum() / total.held
                sharpness *= min(max(grown, 1), _MOST_GROWTH) ** 0.75
        count = total.held + _PRIOR_IMAGES
        mean = (total.distance + _PRIOR_IMAGES * _PRIOR_MEAN) / count
        squares = total.distance_squared + _PRIOR_IMAGES * (_PRIOR_MEAN**2 + _PRIOR_DEVIATION**2)
        deviation = max(squares / count - mean**2, 1e-12) ** 0.5
        found = cls(sharpness, mean, deviation, math.inf if bayes else mean + deviation)
        if len(rows) == 1 or total.margins[0] < _LEAST_MARGINS:
            return found
        _, margin, squared, distance, product = (total.margins / total.margins[0]).tolist()
        spread = max(squared - margin**2, 1e-6) ** 0.5
        correlation = min(max((margin * distance - product) / (spread * deviation), 0), 1)
        return replace(found, margin_mean=margin, margin_deviation=spread, correlation=correlation)

    def probabilities(self, scores: Array, distances: Array) -> Array:
        """The softmax of the sharpened logits, given each row's distance to its best class."""
        sharpness = self.sharpness / np.maximum(distances / self.trusted, 1)
        weights = np.exp(sharpness[:, None] * logits(scores), dtype=np.float64)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def novelty(self, distances: Any, margins: Array | None = None, weights: Any = 0) -> Any:
        """How many deviations less like their class than held-out images these are.

        The distance catches unrelated pictures, and the margin relatives of the taught classes.
        """
        far = (distances - self.mean) / self.deviation
        if margins is None or self.margin_deviation is None:
            return far
        narrow = (self.margin_mean - margins) / self.margin_deviation
        return (far + weights * narrow) / self.joint_deviation(weights)

    def joint_deviation(self, weights: Array) -> Array:
        """The deviation of the standardised distance plus `weights` standardised margins."""
        return np.asarray(np.sqrt(1 + weights**2 + 2 * weights * self.correlation))


def novelty_limit(reject: float) -> float:
    """The novelty that the share `reject` of known images is expected to exceed."""
    if not 0 <= reject < 1:
        raise SettingsError(
            f"The share to reject must be from 0 to below 1, such as 0.05, not {reject}."
        )
    return -NormalDist().inv_cdf(reject) if reject else float("inf")
