"""Calibrated confidence and "unknown", from what held-out images showed when they were taught.

The images are gone by the next lesson, so each class keeps sums over them instead.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from igre.errors import SettingsError
from igre.generators.summary import Summary
from igre.types import Array

DEFAULT_REJECT = 0.05
GAP_POWER = 0.6
SHARPNESSES = 2.0 ** np.arange(-7, 6.25, 0.25)
"""The multipliers of the logits, or inverse temperatures, at which confidence is recorded."""
_UNSEEN_ERROR = 0.045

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
    """Sums over the held-out images of one class."""

    held: float = 0
    distance: float = 0
    distance_squared: float = 0
    contested: float = 0
    """The held-out images that had other classes to be mistaken for."""
    correct: float = 0
    confidence: Array = field(default_factory=lambda: np.zeros(len(SHARPNESSES)))
    """The top probability, at each of `SHARPNESSES`."""

    @classmethod
    def of(cls, scores: Array, truth: int, distances: Array) -> Self:
        """The evidence of images with these scores (n, classes) and distances to the best class."""
        sums = (len(distances), float(distances.sum()), float(np.square(distances).sum()))
        if scores.shape[1] == 1:
            return cls(*sums)
        # The floor keeps exp() clear of subnormal numbers, which are slow.
        exponents = np.maximum(SHARPNESSES.astype(np.float32)[:, None, None] * logits(scores), -30)
        confidence = (1 / np.exp(exponents).sum(axis=2)).sum(axis=1, dtype=np.float64)
        return cls(*sums, len(scores), int((scores.argmax(axis=1) == truth).sum()), confidence)

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def to_row(self) -> Array:
        """The sums as one vector."""
        return np.hstack([getattr(self, f.name) for f in fields(self)])

    @classmethod
    def from_row(cls, row: Array) -> Self:
        """The inverse of `to_row`."""
        held, distance, squared, contested, correct = row[:5].tolist()
        return cls(held, distance, squared, contested, correct, row[5:].reshape(len(SHARPNESSES)))


@dataclass(frozen=True)
class Calibration:
    """What turns scores into probabilities, and distances into `known`."""

    sharpness: float
    mean: float
    deviation: float
    trusted: float
    """The distance beyond which the sharpness falls in proportion."""

    @classmethod
    def pooled(cls, evidence: Collection[Evidence], bayes: bool) -> Self:
        """Pool the classes' evidence, for the `bayes` head or a replay head.

        Later images, from another day or camera, are harder than held-out ones. A replay head's
        scores grow with distance, so it is trusted less beyond the usual distance. `bayes` allows
        for distance itself, and is instead taken to make a few errors that no fold can show.
        """
        total = sum(evidence, Evidence())
        sharpness = _PRIOR_SHARPNESS
        if total.contested:
            # The sharpness at which mean confidence equals accuracy. Laplace's rule keeps it
            # finite when every held-out image was right.
            accuracy = (total.correct + 1) / (total.contested + 2)
            if bayes:
                accuracy = 1 - math.hypot(1 - accuracy, _UNSEEN_ERROR)
            curve = total.confidence / total.contested
            sharpness = 2 ** float(np.interp(accuracy, curve, np.log2(SHARPNESSES)))
        count = total.held + _PRIOR_IMAGES
        mean = (total.distance + _PRIOR_IMAGES * _PRIOR_MEAN) / count
        squares = total.distance_squared + _PRIOR_IMAGES * (_PRIOR_MEAN**2 + _PRIOR_DEVIATION**2)
        deviation = max(squares / count - mean**2, 1e-12) ** 0.5
        return cls(sharpness, mean, deviation, math.inf if bayes else mean + deviation)

    def probabilities(self, scores: Array, distances: Array) -> Array:
        """The softmax of the sharpened logits, given each row's distance to its best class."""
        sharpness = self.sharpness / np.maximum(distances / self.trusted, 1)
        weights = np.exp(sharpness[:, None] * logits(scores), dtype=np.float64)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def novelty(self, distances: Any) -> Any:
        """How many deviations further from their class than held-out images these are."""
        return (distances - self.mean) / self.deviation


def novelty_limit(reject: float) -> float:
    """The novelty that the share `reject` of known images is expected to exceed."""
    if not 0 <= reject < 1:
        raise SettingsError(
            f"The share to reject must be from 0 to below 1, such as 0.05, not {reject}."
        )
    return -NormalDist().inv_cdf(reject) if reject else float("inf")


class Anchors:
    """Where each class lies, for measuring how far an embedding is from it.

    The distance is not whitened: whitening magnifies the directions in which the known classes
    do not vary, and with them every change of camera or light.
    """

    def __init__(self, means: Array, counts: Sequence[int], summaries: Sequence[Summary] = ()):
        self.means, self._summaries = means, summaries
        self.counts = np.maximum(np.array(counts, np.float32), 1)
        self.divisors = means.shape[1] * (1 + 1 / self.counts)

    def directions(self, row: int) -> Array:
        """The directions in which a large class varies, scaled by how far they are discounted."""
        if not self._summaries:
            return self.means[:0]
        summary = self._summaries[row]
        factors = summary.factors[: max(summary.count - 50, 0) // 12].astype(np.float32)
        return np.asarray(factors / np.sqrt(np.square(factors).sum(axis=1, keepdims=True) + 1))

    def distances(self, embeddings: Array, rows: Array) -> Array:
        """The squared distance, per dimension, from each embedding to the class in `rows`."""
        offsets = embeddings - self.means[rows]
        distances = np.einsum("nd,nd->n", offsets, offsets)
        for row in np.unique(rows):
            chosen = rows == row
            distances[chosen] -= np.square(offsets[chosen] @ self.directions(row).T).sum(axis=1)
        return np.asarray(distances / self.divisors[rows])
