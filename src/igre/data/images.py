"""Decoding an image to the picture that a photo viewer shows."""

import io
import os
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import IO, Any, TypeAlias, cast

import numpy as np
import pillow_heif
from PIL import Image, ImageFile, UnidentifiedImageError

from igre.data.archives import Zipped
from igre.data.arrays import as_samples
from igre.data.colours import to_srgb
from igre.data.truncation import is_cut_short
from igre.errors import ImageError
from igre.types import Array


class Deferred(ABC):
    """An image that is fetched only when it is read."""

    @abstractmethod
    def fetch(self) -> "ImageSource":
        """The image itself."""


File: TypeAlias = str | os.PathLike[str] | bytes | Zipped
ImageSource: TypeAlias = File | Image.Image | Array | Deferred

MAX_PIXELS = 256_000_000
# Pillow's other formats stay closed: some of them, such as EPS, start outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "HEIF", "PPM")

_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 1_000_000} megapixels"
_ORIENTATION_TAG = 0x0112
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def read_pixels(source: ImageSource, size: int) -> Array:
    """The whole picture, resized without a crop, as uint8 of shape (size, size, 3)."""
    # Twice the final size leaves the last step of the shrinking to the bicubic filter.
    picture = read_image(source, at_least=2 * size)
    return np.asarray(picture.resize((size, size), Image.Resampling.BICUBIC))


