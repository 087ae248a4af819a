"""The log of lessons: what each class is made of, and what was taken out."""

import secrets
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

FORGOTTEN = 2**31 - 1
"""The mark of a part whose class was forgotten. It is odd, and above every other mark."""


def new_id(length: int = 8) -> str:
    """Random hexadecimal digits."""
    return secrets.token_hex(length // 2)


def now() -> str:
    """The time, as the log and the history hold it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


class Part(NamedTuple):
    """The images that one lesson gave one class. Copies of a model share its id."""

    id: str
    lesson: str
    time: str
    label: str
    images: int
    mistaken: dict[str, float]
    """The share of its held-out scenes that other classes won, each named by a part's id."""


class Entry(NamedTuple):
    """What is left in the model of one lesson."""

    time: str
    classes: dict[str, int]


def images_by_class(parts: Iterable[Part]) -> dict[str, int]:
    """The images in some parts, in the order in which their classes first come."""
    counts: dict[str, int] = {}
    for part in parts:
        counts[part.label] = counts.get(part.label, 0) + part.images
    return counts


@dataclass(frozen=True)
class Log:
    """A model's parts by id, oldest first."""

    parts: dict[str, Part] = field(default_factory=dict)
    marks: dict[str, int] = field(default_factory=dict)
    """How often a part was taken out or put back. Odd is out, and in a merge the higher wins."""

    @cached_property
    def classes(self) -> dict[str, list[str]]:
        """The ids of each class's parts."""
        found: dict[str, list[str]] = {}
        for part in self.parts.values():
            found.setdefault(part.label, []).append(part.id)
        return found

    def of(self, labels: Collection[str]) -> list[Part]:
        """The parts of some classes."""
        return [self.parts[one] for label in labels for one in self.classes.get(label, [])]

    def lessons(self) -> list[Entry]:
        """The lessons, oldest first."""
        found: dict[str, list[Part]] = {}
        for part in self.parts.values():
            found.setdefault(part.lesson, []).append(part)
        return [Entry(parts[0].time, images_by_class(parts)) for parts in found.values()]

    def is_gone(self, part: str) -> bool:
        """Whether a part was taken back, replaced or forgotten."""
        return self.marks.get(part, 0) % 2 == 1

    def edited(
        self,
        out: Iterable[Part] = (),
        into: Iterable[Part] = (),
        marks: Mapping[str, int] | None = None,
    ) -> "Log":
        """The log without some parts and with others. Unless `marks` are given, it marks both."""
        added = {part.id: part for part in into}
        gone = {part.id for part in out} - added.keys()
        parts = {key: part for key, part in self.parts.items() if key not in gone} | added
        if marks is None:
            moved = [*gone, *filter(self.is_gone, added)]
            marks = {key: self.marks.get(key, 0) + 1 for key in moved}
        ordered = dict(sorted(parts.items(), key=lambda item: item[1].time))
        return Log(ordered, {key: mark for key, mark in {**self.marks, **marks}.items() if mark})

    def relabelled(self, old: str, new: str) -> "Log":
        """The log with the parts of one class under another name."""
        return self.edited(into=[part._replace(label=new) for part in self.of([old])])
