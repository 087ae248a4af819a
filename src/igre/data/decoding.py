"""Opening an image file by its content, without changing any of Pillow's settings.

`Image.open` would apply the host program's pixel limit, and would read HEIF only if that were
registered for the whole program. So each format's own class is called here.
"""

import functools
import importlib
import io
import math
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from PIL import Image

from igre.data.depth import to_picture
from igre.data.memory import check_size, cost, thinned
from igre.data.metadata import png_chunks
from igre.data.truncation import is_cut_short
from igre.errors import ImageError

# Pillow's other formats stay closed: some of them, such as EPS, start outside programs.
_PLUGINS = ("Jpeg", "Png", "WebP", "Bmp", "Gif", "Avif", "Ppm")
# Bytes for each pixel at the peak of decoding. These decoders also hold the whole file.
_HUNGRY = {"WEBP": 17, "AVIF": 17, "HEIF": 17}
_PHONE_HEIF = 8.5  # with 8 bits, no alpha, and colour at half the resolution

RAW_PHOTO = "a camera's raw photo, which igre does not develop. Export it as JPEG or TIFF"


@dataclass(frozen=True)
class Opened:
    """An image whose header is read."""

    cost: int
    """The bytes of memory to borrow."""
    decode: Callable[[], Image.Image]
    """Gives it in 8 bits, thinned if it is huge, and with its profile and orientation."""
    remark: str | None = None
    """What of the file is not used."""


def open_pillow(file: IO[bytes]) -> Image.Image:
    """The file as one of Pillow's undecoded images."""
    file.seek(0)
    start, failure = file.read(16), None
    for name in (*_PLUGINS, "Heif"):
        factory, accepts = _opener(name, start)
        if accepts:
            file.seek(0)
            try:
                image: Image.Image = factory(file, "")
                return image
            except (SyntaxError, IndexError, TypeError, struct.error) as error:
                failure = error
    if failure is not None:
        raise failure
    raise ImageError("not an image in a format that igre reads, or damaged")


def _opener(name: str, start: bytes) -> tuple[Any, bool]:
    if name != "Heif":
        factory, accept = _plugin(name)
        return factory, accept(start) is True
    if start[4:8] != b"ftyp":
        return None, False
    import pillow_heif  # it loads two video codecs, which few runs need

    return pillow_heif.HeifImageFile, pillow_heif.is_supported(start)


@functools.cache
def _plugin(name: str) -> Any:
    importlib.import_module(f"PIL.{name}ImagePlugin")
    return Image.OPEN[name.upper()]


def open_file(file: IO[bytes], at_least: int | None) -> Opened:
    """Any image file but a TIFF."""
    image = open_pillow(file)
    remark, (width, height) = _further_frames(image, file), image.size
    check_size(width, height)
    if image.format == "PNG" and has_odd_depth(image, file):
        return _odd_png(image, file, remark)
    if image.format == "PPM" and image.mode == "RGB" and _deep_ppm(image):
        return Opened(cost(image.size, 6 * width * height), lambda: _read_ppm(image, file))
    if at_least:
        image.draft(None, (at_least, at_least))
    stored = (image.mode, image.info.get("bit_depth"), image.info.get("chroma"))
    each = _PHONE_HEIF if stored == ("RGB", 8, 420) else _HUNGRY.get(image.format or "", 4)
    decoding = each * math.prod(image.size)
    if image.format in _HUNGRY:
        decoding += file.seek(0, io.SEEK_END)
    elif image.info.get("progressive"):  # every coefficient is held, however small the result
        blocks = [across * down for _, across, down, _ in getattr(image, "layer", [])]
        decoding += 2 * width * height * sum(blocks) / max(blocks)

    def decode() -> Image.Image:
        picture = in_8_bits(image)
        if is_cut_short(file, image, open_pillow):
            raise ImageError("damaged: the end of the picture is missing")
        return picture

    return Opened(cost(image.size, decoding, 2 if image.mode == "RGB" else 3), decode, remark)


def in_8_bits(image: Image.Image) -> Image.Image:
    """Decode one of Pillow's images, and scale it if it is deep."""
    image.load()
    picture = thinned(image)
    if not picture.mode.startswith(("I", "F")):
        return picture
    samples = np.asarray(picture)[..., None]
    return _with_info(to_picture(samples, transparent=image.info.get("transparency")), image)


def _with_info(picture: Image.Image, image: Image.Image) -> Image.Image:
    picture.info = {key: value for key, value in image.info.items() if key != "transparency"}
    return picture


def _further_frames(image: Any, file: IO[bytes]) -> str | None:
    """Frames of one scene are remarked on. Separate pictures are refused."""
    if image.format == "MPO":
        # Phones and cameras add smaller previews, depth maps and gain maps, which nobody misses.
        with suppress(Exception):  # an editor may cut them off, and leave their index
            second = open_pillow(file)
            second.seek(1)
            if (second.size, second.mode) == (image.size, image.mode):
                return "Only the first view is used of"
        return None
    if not getattr(image, "is_animated", False):
        return None
    if image.format == "HEIF":
        raise ImageError(f"holds {image.n_frames} pictures. Save each as a file of its own")
    return "Only the first frame is used of"


def has_odd_depth(image: Image.Image, file: IO[bytes]) -> bool:
    """Whether this is a PNG whose samples Pillow would cut to 8 bits, or key wrongly."""
    file.seek(24)
    depth, kind = file.read(2)
    return (depth == 16 and kind != 0) or (
        depth in (2, 4) and kind == 0 and "transparency" in image.info
    )


def _odd_png(image: Image.Image, file: IO[bytes], remark: str | None) -> Opened:
    file.seek(24)
    depth, kind, _, _, interlaced = file.read(5)
    key = image.info.get("transparency")

    def shallow() -> Image.Image:
        top = 2**depth - 1
        image.info["transparency"] = key * 255 // top if key and key <= top else key
        return in_8_bits(image)

    def deep() -> Image.Image:
        stream = io.BytesIO()
        for name, size in png_chunks(file):
            if name == b"IDAT":
                stream.write(file.read(size))

        def part(mode: str, layout: str) -> Any:
            whole = Image.frombytes(mode, image.size, stream.getvalue(), "zip", layout, interlaced)
            return np.asarray(thinned(whole))

        if kind == 4:  # the four bytes of grey and alpha can be read as four channels
            samples = part("RGBA", "RGBA").view(">u2")
        else:  # Pillow keeps one byte of each sample, so the other is had by reversing their order
            samples = part(image.mode, f"{image.mode};16B").astype(np.uint16) << 8
            samples |= part(image.mode, f"{image.mode};16L")
        return _with_info(to_picture(samples, transparent=key), image)

    decoding = 4 * math.prod(image.size) + file.seek(0, io.SEEK_END)
    return Opened(cost(image.size, decoding, 5), deep if depth == 16 else shallow, remark)


def _deep_ppm(image: Any) -> bool:
    return bool(image.tile[0].codec_name == "ppm" and image.tile[0].args[-1] > 255)


def _read_ppm(image: Any, file: IO[bytes]) -> Image.Image:
    file.seek(image.tile[0].offset)
    samples = np.frombuffer(file.read(6 * image.width * image.height), ">u2")
    return to_picture(samples.reshape(image.height, image.width, 3))
