"""Finding the photos of a lesson that their class has had before."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from igre.editing.log import Log
from igre.editing.photos import NO_PRINT, Photos
from igre.types import Array


class Sifted(NamedTuple):
    """A lesson's inputs, by their position."""

    repeats: set[int]
    conflicts: dict[int, str]
    """For a photo that also has another class, that class."""


def sift(
    prints: Array, labels: list[str], photos: Photos, log: Log, relearned: Collection[str]
) -> Sifted:
    """Compare inputs with what was taught and with each other.

    `prints` has a row of fingerprints for each input, and one equal fingerprint makes a match.
    """
    known = photos.classes(prints.ravel(), log, relearned)
    values, counts = np.unique(prints, return_counts=True)
    shared = np.concatenate([values[counts > 1], np.array(list(known), np.uint64)])
    found = Sifted(set(), {})
    for index in np.flatnonzero(
        (np.isin(prints, shared) & (prints != NO_PRINT)).any(axis=1)
    ).tolist():
        names = [known.setdefault(one, set()) for one in prints[index].tolist() if one != NO_PRINT]
        label, classes = labels[index], set.union(*names)
        if label in classes:
            found.repeats.add(index)
        elif classes:
            found.conflicts[index] = min(classes)
        for each in names:
            each.add(label)
    return found
