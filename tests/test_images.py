"""Images give the picture that a photo viewer shows."""

import io
import struct
import subprocess
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from igre import ImageError
from igre.data import images, memory
from igre.data.dataset import Images, Watch
from igre.data.images import read_image, read_pixels

pillow_heif.register_heif_opener()  # to write test files, and open them as a user would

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


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "AVIF", "MPO"])
def test_the_first_frame_is_used_and_the_rest_remarked_on(kind):
    content = with_frames(kind, Image.fromarray(255 - PICTURE))
    assert_shows(content, PICTURE)
    (note,) = notes_on(encoded(Image.fromarray(PICTURE), kind), content)
    assert note.startswith("Only the first") and note.endswith(" #1.")


def with_frames(kind, *frames):
    return encoded(Image.fromarray(PICTURE), kind, save_all=True, append_images=frames)


def notes_on(*sources):
    watch = Watch(Images(list(sources)))
    for source in watch.sources:
        read_pixels(source, 32)
    return watch.notes()


def test_a_phones_previews_and_depth_maps_are_not_missed():
    content = with_frames("MPO", Image.new("RGB", (24, 16)))
    cut = content[: content.rindex(b"\xff\xd8")]
    assert not notes_on(content, cut, with_frames("MPO", Image.new("L", (96, 64))))
    assert_shows(cut, PICTURE)


@pytest.mark.parametrize("kind", ["TIFF", "HEIF"])
def test_several_pictures_in_a_file_are_refused(kind):
    with pytest.raises(ImageError, match=r"2 (pages|pictures).*file of its own"):
        read_image(with_frames(kind, Image.fromarray(255 - PICTURE)))


def test_a_blank_picture_is_remarked_on_or_refused():
    blank = [Image.new("RGB", (9, 9)), np.full((9, 9), 30_000, np.uint16)]
    assert notes_on(*blank, PICTURE) == ["Nothing but one plain colour is to be seen in #0, #1."]
    for source in (encoded(Image.new("RGBA", (9, 9)), "PNG"), np.full((9, 9), np.nan)):
        with pytest.raises(ImageError, match="blank"):
            read_image(source)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("tone", [0, 128, 240, 255])
def test_a_drawing_in_any_tone_stays_visible(mode, tone):
    ink = np.full((32, 32, 4), tone, np.uint8)
    ink[..., 3] = 255 * np.eye(32)
    shown = np.asarray(read_image(encoded(Image.fromarray(ink).convert(mode), "PNG")), int)
    assert abs(shown[5, 5, 0] - shown[5, 6, 0]) > 100


def jpeg_with(marker, data, **options):
    content = encoded(Image.fromarray(np.rot90(PICTURE)), "JPEG", **options)
    return content[:2] + struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data + content[2:]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_bad_or_large_metadata_costs_no_pixels():
    picture, rows = Image.fromarray(PICTURE), [row.tobytes() for row in PICTURE]
    large = b"name\0\0" + zlib.compress(bytes(5 * 2**20))
    chunks = [(b"zTXt", large), (b"iCCP", large), (b"eXIf", b"junk"), (b"pHYs", b"1")]
    sources = [png(96, 64, 8, 2, rows, [chunk]) for chunk in chunks]
    sources.append(png(96, 64, 8, 2, rows, [(b"tEXt", b"a\0sound")]).replace(b"sound", b"s0und"))
    sources += [encoded(picture, x, exif=b"Exif\0\0junk") for x in ("JPEG", "WEBP")]
    exif = Image.Exif()
    exif[0x010E] = "words"
    for kind in ("AVIF", "HEIF"):
        sources.append(encoded(picture, kind, exif=exif.tobytes()).replace(b"MM\0*", b"junk"))
    exif[0x0112] = 6
    sources.append(jpeg_with(0xED, b"Photoshop 3.0\08BIM\4\4", exif=exif))
    sources.append(jpeg_with(0xE2, b"ICC_PROFILE\0", exif=exif))
    mistyped = exif.tobytes().replace(b"\x01\x0e\0\2", b"\x01\x1a\0\2")  # text as a resolution
    sources.append(jpeg_with(0xE1, mistyped))
    for source in sources:
        assert_shows(source, PICTURE)


