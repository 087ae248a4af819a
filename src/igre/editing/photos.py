"""Fingerprints of the photos that were taught, so that none counts twice."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from xxhash import xxh3_64_intdigest

from igre.editing.log import Log
from igre.editing.parts import part_id
from igre.types import Array

NO_PRINT = 0
_OF_FILE = 1  # the lowest bit is set in a file's fingerprint, and clear in an embedding's


def file_print(content: bytes | None) -> int:
    """The fingerprint of a file, which tells a repeat before it is decoded."""
    return NO_PRINT if content is None else xxh3_64_intdigest(content) | _OF_FILE


def row_prints(label: str, embeddings: Array) -> Array:
    """A fingerprint for each embedding, which tells a picture in whatever file it comes."""
    rows = np.ascontiguousarray(embeddings)
    return np.array([xxh3_64_intdigest(row.data) & ~_OF_FILE for row in rows], np.uint64)


@dataclass(frozen=True)
class Photos:
    """Pairs of a fingerprint and the number of the part that it was taught in.

    The log gives a part's class, so undoing and renaming need no change here.
    """

    pairs: Array = field(default_factory=lambda: np.empty((0, 2), np.uint64))

    @classmethod
    def of(cls, prints: Mapping[str, Array]) -> "Photos":
        """The photos of some parts."""
        pairs = [np.column_stack([x, np.full_like(x, int(part, 16))]) for part, x in prints.items()]
        return cls(np.concatenate([cls().pairs, *pairs]))

    def __or__(self, other: "Photos") -> "Photos":
        """Both. A part's photos never change, so those of a part that both have are taken once."""
        new = ~np.isin(other.pairs[:, 1], self.pairs[:, 1])
        return Photos(np.concatenate([self.pairs, other.pairs[new]]))

    def within(self, parts: Array) -> "Photos":
        """Those of the parts with these numbers."""
        return Photos(self.pairs[np.isin(self.pairs[:, 1], parts.astype(np.uint64))])

    def repeats(self, parts: Iterable[str]) -> int:
        """The photos of some parts, less the distinct ones."""
        found = [self._by_part[part] for part in parts if part in self._by_part]
        values, counts = np.unique(np.concatenate([self.pairs[:0, 0], *found]), return_counts=True)
        return int(np.bincount((values & _OF_FILE).astype(int), counts - 1, minlength=1).max())

    def classes(self, prints: Array, log: Log, apart: Collection[str] = ()) -> dict[int, set[str]]:
        """For each of these fingerprints that the model holds, its classes but those in `apart`."""
        found: dict[int, set[str]] = {}
        for one, number in self.pairs[np.isin(self.pairs[:, 0], prints)].tolist():
            if (part := log.parts.get(part_id(number))) and part.label not in apart:
                found.setdefault(one, set()).add(part.label)
        return found

    @cached_property
    def _by_part(self) -> dict[str, Array]:
        pairs = self.pairs[self.pairs[:, 1].argsort()]
        numbers, starts = np.unique(pairs[:, 1], return_index=True)
        return dict(
            zip(map(part_id, numbers.tolist()), np.split(pairs[:, 0], starts)[1:], strict=True)
        )
