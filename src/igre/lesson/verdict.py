"""Whether an adapted backbone beats the original, on scenes that the tuning did not see."""

import numpy as np

from igre.learning.learner import Learner
from igre.learning.recipe import Recipe
from igre.learning.rows import LocalRows
from igre.learning.tuned import Split
from igre.results import Adaptation
from igre.types import Array, Arrays

_DEVIATIONS = 1.28  # a change that does nothing gains this much in one lesson of ten
_DRAWS = 5


def verdict(before: LocalRows, after: LocalRows, split: Split, early_width: int) -> Adaptation:
    """Examine the same photos as each backbone embeds them."""
    tuned = [_tuned_exam(rows, split, early_width) for rows in (before, after)]
    exams, shares = [tuned], None
    if split.later:
        exams.append(later := [_later_exam(rows, split, early_width) for rows in (before, after)])
        shares = float(later[0].mean()), float(later[1].mean())
    kept = is_clear_gain([new - old for old, new in exams])
    return Adaptation(kept, len(tuned[0]), int(tuned[0].sum()), int(tuned[1].sum()), shares)


def is_clear_gain(exams: list[Array]) -> bool:
    """Whether the exams' gains, by scene, together beat chance, and none is a clear loss."""
    deviations = np.array([_deviations(gains) for gains in exams])
    together = deviations.sum() / len(exams) ** 0.5
    return bool(together > _DEVIATIONS and deviations.min() > -_DEVIATIONS)


def _deviations(gains: Array) -> float:
    """How far the gains' sum is from chance, as in a sign test with a continuity correction.

    Without the correction, two scenes that happen to fall the same way would decide.
    """
    if not (changed := np.abs(gains[gains != 0])).size:
        return 0
    total = gains.sum()
    return float(np.sign(total) * max(abs(total) - changed.min(), 0) / np.linalg.norm(gains))


def _tuned_exam(rows: LocalRows, split: Split, early_width: int) -> Array:
    """For each held-out scene, whether a model that is taught the other photos gets it right."""
    taught = {label: own[~split.held[own]] for label, own in rows.by_label.items()}
    tested = {label: own[split.tested[own]] for label, own in rows.by_label.items()}
    return _recognised(rows, taught, tested, early_width)


def _later_exam(rows: LocalRows, split: Split, early_width: int) -> Array:
    """How often each scene of a class that did not tune is recognised from one photo a class.

    So hard an exam tells two backbones apart even where both would get a whole lesson right.
    """
    unseen = {x: own[split.tested[own]] for x, own in rows.by_label.items() if x in split.scenes}
    unseen |= split.later
    tested, draws = np.concatenate(list(split.later.values())), []
    for draw in range(_DRAWS):
        taught = {label: own[[draw % len(own)]] for label, own in unseen.items()}
        right = _recognised(rows, taught, split.later, early_width)
        draws.append(np.where(np.isin(tested, list(taught.values())), np.nan, right))
    return np.asarray(np.nanmean(draws, axis=0))


def _recognised(rows: LocalRows, taught: Arrays, tested: Arrays, early_width: int) -> Array:
    learner = Learner(Recipe.of("factor", None, {"calibrate": False}, 0))
    learner.early_width = early_width
    learner.learn(LocalRows(rows.values, {label: own.tolist() for label, own in taught.items()}))
    answers = learner.predict(rows.values[np.concatenate(list(tested.values()))])
    return np.array(answers == [label for label, own in tested.items() for _ in own], float)
