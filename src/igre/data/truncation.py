"""Finding files that were cut short in a way that their decoders forgive.

An interrupted copy can leave zeros where the rest of a file should be, and cameras and recovery
tools close a partial JPEG with an end marker. Both decode without an error, to a picture that is
mostly blank. Whole files can end in zeros or in grey too, so a suspect is put to a test: bytes are
changed just past its content, which changes the picture only if the decoder needed more data.
"""

import hashlib
import io
from collections.abc import Callable
from typing import IO

from PIL import Image

from igre.data.memory import thinned

_JPEG = ("JPEG", "MPO")
# In the other formats, a zeroed end either fails to decode or is how a plain area is stored.
_TESTABLE = (*_JPEG, "HEIF", "AVIF")
_SECTOR = 512
_END_MARKER = b"\xff\xd9"
_MISSING = (128, (128,) * 3, (127,) * 4)  # what libjpeg shows for no data: grey, RGB and CMYK
_PROBE = bytes(range(1, 255))  # no 0xFF, which would start a JPEG marker


def is_cut_short(
    file: IO[bytes], image: Image.Image, reopen: Callable[[IO[bytes]], Image.Image]
) -> bool:
    """Whether part of the image, which was decoded from the file, had no data."""
    if image.format not in _TESTABLE:
        return False
    file.seek(max(0, file.seek(0, io.SEEK_END) - _SECTOR))
    tail = file.read()
    ends_in_zeros = not any(tail)
    ends_in_grey = (
        image.format in _JPEG
        and tail.endswith(_END_MARKER)
        and image.getpixel((image.width - 1, image.height - 1)) in _MISSING
    )
    if not ends_in_zeros and not ends_in_grey:
        return False
    file.seek(0)
    whole = file.read()
    if ends_in_zeros:
        start = len(whole.rstrip(b"\0")) + 16  # past what could be the header of a padding box
        probed = whole[:start] + _PROBE + whole[start + len(_PROBE) :]
    else:
        probed = whole.removesuffix(_END_MARKER).rstrip(b"\xff") + _PROBE + _END_MARKER
    return _digest(reopen(io.BytesIO(probed))) != _digest(reopen(io.BytesIO(whole)))


def _digest(image: Image.Image) -> bytes:
    image.draft(None, (1024, 1024))
    return hashlib.sha256(thinned(image).tobytes()).digest()
