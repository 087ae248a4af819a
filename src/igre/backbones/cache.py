"""The cache's layout: a folder for each set of weights, with the graphs that were made of them."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import xxhash
from platformdirs import user_cache_path

from igre.backbones.spec import BackboneSpec
from igre.errors import BackboneError
from igre.system.files import opened, patiently, replacing


def cache_root() -> Path:
    """`IGRE_CACHE`, or else the platform's folder for caches."""
    return Path(os.environ.get("IGRE_CACHE") or user_cache_path("igre"))


def folder_of(spec: BackboneSpec) -> Path:
    """Where the backbone is, or would be, cached."""
    return cache_root() / spec.key


@contextmanager
def lock_of(folder: Path, job: str) -> Iterator[None]:
    """The lock that a process holds while it does a job in one of the cache's folders."""
    from filelock import FileLock  # slow to import, and not needed once a backbone is cached

    with ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(folder / f"{job}.lock"))
        except OSError as error:
            raise BackboneError(
                f"The backbone in the cache {cache_root()} is missing, damaged or out of date, and "
                f"igre cannot write there ({error.strerror}). Allow that, or set IGRE_CACHE to "
                "another folder."
            ) from error
        yield


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """As `replacing`, for a large file. It first clears what a killed process left half written."""
    scratch = path.parent / f".writing-{path.name.replace('.', '-')}"
    with lock_of(scratch, "writing"):
        for leftover in scratch.glob("*.tmp"):
            leftover.unlink()
        try:
            with replacing(path, scratch) as temporary:
                yield temporary
        except OSError as error:  # a full disk's error names no file, and the user must know which
            error.filename = error.filename or str(path)
            raise


def checksum(path: Path) -> str | None:
    """A hash that finds damage, and is quick enough for every use. None if there is no file."""
    try:
        with opened(path) as file:
            return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
    except FileNotFoundError:
        return None


def read_note(path: Path) -> dict[str, Any]:
    """One of the cache's small JSON files. A missing or damaged one is empty."""
    try:
        return dict(json.loads(patiently(path.read_bytes)))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def write_note(path: Path, note: dict[str, Any]) -> None:
    """Write a small JSON file, unless it already says the same."""
    if read_note(path) != note:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as temporary:
            temporary.write_text(json.dumps(note, indent=2))
