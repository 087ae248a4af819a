"""The default generator: linear in z, one for each class, with noise that all classes share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from igre.generators.noise import SharedNoise
from igre.generators.summary import Summary
from igre.types import Array, Arrays, Progress


@dataclass(frozen=True)
class FactorSettings:
    """Settings of the `factor` generator."""

    rank: int | None = None
    """The most factors that a class keeps. None lets its size and the width decide."""


class FactorGenerator:
    """Class c is Gaussian, with its own mean and the covariance S + weight_c B_c' B_c.

    Only per-class summaries are stored, and S is derived from them in the order of the names.
    Classes can therefore be taught in any order, forgotten and merged with exact results.
    """

    def __init__(self, settings: FactorSettings, summaries: Mapping[str, Summary] | None = None):
        self.settings, self.rank = settings, settings.rank
        self._set(summaries or {})

    def __deepcopy__(self, memo: Any) -> "FactorGenerator":
        return FactorGenerator(self.settings, self.summaries)  # summaries never change

    @property
    def labels(self) -> list[str]:
        """The classes, in the order of their names."""
        return list(self.summaries)

    def learn(
        self, lesson: Mapping[str, Array], rng: np.random.Generator, progress: Progress
    ) -> None:
        """Summarise each class. Inference of z has a closed form, so this is one SVD a class."""
        self.absorb({name: Summary.of(rows, self.rank) for name, rows in lesson.items()})

    def absorb(self, summaries: Mapping[str, Summary]) -> None:
        """Add classes, joining those that are known."""
        joined = {
            name: self.summaries[name].joined(new, self.rank)
            for name, new in summaries.items()
            if name in self.summaries
        }
        self._set({**self.summaries, **summaries, **joined})

    def forget(self, labels: Iterable[str]) -> None:
        """Drop classes, leaving the generator that was never taught them."""
        gone = set(labels)
        self._set({name: kept for name, kept in self.summaries.items() if name not in gone})

    def sample(self, label: str, count: int, rng: np.random.Generator) -> Array:
        """Generated embeddings of shape (count, d)."""
        summary = self.summaries[label]
        factors = summary.weight**0.5 * summary.factors.astype(np.float32)
        latents = rng.standard_normal((count, len(factors)), np.float32)
        noise = rng.standard_normal((count, len(summary.mean)), np.float32) @ self._noise_root.T
        return np.asarray(summary.mean + latents @ factors + noise)

    def state(self) -> Arrays:
        """The summaries, stacked."""
        return stacked(list(self.summaries.values()))

    def restore(self, labels: Sequence[str], state: Arrays) -> None:
        """Take on a `state`, with these names for its classes."""
        self._set(dict(zip(labels, unstacked(state), strict=True)))

    @cached_property
    def _noise_root(self) -> Array:
        return np.linalg.cholesky(SharedNoise(list(self.summaries.values())).covariance())

    def _set(self, summaries: Mapping[str, Summary]) -> None:
        self.summaries = dict(sorted(summaries.items()))
        self.__dict__.pop("_noise_root", None)


def stacked(summaries: Sequence[Summary]) -> Arrays:
    """Summaries as a few arrays."""
    if not summaries:
        return {}
    return {
        "counts": np.array([one.count for one in summaries], np.int64),
        "ranks": np.array([len(one.factors) for one in summaries], np.int64),
        "means": np.stack([one.mean for one in summaries]),
        "factors": np.concatenate([one.factors for one in summaries]),
        "leftovers": np.stack([one.leftover for one in summaries]),
    }


def unstacked(arrays: Arrays) -> list[Summary]:
    """The inverse of `stacked`."""
    if "counts" not in arrays:
        return []
    factors = np.split(arrays["factors"], np.cumsum(arrays["ranks"])[:-1])
    return list(
        map(Summary, arrays["counts"].tolist(), arrays["means"], factors, arrays["leftovers"])
    )
