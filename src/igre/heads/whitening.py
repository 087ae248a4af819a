"""The linear map after which the shared noise is the identity."""

import math

import numpy as np

from igre.generators.noise import SharedNoise
from igre.types import Array

_COSTLY = 3e10  # multiplications, or a quarter of a second on two cores


def is_costly(rank: int, width: int) -> bool:
    """Whether W for this many factors is slow to work out, and small beside them to store."""
    return rank > 4 * width and rank * width**2 > _COSTLY


class Whitener:
    """Multiplies rows by a W with W W' = S^-1.

    With few factors, no d x d matrix is formed. Dividing by the diagonal's root leaves I + U'U,
    and with I + U U' = K K', the matrix I - U' K^-T (K + I)^-1 U is a root of its inverse.
    """

    def __init__(self, noise: SharedNoise | Array) -> None:
        """From the noise, or from what `packed` gave for it."""
        self._dense = None
        if not isinstance(noise, SharedNoise):
            width = math.isqrt(2 * len(noise))
            lower = np.zeros((width, width), np.float32)
            lower[np.tri(width, dtype=bool)] = noise
            self._dense = lower.T
            return
        if 2 * noise.rank > noise.width:
            self._dense = _inverse_lower(np.linalg.cholesky(noise.covariance())).T
            return
        self._scales = (noise.diagonal**-0.5).astype(np.float32)
        self._rows = rows = np.concatenate(list(noise.factors())) * self._scales
        identity = np.eye(len(rows), dtype=np.float32)
        root = np.linalg.cholesky(identity + rows @ rows.T)
        self._removed = _inverse_lower(root).T @ _inverse_lower(root + identity) @ rows

    def packed(self) -> Array:
        """The triangle of W, for noise of which `is_costly` holds."""
        assert self._dense is not None
        return np.asarray(self._dense.T[np.tri(len(self._dense), dtype=bool)])

    def __call__(self, rows: Array) -> Array:
        """The whitened rows, of shape (n, d)."""
        if self._dense is not None:
            return np.asarray(rows @ self._dense)
        scaled = rows * self._scales
        return np.asarray(scaled - (scaled @ self._rows.T) @ self._removed)


def _inverse_lower(matrix: Array) -> Array:
    """The inverse of a lower triangular matrix, by halves.

    NumPy's general inverse does eight times the work, and SciPy takes longer to import.
    """
    half = len(matrix) // 2
    if half < 32:
        return np.linalg.inv(matrix)
    inverse = np.zeros_like(matrix)
    inverse[:half, :half] = _inverse_lower(matrix[:half, :half])
    inverse[half:, half:] = _inverse_lower(matrix[half:, half:])
    inverse[half:, :half] = -inverse[half:, half:] @ matrix[half:, :half] @ inverse[:half, :half]
    return inverse
