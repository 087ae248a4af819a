"""From a pile of unlabelled photos to groups, or to known, unsure and new."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from igre.curation import grouping
from igre.data.dataset import Images
from igre.embedding import Parts
from igre.errors import SettingsError
from igre.heads.confidence import DEFAULT_REJECT, novelty_limit
from igre.piles import filing
from igre.piles.inputs import Embedded, Input, embed_inputs
from igre.results import (
    SORT_CONFIDENCE,
    Grouped,
    Prediction,
    Sorted,
    check_answering,
    predictions,
)
from igre.storage.model import Model

Row = TypeVar("Row", Grouped, Sorted)

GROUP_LOG, SORT_LOG = "groups.csv", "sorted.csv"
GROUP_COLUMNS = ("input", "group", "rank", "copy", "error")
SORT_COLUMNS = ("input", "status", "label", "confidence", "known", "novelty", *GROUP_COLUMNS[1:])


@dataclass(frozen=True)
class Outcome(Generic[Row]):
    """A row for each input, in order, and what else the user should hear."""

    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    log: Path | None = None
    """The table of what went where, if folders were written."""


def group(
    model: Model, parts: Parts, count: int | None = None, folder: Path | None = None
) -> Outcome[Grouped]:
    """Propose classes for the inputs, and with `folder` copy the photos into a folder each."""
    if folder:
        parts = filing.checked(folder, parts)
    _check_count(count, sum(len(x.sources if isinstance(x, Images) else x.values) for x in parts))
    pile = embed_inputs(model, parts)
    _check_count(count, len(pile.data.values))
    found, notes = _grouping(model, pile, slice(None), count), list(pile.data.notes)
    if count and found.groups.max() < count:
        notes.append(f"Too many photos are copies to fill {count} groups.")
    places = _places(found)
    rows = [
        Grouped(one.name, error=one.error) if one.error else Grouped(one.name, *next(places))
        for one in pile.inputs
    ]
    if not folder:
        return Outcome(rows, notes)
    return _filed(model, folder, "", rows, pile.inputs, [""] * len(rows), notes)


def sort(
    model: Model,
    parts: Parts,
    min_confidence: float = SORT_CONFIDENCE,
    reject: float = DEFAULT_REJECT,
    top: int = 5,
    folder: Path | None = None,
) -> Outcome[Sorted]:
    """Predict each input and group the new ones. With `folder`, copy the photos into it."""
    check_answering(top, min_confidence)
    limit = novelty_limit(reject)
    pile = embed_inputs(model, filing.checked(folder, parts) if folder else parts)
    names, notes = [one.name for one in pile.readable], list(pile.data.notes)
    if model.learner.counts:
        model.learner.decider(model.progress)
        judged = list(
            predictions(model.learner, pile.data.values, names, top, limit, min_confidence)
        )
    else:
        judged = [Prediction(name) for name in names]
    places, answers = _new_places(model, pile, np.array([x.known for x in judged])), iter(judged)
    rows = []
    for one in pile.inputs:
        answer = Prediction(one.name, error=one.error) if one.error else next(answers)
        number, rank = next(places) if answer.status == "new" else (None, None)
        rows.append(Sorted(**vars(answer), group=number, rank=rank))
    if not folder:
        return Outcome(rows, notes)
    spelled = filing.folder_names(model.learner.counts)
    homes = [f"known/{spelled[str(x.label)]}" if x.status == "known" else "unsure" for x in rows]
    notes += [
        f"The class {label!r} cannot be a folder's name, so its photos are in known/{name}."
        for label, name in spelled.items()
        if label != name and f"known/{name}" in homes
    ]
    return _filed(model, folder, "new", rows, pile.inputs, homes, notes)


def cells(row: Grouped | Sorted) -> dict[str, Any]:
    """A row of a CSV table, by column."""
    record = row.to_dict()
    columns = SORT_COLUMNS if isinstance(row, Sorted) else GROUP_COLUMNS
    return {column: _cell(record.get(column)) for column in columns}


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return round(value, 4) if isinstance(value, float) else value


def _check_count(count: int | None, photos: int) -> None:
    if count is None:
        return
    if not isinstance(count, Integral) or not 1 <= count <= grouping.SAMPLE:
        raise SettingsError(
            f"The number of groups must be a whole number from 1 to {grouping.SAMPLE:,}, "
            f"not {count!r}."
        )
    if count > photos:
        raise SettingsError(
            f"There cannot be more groups ({count:,}) than readable photos ({photos:,}). "
            "Ask for fewer, or leave the number out."
        )


def _grouping(model: Model, pile: Embedded, rows: Any, count: int | None) -> grouping.Grouping:
    """What a model has learned to ignore, such as light, is ignored among new classes too."""
    model.progress("Grouping", 0, 1)
    transform = model.learner.whiten if model.learner.counts else pile.scaling.apply
    found = grouping.group(pile.data.values[rows], transform, count)
    model.progress("Grouping", 1, 1)
    return found


def _new_places(model: Model, pile: Embedded, known: Any) -> Iterator[tuple[Any, Any]]:
    """The group and the rank of each input that is not known.

    Known photos are grouped with them, as far as there is room. An odd photo of a known class
    then joins its own kind, and does not spoil a new group.
    """
    if known.all():
        return iter(())
    new = np.flatnonzero(~known)
    room = max(grouping.SAMPLE - len(new), 0)
    company = np.random.default_rng(0).permutation(np.flatnonzero(known))[:room]
    found = _grouping(model, pile, np.concatenate([new, company]) if known.any() else ..., None)
    groups, ranks = found.groups[: len(new)], found.ranks[: len(new)]
    alone = -np.arange(1, len(new) + 1)
    return _places(grouping.ranked(np.where(groups, groups, alone), ranks, smallest=2))


def _places(found: grouping.Grouping) -> Iterator[tuple[Any, Any]]:
    pairs = zip(found.groups.tolist(), found.ranks.tolist(), strict=True)
    return ((number or None, rank or None) for number, rank in pairs)


def _filed(
    model: Model,
    folder: Path,
    parent: str,
    rows: list[Row],
    inputs: list[Input],
    homes: list[str],
    notes: list[str],
) -> Outcome[Row]:
    """Copy each photo to its group's folder below `parent`, or else to its entry in `homes`."""
    cabinet, filed = filing.Cabinet(folder), []
    grouped = [(x.group, one.source) for x, one in zip(rows, inputs, strict=True) if x.group]
    if skipped := cabinet.groups_to_skip(parent, grouped):
        notes.append(f"{folder} already held other groups, so these start at {skipped + 1}.")
    for done, (row, one, home) in enumerate(zip(rows, inputs, homes, strict=True), 1):
        if row.group:
            row = replace(row, group=row.group + skipped)
            home = filing.group_folder(parent, row.group or 0)
        if not row.error:
            copy = cabinet.copy(one.source, home)
            row = replace(row, copy=copy) if copy else type(row)(row.input, error=filing.GONE)
        filed.append(row)
        model.progress("Copying photos", done, len(rows))
    log = cabinet.write_table(SORT_LOG if parent else GROUP_LOG, list(map(cells, filed)))
    return Outcome(filed, notes, log)
