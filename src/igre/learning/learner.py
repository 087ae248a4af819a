"""A generator and a head, on embeddings."""

import copy
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from igre.data.names import some
from igre.errors import DataError, SettingsError
from igre.generators.protocol import Describable, Generator, Separable
from igre.heads.confidence import Calibration, Evidence
from igre.heads.decider import Decider, from_likelihood, from_replay
from igre.heads.replay import ReplaySettings
from igre.learning.crossfit import teach
from igre.learning.heldout import Exam
from igre.learning.parsing import build
from igre.learning.recipe import Recipe
from igre.learning.rows import ClassRows
from igre.learning.scaling import Scaling
from igre.types import Array, Progress, silent

_CHUNK = 1024  # embeddings scored at a time


@dataclass(frozen=True)
class Record:
    """What the learner keeps of a class, beside the generator."""

    count: int = 0
    length: float = 0
    """The summed lengths of its embeddings, so that samples can be given their usual length."""
    evidence: Evidence = Evidence()  # noqa: RUF009 (frozen)

    def __add__(self, other: "Record") -> "Record":
        return Record(
            self.count + other.count, self.length + other.length, self.evidence + other.evidence
        )


class Learner:
    """Learns classes from embeddings. A call that fails leaves it unchanged."""

    def __init__(self, recipe: Recipe, custom: Generator | None = None, device: str = "auto"):
        self.recipe, self.device = recipe, device
        self.generator = recipe.new_generator(device) if custom is None else copy.deepcopy(custom)
        self.scaling: Scaling | None = None
        self.records: dict[str, Record] = {}
        self.lessons_taught = 0
        self.built: Decider | None = None
        """The head, if it has been built since the last change."""
        self._calibration: Calibration | None = None

    @property
    def counts(self) -> dict[str, int]:
        """The images taught for each class, in the order of the names."""
        return {label: record.count for label, record in self.records.items()}

    def learn(
        self,
        groups: ClassRows,
        attributes: Mapping[str, Array] | None = None,
        without_images: Collection[str] = (),
        progress: Progress = silent,
    ) -> dict[str, Exam]:
        """Teach one lesson, and return how each class's held-out images fared."""
        scaling = self.scaling or Scaling(groups.width, groups.non_negative)
        scaling.check(groups.width)
        self.check_attributes(groups.counts, attributes, without_images)
        generator, exams = teach(
            self.generator,
            groups,
            scaling,
            {label: count for label, count in self.counts.items() if count},
            without_images=list(without_images),
            attributes=attributes,
            calibrate=self.recipe.settings["calibrate"],
            build=None if self.recipe.head == "bayes" else lambda g, n: self._train(g, n, progress),
            seed=[self.recipe.seed, self.lessons_taught],
            progress=progress,
        )
        lengths = groups.map(_total_length, "Measuring embeddings", silent)
        added = {x: Record(n, lengths[x], exams[x].evidence) for x, n in groups.counts.items()}
        self.scaling, self.lessons_taught = scaling, self.lessons_taught + 1
        self._set(generator, _joined(self.records, dict.fromkeys(without_images, Record()) | added))
        return exams

    def check_attributes(
        self,
        labels: Collection[str],
        attributes: Mapping[str, Array] | None,
        without_images: Collection[str],
    ) -> None:
        """Refuse a lesson whose attributes do not fit the generator, or miss a new class."""
        generator, given = self.generator, attributes is not None or bool(without_images)
        if not isinstance(generator, Describable):
            if given:
                raise SettingsError("Attributes need a model created with --generator abp.")
        elif generator.uses_attributes or (given and not self.records):
            new = [label for label in (*labels, *without_images) if label not in self.records]
            if missing := [label for label in new if label not in (attributes or {})]:
                raise DataError(
                    f"There are no attributes for {some(missing)}. "
                    "Give --attributes a table with a row for each new class."
                )
            if changed := generator.contradicted(attributes or {}):
                raise DataError(
                    f"The table has other attributes for {some(changed)} than the model has. "
                    "They cannot change: give the same numbers, or undo that lesson first."
                )
        elif given:
            raise SettingsError(
                "The model was created without attributes. Start a new one to use them."
            )

    def decider(self, progress: Progress = silent) -> Decider:
        """The head, which is rebuilt from the generator when first needed after a change."""
        if not self.records:
            raise DataError("The model has no classes yet. Teach it some first.")
        if self.built is None:
            generator = self.generator
            if self.recipe.head == "bayes" and isinstance(generator, Separable):
                self.built = from_likelihood(generator, generator.covariance())
            else:
                self.built = self._train(generator, self.counts, progress)
        return self.built

    def trained_head(self, progress: Progress = silent) -> Decider | None:
        """The head, if it is one that is trained and therefore stored."""
        return self.decider(progress) if self.records and self.recipe.head != "bayes" else None

    @property
    def calibration(self) -> Calibration:
        """What the held-out images of all classes show."""
        if self._calibration is None:
            evidence = [record.evidence for record in self.records.values()]
            self._calibration = Calibration.pooled(evidence, self.recipe.head == "bayes")
        return self._calibration

    def judge(self, embeddings: Array) -> Iterator[tuple[Array, Array]]:
        """Probabilities (n, classes) in the order of `decider().labels`, and novelty (n,).

        They come in chunks, so that memory does not grow with embeddings x classes.
        """
        decider, calibration = self.decider(), self.calibration
        for scaled in self._scaled_chunks(embeddings):
            scores = decider.head.scores(scaled)
            distances = decider.anchors.distances(scaled, scores.argmax(axis=1))
            yield calibration.probabilities(scores, distances), calibration.novelty(distances)

    def predict(self, embeddings: Array) -> Array:
        """The best class of each embedding."""
        decider = self.decider()
        best = [decider.head.scores(x).argmax(axis=1) for x in self._scaled_chunks(embeddings)]
        return np.array(decider.labels, object).take(np.concatenate(best))

    def sample(self, label: str, count: int, rng: np.random.Generator) -> Array:
        """Generated embeddings of shape (count, d), as the backbone might have made them."""
        assert self.scaling is not None
        record = (
            self.records[label]
            if self.records[label].count
            else sum(self.records.values(), Record())
        )
        return self.scaling.undo(
            self.generator.sample(label, count, rng), record.length / record.count
        )

    def forget(self, labels: Collection[str]) -> None:
        """Drop classes, exactly."""
        generator = self._exact("forget or replace a class")
        generator.forget(labels)
        self._set(generator, {x: record for x, record in self.records.items() if x not in labels})

    def rename(self, old: str, new: str) -> None:
        """Rename a class. If `new` exists, the two are joined."""
        records = {label: record for label, record in self.records.items() if label != old}
        decider = None
        if new in records:
            generator: Generator = (factor := self._exact("join two classes"))
            factor.absorb({new: factor.summaries[old]})
            factor.forget([old])
            # Their held-out images were marked wrong for telling the two apart badly.
            record = _uncontested(records.pop(new) + self.records[old])
        else:
            generator, record = copy.deepcopy(self.generator), self.records[old]
            generator.restore([new if x == old else x for x in generator.labels], generator.state())
            if self.built:
                labels = [new if label == old else label for label in self.built.labels]
                decider = replace(self.built, labels=labels)
        self._set(generator, records | {new: record})
        self.built = decider

    def merge(self, other: "Learner", labels: Collection[str], instead_of: Collection[str]) -> None:
        """Take on another's classes `labels`. Known ones are joined, or dropped if `instead_of`."""
        generator, theirs = self._exact("be merged"), other._exact("be merged")
        if self.scaling and other.scaling and self.scaling != other.scaling:
            raise DataError(
                f"The models scale their embeddings differently ({self.scaling}; {other.scaling}), "
                "so they cannot be merged. Teach one of them the other's images."
            )
        generator.forget(instead_of)
        generator.absorb({label: theirs.summaries[label] for label in labels})
        records = {label: other.records[label] for label in labels}
        if other.recipe.head != self.recipe.head:  # another head's scores have another scale
            records = {label: _uncontested(record) for label, record in records.items()}
        self.scaling = self.scaling or other.scaling
        kept = {x: record for x, record in self.records.items() if x not in instead_of}
        self._set(generator, _joined(kept, records))

    def configure(self, recipe: Recipe) -> None:
        """Use other settings from the next lesson on."""
        if recipe != self.recipe and not recipe.is_custom:
            generator = recipe.new_generator(self.device)
            generator.restore(self.generator.labels, self.generator.state())
            self.generator = generator
        self.recipe = recipe

    def _scaled_chunks(self, embeddings: Array) -> Iterator[Array]:
        assert self.scaling is not None
        self.scaling.check(embeddings.shape[1])
        for start in range(0, len(embeddings), _CHUNK):
            yield self.scaling.apply(embeddings[start : start + _CHUNK])

    def _train(
        self, generator: Generator, counts: Mapping[str, int], progress: Progress
    ) -> Decider:
        settings = build(ReplaySettings, self.recipe.settings)
        rng = np.random.default_rng(self.recipe.seed)
        return from_replay(self.recipe.head, generator, counts, settings, rng, progress)

    def _exact(self, action: str) -> Separable:
        """A copy of the generator, if it keeps its classes apart."""
        if not isinstance(self.generator, Separable):
            raise SettingsError(
                f"A model with the {self.recipe.generator} generator cannot {action} exactly, "
                "since it does not keep its classes apart. Nothing was changed. "
                "`igre undo` takes back recent lessons, and the factor generator can do this."
            )
        return copy.deepcopy(self.generator)

    def _set(self, generator: Generator, records: dict[str, Record]) -> None:
        self.generator, self.records = generator, dict(sorted(records.items()))
        self.built = self._calibration = None


def _joined(first: dict[str, Record], second: dict[str, Record]) -> dict[str, Record]:
    return first | {x: first[x] + record if x in first else record for x, record in second.items()}


def _uncontested(record: Record) -> Record:
    """The record with its evidence for "unknown", and none for confidence."""
    old = record.evidence
    return replace(record, evidence=Evidence(old.held, old.distance, old.distance_squared))


def _total_length(label: str, embeddings: Array) -> float:
    """The sum of the lengths, as a hundred or so rows estimate it."""
    with np.errstate(over="ignore"):
        rows = embeddings[:: len(embeddings) // 100 + 1].astype(np.float64)
        return len(embeddings) * float(np.minimum(np.linalg.norm(rows, axis=1), 1e30).mean())
