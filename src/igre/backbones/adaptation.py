"""Low-rank changes to a backbone's layers, as a model file keeps them.

A layer's weight W (out, in) becomes W + up @ down, as in LoRA (Hu et al., 2021). The sum is made
before the backbone runs, so an adapted one is as fast as the original.
"""

import hashlib
from collections.abc import Iterator, Mapping

import numpy as np

from igre.errors import BackboneError
from igre.types import Array, Arrays

UP, DOWN = ".up", ".down"
DIGITS = 16


def digest_of(changes: Arrays) -> str:
    """What tells one adaptation from another."""
    hasher = hashlib.sha256()
    for name in sorted(changes):
        hasher.update(name.encode() + changes[name].tobytes())
    return hasher.hexdigest()[:DIGITS]


def changed_weights(weights: Mapping[str, Array], changes: Arrays) -> Iterator[tuple[str, Array]]:
    """The name and the new value of each weight that changes. Both have timm's names."""
    for layer in sorted({name.rpartition(".")[0] for name in changes}):
        try:
            weight = weights[f"{layer}.weight"]
            up, down = (changes[layer + half].astype(np.float32) for half in (UP, DOWN))
            if (up.shape[0], down.shape[1]) != weight.shape:
                raise ValueError(layer)
            yield f"{layer}.weight", weight + up @ down
        except (LookupError, ValueError) as error:
            raise BackboneError(
                f"The model's adaptation does not fit its backbone at {layer}. "
                "Restore the model from a backup."
            ) from error
