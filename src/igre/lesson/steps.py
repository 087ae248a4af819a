"""The steps of a lesson: check, skip repeats, embed, adapt, lock, teach, commit.

The command, Python and the server all call `teach`. Ray replaces only the step that embeds.
"""

import copy
from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from igre.data.dataset import Embeddings, Images, joined, only_images
from igre.editing.log import Log, new_id, now
from igre.editing.parts import PART_DIGITS, Part
from igre.editing.photos import NO_PRINT, Photos, row_prints
from igre.editing.pieces import Edit, Piece
from igre.editing.recall import recalls
from igre.embedding import (
    Material,
    Prepare,
    is_readable,
    no_material,
    prepare_here,
    unreadable_error,
)
from igre.errors import SettingsError
from igre.learning.heldout import Survey
from igre.learning.learner import Studied
from igre.learning.records import Holding
from igre.learning.rows import LocalRows
from igre.lesson import adapting
from igre.lesson.findings import missed, planned, suspects
from igre.lesson.repeats import by_class, fingerprints, fresh_rows, sifted_of, unseen
from igre.lesson.request import Lesson, check, check_readable
from igre.results import LessonReport
from igre.storage.model import Model, apply
from igre.types import Array, Arrays, silent

_MOST_GATHERED = 100_000  # rows that are fetched from other machines for the check of labels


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
    check(model, lesson := lesson.spelled_as(model))
    check_readable(lesson, [one for part in lesson.parts for one in part.unreadable])
    prints = fingerprints(model, lesson, read_files=not elsewhere)
    parts, embedded = unseen(model, lesson, prints)
    if len(embedded):
        material = (elsewhere or prepare_here)(model, parts)
    else:
        material = no_material(model, parts)
    check_readable(lesson, material.unreadable)
    adapted = None
    if lesson.adapt:
        photos = adapting.readable(parts, material.unreadable)
        adapted = adapting.adapt(model, photos, material, model.learner.recipe.seed)
        material = adapted.material
    readable = is_readable(parts, material.unreadable)
    places = by_class(lesson, embedded[readable])
    for label, found in material.rows.map(row_prints, "Looking for repeats", silent).items():
        prints[places[label], 1] = found
    prints[embedded[~readable]] = NO_PRINT
    with editing or nullcontext(model) as taught:
        return taught, _teach_embedded(taught, lesson, material, places, prints, adapted)


def plan(model: Model, lesson: Lesson) -> LessonReport:
    """What a lesson would do, as far as that shows from the start of each file."""
    check(model, lesson := lesson.spelled_as(model))
    parts = [only_images(x) if isinstance(x, Images) else x for x in lesson.parts]
    lesson = replace(lesson, parts=parts)
    prints = fingerprints(model, lesson, read_files=True)
    if given := [x for x in parts if isinstance(x, Embeddings)]:
        is_row = [isinstance(x, Embeddings) for x in parts for _ in x.labels or []]
        prints[is_row, 1] = row_prints("", joined(given, None).values)
    sifted = sifted_of(model, lesson, prints)
    counts = Counter(x for index, x in enumerate(lesson.labels) if index not in sifted.repeats)
    return planned(model, lesson, dict(sorted(counts.items())), sifted, no_material(model, parts))


def _teach_embedded(
    model: Model,
    lesson: Lesson,
    material: Material,
    places: Arrays,
    prints: Array,
    adapted: adapting.Adapted | None,
) -> LessonReport:
    """The half of a lesson that needs the lock. The file may have changed since the first."""
    check(model, lesson)
    tuned = adapted if adapted and adapted.outcome.kept else None
    spec = material.backbone if tuned else model.backbone.joined_with(material.backbone)
    rows, places, sifted = fresh_rows(model, lesson, material.rows, places, prints)
    report = planned(model, lesson, rows.counts, sifted, material)
    if not (counts := report.added | report.extended | report.replaced):
        if material.unreadable and not report.skipped:
            raise unreadable_error(material.unreadable)
        return report

    learner, known = copy.copy(model.learner), model.learner.counts
    learner.early_width = spec.early_width if spec else 0
    if report.replaced:
        learner.put(dict.fromkeys(report.replaced))
    described = [label for label, count in counts.items() if not count]
    unfair: Mapping[str, Survey | Array] = adapting.memorised(model, places, prints)
    if tuned and isinstance(rows, LocalRows):
        unfair = tuned.split.surveys(rows)
    studied = learner.learn(rows, lesson.table(model), described, model.progress, unfair)
    if tuned and isinstance(rows, LocalRows):
        rows = adapting.with_values(rows, tuned.frozen)  # for the check of labels
    ids, change = {label: new_id(PART_DIGITS) for label in counts}, new_id()
    log = model.log.edited(
        model.log.of(report.replaced), _log_parts(model.log, change, ids, studied)
    )
    report = report.examined(studied, known, learner, recalls(learner, log), change)
    if known:
        report.unrecognised.extend(lesson.photo(places[x][row]) for x, row in missed(learner, rows))
    if isinstance(rows, LocalRows) or sum(rows.counts.values()) <= _MOST_GATHERED:
        report.suspects.extend(suspects(model, lesson, learner, rows, places, report, studied))
    else:
        report.notes.append("The lesson is too large to check on Ray. Use `igre check` on parts.")
    used = [
        Piece(frozenset([ids[x]]), Holding(one.summary, one.record))
        for x, one in studied.items()
        if one.summary
    ]
    if lesson.attributes and not known:
        model.attribute_names = lesson.attributes.columns
    taught = {ids[label]: prints[found] for label, found in places.items()}
    if tuned and isinstance(rows, LocalRows):
        key = adapting.tuning_id(spec)
        seen = [places[x][~tuned.split.held[rows.by_label[x]]] for x in unfair]
        taught[key], log = prints[np.concatenate(seen)], log.edited(marks={key: 1})
    model.photos |= Photos.of({key: x[x != NO_PRINT] for key, x in taught.items()})
    apply(model, Edit(learner, log, used), "learn", spec, id=change)
    return replace(report, adaptation=adapted.outcome) if adapted else report


def _log_parts(
    log: Log, change: str, ids: dict[str, str], studied: dict[str, Studied]
) -> list[Part]:
    time, parts = now(), []
    for label, part in ids.items():
        one = studied.get(label)
        shares = one.exam.shares() if one else {}
        mistaken = {ids.get(x) or log.parts.ids(x)[0]: share for x, share in shares.items()}
        parts.append(Part(part, change, time, label, one.record.count if one else 0, mistaken))
    return parts
