"""What to expect of each class, from its own lessons and from those that came after."""

from igre.editing.log import Log
from igre.editing.parts import Part
from igre.learning.learner import Learner
from igre.learning.records import Recall

_ALIKE = 0.25  # of a lesson's held-out scenes, won by one other class


def recalls(learner: Learner, log: Log) -> dict[str, Recall | None]:
    """Each class's recall, if enough of its scenes were held out.

    Its images are gone when a later class comes. But confusion goes both ways, so it is taken to
    lose as many images to the newcomer as the newcomer lost to it.
    """
    lost: dict[str, float] = {}
    for part in _mistaken(log):
        for key, share in part.mistaken.items():
            other = log.parts.get(key)
            if other and other.lesson != part.lesson and other.label != part.label:
                loss = min(share, 0.5) * part.images / learner.records[part.label].count
                lost[other.label] = 1 - (1 - lost.get(other.label, 0)) * (1 - loss)
    found = {label: record.recall() for label, record in learner.records.items()}
    for label, loss in lost.items():
        if own := found[label]:  # the loss is itself an estimate, so the interval also widens
            found[label] = Recall(
                own.estimate * (1 - loss), own.low * (1 - loss), own.high * (1 - loss**2)
            )
    return found


def look_alikes(log: Log) -> dict[str, str]:
    """For each class that is often confused with another, that class."""
    pairs = sorted(
        (share, part.label, log.parts[key].label)
        for part in _mistaken(log)
        for key, share in part.mistaken.items()
        if share >= _ALIKE and key in log.parts and log.parts[key].label != part.label
    )
    return {one: other for _, *both in pairs for one, other in (both, both[::-1])}


def _mistaken(log: Log) -> list[Part]:
    return [log.parts[key] for key in log.parts.mistaken]
