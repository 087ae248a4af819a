"""Taking on the lessons of another model, each once."""

import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from igre.data.names import check_distinct
from igre.editing.log import FORGOTTEN, Log, images_by_class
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
    def of(cls, before: Log, offered: list[Log], result: Edit) -> "MergeReport":
        """The report on a merge of the logs `offered` into `before`."""
        after, had = result.log.parts, before.classes
        gained = images_by_class(part for key, part in after.items() if key not in before.parts)
        added = {label: count for label, count in gained.items() if label not in had}
        theirs = {key: part for log in offered for key, part in log.parts.items()}
        return cls(
            added,
            {label: count for label, count in gained.items() if label in had},
            images_by_class(part for key, part in before.parts.items() if key not in after),
            images_by_class(
                x for key, x in theirs.items() if key not in after and key not in before.parts
            ),
            _look_alikes(result.learner, list(added)),
        )


def merged(ours: Side, theirs: Side) -> tuple[Edit, Log]:
    """The model with the lessons that either has and neither took out, and the log on offer."""
    learner, other = copy.copy(ours.learner), theirs.learner
    learner.separable("be merged")
    other.separable("be merged")
    if learner.scaling and other.scaling and learner.scaling != other.scaling:
        raise DataError(
            f"The models scale their embeddings differently ({learner.scaling}; {other.scaling}), "
            "so they cannot be merged. Teach one of them the other's images."
        )
    learner.scaling = learner.scaling or other.scaling
    offered, pieces = _in_our_ids(ours, theirs)
    if other.recipe.head != learner.recipe.head:  # another head's scores have another scale
        pieces = [Piece(parts, holding.uncontested()) for parts, holding in pieces]
    wanted = _union(ours.log, offered)
    check_distinct(
        wanted.classes.keys() - ours.log.classes.keys(),
        ours.log.classes.keys() & wanted.classes.keys(),
    )
    return rebuilt(learner, ours.log, wanted, [*ours.pieces, *pieces]), offered


def _in_our_ids(ours: Side, theirs: Side) -> tuple[Log, list[Piece]]:
    """Their log and pieces, with our id for a part that both were taught from the same photos."""
    log, own = theirs.log, ours.log.parts.keys()
    known = ours.photos.signatures(own - log.parts.keys())
    others = theirs.photos.signatures(log.parts.keys() - own - ours.log.marks.keys())
    ids = {part: known[signature] for signature, part in others.items() if signature in known}
    parts = {
        ids.get(key, key): part._replace(id=ids.get(key, key)) for key, part in log.parts.items()
    }
    pieces = [*pieces_of(theirs.learner, log, log.classes), *theirs.pieces]
    return replace(log, parts=parts), [
        Piece(frozenset(ids.get(x, x) for x in each), holding) for each, holding in pieces
    ]


def _union(ours: Log, theirs: Log) -> Log:
    marks = ours.marks | {x: max(mark, ours.marks.get(x, 0)) for x, mark in theirs.marks.items()}
    union = Log({}, marks)
    for log in (ours, theirs):
        # A class that one model forgot stays gone, with all that the other has taught it since.
        forgotten = {part.label for key, part in log.parts.items() if marks.get(key) == FORGOTTEN}
        for key, part in log.parts.items():
            if union.is_gone(key) or part.label in forgotten:
                continue
            if (name := union.parts.setdefault(key, part).label) != part.label:
                raise DataError(
                    f"One model calls some images {name!r}, and the other calls the same images "
                    f"{part.label!r}. Rename or forget one of the two, and then merge."
                )
    return union.edited()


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
