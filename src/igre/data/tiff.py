"""TIFF files: which page is the picture, and what its tags say that the samples mean."""

import itertools
import math
from contextlib import suppress
from typing import IO, Any

import numpy as np
import tifffile
from PIL import ExifTags, Image, TiffImagePlugin
from tifffile import EXTRASAMPLE, PHOTOMETRIC, SAMPLEFORMAT

from igre.data.decoding import RAW_PHOTO, Opened, in_8_bits
from igre.data.depth import to_picture
from igre.data.memory import cost, thinning
from igre.data.tiff_samples import read_samples
from igre.errors import ImageError

_MOST_PAGES = 64  # no pyramid has more levels
_GREY = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK)
_CHANNELS = dict.fromkeys((*_GREY, PHOTOMETRIC.PALETTE), 1) | {PHOTOMETRIC.SEPARATED: 4}
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
# CFA and LinearRaw samples, and the compressions of Sony, Nikon, Pentax and Kodak.
_RAW_PHOTOMETRIC, _RAW_COMPRESSION = (32803, 34892), (32767, 34713, 65535, 65000)
_GDAL_NODATA = 42113


def open_tiff(file: IO[bytes]) -> Opened:
    """The one picture that a TIFF holds."""
    file.seek(0)
    # These dialects would have it read text, and further files, that the picture does not need.
    tiff = tifffile.TiffFile(file, name="", is_ome=False, is_lsm=False, is_scanimage=False)
    index, page = _main_page(tiff)
    size = (page.imagewidth, page.imagelength)
    bands, remark = _bands(page)
    is_plain = page.bitspersample in (1, 2, 4, 8) and page.sampleformat == SAMPLEFORMAT.UINT
    is_plain &= page.planarconfig == 1 or page.samplesperpixel == _CHANNELS.get(page.photometric, 3)
    is_plain &= not (page.photometric in _GREY and page.samplesperpixel > 2)

    def decode() -> Image.Image:
        if is_plain and index is not None:
            try:
                return _by_pillow(file, index)
            except Exception:  # a bad tag, or a layout that only tifffile knows
                if page.photometric not in (*_CHANNELS, PHOTOMETRIC.RGB):
                    raise
        try:
            return _by_tags(page, bands)
        except NotImplementedError as error:
            if page.bitspersample == 12 and bands == 1 and index is not None:
                return _by_pillow(file, index)
            raise ImageError(
                f"a TIFF with {error}, which igre does not read. Save it as RGB or greyscale of "
                "8 or 16 bits, with LZW, ZIP or no compression"
            ) from error

    pixel = page.samplesperpixel * math.ceil(page.bitspersample / 8)
    segment = math.prod(page.chunks) * math.ceil(page.bitspersample / 8)
    decoding = max(pixel, 4 * is_plain) * math.prod(size)
    if page.compression != 1:
        decoding += (1 if is_plain else 2) * segment + 2 * max(page.databytecounts, default=0)
    if is_plain and page.tags.valueof(ExifTags.Base.Orientation, 1) != 1:
        decoding += 4 * math.prod(size)  # Pillow turns the whole picture as it decodes
    return Opened(cost(size, decoding), decode, remark)


def _main_page(tiff: Any) -> tuple[int | None, Any]:
    """The largest page, and its number if it has one. All others must be mere copies of it."""
    pages = list(itertools.islice(tiff.pages, _MOST_PAGES))
    if not pages:
        raise ImageError("damaged: the TIFF has no page")
    below: list[Any] = []
    with suppress(Exception):
        below = list(itertools.islice(pages[0].pages or [], _MOST_PAGES))
    if pages[0].is_dng or any(
        page.photometric in _RAW_PHOTOMETRIC or page.compression in _RAW_COMPRESSION
        for page in pages + below
    ):
        raise ImageError(RAW_PHOTO)
    if pages[0].is_reduced and pages[0].subifds and not below:  # the picture is lost
        raise ImageError("damaged: only its thumbnail can be read")
    shown = [page for page in pages + below if not page.is_mask and page.imagewidth] or pages
    main = max(shown, key=lambda page: (page.imagewidth * page.imagelength, not page.is_reduced))
    count = 1 + sum(page is not main and not _is_copy(page, main) for page in shown)
    count = max(count if len(pages) < _MOST_PAGES else len(tiff.pages), main.imagedepth)
    if count == 1 and (tiff.is_imagej or tiff.is_stk or tiff.is_shaped):
        with suppress(Exception):  # these may store a whole stack under a single page
            count = tiff.series[0].size // main.size
    if count > 1:
        raise ImageError(
            f"a TIFF of {count} pages, such as channels, slices or frames. Save each page as a "
            "file of its own, or merge them into one RGB picture"
        )
    return next((index for index, page in enumerate(pages) if page is main), None), main


