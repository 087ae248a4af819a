"""The samples of a TIFF page, whatever their type.

For LZW and for compressed floats, tifffile needs 80 MB of further codecs. Pillow's libtiff has
those already, but takes few types of sample, so it is handed each strip or tile as plain bytes.
"""

import io
import itertools
import struct
from typing import Any

import numpy as np
from PIL import Image, TiffImagePlugin
from tifffile import COMPRESSION, PREDICTOR, TIFF

from igre.errors import ImageError
from igre.types import Array

_BY_LIBTIFF = (
    COMPRESSION.LZW,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.DEFLATE,
    COMPRESSION.PACKBITS,
    COMPRESSION.LZMA,
    COMPRESSION.ZSTD,
)
_PREDICTORS = (PREDICTOR.NONE, PREDICTOR.HORIZONTAL, PREDICTOR.FLOATINGPOINT)


def read_samples(page: Any) -> Array:
    """The samples, of shape (height, width, bands)."""
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
    if page.compression != COMPRESSION.NONE and max(ends) > page.parent.filehandle.size:
        raise ImageError("damaged: the end of the picture is missing")
    whole_bytes = page.bitspersample == 8 * page.dtype.itemsize
    if page.compression in _BY_LIBTIFF and page.predictor in _PREDICTORS and whole_bytes:
        planes = _assembled(page)
    elif page.compression not in TIFF.DECOMPRESSORS:
        raise NotImplementedError(f"{getattr(page.compression, 'name', 'an unknown')} compression")
    else:
        try:
            planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        except (NotImplementedError, ImportError) as error:
            raise NotImplementedError(
                f"this packing of {page.bitspersample}-bit samples"
            ) from error
    return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)


def _assembled(page: Any) -> Array:
    count, _, height, width, bands = page.shaped
    planes = np.zeros((count, height, width, bands), page.dtype)
    down, across = (
        (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, width)
    )
    corners = itertools.product(range(count), range(0, height, down), range(0, width, across))
    file = page.parent.filehandle
    for (plane, top, left), offset, size in zip(
        corners, page.dataoffsets, page.databytecounts, strict=True
    ):
        if size:  # a sparse file leaves its empty tiles out
            file.seek(offset)
            target = planes[plane, top : top + down, left : left + across]
            rows = _inflated(file.read(size), page, len(target), across * bands * planes.itemsize)
            target[:] = _unpredicted(rows, page, bands)[:, : target.shape[1]]
    return planes


def _inflated(segment: bytes, page: Any, rows: int, row_bytes: int) -> Array:
    """Decompress a segment, as the only strip of an 8-bit grey TIFF."""
    tags = {256: row_bytes, 257: rows, 258: 8, 259: page.compression, 262: 1, 273: 8}
    tags |= {278: rows, 279: len(segment)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    header = b"II*\0" + struct.pack("<I", 8 + len(segment))
    content = b"".join([header, segment, struct.pack("<H", len(tags)), entries, bytes(4)])
    image = TiffImagePlugin.TiffImageFile(io.BytesIO(content))
    image.im = Image.new("L", image.size).im  # which spares it the host program's pixel limit
    result = np.empty((rows, row_bytes), np.uint8)
    step = max(1, 2**24 // row_bytes)  # a band at a time, since a strip may be the whole picture
    for top in range(0, rows, step):
        band = image.crop((0, top, row_bytes, min(top + step, rows)))
        result[top : top + step] = np.asarray(band)
    return result


def _unpredicted(rows: Array, page: Any, bands: int) -> Array:
    """Samples from bytes, as TIFF 6.0 (section 14) and Adobe's Technical Note 3 define them."""
    shape, size = (len(rows), -1, bands), page.dtype.itemsize
    if page.predictor == PREDICTOR.FLOATINGPOINT:
        summed = rows.reshape(shape)
        np.cumsum(summed, axis=1, out=summed)
        interleaved = np.ascontiguousarray(rows.reshape(len(rows), size, -1).swapaxes(1, 2))
        return np.asarray(interleaved.view(page.dtype.newbyteorder(">"))).reshape(shape)
    if page.predictor == PREDICTOR.HORIZONTAL:
        whole = rows.view(f"{page.parent.byteorder}u{size}").reshape(shape)
        np.cumsum(whole, axis=1, dtype=f"u{size}", out=whole)
    return np.asarray(rows.view(page.dtype.newbyteorder(page.parent.byteorder))).reshape(shape)
