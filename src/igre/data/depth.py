"""Showing deep and floating-point samples in 8 bits.

Files seldom say which value is white, so it is taken from the data. Data that fills half of a usual
range keeps that range. Narrower data is stretched, more and more as it narrows, so that there is no
value at which the picture jumps.
"""

import math

import numpy as np
from PIL import Image

from igre.data.memory import thinning
from igre.errors import ImageError
from igre.types import Array

_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_OUTLIERS = 0.001  # the share of pixels at each end that may be hot or dead
_SAMPLED_PIXELS, _BAND_PIXELS = 250_000, 1_000_000


def to_picture(
    samples: Array,
    *,
    transparent: object = None,
    no_data: float | None = None,
    inverted: bool = False,
    premultiplied: bool = False,
    from_program: bool = False,
) -> Image.Image:
    """An 8-bit image from grey, grey + alpha, RGB or RGBA samples of shape (h, w, channels).

    Args:
        transparent: The colour that is not drawn.
        no_data: The value of pixels that were not measured. They are black, as NaN is.
        inverted: Whether the lowest value is white.
        premultiplied: Whether the colours are already multiplied by alpha.
        from_program: Whether this is a program's array, where an ordinary photo runs from 0 to 1
            or to 255 whatever the type, however dull it is.
    """
    step = thinning((samples.shape[1], samples.shape[0]))
    samples = samples[::step, ::step]
    count = 3 if samples.shape[2] >= 3 else 1
    colours, alpha = samples[..., :count], samples[..., count:]
    if transparent is not None and not alpha.size:
        alpha = (colours != transparent).any(axis=2, keepdims=True)
    if colours.dtype != np.uint8:
        values = _sampled(colours, alpha, no_data)
        colours = _scaled(colours, *_window(values, count, from_program), no_data)
    if inverted:
        colours = 255 - colours
    if alpha.size:
        if alpha.dtype != np.uint8:
            highest = float(np.nanmax(alpha))
            alpha = _scaled(alpha, 0, _usual_white(highest) if highest >= 2 else 1)
        colours = np.concatenate([colours, alpha], axis=2)
    picture = Image.fromarray(colours[..., 0] if colours.shape[2] == 1 else colours)
    if premultiplied and alpha.size:
        stored = Image.frombytes(picture.mode[:-1] + "a", picture.size, picture.tobytes())
        return stored.convert(picture.mode)
    return picture


def _sampled(colours: Array, alpha: Array, no_data: float | None) -> Array:
    """The measured, visible values in order: all of them, or those of pixels evenly spread."""
    step = math.ceil(math.sqrt(colours.shape[0] * colours.shape[1] / _SAMPLED_PIXELS))
    values = colours[::step, ::step]
    kept = _is_measured(values, no_data)
    if alpha.size and (visible := kept & (alpha[::step, ::step] > 0)).any():
        kept = visible
    values = np.sort(values[kept])
    if step > 1 and (not len(values) or values[0] == values[-1]):  # the sample missed what there is
        known = _is_measured(colours, no_data)
        if known.any():
            first = colours.flat[known.argmax()]
            ends = [end(colours, where=known, initial=first) for end in (np.min, np.max)]
            values = np.array(ends, colours.dtype)
    if not len(values):
        raise ImageError("blank: every pixel is NaN or marked as having no data")
    return values


def _is_measured(values: Array, no_data: float | None) -> Array:
    measured: Array = np.isfinite(values)
    return measured if no_data is None else measured & (values != no_data)


def _window(values: Array, channels: int, from_program: bool) -> tuple[float, float]:
    """The values to show as black and as white."""
    low, high = _range(values.astype(np.float64), channels)
    if low == high:
        return min(low, 0), _usual_white(high)
    white = _usual_white(high)
    # From a quarter to half of the usual range, white moves from the brightest value up to it.
    white = _mix(high, white, _ramp(math.log2(white / high), 2, 1)) if high > 0 else high
    # Data far from 0, as a thermal frame's is, or well below it, has no use for 0 as black.
    offset = max(_ramp(low / high, 0.3, 0.6), _ramp(low / high, -0.1, -0.3)) if high > 0 else 1
    black, white = low * offset, _mix(white, high, offset)
    if from_program and high > 0 and values.dtype != np.uint16:
        top = 255 if high > 2 and (values % 1 == 0).all() else 1
        photo = _ramp((high - low) / top, 1 / 64, 1 / 16) * _ramp(high / top, 2, 1)
        photo *= _ramp(low / high, -0.3, -0.1)
        black, white = _mix(black, 0, photo), _mix(white, max(top, high), photo)
    return black, white


def _range(values: Array, channels: int) -> tuple[float, float]:
    """The range of sorted values, less hot pixels and an undeclared value for no data."""
    trimmed = max(2 * channels, round(_OUTLIERS * len(values))) if len(values) >= 64 else 0
    low, high = float(values[trimmed]), float(values[-1 - trimmed])
    if low == high:  # a few marks on a plain ground are the picture, not faults in it
        return float(values[0]), float(values[-1])
    inner = values[(values > low) & (values < high)]
    if len(np.unique(inner)) < 16:  # a drawing's few tones may lie anywhere
        return low, high
    # A whole area of one value that stands far from all the rest is such a marker as -9999.
    cut = int(_OUTLIERS * len(inner))
    first, last = float(inner[cut]), float(inner[-1 - cut])
    if not (span := last - first):
        return low, high
    return (
        _mix(first, low, _ramp((first - low) / span, 6, 3)),
        _mix(last, high, _ramp((high - last) / span, 6, 3)),
    )


def _usual_white(highest: float) -> float:
    return next((white for white in _WHITES if highest <= white), highest)


def _ramp(value: float, start: float, end: float) -> float:
    """0 at `start` and 1 at `end`, and level outside them."""
    return min(max((value - start) / (end - start), 0), 1)


def _mix(first: float, second: float, share: float) -> float:
    return first * (1 - share) + second * share


def _scaled(values: Array, black: float, white: float, no_data: float | None = None) -> Array:
    """A band at a time, so that the picture is never held in floating point."""
    result = np.empty(values.shape, np.uint8)
    rows = max(1, _BAND_PIXELS // values.shape[1])
    for top in range(0, len(values), rows):
        stored = values[top : top + rows]
        band = stored.astype(np.float64).clip(black, white)
        band = np.nan_to_num((band - black) * (255 / (white - black)), copy=False)
        if no_data is not None:
            band[stored == no_data] = 0
        result[top : top + rows] = np.rint(band)
    return result
