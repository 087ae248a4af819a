"""The right to change a model file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from igre.errors import ModelFileError
from igre.types import Progress, silent


def history_folder(path: Path) -> Path:
    """The folder beside a model for its lock and its history."""
    real = path.resolve()
    return real.with_name(real.name + ".history")


@contextmanager
def locked(path: Path, progress: Progress = silent) -> Iterator[None]:
    """Hold the right to change a model. The system frees it if the process dies."""
    from filelock import FileLock, Timeout

    folder = history_folder(path)
    lock = FileLock(folder / "lock")
    try:
        folder.mkdir(0o700, exist_ok=True)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            progress("Waiting for another change to this model", 0, 0)
            lock.acquire()
            progress("Waiting for another change to this model", 1, 1)
    except OSError as error:
        raise unwritable(path, error) from error
    except RuntimeError as error:  # this thread holds the lock already
        raise ModelFileError(
            f"{path} is open for editing, and is saved when that block ends."
        ) from error
    try:
        yield
    finally:
        lock.release()


def unwritable(path: Path, error: OSError) -> ModelFileError:
    return ModelFileError(
        f"Cannot write the model {path}: {error.strerror or error}. It is unchanged. "
        "Check that its folder exists, is writable and has room."
    )
