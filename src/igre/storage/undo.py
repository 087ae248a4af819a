"""Taking a change of a model file back."""

import io
from dataclasses import replace
from pathlib import Path

from igre.backbones.choice import BackboneChoice
from igre.data.names import check_distinct
from igre.editing import undoing
from igre.editing.change import Change
from igre.editing.log import new_id
from igre.editing.pieces import rebuilt
from igre.errors import ModelFileError, UndoError
from igre.storage import commit, format
from igre.storage.format import Header, Stored
from igre.storage.history import History
from igre.storage.locking import locked
from igre.storage.model import Model, apply, take_on
from igre.types import Progress, silent


def undo(
    path: Path, wanted: str | None = None, expected: str | None = None, progress: Progress = silent
) -> tuple[Change, Header]:
    """Take back the change with the id `wanted`, or else the last. Returns the undo's own change.

    With `expected`, the file must still have that checksum.
    """
    format.read(path, with_arrays=False)  # so that a wrong path gets no history folder
    with locked(path, progress):
        stored = format.read(path)
        if expected not in (None, stored.header.checksum):
            raise UndoError("Someone has changed the model since, so nothing was undone.")
        history = History(path, stored.header)
        changes = history.changes(in_full=True)
        if not changes and (stored.header.changes or stored.header.versions):
            raise UndoError(
                f"There is nothing to undo, since this model's history in {history.folder} is "
                "missing or damaged. If the model was moved or copied, bring that folder too."
            )
        target = undoing.chosen(format.log_of(stored), changes, wanted)
        if target.is_whole:
            return _restore_file(stored, history, target)
        return _rebuild_classes(stored, history, changes, target, progress)


def _restore_file(stored: Stored, history: History, target: Change) -> tuple[Change, Header]:
    try:
        earlier = format.decode(io.BytesIO(target.content), stored.path)
    except ModelFileError as error:
        raise UndoError("The file that it replaced was damaged, so nothing was undone.") from error
    log = format.log_of(earlier)
    change = replace(
        Change.between(format.log_of(stored), log, new_id(), target.kind),
        undoes=target.origin,
        restores=target.takes_back,
        is_whole=True,
        content=stored.path.read_bytes(),
    )
    fields = earlier.metadata, earlier.arrays
    return change, commit.write(stored.path, stored, fields, log, [change], history.photos())


def _rebuild_classes(
    stored: Stored, history: History, changes: list[Change], target: Change, progress: Progress
) -> tuple[Change, Header]:
    contents, real = format.contents_of(stored), stored.path.resolve()
    learner, log = contents.learner, contents.log
    wanted = undoing.without(log, changes, target)
    returning = wanted.classes.keys() - log.classes.keys()
    check_distinct(returning, wanted.classes.keys() - returning)
    pieces = [piece for change in changes for piece in change.pieces]
    edit = rebuilt(learner, log, wanted, pieces, history.photos())
    if edit.log.parts != wanted.parts:
        raise UndoError(
            "A later change has mixed its images with others, so nothing was undone. "
            "Take the later changes back first."
        )
    if target.recipe:
        edit.learner.configure(target.recipe)
    model = Model(
        learner, BackboneChoice(None, "auto", "auto"), progress, seen={real: stored.header}
    )
    take_on(model, contents)
    change = apply(model, edit, target.kind, undoes=target.origin, restores=target.takes_back)
    commit.save(model, stored.path)
    return change, model.seen[real]
