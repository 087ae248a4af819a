"""What each lesson gave each class.

A model gains a part with every correction. They lie in one table, and a `Part` is made only when
it is asked for, so that a lesson takes no longer in an old model than in a young one.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np

from igre.types import Array

PART_DIGITS, CHANGE_DIGITS = 12, 8
_ID, _TIME, _CLASS = 0, 2, 4


class Part(NamedTuple):
    """The images that one lesson gave one class. Copies of a model share its id."""

    id: str
    lesson: str
    time: str
    label: str
    images: int
    mistaken: dict[str, float]
    """The share of its held-out scenes that other classes won, each named by a part's id."""


def part_id(number: int) -> str:
    """A part's id, from the number that stands for it in a table."""
    return f"{number:0{PART_DIGITS}x}"


def numbers_of(ids: Iterable[str]) -> Array:
    """The inverse of `part_id`."""
    return np.array([int(one, 16) for one in ids], np.int64)


def images_by_class(parts: Iterable[Part]) -> dict[str, int]:
    """The images in some parts, in the order in which their classes first come."""
    counts: dict[str, int] = {}
    for part in parts:
        counts[part.label] = counts.get(part.label, 0) + part.images
    return counts


class Parts(Mapping[str, Part]):
    """Parts by id, oldest first.

    `table` has a row for each: its id, its lesson's id, the time in seconds, the images, and its
    class's place in `labels`. `mistaken` leaves out the parts that lost no scene.
    """

    def __init__(self, table: Array, labels: list[str], mistaken: dict[str, dict[str, float]]):
        self.table, self.labels, self.mistaken = table, labels, mistaken
        self.numbers, self._classes = table[:, _ID], table[:, _CLASS]
        self._places = {label: place for place, label in enumerate(labels)}

    @classmethod
    def of(cls, parts: Collection[Part] = ()) -> "Parts":
        """These parts, in this order."""
        places = {label: place for place, label in enumerate(images_by_class(parts))}
        rows = [
            (int(x.id, 16), int(x.lesson, 16), _seconds(x.time), x.images, places[x.label])
            for x in parts
        ]
        mistaken = {part.id: part.mistaken for part in parts if part.mistaken}
        return cls(np.array(rows, np.int64).reshape(-1, 5), list(places), mistaken)

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[str]:
        return map(part_id, self.numbers.tolist())

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and int(key, 16) in self._rows

    def __getitem__(self, key: str) -> Part:
        return self._part(self._rows[int(key, 16)])

    def ids(self, label: str) -> list[str]:
        """Those of one class."""
        own = self.numbers[self._classes == self._places.get(label, -1)]
        return list(map(part_id, own.tolist()))

    def unlike(self, other: "Parts") -> list[Part]:
        """The parts that `other` lacks, or has in another class. Nothing else of a part changes."""
        rows, both = np.arange(len(self)), min(len(self), len(other))
        moved = np.ones(len(self), bool)  # most rows keep their place, and need no search
        moved[:both] = self.numbers[:both] != other.numbers[:both]
        rows[moved] = other._found(self.numbers[moved])
        differs = self._classes_in(other._places) != np.append(other._classes, np.nan)[rows]
        return list(map(self._part, np.flatnonzero(differs).tolist()))

    def edited(self, gone: Collection[str], added: "Parts") -> "Parts":
        """Without some parts and with others. One that it has already keeps its place."""
        kept = np.flatnonzero(~np.isin(self.numbers, numbers_of([*gone, *added])))
        found = self._found(added.numbers)
        turns = np.concatenate([kept, np.where(found < 0, len(self), found)])
        labels = list(self._places | added._places)
        table = np.concatenate([self.table[kept], added.table])
        table[len(kept) :, _CLASS] = added._classes_in({x: n for n, x in enumerate(labels)})
        used = np.flatnonzero(np.bincount(table[:, _CLASS]))  # a forgotten name must not stay
        table[:, _CLASS] = used.searchsorted(table[:, _CLASS])
        return Parts(
            table[np.lexsort((turns, table[:, _TIME]))],
            [labels[place] for place in used],
            {key: one for key, one in self.mistaken.items() if key not in gone} | added.mistaken,
        )

    @cached_property
    def _rows(self) -> dict[int, int]:
        return dict(zip(self.numbers.tolist(), range(len(self)), strict=True))

    def _found(self, numbers: Array) -> Array:
        """The row of each of these parts, or -1."""
        rows = np.flatnonzero(np.isin(self.numbers, numbers))
        found = dict(zip(self.numbers[rows].tolist(), rows.tolist(), strict=True))
        return np.array([found.get(one, -1) for one in numbers.tolist()], int)

    def _classes_in(self, places: Mapping[str, int]) -> Array:
        """The place of each row's class among other labels, or -1."""
        return np.asarray(np.array([places.get(x, -1) for x in self.labels], int)[self._classes])

    def _part(self, row: int) -> Part:
        number, lesson, seconds, images, place = self.table[row].tolist()
        key, time = part_id(number), datetime.fromtimestamp(seconds, UTC).isoformat()
        lost = self.mistaken.get(key, {})
        return Part(key, f"{lesson:0{CHANGE_DIGITS}x}", time, self.labels[place], images, lost)


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()
