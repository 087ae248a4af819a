"""What igre needs of a generator. Bring your own with `igre.Classifier(generator=...)`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from igre.generators.summary import Summary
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


@runtime_checkable
class Separable(Generator, Protocol):
    """A generator that keeps a summary of each class, and nothing else.

    Its classes can be forgotten, joined and merged exactly, and it has the `bayes` head.
    """

    summaries: dict[str, Summary]

    @property
    def rank(self) -> int | None:
        """The most factors that a summary keeps."""

    def absorb(self, summaries: Mapping[str, Summary]) -> None:
        """Add classes, joining those that are known."""

    def forget(self, labels: Iterable[str]) -> None:
        """Drop classes, leaving the generator that was never taught them."""


@runtime_checkable
class Describable(Generator, Protocol):
    """A generator whose condition rho can be a vector of attributes for each class."""

    @property
    def uses_attributes(self) -> bool:
        """Whether its first lesson came with attributes."""

    def contradicted(self, table: Mapping[str, Array]) -> list[str]:
        """The known classes to which a table gives other attributes."""

    def learn(
        self,
        lesson: Mapping[str, Array],
        rng: np.random.Generator,
        progress: Progress,
        attributes: Mapping[str, Array] | None = None,
    ) -> None:
        """As `Generator.learn`. A class that has attributes may come with no embeddings."""
