"""A model file that is being served, and that other processes may change meanwhile."""

import copy
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from igre import lesson
from igre.classifier import Classifier
from igre.editing.change import Change
from igre.errors import IgreError, ModelFileError, UndoError
from igre.results import LessonReport
from igre.server.refusals import Conflict
from igre.server.schemas import Changed, Forgotten
from igre.server.uploads import Upload, as_images, named_suspects
from igre.storage import undo as undoing
from igre.storage.model import changes_of, last_file, version
from igre.system.files import patiently
from igre.types import Progress, silent

_RETRY_SECONDS = 1


@dataclass(frozen=True)
class Snapshot:
    """One version of the model. Nothing changes it, so any thread may predict with it."""

    model: Classifier
    stamp: tuple[int, ...] | None
    changes: list[Change]
    problem: str | None = None
    """Why the file cannot be used. `model` is then the last version that could."""

    @property
    def is_adapted(self) -> bool:
        """Whether the backbone has learned from the first lesson, which no forgetting undoes."""
        return self.model.backbone.is_adapted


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
        self._watcher: Progress = silent
        self._reloading = threading.Lock()
        self._editing, self._retry_at = False, 0.0
        self._history_found = True
        self._snapshot = self._load(self._stamp(), None, progress)

    def current(self) -> Snapshot:
        """The model on disk or, while this server is changing it, the one from before."""
        return self._snapshot if self._editing else self._refreshed()

    def learn(
        self, uploads: list[Upload], labels: list[str], progress: Progress = silent
    ) -> tuple[LessonReport, str | None]:
        """Teach all the images or none. Returns the report and the version that is on disk."""
        model = copy.copy(self._usable())
        model.progress, self._watcher = self._report, progress
        try:
            with as_images(uploads, labels) as images:
                taught, report = lesson.teach(model, lesson.Lesson([images]), self._edited())
        finally:
            self.activity, self._watcher = None, silent
        for photos in (report.conflicts, report.unrecognised):
            photos[:] = [replace(one, input=uploads[one.index].name) for one in photos]
        report.suspects[:] = named_suspects(report.suspects, uploads)
        return report, version(taught, self.path)

    def edit(self, change: Callable[[Classifier], None]) -> Changed:
        """Apply a change to the file."""
        if not self._usable().seen:
            raise Conflict("The model has no classes yet. Teach it some first.")
        with self._edited() as model:
            change(model)
        return Changed(
            version=version(model, self.path), change=model.made[0].id if model.made else None
        )

    def forget(self, labels: list[str]) -> Forgotten:
        """Forget classes, and say where they may live on."""

        def forget(model: Classifier) -> None:
            before = last_file(model)
            model.forget(labels)
            # Forgetting starts a new history, so the file itself shows the loss only once.
            self._history_found &= bool(before and before.is_complete)

        changed, now = self.edit(forget), self.current()
        after = last_file(now.model)
        return Forgotten(
            **dict(changed),
            history_found=self._history_found,
            strays=[one.name for one in after.strays()] if after else [],
            adapted=now.is_adapted,
        )

    def undo(self, change: str | None, expected: str | None) -> Changed:
        """Take back a change, or else the last. With `expected`, the file must be that version."""
        if not self._usable().seen:
            raise Conflict("There is nothing to undo.")
        try:
            with self._switching():
                made, header = undoing.undo(self.path, change, expected, self._report)
        except UndoError as error:
            raise Conflict(str(error)) from error
        return Changed(version=header.checksum, change=made.id)

    def content(self) -> bytes:
        """The model file."""
        self._usable()
        try:
            return patiently(self.path.read_bytes)
        except FileNotFoundError as error:
            raise Conflict("There is no model to download before the first lesson.") from error

    def _usable(self) -> Classifier:
        snapshot = self.current()
        if snapshot.problem:
            raise ModelFileError(snapshot.problem)
        return snapshot.model

    @contextmanager
    def _edited(self) -> Iterator[Classifier]:
        create = not self._snapshot.model.seen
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
        self._watcher(stage, done, total)

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _refreshed(self) -> Snapshot:
        with self._reloading:
            # Stamped before it is read, so that a change in between causes one more reload.
            stamp, last = self._stamp(), self._snapshot
            # The cause of a problem may pass with no change to the file, as a lock or a share does.
            if stamp != last.stamp or (last.problem and time.monotonic() > self._retry_at):
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                try:
                    self._snapshot = self._load(stamp, self._snapshot.model, silent)
                except IgreError as error:
                    self._snapshot = replace(self._snapshot, stamp=stamp, problem=str(error))
            return self._snapshot

    def _load(
        self, stamp: tuple[int, ...] | None, previous: Classifier | None, progress: Progress
    ) -> Snapshot:
        if stamp is None and previous is not None:  # an empty model would hide the loss
            raise ModelFileError(
                f"The model {self.path} does not exist any more, or cannot be reached. "
                "Put it back, or start the server again with its new name."
            )
        is_new = stamp is None and not self.read_only
        model = (
            Classifier(**self._options) if is_new else Classifier.load(self.path, **self._options)
        )
        recorded = model.backbone.recorded
        if previous and recorded and recorded == previous.backbone.recorded:
            model.backbone = previous.backbone  # already open
        model.backbone.embedder(progress)
        if model.classes:
            model.learner.decider(progress)
        return Snapshot(model, stamp, changes_of(model))
