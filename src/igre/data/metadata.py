"""Taking the metadata out of a file whose decoder trips over it."""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import IO

_PNG = b"\x89PNG\r\n\x1a\n"


def without_metadata(content: bytes) -> Iterator[bytes]:
    """Ever barer copies of a file. The colour profile and then the orientation go last."""
    previous = content
    for profile, exif in ((True, True), (False, True), (True, False), (False, False)):
        if content.startswith(_PNG):
            bare = _png(content, {b"iCCP": profile, b"eXIf": exif, b"tRNS": True})
        elif content.startswith(b"\xff\xd8"):
            bare = _jpeg(content, {b"ICC_PROFILE\0": profile, b"Exif\0": exif, b"Adobe": True})
        elif content[4:8] == b"ftyp":  # HEIF and AVIF pass over an item of an unknown type
            bare = content.replace(b"\0\0Exif", b"\0\0skip", 1)
        else:
            return
        if bare not in (previous, content):
            yield bare
        previous = bare


def png_chunks(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """The name and size of each chunk, with the file placed at its data."""
    position, end = len(_PNG), file.seek(0, io.SEEK_END)
    while position + 8 <= end:
        file.seek(position)
        size, name = struct.unpack(">I4s", file.read(8))
        if not name.isalpha():
            return
        yield name, min(size, end - position - 8)
        position += size + 12


def _png(content: bytes, wanted: dict[bytes, bool]) -> bytes:
    file, parts = io.BytesIO(content), [_PNG]
    for name, size in png_chunks(file):
        start = file.tell()
        chunk = content[start - 8 : start + size + 4]
        is_picture = name[:1].isupper() or name in (b"acTL", b"fcTL", b"fdAT")
        if is_picture or (wanted.get(name) and zlib.crc32(chunk[4:-4]).to_bytes(4) == chunk[-4:]):
            parts.append(chunk)
    return b"".join(parts)


def _jpeg(content: bytes, wanted: dict[bytes, bool]) -> bytes:
    position, parts = 2, [content[:2]]
    starts = tuple(start for start, kept in wanted.items() if kept)
    while len(head := content[position : position + 4]) == 4 and head[0] == 0xFF:
        if head[1] in (0xDA, 0xFF):  # the start of the picture's data, or padding
            break
        segment = content[position : position + 2 + int.from_bytes(head[2:])]
        if not (0xE0 <= head[1] <= 0xEF or head[1] == 0xFE) or segment[4:].startswith(starts):
            parts.append(segment)
        position += len(segment)
    return b"".join([*parts, content[position:]])
