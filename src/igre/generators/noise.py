"""The noise that all classes share."""

from collections.abc import Iterator, Sequence

import numpy as np

from igre.generators.summary import USUAL_WIDTH, Summary
from igre.types import Array

VARIANCE_FLOOR = 1e-4
"""Keeps the covariance invertible when every class has one image, or identical ones."""

# The early layers' weight is full once classes average 7 images and vary by a tenth of their gaps.
_LEAST_WEIGHT, _FULL_WEIGHT, _FULL_FREEDOM, _FULL_SPREAD = 0.35, 1.3, 6, 0.1
_BLOCK_ROWS = 4096


class SharedNoise:
    """The mean covariance within classes, shrunk: S = F'F + diag(`diagonal`).

    F has a row for each factor of each class. The last `early` dimensions come from a backbone's
    early layers, which see background and light. Until classes show how those vary, they are
    given more noise, and so less say.
    """

    def __init__(self, summaries: Sequence[Summary], early: int = 0) -> None:
        self._summaries, self.width = summaries, len(summaries[0].mean)
        self.rank = sum(len(one.factors) for one in summaries)
        votes, worth = sum(one.votes for one in summaries), min(self.width, USUAL_WIDTH)
        freedom = votes - len(summaries)
        shrinkage = worth / (worth + freedom)
        self.share = (1 - shrinkage) / votes
        """The weight in S of a class's covariance, for each of its votes."""
        variances = np.asarray(sum(one.votes / votes * one.variances for one in summaries))
        weights = np.ones(self.width)
        if early:
            between = np.stack([one.mean[-early:] for one in summaries]).var(axis=0).mean()
            spread = variances[-early:].mean() / (_FULL_SPREAD * between + 1e-12)
            shown = min(freedom / len(summaries) / _FULL_FREEDOM, spread, 1)
            weights[-early:] = (_LEAST_WEIGHT + (_FULL_WEIGHT - _LEAST_WEIGHT) * shown) ** 2
        target = (shrinkage * (weights * variances).mean() + VARIANCE_FLOOR) / weights
        self.diagonal = target + self.share * sum(one.votes * one.leftover for one in summaries)

    def factors(self) -> Iterator[Array]:
        """The rows of F, a block at a time."""
        block: list[Summary] = []
        rows = 0
        for number, summary in enumerate(self._summaries, 1):
            block.append(summary)
            rows += len(summary.factors)
            if rows >= _BLOCK_ROWS or number == len(self._summaries):
                scales = np.sqrt([self.share * one.votes for one in block], dtype=np.float32)
                stacked = np.concatenate([one.factors for one in block], dtype=np.float32)
                stacked *= scales.repeat([len(one.factors) for one in block])[:, None]
                yield stacked
                block, rows = [], 0

    def covariance(self) -> Array:
        """S, of shape (d, d)."""
        blocks = self.factors()
        total = (first := next(blocks)).T @ first
        for block in blocks:
            total += block.T @ block
        total[np.diag_indices(self.width)] += self.diagonal
        return np.asarray(total)
