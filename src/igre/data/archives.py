"""Reading inside a zip as in a folder. Nothing is unpacked to the disk."""

import errno
import functools
import io
import posixpath
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self, TypeAlias, cast

from igre.errors import DataError

MAX_MEMBER_BYTES = 256 * 2**20
# Photos hardly shrink when zipped. A large zip that shrinks far more is a bomb.
_SMALL_BYTES, _MAX_COMPRESSION = 2**30, 100


@dataclass(frozen=True)
class Zipped:
    """A file or folder in a zip, with the few methods of a path that the readers use."""

    archive: Path
    """Absolute, since a worker has another working folder."""
    shown: Path
    """The zip as the user named it."""
    encoding: str
    member: str = ""

    def __str__(self) -> str:
        return str(self.shown / self.member)

    def __truediv__(self, name: str) -> Self:
        member = posixpath.normpath(posixpath.join(self.member, name))
        return replace(self, member="" if member == "." else member)

    @property
    def parent(self) -> Self:
        return replace(self, member=posixpath.dirname(self.member))

    @property
    def name(self) -> str:
        return posixpath.basename(self.member)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.member).suffix

    @property
    def size(self) -> int:
        """The bytes that this file unpacks to."""
        return self._entry().file_size

    def is_file(self) -> bool:
        return self.member in self._index().entries

    def is_dir(self) -> bool:
        return self.member in self._index().folders

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def listing(self) -> list[str]:
        """The paths below this folder, relative to it and in name order."""
        start = f"{self.member}/" if self.member else ""
        below = (x.removeprefix(start) for x in self._index().entries if x.startswith(start))
        return sorted(filter(None, below), key=lambda path: path.split("/"))

    def read_bytes(self) -> bytes:
        entry = self._entry()
        if entry.file_size > MAX_MEMBER_BYTES:
            limit = f"over the limit of {MAX_MEMBER_BYTES // 2**20} MiB for a file in a zip"
            raise OSError(errno.EFBIG, limit)
        try:
            with self._index().archive.open(entry) as file:
                return file.read(entry.file_size + 1)  # no further, if the size is a lie
        except Exception as error:  # zipfile and zlib each have their own kinds
            raise OSError(errno.EIO, f"damaged in the zip: {error}") from error

    def read_text(self, encoding: str) -> str:
        return io.TextIOWrapper(io.BytesIO(self.read_bytes()), encoding).read()

    def _entry(self) -> zipfile.ZipInfo:
        if not self.is_file():
            raise FileNotFoundError(errno.ENOENT, "No such file in the zip")
        return self._index().entries[self.member]

    def _index(self) -> "_Index":
        status = self.archive.stat()
        return _read_index(self.archive, self.encoding, status.st_size, status.st_mtime_ns)


Place: TypeAlias = Path | Zipped


def place_of(path: Path, encoding: str = "utf-8") -> Place:
    """The path itself or, for `photos.zip` and `photos.zip/train`, that folder in the zip."""
    for archive in (path, *path.parents):
        if archive.suffix.lower() == ".zip" and archive.is_file():
            root = Zipped(archive.absolute(), archive, encoding)
            try:
                root.exists()
            except UnicodeError as error:
                raise DataError(
                    f"The names in {archive} are not {encoding} text. Unpack it first, or name "
                    "their encoding, as in --encoding cp850."
                ) from error
            except Exception as error:  # zipfile has many kinds
                raise DataError(
                    f"Cannot read the zip {archive}: {error}. Unpack it, and give the folder."
                ) from error
            return root / path.relative_to(archive).as_posix()
    return path


@dataclass(frozen=True)
class _Index:
    archive: zipfile.ZipFile
    entries: dict[str, zipfile.ZipInfo]
    folders: set[str]


@functools.lru_cache(maxsize=8)
def _read_index(path: Path, encoding: str, size: int, changed: int) -> _Index:
    archive = zipfile.ZipFile(cast(IO[bytes], _Unheld(path, size)), metadata_encoding=encoding)
    entries: dict[str, zipfile.ZipInfo] = {}
    folders = {""}
    for entry in archive.infolist():
        if entry.flag_bits & 1:
            raise ValueError("it has a password")
        # The other methods cannot be held to a size while they unpack.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it is not compressed by the usual method, deflate")
        *above, name = entry.filename.replace("\\", "/").split("/")  # as some Windows tools write
        above = [part for part in above if part not in ("", ".")]
        folders.update("/".join(above[:depth]) for depth in range(1, len(above) + 1))
        member = "/".join([*above, name])
        if member and entries.setdefault(member, entry) is not entry and name:
            raise ValueError(f"it holds two files named {member}")
    unpacked = sum(entry.file_size for entry in entries.values())
    if unpacked > max(_SMALL_BYTES, _MAX_COMPRESSION * size):
        raise ValueError(
            f"it unpacks to {unpacked:,} bytes, over {_MAX_COMPRESSION} times its size"
        )
    return _Index(archive, entries, folders)


class _Unheld(io.RawIOBase):
    """A file that is open only during a read.

    So a zip's index can be kept, while Windows can still delete the zip and forked workers share
    no position in it.
    """

    def __init__(self, path: Path, size: int) -> None:
        self._path, self._size, self._position = path, size, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError(errno.EINVAL, "the file is too short")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        with self._path.open("rb") as file:
            file.seek(self._position)
            count = file.readinto(buffer)
        self._position += count
        return count
