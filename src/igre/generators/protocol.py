"""What igre needs of a generator. Bring your own with `igre.Classifier(generator=...)`."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from igre.types import Array, Arrays, Progress


@runtime_checkable
class Generator(Protocol):
    """A model of each class's embeddings, x = G(z, rho) + noise.

    Embeddings are float32 and already scaled. igre teaches a `copy.deepcopy` of the generator,
    so a lesson that fails changes nothing.
    """

    @property
    def labels(self) -> list[str]:
        """The classes that it can sample."""

    def learn(
        self, lesson: Mapping[str, Array], rng: np.random.Generator, progress: Progress
    ) -> None:
        """Take in embeddings of shape (n, d) for each of some new or known classes."""

    def sample(self, label: str, count: int, rng: np.random.Generator) -> Array:
        """Generated embeddings of shape (count, d)."""

    def state(self) -> Arrays:
        """All that it has learned, with whatever is per class in the order of `labels`."""

    def restore(self, labels: Sequence[str], state: Arrays) -> None:
        """Take on a `state`, with these names for its classes."""
