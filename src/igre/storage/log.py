"""The log of lessons."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self


@dataclass(frozen=True)
class Entry:
    """One call of `learn`."""

    time: str
    classes: dict[str, int]
    """The images that each class was given."""
    digests: dict[str, list[str]]
    """One hash for each class's images; more if classes were joined since."""

    @classmethod
    def now(cls, classes: dict[str, int], digests: Mapping[str, str]) -> Self:
        """A lesson that was just taught."""
        time = datetime.now(UTC).isoformat(timespec="seconds")
        return cls(time, classes, {name: [digests[name]] for name in classes if name in digests})


def renamed(log: list[Entry], old: str, new: str) -> list[Entry]:
    """The log as if the class `old` had always been called `new`."""
    return _relabelled(log, lambda label: new if label == old else label)


def without(log: list[Entry], labels: Collection[str]) -> list[Entry]:
    """The log with no trace of these classes."""
    return _relabelled(log, lambda label: None if label in labels else label)


def _relabelled(log: list[Entry], rename: Callable[[str], str | None]) -> list[Entry]:
    lessons = []
    for old in log:
        new = Entry(old.time, {}, {})
        for label, count in old.classes.items():
            if (name := rename(label)) is not None:
                new.classes[name] = new.classes.get(name, 0) + count
                new.digests[name] = new.digests.get(name, []) + old.digests.get(label, [])
        if new.classes:
            lessons.append(new)
    return lessons


def digests_by_class(log: list[Entry]) -> dict[str, set[str]]:
    """The digests of all that each class has been taught."""
    taught: dict[str, set[str]] = {}
    for lesson in log:
        for label, digests in lesson.digests.items():
            taught.setdefault(label, set()).update(digests)
    return taught
