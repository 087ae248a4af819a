"""Finding the file that a list means by a path, a bare name or an id."""

import functools
import os
import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from igre.data.archives import Place, Zipped
from igre.data.filenames import split_of
from igre.data.folders import Folder
from igre.errors import DataError, some


@dataclass
class Finder:
    """The files of a folder. With `search`, a name or an id is also looked for at any depth."""

    folder: Place
    search: bool = False

    def has(self, cell: str) -> bool:
        """Whether any file answers to the cell."""
        return bool(self._matches(cell))

    def locate(self, cell: str) -> Place:
        """The file that a cell names or, if there is none, where it should be."""
        matches = self._matches(cell)
        if len(matches) > 1:
            raise DataError(
                f"{cell!r} could be any of {some(matches, 3)}. Give the folder that holds just one "
                "of them as --images, or list whole paths."
            )
        return matches[0] if matches else self.folder / cell.replace("\\", "/")

    def _matches(self, cell: str) -> list[Place]:
        written = cell.replace("\\", "/")
        forms = [written, *(unicodedata.normalize(form, written) for form in ("NFC", "NFD"))]
        for form in dict.fromkeys(forms):  # the disk may hold the name in either
            if is_file(self.folder / form):
                return [self.folder / form]
        paths = self._index.get(_key(cell), []) if self.search else []
        direct = [path for path in paths if path.count("/") == _key(cell).count("/")]
        return [self.folder / path for path in direct or paths]

    @functools.cached_property
    def _index(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in Folder.read(self.folder).layout.images:
            for _, key in _spellings(path):
                index[key].append(path)
        return index


def is_file(place: Place) -> bool:
    """Whether there is a file. Unlike `Path.is_file`, it never raises for an impossible name."""
    return place.is_file() if isinstance(place, Zipped) else os.path.isfile(place)  # noqa: PTH113


def find_listed(
    cells: Iterable[str], images: list[str], split: str | None
) -> tuple[str, dict[str, str]]:
    """The folder in which a list's cells name the most of `images`, and each image's cell.

    Where several folders have the same names, that of `split` is preferred.
    """
    wanted = {_key(cell): cell for cell in cells}
    hits = [(at, key, path) for path in images for at, key in _spellings(path) if key in wanted]
    counts = Counter(folder for folder, _, _ in hits)
    ranked = sorted(counts, key=lambda x: (counts[x], split_of(x) == split), reverse=True)
    rank = {folder: place for place, folder in enumerate(ranked)}
    best = {key: (at, path) for at, key, path in sorted(hits, key=lambda hit: -rank[hit[0]])}
    folder = posixpath.commonpath([at for at, _ in best.values()] or [""])
    return folder, {path: wanted[key] for key, (_, path) in best.items()}


def _key(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path.replace("\\", "/")).casefold())


def _spellings(path: str) -> Iterator[tuple[str, str]]:
    """Each folder above a file, and what a list might call the file from there."""
    parts = path.split("/")
    for depth in range(len(parts)):
        rest = _key("/".join(parts[depth:]))
        for key in dict.fromkeys((rest, posixpath.splitext(rest)[0])):
            yield "/".join(parts[:depth]), key
