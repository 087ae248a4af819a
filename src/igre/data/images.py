"""Decoding an image to the picture that a photo viewer shows."""

import io
import math
import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from PIL import ExifTags, Image, ImageOps

from igre.data import memory
from igre.data.archives import Zipped
from igre.data.arrays import as_samples
from igre.data.colours import to_srgb
from igre.data.decoding import (
    RAW_PHOTO,
    Opened,
    has_odd_depth,
    in_8_bits,
    open_file,
    open_pillow,
)
from igre.data.depth import to_picture
from igre.data.filenames import is_raw
from igre.data.metadata import without_metadata
from igre.errors import ImageError
from igre.types import Array

_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Canon's three formats, and those of Olympus, Panasonic, Fujifilm, Minolta and Sigma.
_RAW = re.compile(
    rb"II\*\0....CR|....ftypcrx |II....HEAPCCDR|IIR[OS]|MMOR|IIU\0|FUJIFILM|\0MRM|FOVb", re.DOTALL
)
_MODEL = re.compile(rb'.{8}\{"__metadata__":\{"igre"', re.DOTALL)
_LARGE_FILE = 2**26
_BLANK = "Nothing but one plain colour is to be seen in"


class Deferred(ABC):
    """An image that is fetched only when it is read."""

    @abstractmethod
    def fetch(self) -> "ImageSource":
        """The image itself."""


File: TypeAlias = str | os.PathLike[str] | bytes | Zipped
ImageSource: TypeAlias = File | Image.Image | Array | Deferred


@dataclass(frozen=True)
class Watched(Deferred):
    """An image with a list that gains a remark if it is blank, or is used only in part."""

    source: ImageSource
    remarks: list[str]

    def fetch(self) -> ImageSource:
        return self.source


def read_pixels(source: ImageSource, size: int) -> Array:
    """The whole picture, resized without a crop, as uint8 of shape (size, size, 3)."""
    # Twice the final size leaves the last step of the shrinking to the bicubic filter.
    return np.asarray(
        _read(source, 2 * size, lambda whole: whole.resize((size, size), Image.Resampling.BICUBIC))
    )


def read_image(source: ImageSource, at_least: int | None = None) -> Image.Image:
    """The upright, opaque, 8-bit sRGB picture. One of over 64 megapixels is thinned to 16 or less.

    With `at_least`, a JPEG file is decoded at a reduced size with no side shorter than that.
    """
    return _read(source, at_least, lambda whole: whole)


def is_image(path: File) -> bool:
    """Whether the file starts as an image does, whatever its name."""
    try:
        with _open(path) as file:
            start = file.read(16)
            return start.startswith(_TIFF) or bool(_RAW.match(start) or open_pillow(file))
    except Exception:
        return False


def is_image_or_model(path: File) -> bool:
    """Whether a file holds something that its owner would miss, whatever its name."""
    with suppress(OSError, ValueError), _open(path) as file:
        if _MODEL.match(file.read(64)):
            return True
    return is_image(path)


def file_content(source: ImageSource) -> bytes | None:
    """The bytes of a file, upload or zip member. None for a picture in memory or unreadable."""
    if not isinstance(source, str | os.PathLike | bytes | Zipped):
        return None
    try:
        is_large = (
            isinstance(source, str | os.PathLike) and Path(source).stat().st_size > _LARGE_FILE
        )
        if is_large and not is_image(source):  # such as a video
            return None
        with _open(source) as file:
            return file.read()
    except (OSError, ValueError):
        return None


Finish: TypeAlias = Callable[[Image.Image], Image.Image]


