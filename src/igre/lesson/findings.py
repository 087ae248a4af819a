"""What a lesson tells its teacher: its changes, doubtful labels and failed corrections."""

from collections import Counter

import numpy as np

from igre.data.dataset import Embeddings
from igre.data.names import class_name
from igre.editing.repeats import Sifted
from igre.embedding import Material
from igre.heads.confidence import DEFAULT_REJECT, novelty_limit
from igre.learning.learner import Learner, Studied
from igre.learning.records import LEAST_SCENES
from igre.learning.rows import ClassRows, LocalRows
from igre.lesson.request import Lesson
from igre.piles import checking
from igre.results import LessonReport, Suspect
from igre.storage.model import Model
from igre.types import Array, Arrays, silent


def planned(
    model: Model, lesson: Lesson, counts: dict[str, int], sifted: Sifted, material: Material
) -> LessonReport:
    """The report as it stands before any learning."""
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


def suspects(
    model: Model,
    lesson: Lesson,
    taught: Learner,
    given: ClassRows,
    places: Arrays,
    report: LessonReport,
    studied: dict[str, Studied],
) -> list[Suspect]:
    """The lesson's doubtful labels, judged with the classes as `model` had them before it."""
    # Corrections are chosen for being misjudged, so a check would only repeat the mistake.
    corrected = {x for x in report.extended if studied[x].record.scenes < LEAST_SCENES}
    if len(corrected) == len(given.counts) or taught.scaling is None:
        return []
    rows = given if isinstance(given, LocalRows) else _gathered(given)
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


def missed(learner: Learner, rows: ClassRows) -> list[tuple[str, int]]:
    """The class and row of each correction that the taught model still does not recognise."""
    few = {
        label: list(range(count)) for label, count in rows.counts.items() if count < LEAST_SCENES
    }
    if not few:
        return []
    places = [(label, row) for label, found in few.items() for row in found]
    labels, limit = learner.decider().labels, novelty_limit(DEFAULT_REJECT)
    answers = [
        labels[best] if novelty <= limit else None
        for probabilities, novelties in learner.judge(_gathered(rows.only(few)).values)
        for best, novelty in zip(probabilities.argmax(axis=1), novelties, strict=True)
    ]
    return [place for place, answer in zip(places, answers, strict=True) if answer != place[0]]


def _gathered(rows: ClassRows) -> LocalRows:
    values = rows.map(_as_they_are, "Gathering embeddings", silent)
    labels = [label for label, own in values.items() for _ in own]
    return LocalRows.of(np.concatenate(list(values.values())), labels)


def _as_they_are(label: str, embeddings: Array) -> Array:
    return embeddings
