"""The one way of a lesson: check, skip repeats, embed, lock, teach, commit.

The command, Python and the server all call `teach`. Ray replaces only the step that embeds.
"""

import copy
from collections import Counter
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from igre import adapting, checking
from igre.data.attributes import Attributes
from igre.data.dataset import Embeddings, Images, Unreadable, rows_by_label
from igre.data.images import file_content
from igre.data.names import check_distinct, class_name
from igre.editing.log import Log, Part, new_id, now
from igre.editing.photos import NO_PRINT, PART_DIGITS, Photos, file_print, row_prints
from igre.editing.pieces import Edit, Piece
from igre.editing.recall import recalls
from igre.editing.repeats import Sifted, sift
from igre.embedding import (
    Material,
    Parts,
    Prepare,
    is_readable,
    no_material,
    prepare_here,
    unreadable_error,
)
from igre.errors import DataError, ModelFileError, SettingsError
from igre.heads.confidence import DEFAULT_REJECT, novelty_limit
from igre.learning.learner import Learner, Studied
from igre.learning.records import LEAST_SCENES, Holding
from igre.learning.rows import ClassRows, LocalRows
from igre.results import LessonReport, Photo, Suspect
from igre.storage.model import Model, apply, photos_of
from igre.types import Array, Arrays, silent


@dataclass(frozen=True)
class Lesson:
    """What is to be taught, and how."""

    parts: Parts
    replace: bool = False
    attributes: Attributes | None = None
    without_images: Collection[str] = ()
    skip_unreadable: bool = False
    adapt: bool = False

    @cached_property
    def labels(self) -> list[str]:
        """The class of each input."""
        return [label for part in self.parts for label in part.labels or []]

    @property
    def relearned(self) -> set[str]:
        """The classes that start from scratch."""
        return set(self.labels) if self.replace else set()

    def photo(self, index: int, other: str | None = None) -> Photo:
        """An input, as a report names it."""
        row = index = int(index)
        for part in self.parts:
            if row < len(part.labels or []):
                break
            row -= len(part.labels or [])
        name = (
            part.name(row)
            if isinstance(part, Images)
            else part.inputs[row]
            if part.inputs
            else f"#{row}"
        )
        return Photo(index, name, self.labels[index], other)


def teach(
    model: Model,
    lesson: Lesson,
    editing: AbstractContextManager[Model] | None = None,
    elsewhere: Prepare | None = None,
) -> tuple[Model, LessonReport]:
    """Teach `model` or, with `editing`, the file that it came from. Returns what was taught.

    Embedding is the slow half, so the file is locked only after it. `elsewhere` does that half on
    other machines, and then this one reads no image.
    """
    if lesson.adapt and elsewhere:
        raise SettingsError("Adapting runs on one machine. Leave --ray out of this lesson.")
    _check(model, lesson)
    _check_readable(lesson, [one for part in lesson.parts for one in part.unreadable])
    prints = _prints(model, lesson, read_files=not elsewhere)
    parts, embedded = _unseen(model, lesson, prints)
    if len(embedded):
        material = (elsewhere or prepare_here)(model, parts)
    else:
        material = no_material(model, parts)
    _check_readable(lesson, material.unreadable)
    adapted = None
    if lesson.adapt:
        photos = adapting.readable(parts, material.unreadable)
        adapted = adapting.adapt(model, photos, material, model.learner.recipe.seed)
        material = adapted.material
    readable = is_readable(parts, material.unreadable)
    places = _by_class(lesson, embedded[readable])
    for label, found in material.rows.map(row_prints, "Looking for repeats", silent).items():
        prints[places[label], 1] = found
    prints[embedded[~readable]] = NO_PRINT
    with editing or nullcontext(model) as taught:
        return taught, _teach_embedded(taught, lesson, material, places, prints, adapted)


def plan(model: Model, lesson: Lesson) -> LessonReport:
    """What a lesson would do, as far as that shows with no image decoded."""
    _check(model, lesson)
    sifted = _sift(model, lesson, _prints(model, lesson, read_files=True))
    counts = Counter(x for index, x in enumerate(lesson.labels) if index not in sifted.repeats)
    return _report(
        model, lesson, dict(sorted(counts.items())), sifted, no_material(model, lesson.parts)
    )


