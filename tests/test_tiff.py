"""A TIFF's own tags decide what it shows."""

import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image
from test_depth import as_file

from igre import ImageError
from igre.data.images import read_image

PHOTO = np.random.default_rng(0).integers(0, 256, (37, 50, 3), np.uint8)
PHOTO[:2], PHOTO[-2:] = 0, 255
GREY = PHOTO[..., 0]
TYPES = {
    "u1": lambda x: x,
    "i1": lambda x: x - 128.0,
    "u2": lambda x: x * 257.0,
    "i2": lambda x: x * 257.0 - 2**15,
    "u4": lambda x: x * 16843009.0,
    "f2": lambda x: x / 255,
    "f4": lambda x: x / 255,
    "f8": lambda x: x / 255,
}


def stored(pixels, kind):
    return TYPES[kind](pixels).astype(kind)


def assert_shows(content, expected):
    picture = np.asarray(read_image(content), int)
    assert picture.shape[:2] == expected.shape[:2]
    assert np.abs(picture - np.atleast_3d(expected)).max() <= 1


def pages(*each):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for values, options in each:
            writer.write(values, metadata=None, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("order", "<>")
def test_every_type_in_every_arrangement(kind, order):
    for options in (
        {},
        {"bigtiff": True},
        {"compression": "zlib", "rowsperstrip": 8, "predictor": kind[0] != "f"},
        {"compression": "lzma", "tile": (16, 32)},
    ):
        colour, options = stored(PHOTO, kind), options | {"byteorder": order}
        assert_shows(as_file(colour, photometric="rgb", **options), PHOTO)
        planes = np.moveaxis(colour, 2, 0)
        assert_shows(as_file(planes, photometric="rgb", planarconfig="separate", **options), PHOTO)
        assert_shows(as_file(colour[..., 0], photometric="miniswhite", **options), 255 - GREY)


@pytest.mark.parametrize("compression", ["tiff_lzw", "packbits", "tiff_adobe_deflate"])
@pytest.mark.parametrize(("kind", "predictor"), [("u2", 1), ("u2", 2), ("f4", 1), ("f4", 3)])
def test_what_libtiff_compresses(compression, kind, predictor):
    file, tags = io.BytesIO(), {} if compression == "packbits" else {317: predictor}
    Image.fromarray(stored(GREY, kind)).save(file, "TIFF", compression=compression, tiffinfo=tags)
    assert_shows(file.getvalue(), GREY)


@pytest.mark.parametrize("kind", ["u1", "u2", "f4"])
def test_extra_samples_are_what_their_tag_says(kind):
    alpha = np.where(np.arange(50) < 25, 255, 0).astype(np.uint8) * np.ones((37, 1), np.uint8)
    on_white = np.where(alpha[..., None], PHOTO, 255)
    for meaning, pixels, expected in [
        ("unspecified", PHOTO, PHOTO),
        ("unassalpha", PHOTO, on_white),
        ("assocalpha", np.where(alpha[..., None], PHOTO, 0), on_white),
    ]:
        samples = stored(np.dstack([pixels, alpha]), kind)
        assert_shows(as_file(samples, photometric="rgb", extrasamples=[meaning]), expected)
        planes = {"photometric": "rgb", "planarconfig": "separate", "extrasamples": [meaning]}
        assert_shows(as_file(np.moveaxis(samples, 2, 0), **planes), expected)
    grey = {"photometric": "minisblack", "planarconfig": "contig"}
    assert_shows(as_file(stored(PHOTO, kind), **grey), PHOTO)
    samples = stored(np.dstack([GREY, alpha]), kind)
    assert_shows(as_file(samples, **grey, extrasamples=["unassalpha"]), on_white[..., 0])


def test_deep_palettes_inks_and_orientation():
    palette = np.tile(np.arange(2**16, dtype="u2")[::-1], (3, 1))
    assert_shows(as_file(stored(GREY, "u2"), photometric="palette", colormap=palette), 255 - GREY)
    inks = stored(np.dstack([255 - PHOTO, 0 * GREY]), "u2")
    assert_shows(as_file(inks, photometric="separated"), PHOTO)
    turned = stored(np.rot90(PHOTO), "u2")
    assert_shows(as_file(turned, photometric="rgb", extratags=[(274, "H", 1, 6)]), PHOTO)


def test_thumbnails_pyramids_and_masks_are_not_pages():
    half, reduced = PHOTO[::2, ::2], {"subfiletype": 1}
    for content in (
        pages((PHOTO, {}), (half, reduced), (half[::2, ::2], {})),
        pages((half, reduced), (PHOTO, {})),
        pages((half, reduced | {"subifds": 1}), (PHOTO, {})),
        pages((PHOTO, {}), (GREY > 9, {"subfiletype": 4, "photometric": "mask"})),
    ):
        assert_shows(content, PHOTO)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pages((PHOTO, {}), (PHOTO[:, :20], {})), "2 pages"),
        (pages(*[(GREY, {})] * 70), "70 pages"),
        (as_file(np.stack([GREY] * 5), imagej=True, truncate=True), "5 pages"),
        (as_file(np.stack([GREY] * 6), volumetric=True), "6 pages"),
        (as_file(np.dstack([GREY] * 2), planarconfig="contig", extrasamples=[0]), "2 bands"),
        (as_file(np.stack([GREY] * 13), planarconfig="separate"), "13 bands"),
        (as_file(GREY.astype("c8")), "not plain numbers"),
        (as_file(stored(PHOTO, "u2"), photometric="cielab"), "CIELAB colours"),
        (as_file(PHOTO, extratags=[(50706, "B", 4, (1, 4, 0, 0))]), "raw photo"),
        (pages((PHOTO, {"subifds": 1}), (GREY, {"photometric": "cfa"})), "raw photo"),
        (b"II*\0\x10\0\0\0CR\2\0" + bytes(99), "raw photo"),
        (b"FUJIFILMCCD-RAW " + bytes(99), "raw photo"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_shown_is_refused_for_what_it_is(content, cause):
    with pytest.raises(ImageError, match=cause) as refusal:
        read_image(content)
    assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_deep_tiff_that_is_cut_short_is_an_error(compression):
    content = as_file(stored(PHOTO, "u2"), compression=compression)
    with pytest.raises(ImageError, match="damaged"):
        read_image(content[: len(content) // 2])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_bad_tag_costs_no_pixels():
    content = as_file(PHOTO, byteorder="<", extratags=[(34664, "I", 1, 2**31)])
    assert_shows(content.replace(struct.pack("<H", 34664), struct.pack("<H", 34665), 1), PHOTO)
