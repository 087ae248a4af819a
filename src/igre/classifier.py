"""The one class that most users need: a backbone and a learner."""

import copy
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np

from igre import embedding, lesson
from igre.backbones.choice import Asked, BackboneChoice
from igre.data.attributes import as_attributes
from igre.data.dataset import Embeddings, Images
from igre.data.names import as_names, check_distinct, class_name, known_name
from igre.data.sources import Reading, read_labelled, read_unlabelled
from igre.editing import undoing
from igre.editing.change import former_classes, parts_ever, scrubbed
from igre.editing.classes import forgotten, joined, renamed
from igre.editing.log import Entry
from igre.editing.merging import MergeReport, Side, merged
from igre.editing.pieces import Edit
from igre.editing.recall import recalls
from igre.errors import DataError, ImageError, ModelFileError, SettingsError
from igre.generators.protocol import Generator
from igre.heads.confidence import DEFAULT_REJECT, novelty_limit
from igre.learning.learner import Learner
from igre.learning.recipe import Recipe
from igre.piles import checking
from igre.results import (
    SORT_CONFIDENCE,
    Grouped,
    LessonReport,
    Prediction,
    Sorted,
    Suspect,
    check_answering,
    predictions,
)
from igre.storage import commit, format
from igre.storage.history import History
from igre.storage.locking import locked
from igre.storage.model import Model, apply, changes_of, last_file, photos_of, take_on
from igre.storage.undo import undo
from igre.system.files import in_history
from igre.system.threads import one_blas_thread
from igre.types import Array, Progress, silent

PathLike = str | os.PathLike[str]


