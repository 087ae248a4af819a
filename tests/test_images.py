"""Images give the picture that a photo viewer shows."""

import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from igre import ImageError
from igre.data.images import read_image, read_pixels

RED, GREEN, BLUE, WHITE, BLACK = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255,) * 3, (0, 0, 0)
# No turn or flip maps this picture to itself.
PICTURE = np.array([[RED, GREEN, BLUE], [WHITE, BLACK, RED]], np.uint8).repeat(32, 0).repeat(32, 1)
RAMP = np.linspace(0, 1, 64 * 48).reshape(48, 64)


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def png(width, height, depth, colour_type, rows, extra=()):
    """A PNG of a kind that Pillow cannot write."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = [(b"IHDR", header), *extra, (b"IDAT", pixels), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks
    )


def assert_shows(source, expected, tolerance=8):
    picture = np.asarray(read_image(source), float)
    expected = np.broadcast_to(expected, picture.shape) if np.ndim(expected) == 3 else expected
    assert picture.shape == expected.shape
    assert np.abs(picture - expected).mean() < tolerance


def in_every_form(content, tmp_path):
    path = tmp_path / "wrong extension.JPG"
    path.write_bytes(content)
    return [path, str(path), content, Image.open(io.BytesIO(content)), Image.open(path)]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "HEIF", "AVIF"])
def test_every_format_in_every_form(kind, tmp_path):
    for source in in_every_form(encoded(Image.fromarray(PICTURE), kind), tmp_path):
        assert_shows(source, PICTURE)


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF", "MPO"])
def test_the_first_frame_is_used(kind):
    more = {"save_all": True, "append_images": [Image.fromarray(255 - PICTURE)]}
    assert_shows(encoded(Image.fromarray(PICTURE), kind, **more), PICTURE)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_orientation_is_applied_exactly_once(kind, tmp_path):
    turned = PICTURE.transpose(1, 0, 2)
    stored = [PICTURE, PICTURE[:, ::-1], PICTURE[::-1, ::-1], PICTURE[::-1]]
    stored += [turned, np.rot90(PICTURE), turned[::-1, ::-1], np.rot90(PICTURE, -1)]
    for orientation, pixels in enumerate(stored, 1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        content = encoded(Image.fromarray(pixels.copy()), kind, exif=exif.tobytes())
        for source in in_every_form(content, tmp_path):
            assert_shows(source, PICTURE)
            assert_shows(read_image(source), PICTURE)


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG")])
def test_colour_modes(mode, kind):
    assert_shows(encoded(Image.fromarray(PICTURE).convert(mode), kind), PICTURE)


def profile_with_red_and_blue_swapped():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_a_colour_profile_is_applied_exactly_once(kind, tmp_path):
    stored = Image.fromarray(PICTURE[..., ::-1].copy())
    content = encoded(stored, kind, icc_profile=profile_with_red_and_blue_swapped())
    for source in in_every_form(content, tmp_path):
        assert_shows(source, PICTURE)
        assert_shows(read_image(source), PICTURE)


@pytest.mark.parametrize("mode", ["P", "RGBA"])
def test_a_colour_profile_holds_for_palettes_and_transparency(mode):
    stored = Image.fromarray(PICTURE[..., ::-1].copy()).convert(mode)
    assert_shows(encoded(stored, "PNG", icc_profile=profile_with_red_and_blue_swapped()), PICTURE)


def test_a_damaged_or_unfitting_profile_is_ignored():
    picture, profile = Image.fromarray(PICTURE), profile_with_red_and_blue_swapped()
    assert_shows(encoded(picture, "PNG", icc_profile=profile[:100]), PICTURE, 0.1)
    assert_shows(encoded(picture.convert("CMYK"), "TIFF", icc_profile=profile), PICTURE, 0.1)
    grey = picture.convert("L")
    assert_shows(encoded(grey, "PNG", icc_profile=profile), np.asarray(grey)[..., None], 0.1)


@pytest.mark.parametrize("mode", ["L", "1"])
def test_grey_and_one_bit(mode):
    grey = np.where(RAMP > 0.5, 255, 0).astype(np.uint8)
    assert_shows(encoded(Image.fromarray(grey).convert(mode), "PNG"), grey[..., None], 1)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_deep_images_are_scaled(bits, tmp_path):
    grey = np.rint(RAMP * (2**bits - 1)).astype(np.uint16)
    sources = [grey, *in_every_form(encoded(Image.fromarray(grey), "PNG"), tmp_path)]
    for source in [*sources, encoded(Image.fromarray(grey), "TIFF")]:
        assert_shows(source, 255 * RAMP[..., None], 1)
    colour = np.stack([grey, grey[::-1], grey // 2], axis=2)
    content = png(64, 48, 16, 2, [row.astype(">u2").tobytes() for row in colour])
    for source in [colour, *in_every_form(content, tmp_path)]:
        assert_shows(source, colour * (255 / (2**bits - 1)), 1)
    opaque = np.stack([grey, np.full_like(grey, 65535)], axis=2)
    content = png(64, 48, 16, 4, [row.astype(">u2").tobytes() for row in opaque])
    for source in in_every_form(content, tmp_path):
        assert_shows(source, 255 * RAMP[..., None], 1)
        assert_shows(source, 255 * RAMP[..., None], 1)  # reading leaves a PIL image as it was


@pytest.mark.parametrize(
    "array",
    [PICTURE, PICTURE / 255, PICTURE.astype(np.float32), PICTURE.astype(np.int64), PICTURE > 0],
)
def test_arrays(array):
    assert_shows(array, PICTURE, 0.1)


def test_transparency_is_composited_on_white():
    ink, expected = np.zeros((1, 2, 4), np.uint8), np.array([[BLACK, WHITE]])
    ink[0, 0, 3] = 255
    palette = [(b"PLTE", bytes(6)), (b"tRNS", b"\xff\x00")]
    for source in [
        ink,
        encoded(Image.fromarray(ink), "PNG"),
        encoded(Image.fromarray(ink).convert("LA"), "PNG"),
        encoded(Image.fromarray(ink), "WEBP", lossless=True),
        png(2, 1, 8, 3, [b"\0\1"], palette),
        png(2, 1, 4, 0, [b"\x03"], [(b"tRNS", b"\0\3")]),
        png(2, 1, 8, 0, [b"\0\1"], [(b"tRNS", b"\0\1")]),
        png(2, 1, 16, 0, [b"\0\0\x7f\x01"], [(b"tRNS", b"\x7f\x01")]),
        png(2, 1, 8, 2, [bytes(5) + b"\1"], [(b"tRNS", bytes(5) + b"\1")]),
        png(2, 1, 16, 2, [bytes(10) + b"\x7f\x01"], [(b"tRNS", bytes(4) + b"\x7f\x01")]),
    ]:
        assert_shows(source, expected, 0.1)


def test_a_200_megapixel_photo_works():
    photo = Image.new("L", (16_320, 12_240), 200)
    assert np.abs(read_pixels(encoded(photo, "JPEG"), 32) - 200.0).max() < 2


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_001, 100_000])
def test_past_256_megapixels_the_header_is_enough_to_refuse(side):
    with pytest.raises(ImageError, match="256 megapixels"):
        read_image(png(side, side, 8, 2, []))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "HEIF", "AVIF"])
def test_a_truncated_file_is_an_error(kind):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    content = encoded(Image.fromarray(noise), kind)
    with pytest.raises(ImageError):
        read_pixels(content[: len(content) * 2 // 3], 16)


def grainy(mode="RGB"):
    """A picture whose lower half is the very grey that libjpeg shows for missing data."""
    pixels = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)
    pixels[128:] = 128
    return Image.fromarray(pixels).convert(mode)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"restart_marker_rows": 1}])
def test_a_partial_jpeg_with_an_end_marker_is_an_error(mode, options):
    content = encoded(grainy(mode), "JPEG", **options)
    assert read_pixels(content, 16)[-1, -1].tolist() == [128] * 3
    with pytest.raises(ImageError, match="end of the picture is missing"):
        read_pixels(content[: len(content) // 3] + b"\xff\xd9", 16)


@pytest.mark.parametrize("kind", ["JPEG", "HEIF", "AVIF", "PNG", "GIF"])
def test_zeros_may_follow_a_picture_but_not_replace_its_end(kind):
    content = encoded(grainy(), kind, quality=98)
    np.testing.assert_array_equal(read_pixels(content + bytes(4096), 16), read_pixels(content, 16))
    with pytest.raises(ImageError):
        read_pixels(content[: len(content) // 3].ljust(len(content), b"\0"), 16)


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from(["JPEG", "PNG", "GIF", "WEBP"]),
    st.integers(0, 10_000),
    st.binary(min_size=1, max_size=4),
)
def test_any_damage_gives_pixels_or_an_image_error(kind, place, junk):
    content = bytearray(encoded(Image.fromarray(PICTURE), kind))
    place %= len(content)
    content[place : place + len(junk)] = junk
    try:
        assert read_pixels(bytes(content), 8).shape == (8, 8, 3)
    except ImageError as error:
        assert str(error)


def test_public_sample_files(shared):
    formats = shared / "formats"
    upright = read_pixels(formats / "exif" / "Landscape_1.jpg", 64).astype(float)
    for path in (formats / "exif").glob("*.jpg"):
        assert np.abs(read_pixels(path, 64) - upright).mean() < 4, path
    for path in [*(formats / "other").iterdir(), *(formats / "pngsuite").glob("*.png")]:
        assert read_pixels(path, 32).std() > 5, path
        with Image.open(path) as opened:
            assert np.array_equal(read_image(opened), read_image(path)), path
    for path in (formats / "pngsuite").glob("tb*.png"):
        assert read_image(path).getpixel((0, 0)) == WHITE, path
