"""Telling one backbone function from another by what it makes of a few fixed pictures.

Model files hold the result, so neither the pictures nor the projection may ever change.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from igre.data.dataset import check_embeddings

Probe: TypeAlias = list[list[float]]
"""For each picture, its embedding projected to a few numbers."""

_SIDE, _NUMBERS = 224, 16
# Rounding may move a probe by these shares of the differences between pictures, and of its size.
_OF_SPREAD, _OF_SIZE = 0.05, 0.002


def take_probe(function: Callable[[list[Image.Image]], Any]) -> Probe | None:
    """The function's probe, or None if it fails on the pictures or answers at random."""
    try:
        rows = check_embeddings(function(_pictures() + _pictures()), "The backbone's output")
        projection = np.random.RandomState(0).standard_normal((rows.shape[1], _NUMBERS))
        first, second = (half.tolist() for half in np.split(rows @ projection, 2))
    except Exception:  # a user's function, such as a face detector, may refuse in any way
        return None
    return first if agree(first, second, strictness=5) else None


def agree(first: Probe, second: Probe, strictness: float = 1) -> bool:
    """Whether two probes differ by no more than rounding."""
    one, other = np.array(first), np.array(second)
    allowed = _OF_SPREAD * np.linalg.norm(one - one.mean(axis=0)) + _OF_SIZE * np.linalg.norm(one)
    return one.shape == other.shape and bool(strictness * np.linalg.norm(one - other) <= allowed)


def _pictures() -> list[Image.Image]:
    """Four pictures that differ in colour, brightness and texture, and have no symmetry."""
    y, x = np.mgrid[:_SIDE, :_SIDE]
    rings, squares = ((x - 70) ** 2 + (y - 90) ** 2) // 400 % 2, (x // 16 + y // 28) % 2
    channels = [
        (255 - x // 4, y // 2, 40 * squares),
        (60 * rings, 120 + y // 2, x // 2),
        (x * y % 97, (x * x + 3 * y) % 61, 255 - 120 * squares),
        (255 * rings, 250 - x * rings // 2, 240 - y * squares),
    ]
    return [Image.fromarray(np.dstack(one).astype(np.uint8)) for one in channels]
