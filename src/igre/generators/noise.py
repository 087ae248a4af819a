"""The noise that all classes share."""

from collections.abc import Sequence

import numpy as np

from igre.generators.scatter import Scatter, rank_of, weighted_factors
from igre.generators.summary import USUAL_WIDTH, Summary
from igre.types import Array

VARIANCE_FLOOR = 1e-4
"""Keeps the covariance invertible when every class has one image, or identical ones."""

# The early layers' weight is full once classes average 7 images and vary by 0.3 of their gaps.
_LEAST_WEIGHT, _FULL_FREEDOM, _FULL_SPREAD = 0.25, 6, 0.3


class SharedNoise:
    """The mean covariance within classes, shrunk: S = F'F + diag(`diagonal`).

    F has a row for each factor of each class. The last `early` dimensions come from a backbone's
    early layers, which see background and light. Until classes show how those vary, they are
    given more noise, and so less say. `scatter` spares the work of summing the classes.
    """

    def __init__(
        self, summaries: Sequence[Summary], early: int = 0, scatter: Scatter | None = None
    ) -> None:
        self._summaries, self.width = summaries, len(summaries[0].mean)
        self._scatter = scatter and Scatter.of(summaries, scatter)
        self.rank = rank_of(summaries)
        votes, worth = sum(one.votes for one in summaries), min(self.width, USUAL_WIDTH)
        freedom = votes - len(summaries)
        shrinkage = worth / (worth + freedom)
        self.share = (1 - shrinkage) / votes
        """The weight in S of a class's covariance, for each of its votes."""
        leftover = sum(one.votes * one.leftover for one in summaries)
        if self._scatter:
            variances = (self._scatter.matrix.diagonal() + leftover) / votes
        else:
            variances = np.asarray(sum(one.votes / votes * one.variances for one in summaries))
        weights = np.ones(self.width)
        if early:
            between = np.stack([one.mean[-early:] for one in summaries]).var(axis=0).mean()
            spread = variances[-early:].mean() / (_FULL_SPREAD * between + 1e-12)
            shown = min(experience(summaries), spread)
            full = _evening_weights(variances, early)
            weights[-early:] = (_LEAST_WEIGHT + (full - _LEAST_WEIGHT) * shown) ** 2
        target = (shrinkage * (weights * variances).mean() + VARIANCE_FLOOR) / weights
        self.diagonal = target + self.share * leftover

    def factors(self) -> Array:
        """F, of shape (rank, d)."""
        return np.asarray(self.share**0.5 * np.concatenate([*weighted_factors(self._summaries)]))

    def covariance(self) -> Array:
        """S, of shape (d, d). With `scatter`, only its lower triangle counts."""
        total = self.share * (self._scatter or Scatter.of(self._summaries)).matrix
        total[np.diag_indices(self.width)] += self.diagonal
        return np.asarray(total)


def experience(summaries: Sequence[Summary]) -> float:
    """From 0, at one image a class, to 1, when there are enough to show how classes vary."""
    return min((sum(one.votes for one in summaries) / len(summaries) - 1) / _FULL_FREEDOM, 1)


def _evening_weights(variances: Array, early: int) -> Array:
    """For each early dimension, what makes its layer vary as much as the class token does."""
    token, rest = np.split(variances + VARIANCE_FLOOR, [-early])
    layers = np.array_split(rest, max(early // len(token), 1))
    return np.concatenate([np.full(len(x), (token.mean() / x.mean()) ** 0.5) for x in layers])
