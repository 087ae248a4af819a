"""Which changes can be taken back, and the log without one. Changes come newest first."""

from collections import Counter
from typing import Any

from igre.editing.change import HISTORY_LENGTH, Change
from igre.editing.log import Log
from igre.editing.pieces import changed_classes
from igre.errors import UndoError


def steps(changes: list[Change]) -> list[Change]:
    """The changes that one plain undo after another takes back.

    The lesson that created the model is not among them: only its id takes it back.
    """
    undone = _undone(changes)
    return [
        change
        for change in changes
        if not (change.undoes or change.is_first or change.kind == "forget" or change.id in undone)
    ]


def chosen(log: Log, changes: list[Change], wanted: str | None) -> Change:
    """The change with the id `wanted`, or else the last. It must be one that can be taken back."""
    found = (
        [x for x in changes if x.id == wanted.strip().lower()]
        if wanted is not None
        else steps(changes)
    )
    if not found:
        raise UndoError(
            "There is nothing to undo."
            if wanted is None
            else f"The change {wanted!r} is not among the model's last {HISTORY_LENGTH}."
        )
    if reason := _obstacle(log, changes, found[0]):
        raise UndoError(f"{reason} Nothing was undone.")
    return found[0]


def listed(log: Log, changes: list[Change]) -> list[dict[str, Any]]:
    """The history, as JSON."""
    return [
        {
            "id": change.id,
            "time": change.time,
            "kind": "undo" if change.undoes else change.kind,
            "classes": change.classes,
            "description": change.description(),
            "undone": _is_undone(changes, change),
            "can_undo": _obstacle(log, changes, change) is None,
        }
        for change in changes[:HISTORY_LENGTH]
    ]


def without(log: Log, changes: list[Change], target: Change) -> Log:
    """The log as it would be if a change had never been made."""
    if target.kind == "rename" and len(target.renamed) == 1:  # later lessons go along
        ((old, new),) = target.renamed.items()
        return log.relabelled(new, old)
    back, others = target.before, _undone(changes) - {target.origin}
    for later in reversed(_since(changes, target)):
        relearned = (
            {x.label for x in later.before}
            if later.kind == "learn" and not later.takes_back
            else ()
        )
        names = later.renamed
        back = [
            x._replace(label=names.get(x.label, x.label)) for x in back if x.label not in relearned
        ]
    back = [part for part in back if part.lesson not in others or part.id in log.parts]
    out = [part for part in target.after if part.id in log.parts]
    # What a merge brought in was not wrong, so a later merge may bring it again.
    return log.edited(out, back, target.marks if target.kind == "merge" else None)


def _obstacle(log: Log, changes: list[Change], target: Change) -> str | None:
    if target.kind == "forget":
        return "Forgetting is for good."
    if _is_undone(changes, target):
        return "That change has been taken back already."
    if target.is_whole and target.is_first:
        return "That lesson created the model. To start again, delete the file."
    for later in _since(changes, target):
        if target.is_whole or later.is_whole:
            return f"This model's changes are taken back in order, and {later.id} came later."
        shared = target.labels & later.labels
        if target.kind == "rename" and later.kind == "learn":
            shared -= set(target.renamed.values())
        if shared and target.kind != "learn":
            return f"The later change {later.id} builds on it. Take that back first."
    wanted = without(log, changes, target)
    if not (target.is_whole or changed_classes(log, wanted)) and wanted.marks == log.marks:
        return "Later changes have replaced all that it did."
    return None


def _is_undone(changes: list[Change], target: Change) -> bool:
    newest = next(change for change in changes if change.origin == target.origin)
    return newest is not target if target.undoes else newest.takes_back


def _undone(changes: list[Change]) -> set[str]:
    newest = {change.origin: change for change in reversed(changes)}
    return {origin for origin, change in newest.items() if change.takes_back}


def _since(changes: list[Change], target: Change) -> list[Change]:
    """The later changes, less those that cancel each other."""
    later = changes[: [change.id for change in changes].index(target.id)]
    times, newest = Counter(x.origin for x in later), {x.origin: x for x in reversed(later)}
    return [x for x in later if times[x.origin] % 2 and newest[x.origin] is x]
