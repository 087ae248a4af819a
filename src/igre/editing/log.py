"""The log of lessons: what each class is made of, and what was taken out."""

import secrets
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from igre.editing.parts import CHANGE_DIGITS, Part, Parts, images_by_class

FORGOTTEN = 2**31 - 1
"""The mark of a part whose class was forgotten. It is odd, and above every other mark."""


def new_id(length: int = CHANGE_DIGITS) -> str:
    """Random hexadecimal digits."""
    return secrets.token_hex(length // 2)


def now() -> str:
    """The time, as the log and the history hold it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


class Entry(NamedTuple):
    """What is left in the model of one lesson."""

    time: str
    classes: dict[str, int]


@dataclass(frozen=True)
class Log:
    """A model's parts, and the marks of those that it has had."""

    parts: Parts = field(default_factory=Parts.of)
    marks: dict[str, int] = field(default_factory=dict)
    """How often a part was taken out or put back. Odd is out, and in a merge the higher wins."""

    @cached_property
    def classes(self) -> dict[str, list[str]]:
        """The ids of each class's parts."""
        return {label: self.parts.ids(label) for label in self.parts.labels}

    def of(self, labels: Collection[str]) -> list[Part]:
        """The parts of some classes."""
        return [self.parts[one] for label in labels for one in self.parts.ids(label)]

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
        if marks is None:
            moved = [*gone, *filter(self.is_gone, added)]
            marks = {key: self.marks.get(key, 0) + 1 for key in moved}
        return Log(
            self.parts.edited(gone, Parts.of(added.values())),
            {key: mark for key, mark in {**self.marks, **marks}.items() if mark},
        )

    def relabelled(self, old: str, new: str) -> "Log":
        """The log with the parts of one class under another name."""
        return self.edited(into=[part._replace(label=new) for part in self.of([old])])