def _check(model: Model, lesson: Lesson) -> None:
    """Every check that needs no embedding."""
    learner, names = model.learner, {*lesson.labels, *map(class_name, lesson.without_images)}
    if not names:
        raise DataError("There is nothing to learn. Give images or embeddings.")
    learner.recipe.check_trainable()
    if lesson.adapt:
        adapting.check(model, lesson.parts)
    check_distinct(sorted(names), learner.counts)
    learner.check_attributes(sorted(names), _table(model, lesson), lesson.without_images)
    if lesson.replace:
        learner.separable("replace a class")
    given = [part for part in lesson.parts if isinstance(part, Embeddings)]
    model.backbone.origin(given)
    if scaling := learner.scaling:
        for part in given:
            scaling.check(part.values.shape[1])


def _check_readable(lesson: Lesson, unreadable: list[Unreadable]) -> None:
    if unreadable and not lesson.skip_unreadable:
        raise unreadable_error(unreadable, " Mend them, or pass skip_unreadable=True.")


def _prints(model: Model, lesson: Lesson, read_files: bool) -> Array:
    """For each input, its file's fingerprint, and room for that of its embedding."""
    prints, start = np.full((len(lesson.labels), 2), NO_PRINT, np.uint64), 0
    for part in lesson.parts:
        if isinstance(part, Images) and read_files:
            for row, source in enumerate(part.sources):
                prints[start + row, 0] = file_print(file_content(source))
                model.progress("Reading files", row + 1, len(part.sources))
        start += len(part.labels or [])
    return prints


def _sift(model: Model, lesson: Lesson, prints: Array) -> Sifted:
    return sift(prints, lesson.labels, photos_of(model), model.log, lesson.relearned)


def _unseen(model: Model, lesson: Lesson, prints: Array) -> tuple[Parts, Array]:
    """The parts less the files that their class has had, and the positions of the rest."""
    known = photos_of(model).classes(prints[:, 0], model.log, lesson.relearned)
    pairs = zip(prints[:, 0].tolist(), lesson.labels, strict=True)
    fresh = np.array([label not in known.get(one, ()) for one, label in pairs], bool)
    parts, start = list[Images | Embeddings](), 0
    for part in lesson.parts:
        rows = np.flatnonzero(fresh[start : (start := start + len(part.labels or []))])
        parts.append(part.subset(rows.tolist()) if isinstance(part, Images) else part)
    return parts, np.flatnonzero(fresh)


def _by_class(lesson: Lesson, positions: Array) -> Arrays:
    """For each class, the position among the inputs of each of its rows."""
    labels = [lesson.labels[index] for index in positions.tolist()]
    return {label: positions[rows] for label, rows in rows_by_label(labels).items()}


def _teach_embedded(
    model: Model,
    lesson: Lesson,
    material: Material,
    places: Arrays,
    prints: Array,
    adapted: adapting.Adapted | None,
) -> LessonReport:
    """The half of a lesson that needs the lock. The file may have changed since the first."""
    _check(model, lesson)
    tuned = adapted if adapted and adapted.outcome.kept else None
    spec = material.backbone if tuned else model.backbone.joined_with(material.backbone)
    sifted = _sift(model, lesson, prints)
    skipped = np.flatnonzero((prints[:, 0] != NO_PRINT) & (prints[:, 1] == NO_PRINT))
    if not sifted.repeats.issuperset(skipped.tolist()):
        raise ModelFileError("Someone changed the model's classes during the lesson. Run it again.")
    for label in model.learner.taught_as_is(material.rows, apart=lesson.relearned):
        sifted.repeats.update(places[label].tolist())
    kept = {
        x: [row for row, index in enumerate(found.tolist()) if index not in sifted.repeats]
        for x, found in places.items()
    }
    rows = material.rows.only({label: found for label, found in kept.items() if found})
    places = {label: places[label][kept[label]] for label in rows.counts}
    report = _report(model, lesson, rows.counts, sifted, material)
    if not (counts := report.added | report.extended | report.replaced):
        if material.unreadable and not report.skipped:
            raise unreadable_error(material.unreadable)
        return report

    learner, known = copy.copy(model.learner), model.learner.counts
    learner.early_width = spec.early_width if spec else 0
    if report.replaced:
        learner.put(dict.fromkeys(report.replaced))
    described = [label for label, count in counts.items() if not count]
    how = _table(model, lesson), described, model.progress
    if tuned and isinstance(rows, LocalRows):
        studied = tuned.split.learn(learner, rows, *how)
        rows = adapting.with_values(rows, tuned.frozen)  # for the check of labels
    else:
        studied = learner.learn(rows, *how)
    ids, change = {label: new_id(PART_DIGITS) for label in counts}, new_id()
    log = model.log.edited(
        model.log.of(report.replaced), _log_parts(model.log, change, ids, studied)
    )
    report = report.examined(studied, known, learner, recalls(learner, log), change)
    if known:
        report.unrecognised.extend(
            lesson.photo(places[x][row]) for x, row in _missed(learner, rows)
        )
    if isinstance(rows, LocalRows):
        report.suspects.extend(_suspects(model, lesson, learner, rows, places, report, studied))
    else:
        report.notes.append("A lesson on Ray is not checked for wrong labels. Use `igre check`.")
    used = [
        Piece(frozenset([ids[x]]), Holding(one.summary, one.record))
        for x, one in studied.items()
        if one.summary
    ]
    if lesson.attributes and not known:
        model.attribute_names = lesson.attributes.columns
    taught = {
        ids[label]: prints[found][prints[found] != NO_PRINT] for label, found in places.items()
    }
    model.photos |= Photos.of(taught)
    apply(model, Edit(learner, log, used), "learn", spec, id=change)
    return replace(report, adaptation=adapted.outcome) if adapted else report


