"""The linear map after which the shared noise is the identity."""

import numpy as np

from igre.generators.noise import SharedNoise
from igre.types import Array

_PANEL = 128
_MOST_FOR_FLOAT32 = 300  # times its own noise, that a dimension may vary


class Whitener:
    """Multiplies rows by a W with W W' = S^-1.

    With few factors, no d x d matrix is formed. Dividing by the diagonal's root leaves I + U'U,
    and with I + U U' = K K', the matrix I - U' K^-T (K + I)^-1 U is a root of its inverse.
    """

    def __init__(self, noise: SharedNoise | Array) -> None:
        """From the noise, or from the `matrix` that it gave."""
        self.matrix = None
        """W, which is upper triangular, unless there are few factors."""
        if not isinstance(noise, SharedNoise):
            self.matrix = noise
            return
        if 2 * noise.rank > noise.width:
            self.matrix = _inverse_lower(_root(noise)).T
            return
        self._scales = (noise.diagonal**-0.5).astype(np.float32)
        self._rows = rows = noise.factors() * self._scales
        identity = np.eye(len(rows), dtype=np.float32)
        root = np.linalg.cholesky(identity + rows @ rows.T)
        self._removed = _inverse_lower(root).T @ _inverse_lower(root + identity) @ rows

    def __call__(self, rows: Array) -> Array:
        """The whitened rows, of shape (n, d)."""
        if self.matrix is not None:
            return _times_upper(rows, self.matrix)
        scaled = rows * self._scales
        return np.asarray(scaled - (scaled @ self._rows.T) @ self._removed)


def _times_upper(rows: Array, matrix: Array) -> Array:
    """The product with an upper triangular matrix, which skips most of its zeros."""
    product = np.empty(rows.shape, np.result_type(rows, matrix))
    for start in range(0, len(matrix), _PANEL):
        end = start + _PANEL
        np.matmul(rows[:, :end], matrix[:end, start:end], out=product[:, start:end])
    return product


def _root(noise: SharedNoise) -> Array:
    """The Cholesky factor of S, a panel of columns at a time.

    NumPy's own takes three times as long, since it always works in float64. Only an
    ill-conditioned S needs that.
    """
    matrix = noise.covariance()
    if (matrix.diagonal() > _MOST_FOR_FLOAT32 * noise.diagonal).any():
        matrix = matrix.astype(np.float64)
    for start in range(0, len(matrix), _PANEL):
        own, below = slice(start, start + _PANEL), slice(start + _PANEL, None)
        matrix[start:, own] -= matrix[start:, :start] @ matrix[own, :start].T
        matrix[own, own], matrix[own, below] = np.linalg.cholesky(matrix[own, own]), 0
        matrix[below, own] = matrix[below, own] @ _inverse_lower(matrix[own, own]).T
    return matrix.astype(np.float32, copy=False)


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
