"""Copying photos into folders. Nothing is replaced, and a repeated run only fills the gaps."""

import itertools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

from igre.data.archives import Zipped
from igre.data.dataset import Embeddings, Images
from igre.data.filenames import is_litter
from igre.data.images import file_content
from igre.data.tables import csv_text
from igre.errors import DataError
from igre.system.files import check_no_model, replacing

GONE = "it could no longer be read when it was to be copied"

_MOST_BYTES = 120  # of a name, which leaves room in the 260 characters of a path on Windows
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f\ud800-\udfff]|\A[. ]|[. ]\Z')
_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|\Z)", re.I)
_TEMPORARY = "." + "[0-9a-f]" * 12 + ".tmp"


def checked(folder: Path, parts: list[Images | Embeddings]) -> list[Images | Embeddings]:
    """The inputs, less the copies that an earlier run left in `folder`.

    It refuses, before any long work, what could not be copied there.
    """
    check_no_model(folder)
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise DataError(f"{nearest} is a file, not a folder. Choose another name for the output.")
    if not os.access(nearest, os.W_OK):
        raise DataError(f"The folder {nearest} cannot be written to. Choose another output.")
    kept, real = [], folder.resolve()
    for part in parts:
        if isinstance(part, Embeddings) or not all(map(_is_file, part.sources)):
            raise DataError(
                "Only photo files can be copied into folders, and not embeddings or images in "
                "memory. Give the photos, or leave the output folder out."
            )
        rows = [row for row, source in enumerate(part.sources) if not _lies_in(source, real)]
        kept.append(outside := part.subset(rows))
        outside.unreadable = [x for x in part.unreadable if not _lies_in(x.input, real)]
        if len(rows) < len(part.sources):
            outside.notes.append(f"Passed over the files in {folder}, which is the output.")
    if not any(part.sources for part in kept):
        raise DataError(f"The photos are inside {folder}, which is the output. Choose another one.")
    return [*kept]


def folder_names(labels: Collection[str]) -> dict[str, str]:
    """For each class, a folder name that every system takes, and that no other class has."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for label in sorted(labels, key=lambda label: (_legal(label) != label, label)):
        names[label] = next(x for x in _numbered(_legal(label)) if _key(x) not in taken)
        taken.add(_key(names[label]))
    return names


def group_folder(parent: str, number: int) -> str:
    """Where a group goes."""
    return str(PurePosixPath(parent, f"group-{number:02}"))


class Cabinet:
    """An output folder, during one run."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._taken: set[str] = set()
        root.mkdir(parents=True, exist_ok=True)
        for leftover in root.glob(_TEMPORARY):  # of a run that was killed
            leftover.unlink()

    def groups_to_skip(self, parent: str, photos: Sequence[tuple[int, Any]]) -> int:
        """What to add to the numbers of these photos' groups, so that none joins other photos."""
        members = defaultdict(list)
        for number, source in photos:
            members[number].append(source)
        return next(
            skipped
            for skipped in itertools.count()
            if all(
                self._holds_only(group_folder(parent, number + skipped), sources)
                for number, sources in members.items()
            )
        )

    def copy(self, source: Any, home: str) -> str | None:
        """Copy a file into a folder below the root. Returns the copy's path, or None if gone."""
        if (content := file_content(source)) is None:
            return None
        name = PurePath(str(source))
        stem, suffix = (name.stem, name.suffix) if name.suffix[1:].isalnum() else (name.name, "")
        copy = self._put(content, home, _legal(stem), suffix)
        if not isinstance(source, Zipped):
            with suppress(OSError):  # a photo's date is often all that says when it was taken
                status = Path(source).stat()
                os.utime(self._root / copy, ns=(status.st_atime_ns, status.st_mtime_ns))
        return copy

    def write_table(self, name: str, rows: Sequence[Mapping[str, object]]) -> Path:
        """Write a CSV file in the root, with the mark by which Excel knows UTF-8."""
        text = csv_text(list(rows[0]), (list(row.values()) for row in rows))
        content = text.encode("utf-8-sig", "backslashreplace")
        return self._root / self._put(content, "", *os.path.splitext(name))  # noqa: PTH122

    def _put(self, content: bytes, home: str, stem: str, suffix: str) -> str:
        """Write under the first name that is free, or that an earlier run gave this content."""
        (self._root / home).mkdir(parents=True, exist_ok=True)
        for name in _numbered(stem):
            place = str(PurePosixPath(home, name + suffix))
            path = self._root / place
            if _key(place) in self._taken:
                continue
            if not os.path.lexists(path):
                with replacing(path, scratch=self._root) as temporary:
                    temporary.write_bytes(content)
            elif not path.is_file() or path.read_bytes() != content:
                continue
            self._taken.add(_key(place))
            break
        return place

    def _holds_only(self, home: str, sources: list[Any]) -> bool:
        if not (folder := self._root / home).is_dir():
            return not os.path.lexists(folder)
        if not (present := [path for path in folder.iterdir() if not is_litter(path.name)]):
            return True
        ours = {hash(file_content(source)) for source in sources}
        return all(hash(file_content(path)) in ours for path in present)


def _is_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike | Zipped)


def _lies_in(source: Any, folder: Path) -> bool:
    try:
        return not isinstance(source, Zipped) and Path(source).resolve().is_relative_to(folder)
    except (OSError, RuntimeError, ValueError):  # a bad path, which is reported when it is opened
        return False


def _legal(name: str) -> str:
    """A name that Windows, macOS and Linux all take, and that neither they nor igre hide."""
    short = name.encode(errors="replace")[:_MOST_BYTES].decode(errors="ignore")
    legal = _FORBIDDEN.sub("_", short)
    return f"_{legal}" if _DEVICE.match(legal) or is_litter(legal) else legal


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name} ({number})" for number in itertools.count(2))


def _key(name: str) -> str:
    """Equal for names that some file system takes for one."""
    return unicodedata.normalize("NFC", name).casefold()