def _report(
    model: Model, lesson: Lesson, counts: dict[str, int], sifted: Sifted, material: Material
) -> LessonReport:
    known = model.learner.counts
    described = [name for name in map(class_name, lesson.without_images) if name not in known]
    skipped = dict(sorted(Counter(lesson.labels[index] for index in sifted.repeats).items()))
    report = LessonReport.planned(
        dict.fromkeys(described, 0) | counts, known, skipped, lesson.replace
    )
    report.conflicts.extend(lesson.photo(*conflict) for conflict in sifted.conflicts.items())
    report.unreadable.extend(material.unreadable)
    report.notes.extend(material.notes + (lesson.attributes.notes if lesson.attributes else []))
    return report


def _log_parts(
    log: Log, change: str, ids: dict[str, str], studied: dict[str, Studied]
) -> list[Part]:
    time, parts = now(), []
    for label, part in ids.items():
        one = studied.get(label)
        shares = one.exam.shares() if one else {}
        mistaken = {ids.get(x) or log.classes[x][0]: share for x, share in shares.items()}
        parts.append(Part(part, change, time, label, one.record.count if one else 0, mistaken))
    return parts


def _suspects(
    model: Model,
    lesson: Lesson,
    taught: Learner,
    rows: LocalRows,
    places: Arrays,
    report: LessonReport,
    studied: dict[str, Studied],
) -> list[Suspect]:
    """The lesson's doubtful labels, judged with the classes as `model` had them before it."""
    # Corrections are chosen for being misjudged, so a check would only repeat the mistake.
    corrected = {x for x in report.extended if studied[x].record.scenes < LEAST_SCENES}
    if len(corrected) == len(rows.counts) or taught.scaling is None:
        return []
    indices = np.zeros(len(rows.values), int)
    for label, members in rows.by_label.items():
        indices[members] = places[label]
    found = checking.find(
        rows,
        lambda row: (int(indices[row]), lesson.photo(indices[row]).input),
        taught.scaling,
        {x: one for x, one in model.learner.summaries().items() if x not in report.replaced},
        taught.early,
        # Beside the embedding of photos, even the full check takes little time.
        quick=any(isinstance(part, Embeddings) for part in lesson.parts),
        progress=model.progress,
    )
    return [one for one in found if one.label not in corrected]


def _missed(learner: Learner, rows: ClassRows) -> list[tuple[str, int]]:
    """The class and row of each correction that the taught model still does not recognise."""
    few = {
        label: list(range(count)) for label, count in rows.counts.items() if count < LEAST_SCENES
    }
    given = rows.only(few).map(_as_they_are, "Checking corrections", silent)
    if not given:
        return []
    places = [(label, row) for label, found in few.items() for row in found]
    labels, limit = learner.decider().labels, novelty_limit(DEFAULT_REJECT)
    answers = [
        labels[best] if novelty <= limit else None
        for probabilities, novelties in learner.judge(np.concatenate(list(given.values())))
        for best, novelty in zip(probabilities.argmax(axis=1), novelties, strict=True)
    ]
    return [place for place, answer in zip(places, answers, strict=True) if answer != place[0]]


def _as_they_are(label: str, embeddings: Array) -> Array:
    return embeddings


def _table(model: Model, lesson: Lesson) -> Arrays | None:
    return lesson.attributes.ordered(model.attribute_names) if lesson.attributes else None
