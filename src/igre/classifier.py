"""The one class that most users need: a backbone and a learner."""

import copy
import os
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np

from igre.backbones.choice import Asked, BackboneChoice
from igre.backbones.spec import BackboneSpec
from igre.data.attributes import as_attributes
from igre.data.dataset import Embeddings, Images, joined
from igre.data.names import as_names, check_distinct, class_name, known_name, some
from igre.data.sources import Reading, read_labelled, read_unlabelled
from igre.errors import DataError, ImageError, SettingsError
from igre.generators.protocol import Generator
from igre.heads.confidence import DEFAULT_REJECT, novelty_limit
from igre.learning.learner import Learner
from igre.learning.recipe import Recipe
from igre.learning.rows import LocalRows
from igre.lessons import Lesson, LessonReport, Material, Teaching, digests_by_class, without
from igre.results import Prediction, predictions
from igre.storage import combining, modelfile
from igre.storage.copies import Copies
from igre.types import Array, Arrays, Progress, silent

PathLike = str | os.PathLike[str]


class Classifier:
    """An image classifier that learns new classes without keeping the old images.

    Args:
        backbone: A timm name, a backbone folder, or a function from a list of PIL images to
            their embeddings. By default it is DINOv2-S, or whatever the model was taught with.
        generator: "factor" (the default), "abp", or an `igre.Generator`.
        head: "bayes", "linear", "logistic", "svm" or "mlp".
        settings: Settings of the generator and the head (docs/settings.md).
        device: "auto", "cpu", "cuda" or "mps".
        precision: "auto", "float32", "int8" (CPU) or "float16" (GPU).
        progress: Called with a stage's name, the units done and the units in all.

    A call that raises `igre.IgreError` leaves the model unchanged.
    """

    def __init__(
        self,
        backbone: Asked = None,
        generator: str | Generator | None = None,
        head: str | None = None,
        settings: Mapping[str, Any] | None = None,
        seed: int | None = None,
        device: str = "auto",
        precision: str = "auto",
        progress: Progress = silent,
    ) -> None:
        recipe = Recipe.of("factor" if generator is None else generator, head, settings, seed or 0)
        self.learner = Learner(recipe, None if isinstance(generator, str) else generator, device)
        self.backbone = BackboneChoice(backbone, device, precision)
        self.lessons: list[Lesson] = []
        self.progress = progress
        self._rng = np.random.default_rng(recipe.seed)
        self._attribute_names: list[str] | None = None
        self._copies = Copies()
        self._modified = False

    @property
    def classes(self) -> dict[str, int]:
        """The number of images that each class was taught."""
        return self.learner.counts

    def learn(
        self,
        data: Any = (),
        labels: Any = None,
        *,
        label: str | None = None,
        classes: str | None = None,
        encoding: str = "utf-8",
        replace: bool = False,
        attributes: PathLike | Mapping[str, Any] | None = None,
        without_images: Collection[str] = (),
    ) -> LessonReport:
        """Teach one lesson: new classes, more images of known ones, or both.

        `data` is one or more folders of class folders, CSV lists or embeddings files. With
        `labels` (one for each) or `label` (one for all), it is images or a matrix of embeddings.
        Unreadable images are left out, listed in the report, and warned of.
        """
        table = None if attributes is None else as_attributes(attributes, encoding)
        how = Teaching(replace, table, as_names(without_images))
        parts = read_labelled(data, labels, Reading(label, classes, encoding))
        self.plan(parts, how)
        report = self.teach(self.prepare(parts), how)
        if report.unreadable:
            listed = some(f"{one.input} ({one.error})" for one in report.unreadable)
            warnings.warn(f"These files were not learned: {listed}", stacklevel=2)
        return report

    def plan(self, parts: list[Images | Embeddings], how: Teaching) -> LessonReport:
        """What a lesson would add and extend, with every check that needs no embedding."""
        counts = Counter(label for part in parts for label in part.labels or [])
        report = self._planned(dict(sorted(counts.items())), how, repeated=[])
        given = [part for part in parts if isinstance(part, Embeddings)]
        self.backbone.origin(given)
        if scaling := self.learner.scaling:
            for part in given:
                scaling.check(part.values.shape[1])
        report.unreadable.extend(one for part in parts for one in part.unreadable)
        report.notes.extend(note for part in parts for note in part.notes)
        return report

    def embed(self, parts: list[Images | Embeddings]) -> Embeddings:
        """The embeddings of all readable inputs."""
        embedded = list(map(self._embedded, parts))
        spec = self.backbone.origin(embedded)
        return joined(embedded, spec.to_dict() if spec else None)

    def prepare(self, parts: list[Images | Embeddings]) -> Material:
        """Embed a lesson. This is its slow half, which needs no lock."""
        if not parts:
            return Material(None, None)
        embedded = list(map(self._embedded, parts))
        data, sizes = self.embed([*embedded]), [len(part.values) for part in embedded]
        groups = LocalRows.of(data.values, data.labels or [], data.fingerprints, sizes)
        spec = BackboneSpec.from_dict(data.backbone) if data.backbone else None
        return Material(groups, spec, data.unreadable, data.notes)

    def teach(self, material: Material, how: Teaching) -> LessonReport:
        """Teach a prepared lesson."""
        spec = self.backbone.joined_with(material.backbone)
        known, scaling = self.classes, self.learner.scaling
        groups = material.groups or LocalRows.of(np.empty((0, scaling.width if scaling else 1)), [])
        fresh = groups.unseen({} if how.replace else digests_by_class(self.lessons))
        repeated = [label for label in groups.counts if label not in fresh.counts]
        report = self._planned(groups.counts | fresh.counts, how, repeated)
        if fewer := [x for x, count in fresh.counts.items() if count < groups.counts[x]]:
            report.notes.append(f"Skipped images that were already given for {some(fewer)}.")
        report.unreadable.extend(material.unreadable)
        report.notes.extend(material.notes)
        if not (counts := report.added | report.extended | report.replaced):
            return report
        learner = copy.copy(self.learner)
        if report.replaced:
            learner.forget(report.replaced)
        exams = learner.learn(
            fresh,
            self._table(how),
            [label for label, count in counts.items() if not count],
            self.progress,
        )
        report.add_exams(exams, known, learner.calibration)
        if how.attributes and not known:
            self._attribute_names = how.attributes.columns
        log = without(self.lessons, report.replaced)
        self._commit(learner, [*log, Lesson.now(counts, fresh.digests())], spec)
        return report

    def predict(
        self, inputs: Any, top: int = 5, reject: float = DEFAULT_REJECT, encoding: str = "utf-8"
    ) -> list[Prediction]:
        """A prediction for each image or embedding, in order.

        `inputs` are paths, bytes, PIL images, arrays of pixels, folders, CSV lists, embeddings
        files, or a matrix of embeddings. `reject` is the share of known images that may be
        called unknown. An unreadable image gets a prediction with `error` set.
        """
        if top < 1:
            raise SettingsError(f"top must be at least 1, not {top}.")
        limit = novelty_limit(reject)
        results: list[Prediction] = []
        self.learner.decider(self.progress)
        for part in read_unlabelled(inputs, encoding):
            if isinstance(part, Embeddings):
                self.backbone.origin([part])
                names = part.inputs or [f"#{row}" for row in range(len(part.values))]
                results += predictions(self.learner, part.values, names, top, limit)
            else:
                results += self._predict_images(part, top, limit)
            results += [Prediction(one.input, error=one.error) for one in part.unreadable]
        return results

    def sample(self, label: str, count: int, seed: int | None = None) -> Array:
        """Generated embeddings of a class, of shape (count, d)."""
        if count < 1:
            raise SettingsError(f"count must be at least 1, not {count}.")
        rng = self._rng if seed is None else np.random.default_rng(seed)
        return self.learner.sample(known_name(label, self.classes), count, rng)

    def forget(self, *labels: str | Collection[str]) -> None:
        """Remove classes. Saving then also erases the file's undo history, which holds them."""
        gone = {known_name(name, self.classes) for one in labels for name in as_names(one)}
        if not gone:
            return
        learner = copy.copy(self.learner)
        learner.forget(gone)
        self._commit(learner, without(self.lessons, gone))
        self._copies.erase_histories()

    def rename(self, old: str, new: str, join: bool = False) -> None:
        """Rename a class. With `join`, `new` may be another class, and the two become one."""
        old, new = known_name(old, self.classes), class_name(new)
        if old == new:
            return
        check_distinct([new], set(self.classes) - {old})
        if new in self.classes and not join:
            raise DataError(
                f"The model already has a class {new!r}. To make the two classes one, add --join "
                "(in Python, join=True)."
            )
        learner = copy.copy(self.learner)
        self._commit(learner, combining.rename(learner, self.lessons, old, new))

    def merge(self, *others: "Classifier | PathLike") -> None:
        """Take on the classes of other models. Shared classes are combined.

        If one model's class has had all the lessons of the other's, as after a copy, that class
        is taken as it is, so that no image counts twice.
        """
        if not all(isinstance(one, Classifier | str | os.PathLike) for one in others):
            raise DataError("Give each model or path as an argument of its own: merge(a, b).")
        learner, log, backbone = copy.copy(self.learner), self.lessons, copy.copy(self.backbone)
        for other in (x if isinstance(x, Classifier) else Classifier.load(x) for x in others):
            backbone.recorded = backbone.joined_with(other.backbone.recorded)
            log = combining.merge(learner, log, other.learner, other.lessons)
        self._commit(learner, log, backbone.recorded)

    def info(self) -> dict[str, Any]:
        """What the model is and what it was taught, as JSON."""
        spec, scaling = self.backbone.recorded, self.learner.scaling
        return {
            "format_version": modelfile.FORMAT_VERSION,
            "backbone": spec and spec.name,
            "backbone_details": spec and spec.to_dict(),
            "width": scaling and scaling.width,
            **asdict(self.learner.recipe),
            "classes": self.classes,
            "lessons": [{"time": one.time, "classes": one.classes} for one in self.lessons],
        }

    def version(self, path: PathLike) -> str | None:
        """The checksum that a file had when this model last read or wrote it."""
        return self._copies.checksum(Path(path))

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the model.

        Unless `overwrite`, it refuses to replace any file but the one that this model was loaded
        from or last saved to, and that one too if it has changed since.
        """
        path = Path(path)
        if not self.backbone.settled:  # an untaught model still keeps the backbone that was asked
            self.backbone.recorded = self.backbone.origin([])
        self.learner.state(self.progress)  # trains a replay head, which needs no lock
        with modelfile.locked(path, self.progress):
            self._write(path, self._copies.to_replace(path, overwrite))

    @classmethod
    def load(cls, path: PathLike, **options: Any) -> Self:
        """Read a model. `options` are the constructor's, and must not contradict the file."""
        return cls._from_stored(Path(path), modelfile.read(Path(path)), **options)

    @classmethod
    @contextmanager
    def editing(cls, path: PathLike, create: bool = False, **options: Any) -> Iterator[Self]:
        """Lock a model file, yield it freshly read, and write it back if the block changed it.

        Changes made this way by several processes at once all take effect. With `create`, a
        missing file starts as a new model.
        """
        path = Path(path)
        if not create and not path.is_file():
            modelfile.read(path)  # raises, before a wrong path gets a history folder
        with modelfile.locked(path, options.get("progress", silent)):
            stored = None if create and not path.exists() else modelfile.read(path)
            model = cls._from_stored(path, stored, **options) if stored else cls(**options)
            yield model
            if model._modified:
                model._write(path, stored)

    @staticmethod
    def undo(path: PathLike) -> None:
        """Take back the last change to a model file."""
        modelfile.undo(Path(path))

    @classmethod
    def _from_stored(
        cls,
        path: Path,
        stored: modelfile.Stored,
        generator: str | Generator | None = None,
        head: str | None = None,
        settings: Mapping[str, Any] | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> Self:
        model, metadata = cls(**options), stored.metadata
        custom = None if isinstance(generator, str) else generator
        try:
            learner = Learner.restore(metadata, stored.arrays, custom, model.learner.device)
            spec = metadata["backbone"] and BackboneSpec.from_dict(metadata["backbone"])
            model._commit(learner, [Lesson(**lesson) for lesson in metadata["lessons"]], spec)
            model._attribute_names = metadata["attribute_names"]
        except SettingsError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise modelfile.damaged(path, error) from error
        learner.configure(learner.recipe.changed(generator, head, settings or {}, seed))
        model._copies.record(path, stored.checksum)
        model._modified = False
        return model

    def _write(self, path: Path, previous: modelfile.Stored | None) -> None:
        metadata, arrays = self.learner.state(self.progress)
        metadata |= {
            "backbone": self.backbone.recorded and self.backbone.recorded.to_dict(),
            "attribute_names": self._attribute_names,
            "lessons": [vars(lesson) for lesson in self.lessons],
        }
        self._copies.write(path, metadata, arrays, previous)

    def _planned(self, counts: dict[str, int], how: Teaching, repeated: list[str]) -> LessonReport:
        known = self.classes
        described = [name for name in map(class_name, how.without_images) if name not in known]
        counts = dict.fromkeys(described, 0) | counts
        if not counts and not how.without_images:
            raise DataError("There is nothing to learn. Give images or embeddings.")
        check_distinct(counts, known)
        table = self._table(how)
        self.learner.check_attributes(counts, table, how.without_images)
        if how.replace:
            copy.copy(self.learner).forget(())  # raises if the generator cannot
        return LessonReport.planned(counts, known, repeated, how.replace)

    def _embedded(self, part: Images | Embeddings) -> Embeddings:
        if isinstance(part, Embeddings):
            return part
        return self.backbone.embedder(self.progress).embed(part, self.progress)

    def _table(self, how: Teaching) -> Arrays | None:
        return how.attributes.ordered(self._attribute_names) if how.attributes else None

    def _predict_images(self, images: Images, top: int, limit: float) -> Iterator[Prediction]:
        outcomes = self.backbone.embedder(self.progress).stream(images.sources, self.progress)
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, ImageError):
                yield Prediction(images.name(index), error=str(outcome))
            else:
                yield from predictions(
                    self.learner, outcome[0][None], [images.name(index)], top, limit
                )

    def _commit(
        self, learner: Learner, log: list[Lesson], spec: BackboneSpec | None = None
    ) -> None:
        self.learner, self.lessons, self._modified = learner, log, True
        self.backbone.recorded = spec or self.backbone.recorded
        self.backbone.settled = learner.scaling is not None
