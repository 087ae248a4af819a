"""A lesson's embeddings, grouped by class."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Protocol, Self, TypeVar

import numpy as np

from igre.data.dataset import rows_by_label
from igre.system.threads import ahead, one_blas_thread
from igre.types import Array, Progress

R = TypeVar("R")
_WORTH_A_THREAD = 16_000  # numbers in a class; with fewer, threads mostly wait for the interpreter
_MINUS_ZERO = 0x8000  # in float16, where every negative number has a larger bit pattern


class ClassRows(Protocol):
    """The learner reaches embeddings only through `map`, so they may live on other machines."""

    counts: dict[str, int]
    width: int

    @property
    def non_negative(self) -> bool:
        """Whether no entry is below zero."""

    def only(self, kept: Mapping[str, Sequence[int]]) -> Self:
        """Some classes, each with those of its rows that are listed."""

    def map(self, work: Callable[[str, Array], R], stage: str, progress: Progress) -> dict[str, R]:
        """Call `work` on each class's name and embeddings (n, d), in the order of the names."""


class LocalRows:
    """Rows in this process's memory."""

    def __init__(self, values: Array, rows: Mapping[str, Sequence[int]]) -> None:
        self.values, self.by_label = values, {x: np.asarray(found) for x, found in rows.items()}
        self.counts = {label: len(found) for label, found in rows.items()}
        self.width: int = values.shape[1]

    @classmethod
    def of(cls, values: Array, labels: list[str]) -> Self:
        """Embeddings, with a label for each."""
        return cls(values, rows_by_label(labels))

    @property
    def non_negative(self) -> bool:
        """Whether no entry is below zero."""
        return none_negative(self.values)

    def only(self, kept: Mapping[str, Sequence[int]]) -> Self:
        """Some classes, each with those of its rows that are listed."""
        return type(self)(
            self.values, {x: self.by_label[x][rows].tolist() for x, rows in kept.items()}
        )

    def map(self, work: Callable[[str, Array], R], stage: str, progress: Progress) -> dict[str, R]:
        """Call `work` on each class's name and embeddings (n, d), in the order of the names."""
        labels, results = list(self.by_label), dict[str, R]()

        def one(label: str) -> R:
            return work(label, self.values[self.by_label[label]])

        threaded = len(labels) > 1 and sum(
            self.counts.values()
        ) * self.width > _WORTH_A_THREAD * len(labels)
        # Cores do more by taking a class each than by sharing one class's matrix products.
        with one_blas_thread() if threaded else nullcontext():
            for label, result in zip(
                labels, (ahead if threaded else map)(one, labels), strict=True
            ):
                results[label] = result
                progress(stage, len(results), len(labels))
        return results


def none_negative(values: Array) -> bool:
    """Whether no entry is below zero."""
    if values.dtype == np.float16:  # NumPy is slow to compare these, but not their bits
        return bool(values.view(np.uint16).max(initial=0) <= _MINUS_ZERO)
    return bool(values.min(initial=0) >= 0)
