"""A lesson: what goes into it, its entry in the log, and the report on it."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

from igre.backbones.spec import BackboneSpec
from igre.data.attributes import Attributes
from igre.data.dataset import Unreadable
from igre.heads.confidence import DEFAULT_REJECT, Calibration, novelty_limit
from igre.learning.heldout import Exam
from igre.learning.rows import ClassRows

RELIABLE_COUNT = 10
"""A class with fewer images than this is pointed out."""


@dataclass(frozen=True)
class Material:
    """A lesson's data, embedded and ready to teach."""

    groups: ClassRows | None
    """None when classes are taught from their attributes alone."""
    backbone: BackboneSpec | None
    unreadable: list[Unreadable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Teaching:
    """How a lesson is to be taught."""

    replace: bool = False
    attributes: Attributes | None = None
    without_images: Collection[str] = ()


@dataclass(frozen=True)
class Lesson:
    """One call of `learn`."""

    time: str
    classes: dict[str, int]
    """The images that each class was given."""
    digests: dict[str, list[str]]
    """One hash for each class's images; more if classes were joined since."""

    @classmethod
    def now(cls, classes: dict[str, int], digests: Mapping[str, str]) -> Self:
        """A lesson that was just taught."""
        time = datetime.now(UTC).isoformat(timespec="seconds")
        return cls(time, classes, {name: [digests[name]] for name in classes if name in digests})


def renamed(log: list[Lesson], old: str, new: str) -> list[Lesson]:
    """The log as if the class `old` had always been called `new`."""
    return _relabelled(log, lambda label: new if label == old else label)


def without(log: list[Lesson], labels: Collection[str]) -> list[Lesson]:
    """The log with no trace of these classes."""
    return _relabelled(log, lambda label: None if label in labels else label)


def _relabelled(log: list[Lesson], rename: Callable[[str], str | None]) -> list[Lesson]:
    lessons = []
    for old in log:
        new = Lesson(old.time, {}, {})
        for label, count in old.classes.items():
            if (name := rename(label)) is not None:
                new.classes[name] = new.classes.get(name, 0) + count
                new.digests[name] = new.digests.get(name, []) + old.digests.get(label, [])
        if new.classes:
            lessons.append(new)
    return lessons


def digests_by_class(log: list[Lesson]) -> dict[str, set[str]]:
    """The digests of all that each class has been taught."""
    taught: dict[str, set[str]] = {}
    for lesson in log:
        for label, digests in lesson.digests.items():
            taught.setdefault(label, set()).update(digests)
    return taught


@dataclass(frozen=True)
class LessonReport:
    """What a lesson did. The first four fields map classes to their images in the lesson."""

    added: dict[str, int]
    extended: dict[str, int]
    replaced: dict[str, int]
    repeated: dict[str, int]
    """Classes that had been taught these very images before, and are unchanged."""
    too_few: list[str]
    """Classes of the lesson that have too few images to be reliable."""
    unreadable: list[Unreadable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    recall: dict[str, float] = field(default_factory=dict)
    """The share of each class's held-out images that were recognised."""
    look_alikes: dict[str, str] = field(default_factory=dict)
    """For a class whose images look like another class, that class."""

    @classmethod
    def planned(
        cls, counts: dict[str, int], known: dict[str, int], repeated: Collection[str], replace: bool
    ) -> Self:
        """What a lesson with these counts does to a model with the classes `known`."""
        fresh = {label: count for label, count in counts.items() if label not in repeated}
        again = {label: count for label, count in fresh.items() if label in known}
        totals = {x: count + (0 if replace else known.get(x, 0)) for x, count in fresh.items()}
        return cls(
            added={label: count for label, count in fresh.items() if label not in known},
            extended={} if replace else again,
            replaced=again if replace else {},
            repeated={label: counts[label] for label in repeated},
            too_few=[label for label, total in totals.items() if total < RELIABLE_COUNT],
        )

    def add_exams(
        self, exams: dict[str, Exam], known: Collection[str], calibration: Calibration
    ) -> None:
        """Fill in `recall` and `look_alikes`. `known` are the classes from before the lesson."""
        limit = novelty_limit(DEFAULT_REJECT)
        for label, exam in exams.items():
            if not (held := exam.evidence.contested):
                continue
            self.recall[label] = exam.evidence.correct / held
            # A class looks like another if it is often mistaken for it or, when new, if most of
            # its images would have passed for it.
            suspects = Counter(
                {x: n for x, n in exam.mistaken_for.items() if n >= max(2, held / 4)}
            )
            if label not in self.extended:
                passed = Counter(
                    other
                    for other, distance in exam.runners_up
                    if other in known and calibration.novelty(distance) <= limit
                )
                suspects += Counter({x: n for x, n in passed.items() if n >= held / 2})
            if suspects:
                self.look_alikes[label] = suspects.most_common(1)[0][0]
