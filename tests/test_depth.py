"""Deep and floating-point pictures keep their contrast, and change as little as their data."""

import io

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from igre import ImageError
from igre.data.images import read_image

SCENE = np.sin(np.linspace(0, 40, 64 * 64)).reshape(64, 64) / 2 + 0.5


def as_file(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def shown(source):
    return np.asarray(read_image(source), float)[..., 0]


def assert_keeps_contrast(picture, where=...):
    assert np.corrcoef(picture[where].ravel(), SCENE[where].ravel())[0, 1] > 0.999
    assert np.ptp(picture[where]) > 85


@pytest.mark.parametrize("form", [np.asarray, as_file])
@pytest.mark.parametrize(
    ("low", "high", "kind"),
    [
        (29_300, 30_200, "u2"),
        (0, 40, "u2"),
        (0, 1024, "u2"),
        (-1000, 400, "i2"),
        (0, 4e9, "u4"),
        (2e9, 2e9 + 300, "i4"),
        (0, 3, "f4"),
        (0, 0.004, "f4"),
        (293.1, 294.2, "f4"),
        (-12, 35, "f2"),
        (0, 1e20, "f8"),
    ],
)
def test_contrast_survives(low, high, kind, form):
    assert_keeps_contrast(shown(form((low + SCENE * (high - low)).astype(kind))))


@given(st.floats(-3, 6), st.floats(-2, 4))
def test_any_range_of_a_file_keeps_its_contrast(exponent, offset):
    assert_keeps_contrast(shown(as_file((SCENE + offset) * 10**exponent)))


@pytest.mark.parametrize("form", [np.asarray, as_file])
@pytest.mark.parametrize("floor", [0, 0.4, 0.8])
def test_no_value_makes_the_picture_jump(form, floor):
    scene = floor + SCENE[::2, ::2] * (1 - floor)
    for white in (1, 2, 255, 1023, 4095, 16383, 65535):
        for top in (white / 4, white / 2, white):
            below, above = (shown(form(scene * top * change)) for change in (0.998, 1.002))
            assert np.abs(below - above).max() <= 5, top


@pytest.mark.parametrize(
    ("kind", "fault"),
    [("u2", 0), ("u2", 65535), ("f4", -9999), ("f4", np.nan), ("f4", np.inf), ("f4", -3.4e38)],
)
@pytest.mark.parametrize("where", [np.s_[3, 3], np.s_[:, 7], np.s_[:20]])
def test_hot_pixels_and_areas_without_data_change_nothing_else(kind, fault, where):
    values, sound = (29_300 + 900 * SCENE).astype(kind), np.ones(SCENE.shape, bool)
    clean = shown(as_file(values))
    values[where], sound[where] = fault, False
    assert np.abs(shown(as_file(values)) - clean)[sound].max() <= 1


def test_a_declared_value_for_no_data_is_black():
    values = (100 + 100 * SCENE).astype("i2")
    values[:9] = 300
    picture = shown(as_file(values, extratags=[(42113, "s", 0, "300")]))
    assert not picture[:9].any()
    assert_keeps_contrast(picture, np.s_[9:])


def test_a_single_mark_on_a_plain_ground_is_kept():
    values = np.full((600, 600), 500, np.uint16)
    values[301, 301] = 520
    assert np.ptp(shown(values)) == 255


@pytest.mark.parametrize(("low", "high"), [(0, 255), (30, 200), (0, 130)])
def test_a_16_bit_photo_equals_its_8_bit_copy(low, high):
    photo = np.rint(low + SCENE * (high - low))
    np.testing.assert_array_equal(shown(as_file((photo * 257).astype("u2"))), photo)


@pytest.mark.parametrize(("low", "high"), [(0, 255), (0, 40), (200, 230)])
def test_a_dull_photo_in_a_programs_array_is_not_stretched(low, high):
    photo = np.rint(low + SCENE * (high - low))
    for values in (photo, photo.astype(int), (photo / 255).astype("f4")):
        np.testing.assert_array_equal(shown(values), photo)


@pytest.mark.parametrize("values", [2 * SCENE - 1, (SCENE - 0.13) / 0.31, (SCENE - 1.1) / 0.23])
def test_a_normalised_array_is_refused(values):
    with pytest.raises(ImageError, match="normalised"):
        read_image(values)


def test_the_overshoot_of_a_filter_is_not_taken_for_normalising():
    values = SCENE.copy()
    values[0], values[1] = -0.08, 1.03
    assert np.abs(shown(values) - 255 * SCENE)[2:].max() < 9
