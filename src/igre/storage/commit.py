"""Changing a model file: lock, fresh read, temporary file, sync and rename."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from igre.errors import ModelFileError
from igre.storage import format, history
from igre.storage.locking import history_folder, locked, unwritable
from igre.storage.model import Model
from igre.system.files import replacing
from igre.types import Progress

M = TypeVar("M", bound=Model)


@contextmanager
def editing(path: Path, open_model: Callable[[], M], progress: Progress) -> Iterator[M]:
    """Lock a file, yield the model that it holds, and commit if the block changed that."""
    with locked(path, progress):
        yield (model := open_model())
        if model.modified:
            write(model, path)


def write(model: Model, path: Path, overwrite: bool = False) -> None:
    """Replace a locked file. Unless `overwrite`, it must hold what the model last saw there."""
    real, folder, previous = path.resolve(), history_folder(path), None
    with suppress(ModelFileError):
        previous = format.read(path)
    seen = model.checksums.get(real)
    if path.exists() and not overwrite and (previous is None or previous.checksum != seen):
        raise ModelFileError(
            f"{path} has changed since this model was loaded. Load it again and repeat "
            "the change, or pass overwrite=True."
            if seen
            else f"{path} already exists. Choose another name, or pass overwrite=True."
        )
    erase, versions = model.erased is not None and real not in model.erased, []
    if previous and not erase:
        if format.stored_as(model, previous.history).checksum == previous.checksum:
            return  # so that saving twice does not use up a step of `undo`
        versions = [previous.checksum, *previous.history]
    stored = format.stored_as(model, versions)
    try:
        with replacing(real, folder) as new:
            new.write_bytes(format.encode(stored, path))
            if versions:
                with replacing(folder / f"{versions[0]}.igre") as copy:
                    shutil.copy2(real, copy)
            if erase:  # before the rename, so that no kill leaves a forgotten class behind
                history.delete(entry for entry in folder.iterdir() if entry != new)
    except OSError as error:
        raise unwritable(path, error) from error
    # Versions of a model that was deleted or damaged stay, as they may be all that is left of it.
    history.delete(folder / f"{name}.igre" for name in versions[format.HISTORY_LENGTH :])
    history.delete([*folder.glob(".*.tmp"), *folder.glob("undone-*")])
    model.checksums[real] = stored.checksum
    if model.erased is not None:
        model.erased.add(real)
