"""The model file: its format, its lock, atomic writes and the history for `undo`.

docs/model-file.md describes the format.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from igre.errors import ModelFileError, UndoError
from igre.system.files import replacing
from igre.types import Arrays, Progress, silent

FORMAT_VERSION = 1
HISTORY_LENGTH = 10
MAX_HEADER_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Stored:
    """The contents of a model file."""

    metadata: dict[str, Any]
    arrays: Arrays

    @property
    def checksum(self) -> str:
        """What identifies this version of the model."""
        return str(self.metadata["checksum"])


def read(path: Path) -> Stored:
    """Read and verify a model file. It takes no lock, since files are only ever replaced whole."""
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        remedy = _restoring(path) or "Check the path; `igre learn` creates one."
        raise ModelFileError(f"The model {path} {problem}. {remedy}")
    try:
        with path.open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            header = file.read(size if size <= MAX_HEADER_BYTES else 64)
            if b'"igre"' not in header:
                raise ModelFileError(
                    f"{path} is not an igre model, or its header is damaged. "
                    + (_restoring(path) or "Check the path; MODEL comes before the data.")
                )
            file.seek(0)
            content = file.read() if size <= MAX_HEADER_BYTES else b""
        metadata = json.loads(json.loads(header)["__metadata__"]["igre"])
        if metadata["format_version"] > FORMAT_VERSION:
            raise ModelFileError(
                f"{path} has format version {metadata['format_version']}, and this igre reads "
                f"versions up to {FORMAT_VERSION}. Upgrade igre to open it."
            )
        stored = Stored(metadata, safetensors.numpy.load(content))
        if stored.checksum != _checksum(metadata, stored.arrays):
            raise ValueError("its checksum does not match")
        if not all(re.fullmatch("[0-9a-f]{64}", name) for name in metadata["history"]):
            raise ValueError("its history is malformed")
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {path}: {error.strerror}.") from error
    except (
        safetensors.SafetensorError,
        ValueError,
        LookupError,
        TypeError,
        RecursionError,
    ) as error:
        raise damaged(path, error) from error
    return stored


def damaged(path: Path, cause: Exception) -> ModelFileError:
    """The error for a model file whose contents cannot be trusted."""
    return ModelFileError(
        f"The model {path} is damaged or truncated ({cause}). Restore it from a backup, or copy "
        f"an earlier version from {history_folder(path)} if that exists."
    )


def history_folder(path: Path) -> Path:
    """The folder beside a model for its lock and its earlier versions."""
    real = path.resolve()
    return real.with_name(real.name + ".history")


@contextmanager
def locked(path: Path, progress: Progress = silent) -> Iterator[None]:
    """Hold the right to change a model. The system frees it if the process dies."""
    from filelock import FileLock, Timeout

    folder = history_folder(path)
    lock = FileLock(folder / "lock")
    try:
        folder.mkdir(exist_ok=True)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            progress("Waiting for another change to this model", 0, 0)
            lock.acquire()
            progress("Waiting for another change to this model", 1, 1)
    except OSError as error:
        raise _unwritable(path, error) from error
    except RuntimeError as error:  # this thread holds the lock already
        raise ModelFileError(
            f"{path} is open for editing, and is saved when that block ends."
        ) from error
    try:
        yield
    finally:
        lock.release()


def write(
    path: Path, metadata: dict[str, Any], arrays: Arrays, previous: Stored | None, erase: bool
) -> str:
    """Replace the file, which the caller has locked, and return the new checksum.

    `previous` is what the file holds now. It is kept for `undo`, unless `erase` drops all history.
    """
    # safetensors writes an array's memory as it lies, which scrambles a transposed one.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    if bad := [name for name, array in arrays.items() if not np.isfinite(array).all()]:
        raise ModelFileError(
            f"Refusing to save non-finite numbers in {bad[0]}; {path} is unchanged."
        )
    metadata = metadata | {"format_version": FORMAT_VERSION}
    if previous and not erase and _holds(previous, metadata, arrays):
        return previous.checksum  # so that saving twice does not use up a step of `undo`
    history = (
        [] if previous is None or erase else [previous.checksum, *previous.metadata["history"]]
    )
    metadata["history"] = history[:HISTORY_LENGTH]
    metadata["checksum"] = _checksum(metadata, arrays)
    content = safetensors.numpy.save(arrays, {"igre": json.dumps(metadata, separators=(",", ":"))})
    if int.from_bytes(content[:8], "little") > MAX_HEADER_BYTES:
        raise ModelFileError(
            f"The names and the log of lessons are too large; {path} is unchanged."
        )
    real, folder = path.resolve(), history_folder(path)
    try:
        with replacing(real, folder) as new:
            new.write_bytes(content)
            if history:
                with replacing(folder / f"{history[0]}.igre") as copy:
                    shutil.copy2(real, copy)
            if erase:  # before the rename, so that no kill leaves a forgotten class behind
                _delete(entry for entry in folder.iterdir() if entry != new)
    except OSError as error:
        raise _unwritable(path, error) from error
    # Versions of a model that was deleted or damaged stay, as they may be all that is left of it.
    _delete(folder / f"{name}.igre" for name in history[HISTORY_LENGTH:])
    _delete([*folder.glob(".*.tmp"), *folder.glob("undone-*")])
    return str(metadata["checksum"])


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
        earlier = history_folder(path) / f"{current.metadata['history'][0]}.igre"
        restored = read(earlier)
        try:
            with replacing(path.resolve(), earlier.parent) as new:
                shutil.copyfile(earlier, new)
                with replacing(undone_path(path, current)) as copy:
                    shutil.copy2(path, copy)
        except OSError as error:
            raise _unwritable(path, error) from error
        earlier.unlink()
    return current, restored


def undone_path(path: Path, undone: Stored) -> Path:
    """Where a version that was taken back stays, until the model's next change."""
    return history_folder(path) / f"undone-{undone.checksum[:12]}.igre"


def undo_steps(path: Path) -> int:
    """How many changes can be taken back."""
    history = read(path).metadata["history"]
    kept = [(history_folder(path) / f"{name}.igre").exists() for name in history]
    return [*kept, False].index(False)


def _restoring(path: Path) -> str | None:
    """How to get a lost model back, if it has earlier versions."""
    if not any((folder := history_folder(path)).glob("*.igre")):
        return None
    return f"Earlier versions of it are in {folder}: copy the newest back."


def _holds(stored: Stored, metadata: dict[str, Any], arrays: Arrays) -> bool:
    metadata = metadata | {"history": stored.metadata["history"]}
    # The log is compared first, which spares a lesson the hashing of a large model.
    same_log = metadata["lessons"] == stored.metadata["lessons"]
    return bool(same_log and _checksum(metadata, arrays) == stored.checksum)


def _checksum(metadata: dict[str, Any], arrays: Arrays) -> str:
    fields = {key: value for key, value in metadata.items() if key != "checksum"}
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    text = json.dumps([fields, layout], sort_keys=True, separators=(",", ":"))
    hasher = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        hasher.update(arrays[name].reshape(-1).data)
    return hasher.hexdigest()


def _delete(entries: Iterable[Path]) -> None:
    """Delete those of the entries that igre wrote as versions or temporary files."""
    for entry in list(entries):
        if re.fullmatch(r"([0-9a-f]{64}|undone-\w+)\.igre|\.\w+\.tmp", entry.name):
            entry.unlink(missing_ok=True)


def _unwritable(path: Path, error: OSError) -> ModelFileError:
    return ModelFileError(
        f"Cannot write the model {path}: {error.strerror or error}. It is unchanged. "
        "Check that its folder exists, is writable and has room."
    )
