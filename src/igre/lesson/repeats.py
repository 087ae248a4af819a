"""Finding the inputs of a lesson that their class has had before."""

import numpy as np

from igre.data.dataset import Embeddings, Images, rows_by_label
from igre.data.images import file_content
from igre.editing.photos import NO_PRINT, file_print
from igre.editing.repeats import Sifted, sift
from igre.embedding import Parts
from igre.errors import ModelFileError
from igre.learning.rows import ClassRows
from igre.lesson.request import Lesson
from igre.storage.model import Model, photos_of
from igre.types import Array, Arrays


def fingerprints(model: Model, lesson: Lesson, read_files: bool) -> Array:
    """For each input, its file's fingerprint, and room for that of its embedding."""
    prints, start = np.full((len(lesson.labels), 2), NO_PRINT, np.uint64), 0
    for part in lesson.parts:
        if isinstance(part, Images) and read_files:
            for row, source in enumerate(part.sources):
                prints[start + row, 0] = file_print(file_content(source))
                model.progress("Reading files", row + 1, len(part.sources))
        start += len(part.labels or [])
    return prints


def sifted_of(model: Model, lesson: Lesson, prints: Array) -> Sifted:
    """The inputs that their class has had, and those that another class has had."""
    return sift(prints, lesson.labels, photos_of(model), model.log, lesson.relearned)


def unseen(model: Model, lesson: Lesson, prints: Array) -> tuple[Parts, Array]:
    """The parts less the files that their class has had, and the positions of the rest."""
    known = photos_of(model).classes(prints[:, 0], model.log, lesson.relearned)
    pairs = zip(prints[:, 0].tolist(), lesson.labels, strict=True)
    fresh = np.array([label not in known.get(one, ()) for one, label in pairs], bool)
    parts, start = list[Images | Embeddings](), 0
    for part in lesson.parts:
        rows = np.flatnonzero(fresh[start : (start := start + len(part.labels or []))])
        parts.append(part.subset(rows.tolist()) if isinstance(part, Images) else part)
    return parts, np.flatnonzero(fresh)


def by_class(lesson: Lesson, positions: Array) -> Arrays:
    """For each class, the position among the inputs of each of its rows."""
    labels = [lesson.labels[index] for index in positions.tolist()]
    return {label: positions[rows] for label, rows in rows_by_label(labels).items()}


def fresh_rows(
    model: Model, lesson: Lesson, rows: ClassRows, places: Arrays, prints: Array
) -> tuple[ClassRows, Arrays, Sifted]:
    """The rows and their places without the repeats, as the model stands under its lock."""
    sifted = sifted_of(model, lesson, prints)
    skipped = np.flatnonzero((prints[:, 0] != NO_PRINT) & (prints[:, 1] == NO_PRINT))
    if not sifted.repeats.issuperset(skipped.tolist()):
        raise ModelFileError("Someone changed the model's classes during the lesson. Run it again.")
    for label in model.learner.taught_as_is(rows, apart=lesson.relearned):
        sifted.repeats.update(places[label].tolist())
    kept = {
        x: [row for row, index in enumerate(found.tolist()) if index not in sifted.repeats]
        for x, found in places.items()
    }
    rows = rows.only({label: found for label, found in kept.items() if found})
    return rows, {label: places[label][kept[label]] for label in rows.counts}, sifted