def _read(source: ImageSource, at_least: int | None, finish: Finish) -> Image.Image:
    """The finished picture, which is made while the memory for the whole one is borrowed."""
    remarks = source.remarks if isinstance(source, Watched) else None

    def show(opened: Opened) -> Image.Image:
        remark = opened.remark
        with memory.PIXELS.borrow(opened.cost):
            picture = finish(_as_shown(opened.decode()))
            del opened  # and with it the decoded file, before another thread may start
        if remarks is not None:
            remarks.extend(filter(None, (remark, _BLANK * _is_blank(picture))))
        return picture

    try:
        while isinstance(source, Deferred):
            source = source.fetch()
        if isinstance(source, np.ndarray):
            return show(_open_array(source))
        if isinstance(source, Image.Image):
            return show(_open_in_memory(source))
        return _read_file(source, at_least, show)
    except ImageError:
        raise
    except Image.DecompressionBombError as error:
        raise ImageError(f"larger than Pillow's own limit for this format: {error}") from error
    except MemoryError as error:
        raise ImageError("too large for the memory that is free") from error
    except Exception as error:  # decoders answer damaged data with many kinds of exception
        raise ImageError(getattr(error, "strerror", None) or f"damaged: {error}") from error


def _read_file(
    source: File, at_least: int | None, show: Callable[[Opened], Image.Image]
) -> Image.Image:
    with _open(source) as file:
        start = file.read(64)
        named_raw = not isinstance(source, bytes) and is_raw(str(source))
        if _RAW.match(start) or (named_raw and start.startswith(_TIFF)):
            raise ImageError(RAW_PHOTO)
        if _MODEL.match(start):
            raise ImageError("an igre model, not an image")
        if start.startswith(_TIFF):
            return show(_open_tiff(file))
        try:
            return show(open_file(file, at_least))
        except ImageError:
            raise
        except Exception:
            if file.seek(0, io.SEEK_END) > _LARGE_FILE:
                raise
            file.seek(0)
            content = file.read()
            if not any(without_metadata(content)):
                raise
        # Past the handler, the failed attempt's pixels are freed.
        for bare in without_metadata(content):
            with suppress(Exception):
                return show(open_file(io.BytesIO(bare), at_least))
        return show(open_file(file, at_least))  # which fails as before


def _open_tiff(file: IO[bytes]) -> Opened:
    from igre.data.tiff import open_tiff  # importing tifffile takes about 30 ms

    return open_tiff(file)


def _open_array(values: Array) -> Opened:
    samples = as_samples(values)
    cost = memory.cost((samples.shape[1], samples.shape[0]), 0)
    return Opened(cost, lambda: to_picture(samples, from_program=True))


def _open_in_memory(image: Any) -> Opened:
    """A PIL image. While it is undecoded, its file still has the bits that Pillow would drop."""
    if getattr(image, "tile", None) and image.fp and not getattr(image, "is_animated", False):
        if image.format == "TIFF":
            return _open_tiff(image.fp)
        if image.format == "PNG" and has_odd_depth(image, image.fp):
            return open_file(image.fp, None)
    return Opened(memory.cost(image.size, 4 * math.prod(image.size)), lambda: in_8_bits(image))


@contextmanager
def _open(source: File) -> Iterator[IO[bytes]]:
    if isinstance(source, bytes):
        yield io.BytesIO(source)
    elif isinstance(source, Zipped):
        with memory.FILES.borrow(source.size):
            yield io.BytesIO(source.read_bytes())
    elif not isinstance(source, str | os.PathLike):
        raise ImageError(
            f"expected a path, bytes, a PIL image or an array, not {type(source).__name__}"
        )
    else:
        status = Path(source).stat()
        if not stat.S_ISREG(status.st_mode):  # opening a named pipe would wait for ever
            raise ImageError("not a regular file")
        with memory.FILES.borrow(status.st_size), Path(source).open("rb") as file:
            yield file


def _as_shown(image: Image.Image) -> Image.Image:
    picture = to_srgb(image, image.info.get("icc_profile"))
    try:
        # Read after decoding: the TIFF and HEIF decoders turn the picture and clear the tag.
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    except Exception:  # malformed EXIF says nothing
        return picture
    if orientation not in range(2, 9):
        return picture
    # Pillow would write the other tags back, and fail on a malformed one.
    bare = picture.copy()
    bare.info = {}
    bare.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(bare, in_place=True)
    return bare


def _is_blank(picture: Image.Image) -> bool:
    extremes: Any = picture.getextrema()
    return all(highest - lowest <= 2 for lowest, highest in extremes)
