"""The one way of a lesson: check, embed, lock, teach, commit.

The command, Python and the server all call `teach`. Ray replaces only the step that embeds.
"""

import copy
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import numpy as np

from igre.backbones.spec import BackboneSpec
from igre.data.attributes import Attributes
from igre.data.dataset import Embeddings, Images, Unreadable, joined
from igre.data.names import check_distinct, class_name, some
from igre.errors import DataError, UnreadableError
from igre.heads.replay import check_trainable
from igre.learning.rows import ClassRows, LocalRows
from igre.results import LessonReport
from igre.storage.log import Entry, digests_by_class, without
from igre.storage.model import Model, apply
from igre.system.extras import require
from igre.types import Arrays


@dataclass(frozen=True)
class Lesson:
    """What is to be taught, and how."""

    parts: list[Images | Embeddings]
    replace: bool = False
    attributes: Attributes | None = None
    without_images: Collection[str] = ()
    skip_unreadable: bool = True


@dataclass(frozen=True)
class Material:
    """A lesson's data, embedded and ready to teach."""

    rows: ClassRows
    backbone: BackboneSpec | None
    unreadable: list[Unreadable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def embed(model: Model, parts: list[Images | Embeddings]) -> Embeddings:
    """The embeddings of all readable inputs."""
    embedded = [_embedded(model, part) for part in parts]
    unreadable = [one for part in embedded for one in part.unreadable]
    if unreadable and not any(len(part.values) for part in embedded):
        raise unreadable_error(unreadable)
    spec = model.backbone.origin(embedded)
    return joined(embedded, spec.to_dict() if spec else None)


def prepare_here(model: Model, parts: list[Images | Embeddings]) -> Material:
    """Embed a lesson in this process."""
    if not parts:
        width = model.learner.scaling.width if model.learner.scaling else 1
        return Material(LocalRows.of(np.empty((0, width)), []), None)
    embedded = [_embedded(model, part) for part in parts]
    data, sizes = embed(model, [*embedded]), [len(part.values) for part in embedded]
    rows = LocalRows.of(data.values, data.labels or [], data.fingerprints, sizes)
    spec = BackboneSpec.from_dict(data.backbone) if data.backbone else None
    return Material(rows, spec, data.unreadable, data.notes)


def check(model: Model, lesson: Lesson) -> LessonReport:
    """What a lesson would add and extend, with every check that needs no embedding."""
    if model.learner.recipe.generator == "abp":
        require("torch", "Training the abp generator")
    check_trainable(model.learner.recipe.head)
    counts = Counter(label for part in lesson.parts for label in part.labels or [])
    report = _planned(model, lesson, dict(sorted(counts.items())), repeated=[])
    given = [part for part in lesson.parts if isinstance(part, Embeddings)]
    model.backbone.origin(given)
    if scaling := model.learner.scaling:
        for part in given:
            scaling.check(part.values.shape[1])
    report.unreadable.extend(one for part in lesson.parts for one in part.unreadable)
    report.notes.extend(note for part in lesson.parts for note in part.notes)
    return report


def teach(
    model: Model,
    lesson: Lesson,
    editing: AbstractContextManager[Model] | None = None,
    prepare: Callable[[Model, list[Images | Embeddings]], Material] = prepare_here,
) -> tuple[Model, LessonReport]:
    """Teach `model` or, with `editing`, the file that it came from. Returns what was taught.

    Embedding is the slow half, so the file is locked only after it.
    """
    check(model, lesson)
    material = prepare(model, lesson.parts)
    if material.unreadable and not lesson.skip_unreadable:
        raise unreadable_error(material.unreadable)
    with editing or nullcontext(model) as taught:
        return taught, _taught(taught, lesson, material)


def unreadable_error(unreadable: list[Unreadable]) -> UnreadableError:
    """The error for inputs that may not be skipped."""
    listed = "".join(f"\n  {one.input}: {one.error}" for one in unreadable)
    return UnreadableError(
        f"These inputs cannot be read:{listed}", [(x.input, x.error) for x in unreadable]
    )


def _taught(model: Model, lesson: Lesson, material: Material) -> LessonReport:
    spec, known, rows = (
        model.backbone.joined_with(material.backbone),
        model.learner.counts,
        material.rows,
    )
    fresh = rows.unseen({} if lesson.replace else digests_by_class(model.lessons))
    repeated = [label for label in rows.counts if label not in fresh.counts]
    report = _planned(model, lesson, rows.counts | fresh.counts, repeated)
    if fewer := [x for x, count in fresh.counts.items() if count < rows.counts[x]]:
        report.notes.append(f"Skipped images that were already given for {some(fewer)}.")
    report.unreadable.extend(material.unreadable)
    report.notes.extend(material.notes)
    if not (counts := report.added | report.extended | report.replaced):
        return report
    learner = copy.copy(model.learner)
    if report.replaced:
        learner.forget(report.replaced)
    described = [label for label, count in counts.items() if not count]
    exams = learner.learn(fresh, _table(model, lesson), described, model.progress)
    report.add_exams(exams, known, learner.calibration)
    if lesson.attributes and not known:
        model.attribute_names = lesson.attributes.columns
    log = without(model.lessons, report.replaced)
    apply(model, learner, [*log, Entry.now(counts, fresh.digests())], spec)
    return report


def _planned(
    model: Model, lesson: Lesson, counts: dict[str, int], repeated: list[str]
) -> LessonReport:
    known = model.learner.counts
    described = [name for name in map(class_name, lesson.without_images) if name not in known]
    counts = dict.fromkeys(described, 0) | counts
    if not counts and not lesson.without_images:
        raise DataError("There is nothing to learn. Give images or embeddings.")
    check_distinct(counts, known)
    model.learner.check_attributes(counts, _table(model, lesson), lesson.without_images)
    if lesson.replace:
        copy.copy(model.learner).forget(())  # raises if the generator cannot
    return LessonReport.planned(counts, known, repeated, lesson.replace)


def _embedded(model: Model, part: Images | Embeddings) -> Embeddings:
    if isinstance(part, Embeddings):
        return part
    return model.backbone.embedder(model.progress).embed(part, model.progress)


def _table(model: Model, lesson: Lesson) -> Arrays | None:
    return lesson.attributes.ordered(model.attribute_names) if lesson.attributes else None
