"""A model file that is being served, and that other processes may change meanwhile."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from igre import lesson
from igre.classifier import Classifier
from igre.data.dataset import Images
from igre.data.names import class_name
from igre.errors import IgreError, ModelFileError, UndoError, UnreadableError
from igre.results import LessonReport
from igre.server.refusals import Conflict, UnreadableImages
from igre.server.uploads import Upload
from igre.storage import history
from igre.types import Progress, silent


@dataclass(frozen=True)
class Snapshot:
    """One version of the model. Nothing changes it, so any thread may predict with it."""

    model: Classifier
    stamp: tuple[int, ...] | None
    undo_steps: int
    problem: str | None = None
    """Why the file cannot be used. `model` is then the last version that could."""


class LiveModel:
    """Keeps a snapshot of the file for predictions, and makes changes to the file.

    One thread at a time may change it. `options` are those of `Classifier`.
    """

    def __init__(
        self, path: Path, read_only: bool = False, progress: Progress = silent, **options: Any
    ) -> None:
        self.path, self.read_only, self._options = path, read_only, options
        self.activity: tuple[str, int, int] | None = None
        """The stage of the change under way, with the units done and the units in all."""
        self._reloading = threading.Lock()
        self._editing = False
        self._snapshot = self._load(self._stamp(), None, progress)

    def current(self) -> Snapshot:
        """The model on disk or, while this server is changing it, the one from before."""
        return self._snapshot if self._editing else self._refreshed()

    def learn(self, uploads: list[Upload], labels: list[str]) -> tuple[LessonReport, str | None]:
        """Teach all the images or none. Returns the report and the version that is on disk."""
        snapshot = self.current()
        if snapshot.problem:
            raise ModelFileError(snapshot.problem)
        images = Images([one.content for one in uploads], [class_name(x) for x in labels])
        model = copy.copy(snapshot.model)
        model.progress = self._report
        try:
            given = lesson.Lesson([images], skip_unreadable=False)
            taught, report = lesson.teach(model, given, self._edited(create=True))
        except UnreadableError as error:
            names, errors = [one.name for one in uploads], dict(error.reasons)
            raise UnreadableImages(
                names, [errors.get(images.name(n)) for n in range(len(names))]
            ) from error
        finally:
            self.activity = None
        return report, taught.checksums.get(self.path.resolve())

    def edit(self, change: Callable[[Classifier], None]) -> str | None:
        """Apply a change to the file, and return the version that is on disk."""
        if not self.path.exists():
            raise Conflict("The model has no classes yet. Teach it some first.")
        with self._edited(create=False) as model:
            change(model)
        return model.checksums.get(self.path.resolve())

    def undo(self, version: str | None) -> str:
        """Take back the last change, which must be the one that made `version` if that is given."""
        if not self.path.exists():
            raise Conflict("There is nothing to undo.")
        try:
            with self._switching():
                return history.undo(self.path, version)[1].checksum
        except UndoError as error:
            raise Conflict(str(error)) from error

    def content(self) -> bytes:
        """The model file."""
        if problem := self.current().problem:
            raise ModelFileError(problem)
        try:
            return self.path.read_bytes()
        except FileNotFoundError as error:
            raise Conflict("There is no model to download before the first lesson.") from error

    @contextmanager
    def _edited(self, create: bool) -> Iterator[Classifier]:
        editing = Classifier.editing(self.path, create, progress=self._report, **self._options)
        with self._switching(), editing as model:
            yield model

    @contextmanager
    def _switching(self) -> Iterator[None]:
        """Leave predictions on the old snapshot until the new one is ready."""
        self._editing = True
        try:
            yield
            self._refreshed()
        finally:
            self._editing, self.activity = False, None

    def _report(self, stage: str, done: int, total: int) -> None:
        self.activity = (stage, done, total)

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _refreshed(self) -> Snapshot:
        with self._reloading:
            # Stamped before it is read, so that a change in between causes one more reload.
            if (stamp := self._stamp()) != self._snapshot.stamp:
                try:
                    self._snapshot = self._load(stamp, self._snapshot.model, silent)
                except IgreError as error:
                    self._snapshot = replace(self._snapshot, stamp=stamp, problem=str(error))
            return self._snapshot

    def _load(
        self, stamp: tuple[int, ...] | None, previous: Classifier | None, progress: Progress
    ) -> Snapshot:
        if stamp is None and not self.read_only:
            model, undo_steps = Classifier(**self._options), 0
        else:
            model = Classifier.load(self.path, **self._options)
            undo_steps = history.undo_steps(self.path)
        recorded = model.backbone.recorded
        if previous and recorded and recorded == previous.backbone.recorded:
            model.backbone = previous.backbone  # already open
        model.backbone.embedder(progress)
        if model.classes:
            model.learner.decider(progress)
        return Snapshot(model, stamp, undo_steps)
