"""Changing a model file: lock, fresh read, temporary file, sync and rename.

The rename is the commit. Nothing is destroyed before it, and nothing after it can fail.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from igre.editing.change import Change, recent
from igre.editing.log import Log, new_id
from igre.editing.photos import Photos
from igre.errors import ModelFileError
from igre.storage import format
from igre.storage.format import Header, Listing, Stored
from igre.storage.history import History, worth_keeping
from igre.storage.locking import history_folder, locked, unwritable
from igre.storage.model import Model, contents, photos_of, unsaved, version, with_saved
from igre.system.files import replacing
from igre.types import Arrays, Progress

M = TypeVar("M", bound=Model)


@contextmanager
def editing(path: Path, open_model: Callable[[], M], progress: Progress) -> Iterator[M]:
    """Lock a file, yield the model that it holds, and commit if the block changed that."""
    with locked(path, progress):
        yield (model := open_model())
        seen = model.seen.get(path.resolve())
        if model.made or (seen and seen.recipe != model.learner.recipe):
            save(model, path)


def is_current(model: Model, path: Path) -> bool:
    """Whether a file is as the model last saw it, or is absent and was never seen."""
    return _is_as_seen(model, path, _header_of(path))


def save(model: Model, path: Path, overwrite: bool = False) -> None:
    """Replace a locked file. Unless `overwrite`, it must hold what the model last saw there."""
    previous, seen = _header_of(path), version(model, path)
    is_other = path.exists() and not _is_as_seen(model, path, previous)
    if is_other and not overwrite:
        raise ModelFileError(
            f"{path} has changed since this model was loaded. Load it again and repeat "
            "the change, or pass overwrite=True."
            if seen
            else f"{path} already exists. Choose another name, or pass overwrite=True."
        )
    new = unsaved(model, previous.header if previous and not is_other else None)
    forgets = [change for change in new if change.kind == "forget"]
    if is_other and forgets:  # the file that is replaced may hold the forgotten class
        new = new[: new.index(forgets[0]) + 1]
    elif previous and (is_other or (new and new[0].is_whole)):
        new = [_as_one(new, previous, model.log, is_other)]
    elif new and new[0].is_whole:
        new = [
            replace(
                Change.between(Log(), model.log, new[0].id, "learn"), is_whole=True, is_first=True
            )
        ]
    elif previous and new and previous.header.recipe != model.learner.recipe:
        new[-1] = replace(new[-1], recipe=previous.header.recipe)
    header = write(
        path,
        previous,
        format.fields_of(contents(model)),
        model.log,
        new,
        photos_of(model),
        not (is_other and forgets),
    )
    real = path.resolve()
    model.seen = {place: one for place, one in model.seen.items() if place != real} | {real: header}


def write(
    path: Path,
    previous: Stored | None,
    fields: tuple[dict[str, Any], Arrays],
    log: Log,
    new: list[Change],
    photos: Photos,
    keep_older: bool = True,
) -> Header:
    """Commit a locked file, which holds `previous`, and add the changes `new` to its history."""
    older = previous.header.changes if previous and keep_older else []
    forgets = any(change.kind == "forget" for change in new)
    if previous and keep_older and (forgets or previous.header.versions):  # all are written anew
        new, older = with_saved(new, History(path, previous.header).changes(in_full=True)), []
    files = [(Listing(change.id, change.undoes, new_id()), change) for change in new]
    listings = recent([*(listing for listing, _ in files), *older])
    header, content = format.encode(
        path, *fields, previous.header.lineage if previous else new_id(), listings
    )
    history = History(path, previous.header if previous else header)
    try:
        with replacing(path.resolve(), history_folder(path)) as temporary:
            with temporary.open("wb") as file:
                file.writelines(content)
            kept = worth_keeping(photos, log)
            if forgets:  # until the commit, the old version needs its fingerprints
                kept |= photos.within(_log_in(path).parts.numbers)
            history.add(files, kept)
    except OSError as error:
        raise unwritable(path, error) from error
    history.sweep(header, worth_keeping(photos, log) if forgets else None)
    return header


def _is_as_seen(model: Model, path: Path, found: Stored | None) -> bool:
    seen = version(model, path)
    return found.header.checksum == seen if found else seen is None and not path.exists()


def _header_of(path: Path) -> Stored | None:
    with suppress(ModelFileError):
        return format.read(path, with_arrays=False)
    return None


def _log_in(path: Path) -> Log:
    with suppress(ModelFileError):  # a file that is absent or damaged may still be replaced
        return format.log_of(format.read(path))
    return Log()


def _as_one(new: list[Change], previous: Stored, log: Log, overwrites: bool) -> Change:
    """One change for all that a save does, which the whole earlier file takes back."""
    kinds = {change.kind for change in new}
    kind = "overwrite" if overwrites else "learn" if "learn" in kinds else new[0].kind
    change = Change.between(_log_in(previous.path), log, new[0].id if new else new_id(), kind)
    return replace(change, is_whole=True, content=previous.path.read_bytes())
