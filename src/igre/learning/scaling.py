"""The space in which generators and heads work."""

from dataclasses import dataclass

import numpy as np

from igre.errors import DataError
from igre.types import Array

MAX_WIDTH = 8192
"""Models hold d x d matrices in memory."""


@dataclass(frozen=True)
class Scaling:
    """Scales embeddings to the length sqrt(width), after a signed square root if `root`.

    The root evens out the skewed activations that follow a ReLU. It is chosen when a model is
    created, if that lesson has no negative number.
    """

    width: int
    root: bool

    def __post_init__(self) -> None:
        if not 0 < self.width <= MAX_WIDTH:
            raise DataError(
                f"Embeddings of width {self.width} are past the limit of {MAX_WIDTH}. "
                "Pool or project them first."
            )

    def __str__(self) -> str:
        return f"width {self.width}, {'with' if self.root else 'without'} a square root"

    def check(self, width: int) -> None:
        """Refuse embeddings of another width."""
        if width != self.width:
            raise DataError(
                f"These embeddings are {width} wide, but the model's are {self.width} wide. "
                "Make them with the backbone that the model was taught with."
            )

    def apply(self, embeddings: Array) -> Array:
        """The scaled embeddings, as float32 of shape (n, d)."""
        values = embeddings if embeddings.itemsize > 4 else embeddings.astype(np.float32)
        # Dividing by the largest entry first keeps any finite input from overflowing.
        peak = np.abs(values).max(axis=1, keepdims=True)
        values = (values / np.where(peak > 0, peak, 1)).astype(np.float32, copy=False)
        if self.root:
            negative = values < 0
            np.sqrt(np.abs(values, out=values), out=values)
            values[negative] *= -1
        return _with_length(values, self.width**0.5)

    def undo(self, scaled: Array, length: float) -> Array:
        """Embeddings of the given length, as the backbone might have made them."""
        return _with_length(scaled * np.abs(scaled) if self.root else scaled, length)


def _with_length(values: Array, length: float) -> Array:
    lengths = np.sqrt(np.einsum("nd,nd->n", values, values))[:, None]
    return np.asarray(values * (length / np.maximum(lengths, 1e-12)))
