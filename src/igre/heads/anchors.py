"""How far an embedding is from a class, for "unknown"."""

from collections.abc import Sequence

import numpy as np

from igre.generators.summary import Summary
from igre.types import Array

SEEN_FACTOR = 2.5
"""What all of a class's factors leave of a distance counts this many times, if that is less."""
_MARGIN_WEIGHT, _FULL_SCENES = 4, 5


class Anchors:
    """Where each class lies. `scenes` are the distinct scenes that each was taught.

    The distance is not whitened: whitening magnifies the directions in which the known classes
    do not vary, and with them every change of camera or light. For the same reason it leaves
    out the last `early` dimensions.
    """

    def __init__(
        self,
        means: Array,
        scenes: Sequence[float],
        early: int = 0,
        summaries: Sequence[Summary] = (),
    ):
        self.width = means.shape[1] - early
        self.means, self._summaries = means, summaries
        self._directions: dict[int, tuple[Array, int]] = {}
        self.scenes = np.maximum(np.array(scenes, np.float32), 1)
        self.divisors = self.width * (1 + 1 / self.scenes)
        self.margin_weights = _MARGIN_WEIGHT * np.minimum((self.scenes - 1) / (_FULL_SCENES - 1), 1)
        """The say of the margin in novelty. A class of few scenes wins by little in any case."""

    def directions(self, row: int) -> tuple[Array, int]:
        """The directions in which a class varies, and how many of them are well established."""
        if not self._summaries:
            return self.means[:0, : self.width], 0
        if row not in self._directions:
            self._directions[row] = self._worked_out(self._summaries[row])
        return self._directions[row]

    def distances(self, embeddings: Array, rows: Array) -> Array:
        """The squared distance, per dimension, from each embedding to the class in `rows`.

        The part along established directions is left out. An image that lies almost wholly along
        the class's factors was taught, or is very like one that was, and so is near in any case.
        """
        offsets = embeddings[:, : self.width] - self.means[rows, : self.width]
        distances = np.einsum("nd,nd->n", offsets, offsets)
        for row in np.unique(rows):
            chosen, (directions, established) = rows == row, self.directions(row)
            along, whole = np.square(offsets[chosen] @ directions.T), distances[chosen]
            usual = whole - along[:, :established].sum(axis=1)
            distances[chosen] = np.minimum(usual, SEEN_FACTOR * (whole - along.sum(axis=1)))
        return np.asarray(distances / self.divisors[rows])

    def _worked_out(self, summary: Summary) -> tuple[Array, int]:
        factors = summary.factors[:, : self.width].astype(np.float32)
        root = np.linalg.cholesky(factors @ factors.T + np.eye(len(factors), dtype=np.float32))
        return np.linalg.inv(root) @ factors, max(summary.count - 50, 0) // 12
