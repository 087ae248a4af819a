"""Making one class of two, by a join or a merge, so that no image counts twice.

The digests in the log of lessons tell when one side has had all the images of the other.
Each function changes the learner that it is given, and returns the log to go with it.
"""

from igre.data.names import check_distinct
from igre.errors import DataError
from igre.learning.learner import Learner
from igre.storage.log import Entry, digests_by_class, renamed, without


def rename(learner: Learner, log: list[Entry], old: str, new: str) -> list[Entry]:
    """Rename a class, and join it to `new` if that exists."""
    taught = digests_by_class(log)
    of_old, of_new = taught.get(old, set()), taught.get(new, set())
    if of_old and of_old <= of_new:
        learner.forget([old])
        return without(log, [old])
    if of_new and of_new <= of_old:
        learner.forget([new])
        log = without(log, [new])
    learner.rename(old, new)
    return renamed(log, old, new)


def merge(
    learner: Learner, log: list[Entry], other: Learner, other_log: list[Entry]
) -> list[Entry]:
    """Take on the classes of another learner, and join those that both have."""
    check_distinct(other.counts, learner.counts)
    ours, theirs = digests_by_class(log), digests_by_class(other_log)
    _check_same_names(ours, theirs)
    taken = {x for x in other.counts if not theirs.get(x, set()) <= ours.get(x, set())}
    outgrown = {x for x in taken if x in ours and ours[x] < theirs[x]}
    learner.merge(other, taken, instead_of=outgrown)
    both = without(log, outgrown) + without(other_log, set(other.counts) - taken)
    return sorted(both, key=lambda lesson: lesson.time)


def _check_same_names(ours: dict[str, set[str]], theirs: dict[str, set[str]]) -> None:
    """Refuse images that the two models name differently, since each name would get half."""
    names: dict[str, set[str]] = {}
    for name, digests in ours.items():
        for digest in digests:
            names.setdefault(digest, set()).add(name)
    for name, digests in theirs.items():
        for digest in digests & names.keys():
            if all(digest not in theirs.get(known, ()) for known in names[digest]):
                raise DataError(
                    f"One model calls some images {min(names[digest])!r}, and the other calls the "
                    f"same images {name!r}. Rename or forget one of the two, and then merge."
                )
