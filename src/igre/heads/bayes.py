"""The `bayes` head: the `factor` generator's own likelihood."""

from collections.abc import Sequence

import numpy as np

from igre.generators.summary import Summary
from igre.types import Array

LEAST_DISTANCE = 1e-3
_BLOCK = 128  # classes scored at a time, so that memory does not grow with classes x factors


class BayesHead:
    """Scores class c by -(d log(D / (1 + 0.75 / n)) + log det) / 2.

    D is the squared Mahalanobis distance under S + weight B'B. Using log D instead of D leaves
    the overall scale of the covariance free, which gives the density heavy tails. The divisor
    allows for the error in a mean of n images, without which a small class is never predicted.

    After whitening by S, the covariance is I + V'V. With I + V V' = K K', Woodbury's identity
    gives D = |y|^2 - |K^-1 V y|^2 for the whitened offset y from the mean.
    """

    def __init__(self, summaries: Sequence[Summary], covariance: Array) -> None:
        means = np.stack([one.mean for one in summaries])
        classes, width = means.shape
        rank = max(len(one.factors) for one in summaries)
        self.centre = means.mean(axis=0)  # distances lose less to rounding near the origin
        self.whitener = _inverse_lower(np.linalg.cholesky(covariance)).T.astype(np.float32)
        self.means = (means - self.centre) @ self.whitener
        self.projections = np.zeros((classes, rank, width), np.float32)
        self.log_dets = np.empty(classes, np.float32)
        for start in range(0, classes, _BLOCK):
            block = self.projections[start : start + _BLOCK]
            for rows, one in zip(block, summaries[start : start + _BLOCK], strict=True):
                rows[: len(one.factors)] = one.weight**0.5 * one.factors.astype(np.float32)
            whitened = (block.reshape(-1, width) @ self.whitener).reshape(block.shape)
            roots = np.linalg.cholesky(np.eye(rank) + whitened @ whitened.transpose(0, 2, 1))
            block[:] = np.linalg.inv(roots).astype(np.float32) @ whitened
            self.log_dets[start : start + _BLOCK] = 2 * np.log(roots.diagonal(0, 1, 2)).sum(axis=1)
        self.projected_means = np.einsum("crd,cd->cr", self.projections, self.means)
        self.mean_norms = np.einsum("cd,cd->c", self.means, self.means)
        widening = 1 + 0.75 / np.array([one.count for one in summaries], np.float32)
        self.biases = (width * np.log(widening) - self.log_dets) / 2

    def distances(self, embeddings: Array, classes: Array | None = None) -> Array:
        """D, of shape (n, classes), for all classes or for those with the given indices."""
        whitened = (embeddings - self.centre) @ self.whitener
        count = len(self.means if classes is None else classes)
        distances = np.empty((len(whitened), count), np.float32)
        for start in range(0, count, _BLOCK):
            columns = slice(start, start + _BLOCK)
            block = columns if classes is None else classes[columns]
            along = whitened @ self.projections[block].reshape(-1, whitened.shape[1]).T
            along = along.reshape(len(whitened), *self.projected_means[block].shape)
            along -= self.projected_means[block]
            plain = self.mean_norms[block] - 2 * whitened @ self.means[block].T
            distances[:, columns] = plain - np.einsum("ncr,ncr->nc", along, along)
        distances += np.einsum("nd,nd->n", whitened, whitened)[:, None]
        return np.asarray(np.maximum(distances, LEAST_DISTANCE))

    def scores(self, embeddings: Array, classes: Array | None = None) -> Array:
        """Scores of shape (n, classes)."""
        biases = self.biases if classes is None else self.biases[classes]
        return np.asarray(
            biases - len(self.centre) / 2 * np.log(self.distances(embeddings, classes))
        )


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
