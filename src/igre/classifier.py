"""The one class that most users need: a backbone and a learner."""

import copy
import os
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np

from igre import lesson
from igre.backbones.choice import Asked, BackboneChoice
from igre.data.attributes import as_attributes
from igre.data.dataset import Embeddings, Images
from igre.data.names import as_names, check_distinct, class_name, known_name, some
from igre.data.sources import Reading, read_labelled, read_unlabelled
from igre.errors import DataError, ImageError, SettingsError
from igre.generators.protocol import Generator
from igre.heads.confidence import DEFAULT_REJECT, novelty_limit
from igre.learning.learner import Learner
from igre.learning.recipe import Recipe
from igre.results import LessonReport, Prediction, predictions
from igre.storage import combining, commit, format, history
from igre.storage.locking import locked
from igre.storage.log import without
from igre.storage.model import Model, apply
from igre.types import Array, Progress, silent

PathLike = str | os.PathLike[str]


class Classifier(Model):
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
        learner = Learner(recipe, None if isinstance(generator, str) else generator, device)
        super().__init__(learner, BackboneChoice(backbone, device, precision), progress)
        self._rng = np.random.default_rng(recipe.seed)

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
        parts = read_labelled(data, labels, Reading(label, classes, encoding))
        _, report = lesson.teach(
            self, lesson.Lesson(parts, replace, table, as_names(without_images))
        )
        if report.unreadable:
            listed = some(f"{one.input} ({one.error})" for one in report.unreadable)
            warnings.warn(f"These files were not learned: {listed}", stacklevel=2)
        return report

    def embed(self, images: Any) -> Array:
        """The backbone's embeddings, of shape (n, d), of any inputs that `predict` takes."""
        embedded = lesson.embed(self, read_unlabelled(images))
        if embedded.unreadable:
            raise lesson.unreadable_error(embedded.unreadable)
        return embedded.values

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
        apply(self, learner, without(self.lessons, gone))
        self.erased = set()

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
        apply(self, learner, combining.rename(learner, self.lessons, old, new))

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
        apply(self, learner, log, backbone.recorded)

    def info(self) -> dict[str, Any]:
        """What the model is and what it was taught, as JSON."""
        spec, scaling = self.backbone.recorded, self.learner.scaling
        return {
            "format_version": format.FORMAT_VERSION,
            "backbone": spec and spec.name,
            "backbone_details": spec and spec.to_dict(),
            "width": scaling and scaling.width,
            **asdict(self.learner.recipe),
            "classes": self.classes,
            "lessons": [{"time": one.time, "classes": one.classes} for one in self.lessons],
        }

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the model.

        Unless `overwrite`, it refuses to replace any file but the one that this model was loaded
        from or last saved to, and that one too if it has changed since.
        """
        path = Path(path)
        if not self.backbone.settled:  # an untaught model still keeps the backbone that was asked
            self.backbone.recorded = self.backbone.origin([])
        self.learner.trained_head(self.progress)  # which needs no lock
        with locked(path, self.progress):
            commit.write(self, path, overwrite)

    @classmethod
    def load(cls, path: PathLike, **options: Any) -> Self:
        """Read a model. `options` are the constructor's, and must not contradict the file."""
        path = Path(path)
        generator, head, settings, seed = (
            options.pop(key, None) for key in ("generator", "head", "settings", "seed")
        )
        stored, model = format.read(path), cls(**options)
        format.restore(model, path, stored, None if isinstance(generator, str) else generator)
        model.learner.configure(model.learner.recipe.changed(generator, head, settings or {}, seed))
        model.checksums[path.resolve()], model.modified = stored.checksum, False
        return model

    @classmethod
    def editing(
        cls, path: PathLike, create: bool = False, **options: Any
    ) -> AbstractContextManager[Self]:
        """Lock a model file, yield it freshly read, and write it back if the block changed it.

        Changes made this way by several processes at once all take effect. With `create`, a
        missing file starts as a new model.
        """
        file = Path(path)
        if not create and not file.is_file():
            format.read(file)  # raises, before a wrong path gets a history folder
        return commit.editing(
            file,
            lambda: cls.load(file, **options) if file.exists() or not create else cls(**options),
            options.get("progress", silent),
        )

    @staticmethod
    def undo(path: PathLike) -> None:
        """Take back the last change to a model file."""
        history.undo(Path(path))

    def _predict_images(self, images: Images, top: int, limit: float) -> Iterator[Prediction]:
        outcomes = self.backbone.embedder(self.progress).stream(images.sources, self.progress)
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, ImageError):
                yield Prediction(images.name(index), error=str(outcome))
            else:
                yield from predictions(
                    self.learner, outcome[0][None], [images.name(index)], top, limit
                )
