"""Naming the photos whose label is probably wrong, in data that is given or in a lesson."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from igre.backbones.spec import BackboneSpec
from igre.curation.labels import FEWEST_PEERS, doubts
from igre.data.dataset import rows_by_label
from igre.data.names import check_distinct
from igre.editing.photos import row_prints
from igre.embedding import Parts
from igre.errors import some
from igre.generators.summary import Summary
from igre.learning.rows import LocalRows
from igre.learning.scaling import Scaling
from igre.piles.inputs import Embedded, embed_inputs
from igre.results import Suspect
from igre.storage.model import Model
from igre.types import Array, Progress, silent

Naming: TypeAlias = Callable[[int], tuple[int, str]]
"""From a row of embeddings to the index and the name of its input."""


@dataclass(frozen=True)
class Checked:
    """The suspects, the worst first, with the data that they were found in."""

    suspects: list[Suspect]
    embedded: Embedded
    notes: list[str]


def check(model: Model, parts: Parts) -> Checked:
    """Check labelled data against itself, and against the model's classes if it has any."""
    learner = model.learner
    check_distinct(sorted({x for part in parts for x in part.labels or []}), learner.counts)
    embedded = embed_inputs(model, parts)
    data, inputs = embedded.data, embedded.readable
    by_label = rows_by_label(data.labels or [])
    found = find(
        LocalRows(data.values, by_label),
        lambda row: (inputs[row].index_in_data or 0, inputs[row].name),
        embedded.scaling,
        learner.summaries(),
        BackboneSpec.from_dict(data.backbone).early_width if data.backbone else 0,
        progress=model.progress,
    )
    notes = list(data.notes)
    sizes = {x: len(rows) + learner.counts.get(x, 0) for x, rows in by_label.items()}
    if len(sizes | learner.counts) < 2:
        notes.append("One class has no other to be compared with. Give more classes, or a model.")
    elif few := [label for label, size in sizes.items() if size <= FEWEST_PEERS]:
        notes.append(f"Too few photos to check (under {FEWEST_PEERS + 1}): {some(few)}.")
    return Checked(found, embedded, notes)


def find(
    rows: LocalRows,
    naming: Naming,
    scaling: Scaling,
    known: Mapping[str, Summary],
    early: int,
    quick: bool = False,
    progress: Progress = silent,
) -> list[Suspect]:
    """The rows that fit another class far better, and those that are under two labels."""
    values, by_label = rows.values, rows.by_label
    labels = {row: label for label, members in by_label.items() for row in members.tolist()}
    conflicts = [x for x in _copies(values, list(labels)) if len({labels[row] for row in x}) > 1]
    # A photo's copies would vouch for each other's labels, so only its first is judged.
    if spare := [row for copies in conflicts for row in copies[1:]]:
        kept = ((label, np.setdiff1d(members, spare)) for label, members in by_label.items())
        by_label = {label: members for label, members in kept if len(members)}
    odds, suggested, twins = dict[int, float](), dict[int, str](), dict[int, int]()
    for one in doubts(values, by_label, scaling.apply, known, early, quick, progress):
        odds[one.row], suggested[one.row] = one.odds, one.suggested
    for copies in conflicts:
        best = next((x for x in copies if labels[x] == suggested.get(copies[0])), copies[0])
        other = next(row for row in copies if labels[row] != labels[best])
        for row in copies:
            twins[row], odds[row] = (other, 0) if labels[row] == labels[best] else (best, math.inf)
            suggested[row] = labels[twins[row]]
    return [
        Suspect(
            *naming(row),
            labels[row],
            suggested[row],
            1 / (1 + math.exp(-odds[row])),
            naming(twins[row])[1] if row in twins else None,
        )
        for row in sorted(odds, key=lambda row: (-odds[row], row))
    ]


def _copies(values: Array, rows: Sequence[int]) -> list[list[int]]:
    """The sets of identical rows."""
    prints = row_prints("", values)[rows]
    distinct, counts = np.unique(prints, return_counts=True)
    sets = defaultdict(list)
    for place in np.flatnonzero(np.isin(prints, distinct[counts > 1])).tolist():
        sets[prints[place]].append(rows[place])
    return list(sets.values())
