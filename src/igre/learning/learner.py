"""A generator and a head, on embeddings."""

import copy
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from igre.errors import DataError, SettingsError, some
from igre.generators.noise import SharedNoise
from igre.generators.protocol import Describable, Generator, Separable
from igre.generators.scatter import Scatter, is_costly
from igre.generators.summary import Summary
from igre.heads.confidence import Calibration, Evidence
from igre.heads.decider import Decider, from_likelihood, from_replay
from igre.heads.replay import ReplaySettings
from igre.heads.whitening import Whitener
from igre.learning.crossfit import Plan, teach_rows, teach_summaries
from igre.learning.heldout import Exam, Survey
from igre.learning.parsing import build
from igre.learning.recipe import Recipe
from igre.learning.records import LEAST_SCENES, Holding, Record
from igre.learning.rows import ClassRows
from igre.learning.scaling import Scaling
from igre.learning.scenes import reaches
from igre.types import Array, Progress, silent

_CHUNK = 1024  # embeddings scored at a time


class Studied(NamedTuple):
    """What a lesson showed of one class."""

    record: Record
    summary: Summary | None
    """Of the lesson's own images, if the generator keeps its classes apart."""
    exam: Exam


class Learner:
    """Learns classes from embeddings. A call that fails leaves it unchanged."""

    def __init__(self, recipe: Recipe, custom: Generator | None = None, device: str = "auto"):
        self.recipe, self.device = recipe, device
        self.generator = recipe.new_generator(device) if custom is None else copy.deepcopy(custom)
        self.scaling: Scaling | None = None
        self.early_width = 0
        """The trailing dimensions that come from the backbone's early layers."""
        self.records: dict[str, Record] = {}
        self.lessons_taught = 0
        self.built: Decider | None = None
        """The head, if it has been built since the last change."""
        self._calibration: Calibration | None = None
        self.whitener: Whitener | None = None
        """Likewise, what `whitening` gave."""
        self.scatter: Scatter | None = None
        """In a large model, the classes' sum as last worked out, which lessons only amend."""

    @property
    def early(self) -> int:
        """`early_width`, unless the embeddings are not as wide as that backbone's."""
        return self.early_width if self.scaling and self.early_width < self.scaling.width else 0

    @property
    def counts(self) -> dict[str, int]:
        """The images taught for each class, in the order of the names."""
        return {label: record.count for label, record in self.records.items()}

    def learn(
        self,
        rows: ClassRows,
        attributes: Mapping[str, Array] | None = None,
        without_images: Collection[str] = (),
        progress: Progress = silent,
        unfair: Mapping[str, Survey | Array] | None = None,
    ) -> dict[str, Studied]:
        """Teach one lesson. `unfair` is as in `Plan`."""
        # The lesson works on a copy, so that a first one which fails fixes no scaling.
        trial = copy.copy(self)
        studied = trial._learn(rows, attributes, without_images, progress, unfair or {})
        vars(self).update(vars(trial))
        return studied

    def taught_as_is(self, rows: ClassRows, apart: Collection[str]) -> list[str]:
        """The classes that consist of these very rows, which shows with no fingerprints."""
        same = {
            x: list(range(n))
            for x, n in rows.counts.items()
            if x in self.records and x not in apart and self.records[x].count == n
        }
        if not (same and self.scaling and isinstance(self.generator, Separable)):
            return []
        self.scaling.check(rows.width)
        work = partial(_is_as_taught, self.scaling, {x: self.holding(x).summary for x in same})
        found = rows.only(same).map(work, "Looking for repeats", silent)
        return [label for label, is_same in found.items() if is_same]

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
            scenes = {label: record.scenes for label, record in self.records.items()}
            if self.recipe.head == "bayes" and isinstance(self.generator, Separable):
                self.built = from_likelihood(
                    self.generator.summaries, scenes, self.early, self.whitening()
                )
            else:
                self.built = self._train(self.generator, scenes, progress)
        return self.built

    def trained_head(self, progress: Progress = silent) -> Decider | None:
        """The head, if it is one that is trained and therefore stored."""
        return self.decider(progress) if self.records and self.recipe.head != "bayes" else None

    def whitening(self) -> Whitener:
        """What undoes the shared noise."""
        if self.whitener is None:
            summaries = list(self.summaries().values())
            self.whitener = Whitener(SharedNoise(summaries, self.early, self.costly_scatter()))
        return self.whitener

    def costly_scatter(self) -> Scatter | None:
        """The classes' sum, if the head needs it and it is too slow to work out at every start."""
        summaries = list(self.summaries().values()) if self.recipe.head == "bayes" else []
        self.scatter = Scatter.of(summaries, self.scatter) if is_costly(summaries) else None
        return self.scatter

    @property
    def calibration(self) -> Calibration:
        """What the held-out images of all classes show."""
        if self._calibration is None:
            evidence = [record.evidence for record in self.records.values()]
            scenes = [record.scenes for record in self.records.values()]
            assert self.scaling is not None
            bayes = self.recipe.head == "bayes"
            self._calibration = Calibration.pooled(evidence, scenes, bayes, self.scaling.width)
        return self._calibration

    def judge(self, embeddings: Array) -> Iterator[tuple[Array, Array]]:
        """Probabilities (n, classes) in the order of `decider().labels`, and novelty (n,).

        They come in chunks, so that memory does not grow with embeddings x classes.
        """
        decider, calibration = self.decider(), self.calibration
        for scores, best, distances, margins in map(
            decider.assess, self._scaled_chunks(embeddings)
        ):
            novelty = calibration.novelty(distances, margins, decider.anchors.margin_weights[best])
            yield calibration.probabilities(scores, distances), novelty

    def scores(self, embeddings: Array) -> Array:
        """The head's scores (n, classes), in the order of `decider().labels`."""
        decider = self.decider()
        return np.concatenate([decider.assess(x).scores for x in self._scaled_chunks(embeddings)])

    def predict(self, embeddings: Array) -> Array:
        """The best class of each embedding."""
        decider = self.decider()
        best = [decider.assess(x).best for x in self._scaled_chunks(embeddings)]
        return np.array(decider.labels, object).take(np.concatenate(best))

    def whiten(self, embeddings: Array) -> Array:
        """The embeddings in a space where a class's images spread equally in all directions."""
        whiten, whitened = self.whitening(), np.empty(embeddings.shape, np.float32)
        for number, scaled in enumerate(self._scaled_chunks(embeddings)):
            whitened[number * _CHUNK : (number + 1) * _CHUNK] = whiten(scaled)
        return whitened

    def sample(self, label: str, count: int, rng: np.random.Generator) -> Array:
        """Generated embeddings of shape (count, d), as the backbone might have made them."""
        assert self.scaling is not None
        record = (
            self.records[label]
            if self.records[label].count
            else reduce(Record.joined, self.records.values())
        )
        return self.scaling.undo(
            self.generator.sample(label, count, rng), record.length / record.count
        )

    def summaries(self) -> Mapping[str, Summary]:
        """Each class as a factor model. A generator of another kind is sampled for it."""
        if isinstance(self.generator, Separable):
            return self.generator.summaries
        rng = np.random.default_rng(self.recipe.seed)
        samples = {x: self.generator.sample(x, 64, rng).astype(np.float32) for x in self.records}
        return {label: Summary.of(rows, 32) for label, rows in samples.items()}

    def holding(self, label: str) -> Holding:
        """All that is kept of a class, by a generator that keeps its classes apart."""
        assert isinstance(self.generator, Separable)
        return Holding(self.generator.summaries[label], self.records[label])

    def put(self, holdings: Mapping[str, Holding | None]) -> None:
        """Set classes to these holdings, and drop those that have None."""
        generator = copy.deepcopy(self.separable("have its classes changed"))
        kept = {label: one for label, one in holdings.items() if one}
        generator.forget(holdings)
        generator.absorb({label: one.summary for label, one in kept.items()})
        records = {x: record for x, record in self.records.items() if x not in holdings}
        self._set(generator, records | {label: one.record for label, one in kept.items()})
        self.scatter = None  # subtracting a class would leave a trace of it in the rounding

    def rename(self, old: str, new: str) -> None:
        """Give a class a name that no other has."""

        def renamed(label: str) -> str:
            return new if label == old else label

        generator, built = copy.deepcopy(self.generator), self.built
        generator.restore(list(map(renamed, generator.labels)), generator.state())
        self._set(generator, {renamed(label): record for label, record in self.records.items()})
        self.built = built and replace(built, labels=list(map(renamed, built.labels)))

    def separable(self, action: str) -> Separable:
        """The generator, if it keeps its classes apart as `action` needs."""
        if not isinstance(self.generator, Separable):
            raise SettingsError(
                f"A model with the {self.recipe.generator} generator cannot {action} exactly, "
                "since it does not keep its classes apart. Nothing was changed. "
                "`igre undo` takes back recent lessons, and the factor generator can do this."
            )
        return self.generator

    def configure(self, recipe: Recipe) -> None:
        """Use other settings from the next lesson on."""
        if recipe != self.recipe and not recipe.is_custom:
            generator = recipe.new_generator(self.device)
            generator.restore(self.generator.labels, self.generator.state())
            self.generator = generator
        self.recipe = recipe

    def _learn(
        self,
        rows: ClassRows,
        attributes: Mapping[str, Array] | None,
        without_images: Collection[str],
        progress: Progress,
        unfair: Mapping[str, Survey | Array],
    ) -> dict[str, Studied]:
        self.scaling = scaling = self.scaling or Scaling(rows.width, rows.non_negative)
        scaling.check(rows.width)
        self.check_attributes(rows.counts, attributes, without_images)
        if not (rows.counts or self.records):
            raise DataError("A model's first lesson needs images, not attributes alone.")
        glances = rows.map(partial(_glance, scaling), "Measuring embeddings", silent)
        plan = self._plan({x: mean for x, (mean, _) in glances.items()}, scaling, unfair)
        train = partial(self._train, progress=progress)
        if isinstance(self.generator, Separable):
            build = None if self.recipe.head == "bayes" else train
            taught = teach_summaries(
                self.generator, rows, plan, self.early, self.scatter, build, progress
            )
        else:
            seed, described = [self.recipe.seed, self.lessons_taught], list(without_images)
            taught = teach_rows(
                self.generator, rows, plan, described, attributes, train, seed, progress
            )
        records, studied = dict.fromkeys(without_images, Record()) | self.records, {}
        more = [count for label, count in rows.counts.items() if label in plan.known]
        corrects = sum(more) < LEAST_SCENES * len(more)
        for label, exam in taught.exams(rows, scaling, progress).items():
            old, scenes, (mean, length) = (
                records.get(label, Record()),
                taught.surveys[label].scenes,
                glances[label],
            )
            if old.scenes == scenes == 1 and self._is_near(label, mean, plan.reaches[label]):
                scenes = 0  # more frames of the class's one scene
            evidence = exam.evidence.standing_for(scenes) if label in unfair else exam.evidence
            # Corrections are picked for being mistakes, which makes them an unfair exam. They come
            # a few at a time, or else the class mostly gets them wrong.
            missed = scenes <= old.scenes and 2 * evidence.correct < evidence.contested
            if old.count and (corrects or missed or scenes < LEAST_SCENES):
                evidence = Evidence()
            new = Record(rows.counts[label], scenes, length, evidence)
            records[label], studied[label] = (
                old.joined(new),
                Studied(new, taught.summaries.get(label), exam),
            )
        self.lessons_taught += 1
        self._set(taught.generator, records)
        return studied

    def _scaled_chunks(self, embeddings: Array) -> Iterator[Array]:
        assert self.scaling is not None
        self.scaling.check(embeddings.shape[1])
        for start in range(0, len(embeddings), _CHUNK):
            yield self.scaling.apply(embeddings[start : start + _CHUNK])

    def _train(
        self, generator: Generator, scenes: Mapping[str, float], progress: Progress
    ) -> Decider:
        settings = build(ReplaySettings, self.recipe.settings)
        rng = np.random.default_rng(self.recipe.seed)
        return from_replay(self.recipe.head, generator, scenes, self.early, settings, rng, progress)

    def _means(self) -> dict[str, Array]:
        """Where the known classes lie, as far as that is known without training a head."""
        if isinstance(self.generator, Separable):
            return {label: one.mean for label, one in self.generator.summaries.items()}
        rng = np.random.default_rng(self.recipe.seed)
        return {x: self.generator.sample(x, 16, rng).mean(axis=0) for x in self.records}

    def _is_near(self, label: str, mean: Array, reach: float) -> bool:
        return bool(np.square(self._means()[label] - mean).mean() <= reach)

    def _plan(
        self, means: dict[str, Array], scaling: Scaling, unfair: Mapping[str, Survey | Array]
    ) -> Plan:
        known = {label: record.scenes for label, record in self.records.items() if record.count}
        means = means | self._means()
        found = dict(zip(means, reaches(np.stack(list(means.values()))).tolist(), strict=True))
        return Plan(scaling, known, found, self.recipe.settings["calibrate"], unfair)

    def _set(self, generator: Generator, records: dict[str, Record]) -> None:
        self.generator, self.records = generator, dict(sorted(records.items()))
        self.built = self._calibration = self.whitener = None


def _glance(scaling: Scaling, label: str, embeddings: Array) -> tuple[Array, float]:
    """The scaled mean and the sum of the lengths, as some fifty rows estimate them."""
    rows = embeddings[:: len(embeddings) // 50 + 1]
    with np.errstate(over="ignore"):
        lengths = np.minimum(np.linalg.norm(rows.astype(np.float64), axis=1), 1e30)
    return scaling.apply(rows).mean(axis=0), len(embeddings) * float(lengths.mean())


def _is_as_taught(
    scaling: Scaling, summaries: Mapping[str, Summary], label: str, embeddings: Array
) -> bool:
    return summaries[label].is_of(scaling.apply(embeddings))
