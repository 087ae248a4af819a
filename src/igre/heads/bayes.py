"""The `bayes` head: the `factor` generator's own likelihood."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from igre.generators.summary import Summary
from igre.heads.whitening import Whitener
from igre.types import Array

LEAST_DISTANCE, LEAST_LEAD = 1e-3, 0.02
SHORTLIST = 64
"""Only an input's nearest classes are scored with their own factors, which are costly to whiten."""
_BLOCK = 128  # classes scored at a time, so that memory does not grow with classes x factors


class BayesHead:
    """Scores class c by -(d log(D / (1 + 0.75 / n)) + log det) / 2.

    D is the squared Mahalanobis distance under S + weight B'B. Using log D instead of D leaves
    the overall scale of the covariance free, which gives the density heavy tails. The divisor
    allows for the error in a mean of n images, without which a small class is never predicted.

    After whitening by S, the covariance is I + V'V. With I + V V' = K K', Woodbury's identity
    gives D = |y|^2 - |K^-1 V y|^2 for the whitened offset y from the mean.

    Photos show their class more or less strongly. With a `stretch`, the line from the centre of
    all classes to a class's mean, times that number, is one more row of its V.
    """

    def __init__(self, summaries: Sequence[Summary], whiten: Whitener, stretch: float = 0) -> None:
        self._summaries, self.whiten, self._stretch = summaries, whiten, stretch
        means = np.stack([one.mean for one in summaries])
        self.centre = means.mean(axis=0)  # distances lose less to rounding near the origin
        self.means = whiten(means - self.centre)
        self._norms = np.einsum("cd,cd->c", self.means, self.means)
        self._mean_norm = self._norms.mean()
        self.widening = 1 + 0.75 / np.array([one.count for one in summaries], np.float32)
        # The rows of K^-1 V, class after class, are filled in when a class is first needed.
        self._ranks = np.array([max(len(one.factors) + bool(stretch), 1) for one in summaries])
        self._starts = np.cumsum(self._ranks) - self._ranks
        self._projections = np.zeros((self._ranks.sum(), len(self.centre)), np.float32)
        self._projected_means = np.zeros(self._ranks.sum(), np.float32)
        self._ready = np.zeros(len(summaries), bool)
        self.log_dets = np.zeros(len(summaries), np.float32)

    def __reduce__(self) -> tuple[type[Self], tuple[Sequence[Summary], Whitener, float]]:
        # joblib may load arrays read-only
        return type(self), (self._summaries, self.whiten, self._stretch)

    def assess(self, embeddings: Array, classes: Array | None = None) -> tuple[Array, Array]:
        """Scores (n, classes) for all classes or those with the given indices, and margins (n,).

        The lead is how much further the other classes are, on average, as a share of the best
        one's D. A margin is its log, which is close to normally distributed.
        """
        classes = np.arange(len(self.means)) if classes is None else classes
        whitened = self.whiten(embeddings - self.centre)
        lengths = np.einsum("nd,nd->n", whitened, whitened)
        means = self.means if len(classes) == len(self.means) else self.means[classes]
        plain = lengths[:, None] + self._norms[classes] - 2 * whitened @ means.T
        distances = self._refined(whitened, plain, classes)
        best = distances.argmin(axis=1)[:, None]
        # The means are centred, so the average distance to them needs no sum over classes.
        total = len(self.means) * (lengths + self._mean_norm)
        others = (total - np.take_along_axis(plain, best, 1)[:, 0]) / max(len(self.means) - 1, 1)
        margins = np.log(np.maximum(others / distances.min(axis=1) - 1, LEAST_LEAD))
        return -len(self.centre) / 2 * np.log(distances), margins

    def projections(self) -> list[Array]:
        """K^-1 V for every class."""
        for start in range(0, len(self.means), _BLOCK):
            self._prepare(np.arange(start, min(start + _BLOCK, len(self.means))))
        return np.split(self._projections, self._starts[1:])

    def _refined(self, whitened: Array, plain: Array, classes: Array) -> Array:
        """D, with the widening and the determinant folded in."""
        distances = np.maximum(plain, LEAST_DISTANCE) / self.widening[classes]
        near = np.ones(plain.shape, bool)
        if len(classes) > SHORTLIST:
            near = distances <= np.partition(distances, SHORTLIST - 1)[:, SHORTLIST - 1, None]
        needed = np.flatnonzero(near.any(axis=0))
        for start in range(0, len(needed), _BLOCK):
            block = classes[columns := needed[start : start + _BLOCK]]
            left = np.maximum(plain[:, columns] - self._explained(whitened, block), LEAST_DISTANCE)
            left *= np.exp(self.log_dets[block] / len(self.centre)) / self.widening[block]
            distances[:, columns] = np.where(near[:, columns], left, distances[:, columns])
        return np.asarray(distances)

    def _explained(self, whitened: Array, block: Array) -> Array:
        """|K^-1 V y|^2, of shape (n, len(block))."""
        self._prepare(block)
        ranks, starts = self._ranks[block], self._starts[block]
        firsts = np.cumsum(ranks) - ranks
        rows = np.arange(ranks.sum()) + (starts - firsts).repeat(ranks)
        span = slice(rows[0], rows[-1] + 1)
        if rows[-1] - rows[0] < 2 * len(rows):  # to multiply by a few rows more beats a copy
            along = whitened @ self._projections[span].T
            along = along if along.shape[1] == len(rows) else along[:, rows - rows[0]]
        else:
            along = whitened @ self._projections[rows].T
        along -= self._projected_means[rows]
        if (ranks == ranks[0]).all():  # several times quicker than the sums below
            along = along.reshape(len(along), len(block), -1)
            return np.asarray(np.einsum("ncr,ncr->nc", along, along))
        return np.asarray(np.add.reduceat(np.square(along, out=along), firsts, axis=1))

    def _prepare(self, block: Array) -> None:
        """Threads that do this at once write the same numbers, so it needs no lock."""
        if not (missing := block[~self._ready[block]].tolist()):
            return
        factors = [self._summaries[row].factors for row in missing]
        whitened = self.whiten(np.concatenate(factors, dtype=np.float32))
        ends = np.cumsum([len(one) for one in factors])
        for row, own in zip(missing, np.split(whitened, ends[:-1]), strict=True):
            own *= self._summaries[row].weight ** 0.5
            if self._stretch:
                own = np.vstack([own, self._stretch * self.means[row]])
            root = np.linalg.cholesky(np.eye(len(own)) + own @ own.T)
            place = slice(self._starts[row], self._starts[row] + len(own))
            self._projections[place] = np.linalg.inv(root).astype(np.float32) @ own
            self._projected_means[place] = self._projections[place] @ self.means[row]
            self.log_dets[row] = 2 * np.log(root.diagonal()).sum()
        self._ready[missing] = True
