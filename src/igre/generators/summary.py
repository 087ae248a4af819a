"""One class as a factor model: x = mean + z B + noise."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from igre.types import Array

USUAL_WIDTH = 384
"""Wider embeddings are treated as this wide, since they vary in no more directions."""

_OVERSAMPLING, _POWER_STEPS = 16, 2
_MOST_MISFIT, _SHARE_OF_CHANCE = 0.25, 0.2  # other photos give about 0.7 and 1, and rounding 0.1


@dataclass(frozen=True)
class Summary:
    """All that is kept of a class."""

    count: int
    mean: Array
    """Shape (d,). Float32, since a float16 mean drifts under many small updates."""
    factors: Array
    """B, shape (r, d): the top principal directions, scaled by their standard deviations.

    Rounded to float16 as in the model file, so that saving changes nothing.
    """
    leftover: Array
    """Shape (d,): the variance that the factors leave over."""

    @classmethod
    def of(cls, embeddings: Array, rank: int | None) -> Self:
        """The summary of embeddings of shape (n, d)."""
        count = len(embeddings)
        mean = embeddings.mean(axis=0, dtype=np.float64).astype(np.float32)
        return cls._truncated(count, mean, (embeddings - mean) / count**0.5, 0, rank)

    def joined(self, other: "Summary", rank: int | None, shared: int = 0) -> Self:
        """The summary of the images of both.

        If `shared` images are in both, they count once. The result is then an estimate: the
        weights are those that give the mean the least expected error.
        """
        count = self.count + other.count - shared
        their = (other.count - shared) / (count - shared)
        own = 1 - their
        gap = other.mean - self.mean
        rows = np.vstack(
            [
                own**0.5 * self.factors.astype(np.float32),
                their**0.5 * other.factors.astype(np.float32),
                (own * their) ** 0.5 * gap,
            ]
        )
        leftover = own * self.leftover + their * other.leftover
        return self._truncated(count, self.mean + their * gap, rows, leftover, rank)

    def is_of(self, embeddings: Array) -> bool:
        """Whether these are the summary's own images, though perhaps rounded in another way.

        Other images of the class have a mean that is off by chance, and spread differently along
        the factors. That tells them apart only in wide embeddings, and with enough factors.
        """
        if len(embeddings) != self.count:
            return False
        offsets, factors = embeddings - self.mean, self.factors.astype(np.float32)
        gap, rank = offsets.mean(axis=0), len(factors)
        if np.abs(gap).max() <= 1e-4:
            return True
        if len(gap) < USUAL_WIDTH or rank < max(2, self.count / 4) or not factors[-1].any():
            return False
        along = offsets @ factors.T / np.square(factors).sum(axis=1)
        misfit = np.linalg.norm(along.T @ along / self.count - np.eye(rank)) / rank**0.5
        by_chance = 2 * self.variances.sum() / self.count
        return bool(misfit < _MOST_MISFIT and gap @ gap < _SHARE_OF_CHANCE * by_chance)

    @cached_property
    def variances(self) -> Array:
        """The variance in each dimension, shape (d,)."""
        factors = self.factors.astype(np.float32)
        return np.asarray(self.leftover + np.einsum("rd,rd->d", factors, factors))

    @property
    def votes(self) -> int:
        """Its say in the shared noise. The cap keeps one huge class from drowning the others."""
        return min(self.count, 1000)

    @property
    def weight(self) -> float:
        """How far the class's own factors are trusted beside the shared noise.

        The shared noise already holds their average, so the cap keeps a large class from
        counting them twice.
        """
        usual = min(width := len(self.mean), USUAL_WIDTH)
        return min(self.count / (4 * usual), max(usual / (4 * width), 0.1))

    @classmethod
    def _truncated(
        cls, count: int, mean: Array, rows: Array, leftover: Array | float, rank: int | None
    ) -> Self:
        """The summary whose covariance is close to rows' rows + diag(leftover)."""
        # With n - 1 factors, the file would hold the exact span of the embeddings. The one
        # factor of two images is the step between them, which is what a first correction teaches.
        most = _usual_rank(count, len(mean)) if rank is None else rank
        factors = _top_factors(rows, min(most, count // 2, *rows.shape))
        dropped = np.square(rows).sum(axis=0) - np.square(factors).sum(axis=0)
        return cls(count, mean, factors.astype(np.float16), leftover + np.maximum(dropped, 0))


def _usual_rank(count: int, width: int) -> int:
    """64 or, for a large class of wide embeddings, up to 256.

    The shared noise is made of the classes' factors, so a few classes would leave most of its
    directions unknown, however many images they had.
    """
    return max(64, min(count // 4, width // 8, 256))


def _top_factors(rows: Array, rank: int) -> Array:
    """The first `rank` rows of diag(s) V' in the SVD of `rows`."""
    if rank == 0:
        return rows[:0]
    width = rank + _OVERSAMPLING
    if min(rows.shape) > 2 * width or len(rows) > 4 * width:
        # Subspace iteration. Its fixed start makes the result a function of the images alone.
        basis = _start(rows.shape[1], min(width, rows.shape[1]))
        for _ in range(_POWER_STEPS):
            basis = _orthonormal(rows.T @ (rows @ basis))
        rows = _orthonormal(rows @ basis).T @ rows
    _, vectors = np.linalg.eigh((rows @ rows.T).astype(np.float64))
    return np.asarray(vectors[:, ::-1][:, :rank].T.astype(np.float32) @ rows)


def _orthonormal(columns: Array) -> Array:
    """An orthonormal basis by Cholesky QR, which is several times faster than Householder's."""
    precise = columns.astype(np.float64)
    gram = precise.T @ precise
    gram[np.diag_indices(len(gram))] += 1e-12 * np.trace(gram) + 1e-60
    return np.asarray(precise @ np.linalg.inv(np.linalg.cholesky(gram)).T, np.float32)


@lru_cache(maxsize=8)
def _start(width: int, columns: int) -> Array:
    return np.random.default_rng(0).standard_normal((width, columns), np.float32)
