"""A lesson's embeddings, grouped by class."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, Self, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from igre.data.dataset import digest, fingerprint, rows_by_label
from igre.system.threads import ahead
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

    def digests(self) -> dict[str, str]:
        """One hash for each class's images."""

    def unseen(self, taught: Mapping[str, set[str]]) -> Self:
        """The lesson less its repeats, given the digests of what each class has been taught."""

    def map(self, work: Callable[[str, Array], R], stage: str, progress: Progress) -> dict[str, R]:
        """Call `work` on each class's name and embeddings (n, d), in the order of the names."""


class LocalRows:
    """ClassRows in this process's memory."""

    def __init__(
        self,
        values: Array,
        rows: dict[str, list[int]],
        prints: list[bytes] | None,
        parts: Array | None,
    ) -> None:
        self._values, self._rows, self._prints, self._parts = values, rows, prints, parts
        self.counts = {label: len(found) for label, found in rows.items()}
        self.width: int = values.shape[1]

    @classmethod
    def of(
        cls,
        values: Array,
        labels: list[str],
        prints: list[bytes] | None = None,
        sizes: Sequence[int] = (),
    ) -> Self:
        """Group embeddings by label.

        `prints` are the fingerprints of their images, if known. `sizes` are the rows that came
        from each folder or file, if there were several.
        """
        parts = np.arange(len(sizes)).repeat(sizes) if len(sizes) > 1 else None
        return cls(values, rows_by_label(labels), prints, parts)

    @property
    def non_negative(self) -> bool:
        """Whether no entry is below zero."""
        return none_negative(self._values)

    def digests(self) -> dict[str, str]:
        """One hash for each class's images or, failing that, for its embeddings."""
        return {label: digest(self._prints_of(rows)) for label, rows in self._rows.items()}

    def unseen(self, taught: Mapping[str, set[str]]) -> Self:
        """The lesson less its repeats, given the digests of what each class has been taught."""
        kept = {}
        for label, rows in self._rows.items():
            if label in taught or self._parts is not None:
                parts = [0] * len(rows) if self._parts is None else self._parts[rows].tolist()
                new = unseen_rows(self._prints_of(rows), parts, taught.get(label, set()))
                rows = [rows[index] for index in new]
            if rows:
                kept[label] = rows
        return type(self)(self._values, kept, self._prints, None)

    def map(self, work: Callable[[str, Array], R], stage: str, progress: Progress) -> dict[str, R]:
        """Call `work` on each class's name and embeddings (n, d), in the order of the names."""
        labels, results = list(self._rows), {}
        small = sum(self.counts.values()) * self.width < _WORTH_A_THREAD * len(labels)
        each = (map if small else ahead)(lambda x: work(x, self._values[self._rows[x]]), labels)
        # Cores do more by taking a class each than by sharing one class's matrix products.
        with threadpool_limits(1, "blas"):
            for label, result in zip(labels, each, strict=True):
                results[label] = result
                progress(stage, len(results), len(labels))
        return results

    def _prints_of(self, rows: list[int]) -> list[bytes]:
        self._prints = self._prints or [fingerprint(row) for row in self._values]
        return [self._prints[row] for row in rows]


def none_negative(values: Array) -> bool:
    """Whether no entry is below zero."""
    if values.dtype == np.float16:  # NumPy is slow to compare these, but not their bits
        return bool(values.view(np.uint16).max(initial=0) <= _MINUS_ZERO)
    return bool(values.min(initial=0) >= 0)


def unseen_rows(prints: list[bytes], parts: list[int], known: set[str]) -> list[int]:
    """The rows of one class that are no repeat, given the input that each came from.

    A repeat is the whole class, or one input's share of it, that has a `known` digest or that
    another input also gave.
    """
    if digest(prints) in known:
        return []
    shares = [list(rows) for _, rows in itertools.groupby(range(len(parts)), parts.__getitem__)]
    distinct = {digest(prints[row] for row in share): share for share in shares}
    rows = [row for key, share in distinct.items() if key not in known for row in share]
    return [] if digest(prints[row] for row in rows) in known else rows
