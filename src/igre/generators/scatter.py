"""The sum over classes that the shared noise is made of."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from igre.generators.summary import Summary
from igre.types import Array

_BLOCK_ROWS = 4096
_COSTLY = 3e10  # multiplications, or a quarter of a second on two cores


class Scatter(NamedTuple):
    """The sum of votes x B'B over some classes."""

    summaries: Sequence[Summary]
    matrix: Array
    """Shape (d, d). Only its lower triangle counts."""

    @classmethod
    def of(cls, summaries: Sequence[Summary], earlier: "Scatter | None" = None) -> "Scatter":
        """The scatter of these classes. If few of them differ from `earlier`, it starts there."""
        if earlier:
            old, new = ({id(one): one for one in each} for each in (earlier.summaries, summaries))
            gone = [one for key, one in old.items() if key not in new]
            come = [one for key, one in new.items() if key not in old]
            if not gone and not come:
                return earlier
            if rank_of([*gone, *come]) <= _BLOCK_ROWS:
                rows = np.concatenate(list(weighted_factors([*gone, *come])))
                signed = rows.copy()
                signed[: rank_of(gone)] *= -1
                matrix = signed.T @ rows
                matrix += earlier.matrix
                return cls(summaries, matrix)
        blocks = weighted_factors(summaries)
        matrix = (first := next(blocks)).T @ first
        for block in blocks:
            matrix += block.T @ block
        return cls(summaries, matrix)


def rank_of(summaries: Sequence[Summary]) -> int:
    """The factors of all these classes."""
    return sum(len(one.factors) for one in summaries)


def is_costly(summaries: Sequence[Summary]) -> bool:
    """Whether their scatter is slow to work out, and small beside their factors to store."""
    rank, width = rank_of(summaries), len(summaries[0].mean) if summaries else 0
    return rank > 4 * width and rank * width**2 > _COSTLY


def weighted_factors(summaries: Sequence[Summary]) -> Iterator[Array]:
    """Each class's factors times the root of its votes, a block of rows at a time."""
    block: list[Summary] = []
    rows = 0
    for number, summary in enumerate(summaries, 1):
        block.append(summary)
        rows += len(summary.factors)
        if rows >= _BLOCK_ROWS or number == len(summaries):
            scales = np.sqrt([one.votes for one in block], dtype=np.float32)
            stacked = np.concatenate([one.factors for one in block], dtype=np.float32)
            stacked *= scales.repeat([len(one.factors) for one in block])[:, None]
            yield stacked
            block, rows = [], 0
