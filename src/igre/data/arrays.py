"""Arrays and tensors that a program gives as images."""

from typing import Any

import numpy as np
from PIL import Image

from igre.errors import ImageError
from igre.types import Array

_SAMPLE = 100_000


def is_array(value: Any) -> bool:
    """Whether this is an array or a tensor, of any library."""
    is_plain = isinstance(value, Image.Image | str | bytes)
    return hasattr(value, "__array__") and hasattr(value, "shape") and not is_plain


def as_array(value: Any) -> Array:
    """An array or a tensor as a NumPy array, without a copy where that can be."""
    if hasattr(value, "detach"):  # PyTorch's may be on a GPU, or of a type that NumPy lacks
        value = value.detach().cpu()
        value = value.float() if "bfloat" in str(value.dtype) else value
    return np.asarray(value)


def as_samples(values: Array) -> Array:
    """One image's samples, of shape (height, width, 1 to 4 channels)."""
    shape = values.shape
    if values.ndim == 2:
        values = values[..., None]
    elif values.ndim == 3 and shape[0] <= 4 < shape[2]:
        values = np.moveaxis(values, 0, 2)
    if values.ndim != 3 or not 1 <= values.shape[2] <= 4 or values.dtype.kind not in "buif":
        raise ImageError(
            "expected numbers of shape (height, width), with 1 to 4 channels first or last, "
            f"not {values.dtype} of shape {shape}"
        )
    check_not_normalised(values)
    return values


def looks_like_picture(matrix: Array) -> bool:
    """Whether neighbours are alike across and down, as pixels are and an embedding's are not."""
    if min(matrix.shape) < 16 or matrix.dtype.kind not in "if":
        return False
    part = matrix[:1024, :1024].astype(np.float64)
    steps = [np.abs(np.diff(part, axis=axis)).mean() / 0.6 for axis in (0, 1)]
    return bool(steps[0] < part.std(axis=0).mean() and steps[1] < part.std(axis=1).mean())


def check_not_normalised(values: Array) -> None:
    """Refuse pixels that were centred for a network, since their colours cannot be had back."""
    if values.dtype.kind != "f" or not values.size:
        return
    sample = values.flat[:: values.size // _SAMPLE | 1].astype(np.float64)
    if not len(sample := sample[np.isfinite(sample)]):
        return
    low, middle, high = np.quantile(sample, [0.01, 0.5, 0.99])
    # Resizing overshoots 0 a little, and measurements such as temperatures spread more widely.
    if (low < -0.15 or middle < -0.02) and low > -6 and high < 6:
        raise ImageError(
            f"the pixels run from {sample.min():.2g} to {sample.max():.2g}, as if normalised for "
            "a network. Leave out that step, and give values from 0 to 1 or from 0 to 255"
        )