def test_igre_leaves_pillows_settings_alone(tmp_path):
    (tmp_path / "1.heic").write_bytes(encoded(Image.fromarray(PICTURE), "HEIF"))
    program = """if True:
        import sys, warnings, numpy
        from PIL import Image
        def settings():
            return Image.MAX_IMAGE_PIXELS, dict(Image.OPEN), list(warnings.filters)
        before = settings()
        import igre
        assert settings() == before and "tifffile" not in sys.modules
        Image.init()
        before = settings()
        igre.data.images.read_image(sys.argv[1])
        assert settings() == before and "tifffile" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program, tmp_path / "1.heic"], check=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "TIFF", "HEIF"])
def test_the_host_programs_pixel_limit_is_not_igres(kind, monkeypatch):
    content = encoded(Image.fromarray(PICTURE), kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert_shows(content, PICTURE)


def test_threads_share_a_bound_on_what_they_decode(monkeypatch):
    running, seen, show = [], [], images._as_shown

    def counted(image):
        running.append(image)
        time.sleep(0.01)
        seen.append(len(running))
        running.pop()
        return show(image)

    monkeypatch.setattr(images, "_as_shown", counted)
    content = encoded(Image.fromarray(PICTURE).convert("RGBA"), "PNG")
    for capacity, most in ((40 * 96 * 64, 2), (1, 1)):
        monkeypatch.setattr(memory, "PIXELS", memory.Budget(capacity))
        seen.clear()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(read_image, [content] * 8))
        assert len(seen) == 8 and max(seen) <= most


def test_huge_pictures_are_thinned_or_refused_by_their_header(monkeypatch):
    with pytest.raises(ImageError, match="a side"):
        read_image(png(1, 200_000_000, 8, 2, []))
    monkeypatch.setattr(memory, "_WHOLE_PIXELS", 1000)
    monkeypatch.setattr(memory, "_THINNED_PIXELS", 400)
    picture, deep = Image.fromarray(PICTURE), (PICTURE * np.uint16(257)).astype(">u2")
    sources = [encoded(picture.convert(mode), "PNG") for mode in ("RGBA", "P")]
    for source in [*sources, deep, png(96, 64, 16, 2, [row.tobytes() for row in deep])]:
        assert_shows(source, PICTURE[::4, ::4], 0.1)
    monkeypatch.setattr(memory, "MAX_BYTES", 10 * 96 * 64)
    with pytest.raises(ImageError, match="GB to decode"):
        read_image(encoded(picture, "WEBP"))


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
    assert_shows(
        b"P6 64 48 65535\n" + colour.astype(">u2").tobytes(), colour * (255 / grey.max()), 1
    )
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


def test_the_odd_files(shared):
    odd = shared / "odd-files"
    colour, grey = (np.asarray(read_image(odd / f"expected-{x}.png")) for x in ("colour", "grey"))
    for name in ("planes-12-bit.tif", "float-rgb.tif", "malformed-exif.jpg"):
        assert_shows(odd / name, colour, 3)
    for name in ("thermal-16-bit.tif", "one-hot-pixel.tif"):
        shown = np.asarray(read_image(odd / name))
        assert np.corrcoef(shown.ravel(), grey.ravel())[0, 1] > 0.99
        assert shown.std() > 0.9 * grey.std()
    assert read_pixels(odd / "white-on-transparent.png", 64).std() > 30
    refused = {"two-channels-as-pages.tif": "2 pages", "thirteen-bands.tif": "13 bands"}
    for name, cause in (refused | {"raw-with-thumbnail.dng": "raw photo"}).items():
        with pytest.raises(ImageError, match=cause):
            read_image((odd / name).read_bytes())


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