class Classifier(Model):
    """An image classifier that learns new classes without keeping the old images.

    Args:
        backbone: "base", "small", a timm name, a backbone folder, or a function from a list of
            PIL images to their embeddings. By default it is "base", or the model's own.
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

    @property
    def lessons(self) -> list[Entry]:
        """Each lesson's `time` and `classes`, oldest first."""
        return self.log.lessons()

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
        images: PathLike | None = None,
        skip_unreadable: bool = False,
        adapt: bool = False,
    ) -> LessonReport:
        """Teach one lesson: new classes, more images of known ones, or both.

        `data` is one or more folders of class folders, CSV lists or embeddings files. With
        `labels` (one for each) or `label` (one for all), it is images or a matrix of embeddings.
        `images` is the folder of the files that a list names. An unreadable image is an error,
        unless `skip_unreadable` leaves it out and lists it in the report. With `adapt`, a first
        lesson also tunes the backbone (docs/adapting.md).
        """
        table = None if attributes is None else as_attributes(attributes, encoding)
        how = Reading(label, classes, encoding, images=images)
        parts = read_labelled(_as_meant(self, data), labels, how)
        described = as_names(without_images)
        asked = lesson.Lesson(parts, replace, table, described, skip_unreadable, adapt)
        return lesson.teach(self, asked)[1]

    def embed(self, images: Any) -> Array:
        """The backbone's embeddings, of shape (n, d), of any inputs that `predict` takes."""
        embedded = embedding.embed(self, read_unlabelled(images))
        if embedded.unreadable:
            raise embedding.unreadable_error(embedded.unreadable)
        return embedded.values

    def predict(
        self,
        inputs: Any,
        top: int = 5,
        reject: float = DEFAULT_REJECT,
        encoding: str = "utf-8",
        *,
        images: PathLike | None = None,
        min_confidence: float = 0.0,
    ) -> list[Prediction]:
        """A prediction for each image or embedding, in order.

        `inputs` are paths, bytes, PIL images, arrays of pixels, folders, CSV lists, embeddings
        files, or a matrix of embeddings. `reject` is the share of known images that may be
        called unknown. A prediction under `min_confidence` is not `sure`. An unreadable image
        gets a prediction with `error` set.
        """
        check_answering(top, min_confidence)
        asked = top, novelty_limit(reject), min_confidence
        results: list[Prediction] = []
        self.learner.decider(self.progress)
        for part in read_unlabelled(_as_meant(self, inputs), encoding, images):
            if isinstance(part, Embeddings):
                self.backbone.origin([part])
                names = list(map(part.name, range(len(part.values))))
                results += predictions(self.learner, part.values, names, *asked)
            else:
                results += self._predict_images(part, asked)
            results += [Prediction(one.input, error=one.error) for one in part.unreadable]
        return results

    def group(
        self,
        inputs: Any,
        groups: int | None = None,
        *,
        folder: PathLike | None = None,
        encoding: str = "utf-8",
        images: PathLike | None = None,
    ) -> list[Grouped]:
        """Propose classes for unlabelled inputs: a row for each, in order.

        `groups` is their number, if you know it. The model need not have been taught, but one
        that was taught similar photos finds better groups. `folder` gets a copy of each photo.
        """
        from igre.piles import sorting  # SciPy, which predicting does without

        parts = read_unlabelled(_as_meant(self, inputs), encoding, images)
        return sorting.group(self, parts, groups, None if folder is None else Path(folder)).rows

    def sort(
        self,
        inputs: Any,
        folder: PathLike | None = None,
        *,
        min_confidence: float = SORT_CONFIDENCE,
        reject: float = DEFAULT_REJECT,
        top: int = 5,
        encoding: str = "utf-8",
        images: PathLike | None = None,
    ) -> list[Sorted]:
        """Predict each input, and group those that resemble no class.

        `folder` gets a copy of each photo in known/CLASS, unsure or new/group-NN.
        """
        from igre.piles import sorting

        parts = read_unlabelled(_as_meant(self, inputs), encoding, images)
        out = None if folder is None else Path(folder)
        return sorting.sort(self, parts, min_confidence, reject, top, out).rows

    def check(
        self,
        data: Any,
        labels: Any = None,
        *,
        label: str | None = None,
        classes: str | None = None,
        encoding: str = "utf-8",
        images: PathLike | None = None,
        skip_unreadable: bool = False,
    ) -> list[Suspect]:
        """The photos whose label is probably wrong, the worst first. Nothing is taught.

        It takes what `learn` takes. The model's own classes, if it has any, can be suggested too.
        """
        parts = read_labelled(
            _as_meant(self, data), labels, Reading(label, classes, encoding, images=images)
        )
        checked = checking.check(self, parts)
        if (unreadable := checked.embedded.data.unreadable) and not skip_unreadable:
            raise embedding.unreadable_error(
                unreadable, " Mend them, or pass skip_unreadable=True."
            )
        return checked.suspects

    def sample(self, label: str, count: int, seed: int | None = None) -> Array:
        """Generated embeddings of a class, of shape (count, d)."""
        if count < 1:
            raise SettingsError(f"count must be at least 1, not {count}.")
        rng = self._rng if seed is None else np.random.default_rng(seed)
        return self.learner.sample(known_name(label, self.classes), count, rng)

    def forget(self, *labels: str | Collection[str]) -> None:
        """Remove classes for good. Saving then also erases them from the file's history.

        A class that was taken back, and is only in the history, can be forgotten too.
        """
        changes = changes_of(self)
        names = {*self.classes, *former_classes(changes, self.log)}
        if gone := {known_name(name, names) for one in labels for name in as_names(one)}:
            parts = parts_ever(changes, self.log, gone)
            marks = {part: self.log.marks.get(part, 0) for part in parts}
            apply(self, forgotten(self.learner, self.log, gone, parts), "forget", marks=marks)
            self.made = scrubbed(self.made, parts)

    def rename(self, old: str, new: str, join: bool = False) -> None:
        """Rename a class. With `join`, `new` may be another class, and the two become one."""
        old, new = known_name(old, self.classes), class_name(new)
        if old == new:
            return
        check_distinct([new], set(self.classes) - {old})
        if new not in self.classes:
            apply(self, renamed(self.learner, self.log, old, new), "rename")
        elif join:
            apply(self, joined(self.learner, self.log, photos_of(self), old, new), "join")
        else:
            raise DataError(
                f"The model already has a class {new!r}. To make the two classes one, add --join "
                "(in Python, join=True)."
            )

    def merge(self, *others: "Classifier | PathLike") -> MergeReport:
        """Take on the lessons of other models, each once. Shared classes are combined.

        What any of the models has taken back or forgotten stays gone.
        """
        if not all(isinstance(one, Classifier | str | os.PathLike) for one in others):
            raise DataError("Give each model or path as an argument of its own: merge(a, b).")
        ours, backbone, offered = _side(self), copy.copy(self.backbone), []
        before, result = ours, Edit(self.learner, self.log, [])
        for other in (x if isinstance(x, Classifier) else Classifier.load(x) for x in others):
            backbone.recorded = backbone.joined_with(other.backbone.recorded)
            edit = merged(ours, theirs := _side(other))
            result = edit._replace(used=result.used + edit.used)
            ours = Side(
                edit.learner,
                edit.log,
                ours.pieces + theirs.pieces + edit.used,
                ours.photos | theirs.photos,
            )
            offered.append(theirs.log)
        report = MergeReport.of(before, offered, result)
        if result.log != self.log:
            apply(self, result, "merge", backbone.recorded)
            self.photos = ours.photos
        return report

    def info(self) -> dict[str, Any]:
        """What the model is and what it was taught, as JSON."""
        spec, scaling, file = self.backbone.recorded, self.learner.scaling, last_file(self)
        return {
            "format_version": file.header.format_version if file else format.FORMAT_VERSION,
            "backbone": spec and spec.name,
            "backbone_details": spec and spec.to_dict(),
            "width": scaling and scaling.width,
            **asdict(self.learner.recipe),
            "classes": self.classes,
            "recall": {
                x: one and one._asdict() for x, one in recalls(self.learner, self.log).items()
            },
            "lessons": [one._asdict() for one in self.lessons],
        }

    def history(self: "Classifier | PathLike") -> list[dict[str, Any]]:
        """The last twenty changes, newest first. For a file, call `Classifier.history(path)`."""
        if isinstance(self, Classifier):
            return undoing.listed(self.log, changes_of(self))
        stored = format.read(Path(self))
        return undoing.listed(format.log_of(stored), History(stored.path, stored.header).changes())

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the model.

        Unless `overwrite`, it refuses to replace any file but the one that this model was loaded
        from or last saved to, and that one too if it has changed since.
        """
        if in_history(path := Path(path)):
            raise ModelFileError(f"{path} lies in a model's history. Choose another name.")
        if not self.backbone.settled:  # an untaught model still keeps the backbone that was asked
            self.backbone.recorded = self.backbone.origin([])
        self.learner.trained_head(self.progress)  # which needs no lock
        with locked(path, self.progress):
            commit.save(self, path, overwrite)

    @classmethod
    def load(cls, path: PathLike, **options: Any) -> Self:
        """Read a model. `options` are the constructor's, and must not contradict the file."""
        generator, head, settings, seed = (
            options.pop(key, None) for key in ("generator", "head", "settings", "seed")
        )
        stored, model = format.read(Path(path)), cls(**options)
        custom = (
            None if isinstance(generator, str) or not stored.header.recipe.is_custom else generator
        )
        take_on(model, format.contents_of(stored, custom, model.learner.device))
        model.learner.configure(model.learner.recipe.changed(generator, head, settings or {}, seed))
        model.seen = {stored.path.resolve(): stored.header}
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
    def undo(path: PathLike, change: str | None = None) -> str:
        """Take back the last change to a file, or the one with this id. Returns the undo's id."""
        return undo(Path(path), change)[0].id

    def _predict_images(
        self, images: Images, asked: tuple[int, float, float]
    ) -> Iterator[Prediction]:
        outcomes = self.backbone.embedder(self.progress).stream(images.sources, self.progress)
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, ImageError):
                yield Prediction(images.name(index), error=str(outcome))
                continue
            # After a product, BLAS's threads would spin on the cores that the backbone needs.
            with one_blas_thread():
                (answer,) = predictions(self.learner, outcome[None], [images.name(index)], *asked)
            yield answer


def _as_meant(model: Model, data: Any) -> Any:
    """A matrix of unsigned integers is a grey image, unless it fits the model as embeddings."""
    is_unsigned = isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind == "u"
    scaling = model.learner.scaling
    fits = is_unsigned and scaling and scaling.root and scaling.width == data.shape[1]
    return data.astype(np.float32) if fits else data


def _side(model: Model) -> Side:
    pieces = [piece for change in changes_of(model, in_full=True) for piece in change.pieces]
    return Side(model.learner, model.log, pieces, photos_of(model))
