"""Writing files so that an interruption never leaves half of one."""

import os
import secrets
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import TypeVar

from igre.errors import IgreError

T = TypeVar("T")

_PATIENCE = 10 if sys.platform == "win32" else 0  # seconds


@contextmanager
def replacing(path: Path, scratch: Path | None = None, mode: int = 0o666) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` once it is whole and on disk.

    `scratch` is the folder for the temporary file, on the same file system as `path`. A new file
    gets `mode`, and an old one keeps its own.
    """
    temporary = (scratch or path.parent) / f".{secrets.token_hex(6)}.tmp"
    try:
        temporary.touch(mode)
        with suppress(OSError):  # there is no old file, or the file system has no modes
            temporary.chmod(stat.S_IMODE(path.stat().st_mode))
        yield temporary
        with temporary.open("r+b") as file:
            _sync(file.fileno())
        patiently(lambda: temporary.replace(path))
    except BaseException:
        with suppress(OSError):
            temporary.chmod(0o600)  # Windows does not delete a read-only file
        with suppress(OSError):
            temporary.unlink()
        raise
    with suppress(OSError):  # the file is in place, and not every system can sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            _sync(folder)
        finally:
            os.close(folder)


def patiently(action: Callable[[], T]) -> T:
    """Do something to a file, waiting a while for other programs to let go of it.

    Windows refuses to replace, move or delete an open file, and to open one that is being replaced.
    """
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return action()
        except PermissionError as error:
            if time.monotonic() < deadline:
                time.sleep(0.02)
                continue
            if _PATIENCE:
                error.strerror = "it is open in another program, or access is denied"
            raise


def opened(path: Path) -> BufferedReader:
    """Open a file that another process may be replacing."""
    return patiently(lambda: path.open("rb"))


def check_output(path: Path, force: bool, *inputs: Path) -> None:
    """Refuse, before any long work, an output path that is taken or cannot be made."""
    if path.resolve() in [one.resolve() for one in inputs]:
        raise IgreError(f"{path} is an input of this command. Choose another name for the output.")
    check_no_model(path)
    if path.exists() and not force:
        raise IgreError(f"{path} already exists. Choose another name, or add --force.")
    if not path.parent.is_dir():
        raise IgreError(f"The folder {path.parent} does not exist. Create it first.")


def check_no_model(path: Path) -> None:
    """Refuse an output path that is a model or lies in a history, which cannot be rebuilt."""
    if is_model(path) or in_history(path):
        raise IgreError(
            f"{path} is a model or part of a model's history, which no output replaces. "
            "Choose another name."
        )


def in_history(path: Path) -> bool:
    """Whether a path is, or lies in, a model's history."""
    real = path.resolve()
    folders = [place for place in (real, *real.parents) if place.suffix == ".history"]
    return any((x / "lock").exists() or is_model(x.with_suffix("")) for x in folders)


def is_model(path: Path) -> bool:
    """Whether a file starts as a model does, whatever its name."""
    if not path.is_file():
        return False
    with opened(path) as file:
        return file.read(64)[8:].startswith(b'{"__metadata__":{"igre"')


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # where fsync leaves the data in the drive's own cache
        import fcntl

        with suppress(OSError):  # not every file system has it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)
