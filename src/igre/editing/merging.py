"""Taking on the lessons of another model, each once."""

import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from igre.data.names import check_distinct
from igre.editing.log import FORGOTTEN, Log
from igre.editing.parts import Part, images_by_class
from igre.editing.photos import Photos
from igre.editing.pieces import Edit, Piece, pieces_of, rebuilt
from igre.errors import DataError
from igre.learning.learner import Learner
from igre.learning.scenes import squared_distances

_ALIKE = 0.1  # of the variance within classes: the squared gap between two means that are alike


class Side(NamedTuple):
    """A model, with what its history knows."""

    learner: Learner
    log: Log
    pieces: list[Piece]
    photos: Photos


@dataclass(frozen=True)
class MergeReport:
    """What a merge did. All but `look_alikes` map classes to numbers of images."""

    added: dict[str, int]
    combined: dict[str, int]
    """Classes that the model had, with the images that they gained."""
    removed: dict[str, int]
    """The model's own images that another model had taken back or forgotten."""
    left_out: dict[str, int]
    """Other models' images that were taken back or forgotten, or cannot be parted from such."""
    look_alikes: dict[str, str]
    """For an added class that may be one of the model's own under another name, that class."""

    @classmethod
    def of(cls, ours: Side, offered: list[Log], result: Edit) -> "MergeReport":
        """The report on a merge of the logs `offered` into a model."""
        before, after, counts = ours.log, result.log.parts, result.learner.counts
        removed = images_by_class(part for key, part in before.parts.items() if key not in after)
        kept = {x: count - removed.get(x, 0) for x, count in ours.learner.counts.items()}
        grown = images_by_class(part for key, part in after.items() if key not in before.parts)
        added = {x: counts[x] for x in grown if kept.get(x, 0) <= 0}
        theirs = {key: part for log in offered for key, part in log.parts.items()}
        return cls(
            added,
            {x: counts[x] - kept[x] for x in grown if x not in added and counts[x] > kept[x]},
            removed,
            images_by_class(
                x for key, x in theirs.items() if key not in after and key not in before.parts
            ),
            _look_alikes(result.learner, list(added)),
        )


def merged(ours: Side, theirs: Side) -> Edit:
    """The model with the lessons that either has and neither took out."""
    learner, other = copy.copy(ours.learner), theirs.learner
    learner.separable("be merged")
    other.separable("be merged")
    if learner.scaling and other.scaling and learner.scaling != other.scaling:
        raise DataError(
            f"The models scale their embeddings differently ({learner.scaling}; {other.scaling}), "
            "so they cannot be merged. Teach one of them the other's images."
        )
    learner.scaling = learner.scaling or other.scaling
    pieces = [*pieces_of(other, theirs.log, theirs.log.classes), *theirs.pieces]
    if other.recipe.head != learner.recipe.head:  # another head's scores have another scale
        pieces = [Piece(parts, holding.uncontested()) for parts, holding in pieces]
    wanted = _union(ours.log, theirs.log)
    _check_names(learner, other, wanted)
    check_distinct(
        wanted.classes.keys() - ours.log.classes.keys(),
        ours.log.classes.keys() & wanted.classes.keys(),
    )
    edit = rebuilt(learner, ours.log, wanted, [*ours.pieces, *pieces], ours.photos | theirs.photos)
    # What a class gains is also kept apart, so that its earlier lessons can still be taken back.
    gained = {x.id for x in edit.log.parts.unlike(ours.log.parts) if x.label in ours.log.classes}
    return edit._replace(used=[*edit.used, *(x for x in pieces if x.parts <= gained)])


def _union(ours: Log, theirs: Log) -> Log:
    marks = ours.marks | {x: max(mark, ours.marks.get(x, 0)) for x, mark in theirs.marks.items()}
    union, parts = Log(marks=marks), dict[str, Part]()
    for log in (ours, theirs):
        # A class that one model forgot stays gone, with all that the other has taught it since.
        forgotten = {part.label for key, part in log.parts.items() if marks.get(key) == FORGOTTEN}
        for key, part in log.parts.items():
            if union.is_gone(key) or part.label in forgotten:
                continue
            if (name := parts.setdefault(key, part).label) != part.label:
                raise _two_names(name, part.label)
    return union.edited(into=parts.values(), marks={})


def _check_names(ours: Learner, theirs: Learner, wanted: Log) -> None:
    """Refuse a class that the two were taught apart, from the same photos, under two names."""
    own, other = (
        {
            one.holding(x).summary.mean.tobytes(): x
            for x in (one.records.keys() - rival.records.keys()) & wanted.classes.keys()
        }
        for one, rival in ((ours, theirs), (theirs, ours))
    )
    for mean in own.keys() & other.keys():
        raise _two_names(own[mean], other[mean])


def _two_names(ours: str, theirs: str) -> DataError:
    return DataError(
        f"One model calls some images {ours!r}, and the other calls the same images {theirs!r}. "
        "Rename or forget one of the two, and then merge."
    )


def _look_alikes(learner: Learner, added: list[str]) -> dict[str, str]:
    """The added classes whose mean is hardly further from an older class's than chance puts it."""
    older = sorted(learner.records.keys() - set(added))
    if not added or not older:
        return {}
    holdings = [learner.holding(label) for label in (*added, *older)]
    means = np.stack([one.summary.mean for one in holdings])
    counts = np.array([one.summary.count for one in holdings])
    variances = np.array([one.summary.variances.mean() for one in holdings])
    within = variances @ counts / max((counts - 1).sum(), 1)
    chance = within / np.array([max(one.record.scenes, 1) for one in holdings])
    old, found = slice(len(added), None), {}
    for start in range(0, len(added), 256):
        rows = np.arange(start, min(start + 256, len(added)))
        gaps = squared_distances(means[rows], means[old]) - chance[rows, None] - chance[old]
        for row, nearest, gap in zip(rows, gaps.argmin(axis=1), gaps.min(axis=1), strict=True):
            if gap <= _ALIKE * within + 1e-5:
                found[added[row]] = older[nearest]
    return found