def read_image(source: ImageSource, at_least: int | None = None) -> Image.Image:
    """The upright, opaque, 8-bit sRGB picture.

    With `at_least`, a JPEG file is decoded at a reduced size with no side shorter than that.
    """
    try:
        if isinstance(source, Deferred):
            return read_image(source.fetch(), at_least)
        if isinstance(source, np.ndarray):
            return _as_shown(_from_array(as_samples(source)))
        if isinstance(source, Image.Image):
            return _as_shown(_reopened(source) if _is_deep_colour(source) else source)
        with _open(source) as file:
            image = Image.open(file, formats=FORMATS)
            _check_size(image.width, image.height)
            if at_least:
                image.draft(None, (at_least, at_least))
            picture = _as_shown(image)
            if is_cut_short(file, image):
                raise ImageError("damaged: the end of the picture is missing")
            return picture
    except ImageError:
        raise
    except Image.DecompressionBombError as error:
        raise ImageError(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise ImageError("not an image in a format that igre reads, or damaged") from error
    except Exception as error:  # decoders answer damaged data with many kinds of exception
        raise ImageError(getattr(error, "strerror", None) or f"damaged: {error}") from error


def is_image(path: File) -> bool:
    """Whether the file starts as an image does, whatever its name."""
    try:
        with _open(path) as file, Image.open(file, formats=FORMATS):
            return True
    except Image.DecompressionBombError:
        return True
    except Exception:
        return False


def is_image_or_model(path: File) -> bool:
    """Whether a file holds something that its owner would miss, whatever its name."""
    try:
        with _open(path) as file:
            start = file.read(64)
    except (OSError, ImageError):
        return False
    return start[8:].startswith(b'{"__metadata__":{"igre"') or is_image(path)


def file_content(source: ImageSource) -> bytes | None:
    """The bytes of a file, upload or zip member. None for a picture in memory or unreadable."""
    if not isinstance(source, str | os.PathLike | bytes | Zipped):
        return None
    try:
        with _open(source) as file:
            if file.seek(0, io.SEEK_END) > 2**26 and not is_image(source):  # such as a video
                return None
            file.seek(0)
            return file.read()
    except (OSError, ValueError):
        return None


def _open(source: File) -> IO[bytes]:
    if isinstance(source, Zipped):
        return io.BytesIO(source.read_bytes())
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if not isinstance(source, str | os.PathLike):
        raise ImageError(
            f"expected a path, bytes, a PIL image or an array, not {type(source).__name__}"
        )
    path = Path(source)
    if path.exists() and not path.is_file():  # opening a named pipe would wait for ever
        raise ImageError("not a regular file")
    return path.open("rb")


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ImageError(f"{width} x {height} pixels is {_TOO_LARGE}")
    if width * height == 0:
        raise ImageError("the image has no pixels")


def _as_shown(image: Image.Image) -> Image.Image:
    _check_size(image.width, image.height)
    picture = to_srgb(_to_8_bits(image), image.info.get("icc_profile"))
    # Read after decoding: the TIFF and HEIF decoders turn the picture and clear the tag themselves.
    turn = _TO_UPRIGHT.get(image.getexif().get(_ORIENTATION_TAG, 1))
    if turn is not None:
        picture = picture.transpose(turn)
        picture.info = {}  # so that reading the result again does not turn it twice
    return picture


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Decode, taking over the bit depths that Pillow clips, truncates or keys wrongly."""
    stored = _stored_mode(image)
    key = image.info.get("transparency")
    if _is_deep_colour(image):
        return _from_array(_deep_colour(image, stored), key)
    image.load()
    if image.mode.startswith(("I", "F")):
        return _from_array(np.asarray(image), key)
    if stored in ("L;2", "L;4") and key is not None:
        top = 2 ** int(stored[-1]) - 1
        return _from_array(np.asarray(image), key * 255 // top if key <= top else key)
    return image


def _stored_mode(image: Image.Image) -> str:
    """Pillow's name for the layout of the samples in the file; empty once they are decoded."""
    tiles = image.tile if isinstance(image, ImageFile.ImageFile) else []
    args = tiles[0].args if tiles else None
    mode = args[0] if isinstance(args, tuple) and args else args
    return mode if isinstance(mode, str) else ""


def _is_deep_colour(image: Image.Image) -> bool:
    deep = _stored_mode(image).startswith(("RGB;16", "RGBA;16", "LA;16"))
    return deep and image.format in ("PNG", "TIFF")


def _reopened(image: Any, stored: str | None = None) -> Image.Image:
    """An undecoded copy that leaves the file open. `stored` overrides its layout."""
    copy: Any = Image.open(image.fp, formats=FORMATS)
    if stored:
        copy.tile = [
            tile._replace(args=stored if isinstance(tile.args, str) else (stored, *tile.args[1:]))
            for tile in copy.tile
        ]
    return cast(Image.Image, copy)


def _deep_colour(image: Image.Image, stored: str) -> Array:
    """All 16 bits of each sample.

    Pillow keeps the high byte only, which leaves 12-bit data nearly black. Decoding again with
    the byte order reversed gives the low byte.
    """
    if stored == "LA;16B":  # it has no reversed form, but its four bytes can be read as channels
        samples = np.asarray(_reopened(image, "RGBA")).view(">u2")
    else:
        order = stored[-1].replace("N", sys.byteorder[0].upper())
        samples = np.asarray(_reopened(image)).astype(np.uint16) << 8
        samples |= np.asarray(_reopened(image, stored[:-1] + ("L" if order == "B" else "B")))
    image.load()  # as the copies are now turned, the original must drop its orientation tag too
    return samples


def _from_array(values: Array, transparent: Any = None) -> Image.Image:
    """An 8-bit image from grey, grey + alpha, RGB or RGBA samples of any depth."""
    if values.ndim == 2:
        values = values[..., None]
    if values.ndim != 3 or not 1 <= values.shape[2] <= 4 or values.dtype.kind not in "buif":
        raise ImageError(
            "expected numbers of shape (height, width) or (height, width, 1 to 4 channels), "
            f"not {values.dtype} of shape {values.shape}"
        )
    _check_size(values.shape[1], values.shape[0])
    colours = 3 if values.shape[2] >= 3 else 1
    planes = [_to_bytes(values[..., :colours])]
    if values.shape[2] > colours:
        planes.append(_to_bytes(values[..., colours:]))
    elif transparent is not None:
        planes.append(_to_bytes((values != transparent).any(axis=2, keepdims=True)))
    merged = np.concatenate(planes, axis=2)
    return Image.fromarray(merged[..., 0] if merged.shape[2] == 1 else merged)


def _to_bytes(values: Array) -> Array:
    """Scale to uint8 from the smallest usual range that holds the values."""
    if values.dtype == np.uint8:
        return values
    lowest, highest = float(values.min()), float(values.max())
    if not np.isfinite(lowest + highest):
        raise ImageError("some pixels are NaN or infinite")
    if lowest < 0:  # signed data has no agreed black level
        values, highest = values.astype(np.float32) - lowest, highest - lowest
    fractions = values.dtype.kind in "bf" and highest < 2  # filters overshoot 1 a little
    ranges = (2**bits - 1 for bits in (8, 10, 12, 14, 16))
    white = 1 if fractions else next((top for top in ranges if highest <= top), highest)
    return np.rint(values * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
