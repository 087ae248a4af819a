"""The noise that all classes share."""

from collections.abc import Sequence

import numpy as np

from igre.generators.scatter import Scatter, rank_of, weighted_factors
from igre.generators.summary import USUAL_WIDTH, Summary
from igre.types import Array

VARIANCE_FLOOR = 1e-4
"""Keeps the covariance invertible when every class has one image, or identical ones."""

# The early layers' weight is full once classes average 7 images and vary by a tenth of their gaps.
_LEAST_WEIGHT, _FULL_WEIGHT, _FULL_FREEDOM, _FULL_SPREAD = 0.25, 1.3, 6, 0.1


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
            shown = min(freedom / len(summaries) / _FULL_FREEDOM, spread, 1)
            weights[-early:] = (_LEAST_WEIGHT + (_FULL_WEIGHT - _LEAST_WEIGHT) * shown) ** 2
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
