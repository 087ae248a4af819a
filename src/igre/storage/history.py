"""The earlier versions of a model, for `undo`."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from igre.errors import UndoError
from igre.storage.format import HISTORY_LENGTH, Stored, read
from igre.storage.locking import history_folder, locked, unwritable
from igre.system.files import replacing


def undo(path: Path, expected: str | None = None) -> tuple[Stored, Stored]:
    """Take back the last change. Returns the model as it was before and as it is now.

    With `expected`, the file must still have that checksum.
    """
    read(path)  # so that a wrong path gets no history folder
    with locked(path):
        current = read(path)
        if expected not in (None, current.checksum):
            raise UndoError("Someone has changed the model since, so nothing was undone.")
        if not undo_steps(path):
            raise UndoError(
                f"There is nothing to undo. A model keeps its last {HISTORY_LENGTH} versions "
                "beside it, and none from before a class was forgotten."
            )
        earlier = history_folder(path) / f"{current.history[0]}.igre"
        restored = read(earlier)
        try:
            with replacing(path.resolve(), earlier.parent) as new:
                shutil.copyfile(earlier, new)
                with replacing(undone_path(path, current)) as copy:
                    shutil.copy2(path, copy)
        except OSError as error:
            raise unwritable(path, error) from error
        earlier.unlink()
    return current, restored


def undone_path(path: Path, undone: Stored) -> Path:
    """Where a version that was taken back stays, until the model's next change."""
    return history_folder(path) / f"undone-{undone.checksum[:12]}.igre"


def undo_steps(path: Path) -> int:
    """How many changes can be taken back."""
    history = read(path).history
    kept = [(history_folder(path) / f"{name}.igre").exists() for name in history]
    return [*kept, False].index(False)


def delete(entries: Iterable[Path]) -> None:
    """Delete those of the entries that igre wrote as versions or temporary files."""
    for entry in list(entries):
        if re.fullmatch(r"([0-9a-f]{64}|undone-\w+)\.igre|\.\w+\.tmp", entry.name):
            entry.unlink(missing_ok=True)
