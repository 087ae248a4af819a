"""What the baselines share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from igre.learning.scaling import Scaling
from igre.types import Array


class Baseline(ABC):
    """A method on embeddings that are scaled as igre scales them, so that none lacks that help."""

    def __init__(self, settings: Any, seed: int) -> None:
        self.settings = settings
        self.rng = np.random.default_rng(seed)
        self.scaling: Scaling | None = None
        self.classes = 0

    def learn(self, embeddings: Array, labels: Array) -> None:
        """Learn one task of new classes."""
        if self.scaling is None:
            self.scaling = Scaling(embeddings.shape[1], bool(embeddings.min() >= 0))
            self.start(self.scaling.apply(embeddings))
        old, self.classes = self.classes, int(labels.max()) + 1
        self.fit(self.scaling.apply(embeddings), labels, range(old, self.classes))

    def predict(self, embeddings: Array) -> Array:
        """A label for each embedding."""
        assert self.scaling is not None
        chunks = np.array_split(embeddings, len(embeddings) // 4096 + 1)
        return np.concatenate([self.scores(self.scaling.apply(x)).argmax(axis=1) for x in chunks])

    def state_bytes(self) -> int:
        """What the method must keep between tasks."""
        return sum(array.nbytes for array in self.stored())

    @abstractmethod
    def start(self, embeddings: Array) -> None:
        """Set up, given the first task's scaled embeddings."""

    @abstractmethod
    def fit(self, embeddings: Array, labels: Array, new: range) -> None:
        """Learn the classes `new` from scaled embeddings."""

    @abstractmethod
    def scores(self, embeddings: Array) -> Array:
        """Scores of shape (n, classes)."""

    @abstractmethod
    def stored(self) -> Iterable[Any]:
        """The arrays or tensors that it keeps."""
