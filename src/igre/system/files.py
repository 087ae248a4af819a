"""Writing files so that an interruption never leaves half of one."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from igre.errors import IgreError


@contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` once it is whole and on disk.

    `scratch` is the folder for the temporary file, on the same file system as `path`.
    """
    temporary = (scratch or path.parent) / f".{uuid.uuid4().hex}.tmp"
    try:
        temporary.touch()
        if path.exists():
            shutil.copymode(path, temporary)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    with suppress(OSError):  # the file is in place, and not every system can sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def check_output(path: Path, force: bool, *inputs: Path) -> None:
    """Refuse, before any long work, an output path that is taken or cannot be made."""
    if path.resolve() in [one.resolve() for one in inputs]:
        raise IgreError(f"{path} is an input of this command. Choose another name for the output.")
    if path.exists() and not force:
        raise IgreError(f"{path} already exists. Choose another name, or add --force.")
    if not path.parent.is_dir():
        raise IgreError(f"The folder {path.parent} does not exist. Create it first.")
