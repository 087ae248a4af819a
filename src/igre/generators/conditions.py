"""Class attributes as the generator's condition rho (section 4.3)."""

from collections.abc import Mapping

import numpy as np

from igre.errors import DataError
from igre.types import Array, Arrays


def standardiser(table: Mapping[str, Array]) -> Arrays:
    """A shift and a scale that give every column the same say, whatever its unit."""
    values = np.stack(list(table.values())).astype(np.float64)
    spread = np.where(values.std(axis=0) > 0, values.std(axis=0), np.abs(values[0]) + 1)
    return {
        "attribute_shift": values.mean(axis=0),
        "attribute_scale": spread * values.shape[1] ** 0.5,
    }


def standardised(table: Mapping[str, Array], labels: list[str], state: Arrays) -> Array:
    """rho for each label, of about unit length."""
    shift, scale = state["attribute_shift"], state["attribute_scale"]
    rows = np.empty((len(labels), len(shift)), np.float32)
    for row, label in zip(rows, labels, strict=True):
        if len(table[label]) != len(shift):
            raise DataError(
                f"The table has {len(table[label])} attributes for each class, but the model "
                f"was taught with {len(shift)}. Give the same columns."
            )
        row[:] = (table[label] - shift) / scale
    return rows


def regressed_means(attributes: Array, means: Array, wanted: Array) -> Array:
    """The means to expect for the attributes `wanted`, by ridge regression on the other classes."""
    known, wanted = attributes - attributes.mean(axis=0), wanted - attributes.mean(axis=0)
    kernel = known @ known.T + 0.1 * np.eye(len(known))
    mixture = np.linalg.solve(kernel, known @ wanted.T).T
    return np.asarray(means.mean(axis=0) + mixture @ (means - means.mean(axis=0)), np.float32)
