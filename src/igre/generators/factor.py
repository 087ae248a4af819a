"""The default generator: linear in z, one for each class, with noise that all classes share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from igre.generators.noise import shared_covariance
from igre.generators.summary import Summary
from igre.types import Array, Arrays, Progress


@dataclass(frozen=True)
class FactorSettings:
    """Settings of the `factor` generator."""

    rank: int = 32
    """The most factors that a class keeps."""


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

    def covariance(self, total: Array | None = None) -> Array:
        """The shared noise S. `total` is the `scatter` of all classes, if it is at hand."""
        summaries = list(self.summaries.values())
        total = scatter(summaries) if total is None else total
        return shared_covariance(total, sum(one.votes for one in summaries), len(summaries))

    def state(self) -> Arrays:
        """The summaries, stacked."""
        summaries = list(self.summaries.values())
        if not summaries:
            return {}
        return {
            "counts": np.array([one.count for one in summaries], np.int64),
            "ranks": np.array([len(one.factors) for one in summaries], np.int64),
            "means": np.stack([one.mean for one in summaries]),
            "factors": np.concatenate([one.factors for one in summaries]),
            "leftovers": np.stack([one.leftover for one in summaries]),
        }

    def restore(self, labels: Sequence[str], state: Arrays) -> None:
        """Take on a `state`, with these names for its classes."""
        summaries: Iterable[Summary] = []
        if labels:
            factors = np.split(state["factors"], np.cumsum(state["ranks"])[:-1])
            counts = state["counts"].tolist()
            summaries = map(Summary, counts, state["means"], factors, state["leftovers"])
        self._set(dict(zip(labels, summaries, strict=True)))

    @cached_property
    def _noise_root(self) -> Array:
        return np.linalg.cholesky(self.covariance()).astype(np.float32)

    def _set(self, summaries: Mapping[str, Summary]) -> None:
        self.summaries = dict(sorted(summaries.items()))
        self.__dict__.pop("_noise_root", None)


def scatter(summaries: Sequence[Summary]) -> Array:
    """The sum over classes of votes x (B'B + diag(leftover)), shape (d, d)."""
    width = len(summaries[0].mean)
    total = np.zeros((width, width))
    for start in range(0, len(summaries), 128):
        block = summaries[start : start + 128]
        rows = np.concatenate([one.factors.astype(np.float32) * one.votes**0.5 for one in block])
        total += rows.T @ rows
        total[np.diag_indices(width)] += sum(one.votes * one.leftover for one in block)
    return total
