"""Putting classes together from pieces, after the log has changed.

A summary cannot be taken apart. So the history keeps the summaries that a change replaced or
joined, and undoing, joining and merging all come down to one step: find pieces that make up the
parts which the log now gives a class.
"""

import copy
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from igre.editing.log import Log
from igre.editing.photos import Photos
from igre.generators.summary import Summary
from igre.learning.learner import Learner
from igre.learning.records import Holding


class Piece(NamedTuple):
    """The holding of the images of some parts. It has no name, so renaming leaves it true."""

    parts: frozenset[str]
    holding: Holding


class Edit(NamedTuple):
    """A model's classes after a change."""

    learner: Learner
    log: Log
    used: list[Piece]
    """The pieces that went into them."""


def pieces_of(learner: Learner, log: Log, labels: Iterable[str]) -> list[Piece]:
    """Those of these classes that the model has, as they stand."""
    return [Piece(frozenset(ids), learner.holding(x)) for x in labels if (ids := log.parts.ids(x))]


def changed_classes(before: Log, after: Log) -> list[str]:
    """The classes whose parts differ."""
    parts = [*before.parts.unlike(after.parts), *after.parts.unlike(before.parts)]
    return sorted({part.label for part in parts})


def rebuilt(
    learner: Learner, log: Log, wanted: Log, spare: Iterable[Piece], photos: Photos
) -> Edit:
    """The model whose log is `wanted`, less any parts that no piece holds apart from others."""
    changed, holders = changed_classes(log, wanted), dict[str, list[Piece]]()
    for piece in (*pieces_of(learner, log, changed), *spare):
        holders.setdefault(min(piece.parts), []).append(piece)
    rank = learner.separable("have its classes changed").rank
    holdings: dict[str, Holding | None] = {}
    used, missing = list[Piece](), set[str]()
    for label in changed:
        parts = wanted.parts.ids(label)
        clean = [x for part in parts for x in holders.get(part, []) if x.parts.issubset(parts)]
        used += (chosen := _cover(parts, clean))
        holdings[label] = _joined(chosen, wanted, photos, rank) if chosen else None
        missing |= set(parts).difference(*(piece.parts for piece in chosen))
    learner = copy.copy(learner)
    learner.put(holdings)
    return Edit(learner, wanted.edited([wanted.parts[x] for x in missing], marks={}), used)


def _joined(pieces: list[Piece], log: Log, photos: Photos, rank: int | None) -> Holding:
    """All the pieces as one, in which a photo that several of them hold counts once."""

    def distinct(parts: frozenset[str]) -> int:
        return sum(log.parts[x].images for x in parts) - photos.repeats(parts)

    covered, whole = pieces[0]
    for parts, holding in pieces[1:]:
        if not _are_same(holding.summary, whole.summary):
            count, fresh = holding.record.count, distinct(covered | parts) - distinct(covered)
            if (shared := min(max(count - fresh, 0), whole.record.count)) < count:
                whole = whole.joined(holding, rank, shared)
        covered |= parts
    return whole


def _are_same(first: Summary, second: Summary) -> bool:
    """Whether they are of the same images, which shows even with no fingerprints."""
    return first.count == second.count and np.allclose(first.mean, second.mean, 0, 1e-6)


def _cover(parts: list[str], pieces: list[Piece]) -> list[Piece]:
    """The largest piece, and then one for each part that is still missing, oldest first.

    That repeats the joins of a model that was taught just these parts. A piece that overlaps
    those before it gives only an estimate, so it is the last resort.
    """
    chosen = [max(pieces, key=lambda piece: len(piece.parts))] if pieces else []
    covered = set[str]().union(*(piece.parts for piece in chosen))
    for part in parts:
        if part not in covered and (holding := [x for x in pieces if part in x.parts]):
            chosen.append(
                max(holding, key=lambda x: (covered.isdisjoint(x.parts), len(x.parts - covered)))
            )
            covered |= chosen[-1].parts
    return chosen
