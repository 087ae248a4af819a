"""Which of a lesson's scenes are kept from the tuning of the backbone.

The other photos are too easy afterwards, and lie so close together that they would pass for one
scene. So scenes are counted before tuning, and only those that it never saw are examined.
"""

from typing import NamedTuple, Self

import numpy as np

from igre.learning.heldout import Fold, Survey, survey
from igre.learning.records import LEAST_SCENES
from igre.learning.rows import LocalRows
from igre.learning.scaling import Scaling
from igre.learning.scenes import reaches
from igre.types import Array, Arrays, silent

# A change can suit the tuned classes and spoil all others. So, of enough classes, some do not tune,
# and stand in for those of later lessons.
_ONE_IN, _LEAST_LATER, _MOST_LATER, _MOST_TESTED = 7, 2, 10, 10


class Split(NamedTuple):
    """The scenes that are kept from the tuning. The masks have an entry for each embedding."""

    scenes: dict[str, int]
    """For each class that tunes the backbone, their number."""
    held: Array
    tested: Array
    """One photo of each held-out scene."""
    later: Arrays
    """For each class that stands in for later ones, a row of each of some scenes."""

    @classmethod
    def of(cls, rows: LocalRows) -> Self:
        """Hold out one fold of each class, and a few classes, by the backbone as it was."""
        scaling = Scaling(rows.width, rows.non_negative)
        means = rows.map(lambda _, x: scaling.apply(x).mean(axis=0), "Finding scenes", silent)
        reach = dict(zip(means, reaches(np.stack(list(means.values()))).tolist(), strict=True))
        surveys = rows.map(
            lambda label, x: survey(scaling.apply(x), reach[label], 0), "Finding scenes", silent
        )
        held, tested = np.zeros((2, len(rows.values)), bool)
        split = cls({}, held, tested, {})
        enough = [label for label, one in surveys.items() if one.scenes >= LEAST_SCENES]
        count = min(len(enough) // _ONE_IN, _MOST_LATER)
        later = enough[:: len(enough) // count][:count] if count >= _LEAST_LATER else []
        for label in enough:
            own, (scenes, folds) = rows.by_label[label], surveys[label]
            if label in later:
                split.later[label] = own[np.concatenate([x.tested for x in folds])[:_MOST_TESTED]]
            else:
                split.scenes[label] = scenes
                split.held[own[folds[0].removed]] = True
                split.tested[own[folds[0].tested]] = True
        return split

    def surveys(self, rows: LocalRows) -> dict[str, Survey]:
        """Each tuned class's scenes, with the held-out ones as its only fold."""
        found = {}
        for label in self.scenes.keys() & rows.counts:
            own = rows.by_label[label]
            fold = Fold(np.flatnonzero(self.tested[own]), np.flatnonzero(self.held[own]))
            found[label] = Survey(self.scenes[label], [fold] if len(fold.tested) else [])
        return found
