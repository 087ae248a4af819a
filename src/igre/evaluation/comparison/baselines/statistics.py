"""Methods that keep statistics of the embeddings, and need no gradient."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from igre.evaluation.comparison.baselines.base import Baseline
from igre.types import Array


class NearestMean(Baseline):
    """The class whose mean has the highest cosine."""

    @dataclass(frozen=True)
    class Settings:
        """It has none."""

    def start(self, embeddings: Array) -> None:
        self.means = embeddings[:0]

    def fit(self, embeddings: Array, labels: Array, new: range) -> None:
        self.means = np.vstack([self.means, *(embeddings[labels == c].mean(axis=0) for c in new)])

    def scores(self, embeddings: Array) -> Array:
        return np.asarray(embeddings @ self.means.T / (np.linalg.norm(self.means, axis=1) + 1e-12))

    def stored(self) -> list[Array]:
        return [self.means]


class StreamingLda(NearestMean):
    """Class means and one running covariance, shrunk toward the identity."""

    @dataclass(frozen=True)
    class Settings:
        shrinkage: float = 0.05

    def start(self, embeddings: Array) -> None:
        super().start(embeddings)
        self.scatter = np.zeros((embeddings.shape[1],) * 2, np.float32)

    def fit(self, embeddings: Array, labels: Array, new: range) -> None:
        super().fit(embeddings, labels, new)
        offsets = embeddings - self.means[labels]
        self.scatter += offsets.T @ offsets
        width, shrinkage = len(self.scatter), self.settings.shrinkage
        variance = max(np.trace(self.scatter) / width, 1e-12)  # a common factor changes no label
        covariance = (1 - shrinkage) * self.scatter / variance + shrinkage * np.eye(width)
        self.weights = np.linalg.solve(covariance, self.means.T)

    def scores(self, embeddings: Array) -> Array:
        return np.asarray(embeddings @ self.weights - (self.means.T * self.weights).sum(axis=0) / 2)

    def stored(self) -> list[Array]:
        return [self.means, self.scatter]


class Fecam(NearestMean):
    """The Mahalanobis distance under each class's shrunk correlation matrix.

    The covariance is C + diagonal v1 I + off_diagonal v2 (11' - I), v1 and v2 being the means of
    C's entries on and off its diagonal. That is a I + F'F, so Woodbury's identity inverts it.
    """

    @dataclass(frozen=True)
    class Settings:
        diagonal: float = 4.0
        off_diagonal: float = 1.0

    def start(self, embeddings: Array) -> None:
        super().start(embeddings)
        self.scales: list[Array] = []
        self.projections: list[Array] = []

    def fit(self, embeddings: Array, labels: Array, new: range) -> None:
        super().fit(embeddings, labels, new)
        width = embeddings.shape[1]
        for label in new:
            rows = embeddings[labels == label] - self.means[label]
            rows /= max(len(rows) - 1, 1) ** 0.5
            variances = np.square(rows).sum(axis=0)
            on = self.settings.diagonal * variances.mean() + 1e-6
            off = (np.square(rows.sum(axis=1)).sum() - variances.sum()) / max(width**2 - width, 1)
            off = np.clip(self.settings.off_diagonal * off, 0, on / 2)
            rows = np.vstack([rows, np.full((1, width), off**0.5, np.float32)])
            if len(rows) > width:
                rows = np.linalg.qr(rows, mode="r")
            root = np.linalg.cholesky(rows @ rows.T + (on - off) * np.eye(len(rows)))
            self.projections.append(np.linalg.inv(root).astype(np.float32) @ rows)
            self.scales.append(np.sqrt((variances + on) / (on - off)).astype(np.float32))

    def scores(self, embeddings: Array) -> Array:
        columns = []
        for mean, scale, projection in zip(self.means, self.scales, self.projections, strict=True):
            offsets = (embeddings - mean * (len(mean) ** 0.5 / np.linalg.norm(mean))) * scale
            along = offsets @ projection.T
            columns.append(
                np.einsum("nr,nr->n", along, along) - np.einsum("nd,nd->n", offsets, offsets)
            )
        return np.stack(columns, axis=1)

    def stored(self) -> list[Array]:
        return [self.means, *self.scales, *self.projections]


class Ranpac(Baseline):
    """Ridge regression on random ReLU features, from their running Gram matrix."""

    @dataclass(frozen=True)
    class Settings:
        features: int = 10_000
        ridge: float = 100.0

    def start(self, embeddings: Array) -> None:
        width, features = embeddings.shape[1], self.settings.features
        self.projection = self.rng.standard_normal((width, features), np.float32) / width**0.5
        self.gram = np.zeros((features, features), np.float32)
        self.sums = np.zeros((features, 0), np.float32)

    def fit(self, embeddings: Array, labels: Array, new: range) -> None:
        self.sums = np.pad(self.sums, ((0, 0), (0, len(new))))
        for start in range(0, len(embeddings), 8192):
            hidden = np.maximum(embeddings[start : start + 8192] @ self.projection, 0)
            self.gram += hidden.T @ hidden
            self.sums += (
                hidden.T @ np.eye(self.classes, dtype=np.float32)[labels[start : start + 8192]]
            )
        matrix = self.gram.copy()
        matrix[np.diag_indices(len(matrix))] += self.settings.ridge
        factor = scipy.linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
        self.weights = scipy.linalg.cho_solve(factor, self.sums, check_finite=False)

    def scores(self, embeddings: Array) -> Array:
        return np.asarray(np.maximum(embeddings @ self.projection, 0) @ self.weights)

    def stored(self) -> list[Array]:
        return [self.projection, self.gram, self.sums]
