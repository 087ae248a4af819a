"""One entry of a model's history."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol, TypeVar

from igre.editing.log import Log, now
from igre.editing.parts import Part, images_by_class
from igre.editing.pieces import Piece
from igre.errors import some
from igre.learning.recipe import Recipe

Kind = Literal["learn", "rename", "join", "merge", "forget", "overwrite"]

HISTORY_LENGTH = 20
"""The changes that can be taken back. Undos do not push them out, unless there are very many."""


@dataclass(frozen=True)
class Change:
    """The parts that a change took out of the log and put into it, with what takes it back."""

    id: str
    time: str
    kind: Kind
    """For an undo, that of the change that it concerns."""
    before: list[Part]
    after: list[Part]
    """A renamed part is in both."""
    marks: dict[str, int] = field(default_factory=dict)
    """What the marks that it changed were before."""
    undoes: str | None = None
    """For an undo, the change that it takes back or, if it `restores`, puts back."""
    restores: bool = False
    is_first: bool = False
    """Whether it created the model."""
    recipe: Recipe | None = None
    """The settings from before, if it changed them."""
    is_whole: bool = False
    """Whether only the whole earlier file takes it back, as for a generator of one network."""
    content: bytes = b""
    """That file. It and `pieces` are read from disk only when they are needed."""
    pieces: Sequence[Piece] = ()

    @classmethod
    def between(cls, before: Log, after: Log, id: str, kind: Kind) -> "Change":
        """The change that turns one log into another."""
        return cls(
            id,
            now(),
            kind,
            before.parts.unlike(after.parts),
            after.parts.unlike(before.parts),
            {
                key: before.marks.get(key, 0)
                for key in before.marks | after.marks
                if before.marks.get(key) != after.marks.get(key)
            },
        )

    @property
    def origin(self) -> str:
        """The id of the change or, for an undo, of the change that it concerns."""
        return self.undoes or self.id

    @property
    def takes_back(self) -> bool:
        """Whether it is an undo, other than the undo of an undo."""
        return bool(self.undoes) and not self.restores

    @property
    def labels(self) -> set[str]:
        """The classes that it touched."""
        return {part.label for part in (*self.before, *self.after)}

    @property
    def renamed(self) -> dict[str, str]:
        """The new name for each old one."""
        names = {part.id: part.label for part in self.after}
        return {part.label: names[part.id] for part in self.before if part.id in names}

    @property
    def classes(self) -> dict[str, int]:
        """The images that it gave each class or, for an undo, took from it."""
        return images_by_class(self.before if self.takes_back else self.after)

    def description(self) -> str:
        """What it did, in a sentence."""
        old, new = (self.after, self.before) if self.takes_back else (self.before, self.after)
        listed = some((f"{x} ({count:,})" for x, count in images_by_class(new).items()), 5)
        names = [part.label for part in (*old[:1], *new[:1])] + ["", ""]
        did = {
            "learn": f"{'relearned' if old else 'taught'} {listed}",
            "rename": f"renamed {names[0]} to {names[1]}",
            "join": f"joined {some(sorted(self.labels))}",
            "merge": f"merged in {listed or 'another model'}",
            "forget": "forgot classes for good",
            "overwrite": "replaced the whole model",
        }[self.kind]
        if self.undoes:
            return f"{'Put back' if self.restores else 'Took back'} the change that {did}."
        return f"{did[0].upper()}{did[1:]}."


class Listed(Protocol):
    """A change, or a model file's entry for one."""

    @property
    def undoes(self) -> str | None:
        """As in `Change`."""


L = TypeVar("L", bound=Listed)


def recent(changes: Iterable[L]) -> list[L]:
    """Of changes that come newest first, those that the history keeps."""
    kept: list[L] = []
    for change in changes:
        if len(kept) == 3 * HISTORY_LENGTH or sum(not x.undoes for x in kept) == HISTORY_LENGTH:
            break
        kept.append(change)
    return kept


def former_classes(changes: Iterable[Change], log: Log) -> set[str]:
    """The names in the history of the parts that the model no longer has."""
    return {x.label for one in changes for x in (*one.before, *one.after) if x.id not in log.parts}


def parts_ever(changes: Iterable[Change], log: Log, labels: Collection[str]) -> set[str]:
    """The parts that these classes have or, in changes that come newest first, had by any name."""
    found, names = {part.id for part in log.of(labels)}, set(labels)
    for change in changes:
        parts = (*change.after, *change.before)
        names |= {part.label for part in parts if part.id in found}
        found |= {x.id for x in parts if x.label in names and x.id not in log.parts}
    return found


def scrubbed(changes: Iterable[Change], parts: Collection[str]) -> list[Change]:
    """The changes with no trace of these parts. One that holds a whole earlier file goes."""
    kept = []
    for change in changes:
        clean = replace(
            change,
            before=[part for part in change.before if part.id not in parts],
            after=[part for part in change.after if part.id not in parts],
            marks={key: mark for key, mark in change.marks.items() if key not in parts},
            pieces=[piece for piece in change.pieces if piece.parts.isdisjoint(parts)],
        )
        if change.kind == "forget":
            kept.append(change)
        elif (clean.before or clean.after) and not change.is_whole:
            kept.append(clean)
    return kept