def _is_copy(page: Any, main: Any) -> bool:
    """Whether a page is a thumbnail or a level of a pyramid, which not every writer marks."""
    scale = page.imagewidth / main.imagewidth
    alike = abs(page.imagelength - scale * main.imagelength) <= 1 + scale * main.imagelength / 100
    halved = page.imagewidth <= main.imagewidth / 2 + 1
    return bool(scale < 1 and (page.is_reduced or (alike and halved)))


def _bands(page: Any) -> tuple[int, str | None]:
    """How many of the samples are shown, and a remark if another is left out."""
    total, colours = page.samplesperpixel, _CHANNELS.get(page.photometric, 3)
    extra = [*page.extrasamples, *[EXTRASAMPLE.UNASSALPHA] * (total == 4 and colours == 3)]
    has_alpha = total > colours and bool(extra) and extra[0] in _ALPHA
    if page.photometric in _GREY and total == 3 and not any(kind in _ALPHA for kind in extra):
        return 3, None  # as GDAL writes any colour picture of more than 8 bits
    if (unused := total - colours - has_alpha) > (colours > 1):
        raise ImageError(
            f"a TIFF of {total} bands, which make no one picture. Save one band as greyscale, "
            "or three as RGB"
        )
    return colours + has_alpha, "A band beside the colours is left out of" if unused > 0 else None


def _by_pillow(file: IO[bytes], index: int) -> Image.Image:
    file.seek(0)
    image = TiffImagePlugin.TiffImageFile(file)
    image.seek(index)
    # With the memory in place, Pillow does not hold the picture to the host program's limit.
    stored = (image.tag_v2[ExifTags.Base.ImageWidth], image.tag_v2[ExifTags.Base.ImageLength])
    image.im = Image.new(image.mode, stored).im
    return in_8_bits(image)


def _by_tags(page: Any, bands: int) -> Image.Image:
    if page.photometric not in (*_CHANNELS, PHOTOMETRIC.RGB):
        raise NotImplementedError(f"{getattr(page.photometric, 'name', 'unknown')} colours")
    if page.dtype is None or page.dtype.kind not in "buif":
        raise NotImplementedError("samples that are not plain numbers")
    step = thinning((page.imagewidth, page.imagelength))
    samples = read_samples(page)[::step, ::step, :bands]
    if page.photometric == PHOTOMETRIC.PALETTE:
        picture = to_picture((page.colormap.T >> 8).astype(np.uint8)[samples[..., 0].astype("u2")])
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        if samples.dtype.kind != "u":
            raise NotImplementedError("signed or floating-point inks")
        inks = (samples[..., :4] >> (page.bitspersample - 8)).astype(np.uint8)
        picture = Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes())
    else:
        picture = to_picture(
            samples * np.uint8(255 // (2**bits - 1))
            if (bits := page.bitspersample) < 8
            else samples,
            no_data=_no_data(page),
            inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
            premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples[:1],
        )
    picture.info["icc_profile"] = page.tags.valueof(ExifTags.Base.InterColorProfile)
    orientation = page.tags.valueof(ExifTags.Base.Orientation, 1)
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    return picture


def _no_data(page: Any) -> float | None:
    try:
        return float(page.tags.valueof(_GDAL_NODATA))
    except (TypeError, ValueError):
        return None
