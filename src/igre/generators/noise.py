"""The noise that all classes share."""

import numpy as np

from igre.types import Array

VARIANCE_FLOOR = 1e-4
"""Keeps the covariance invertible when every class has one image, or identical ones."""


def shared_covariance(scatter: Array, images: int, classes: int) -> Array:
    """The covariance for a within-class scatter matrix, shrunk toward its mean variance.

    The shrinkage, d / (d + N - C), treats the identity as worth d images.
    """
    width = len(scatter)
    shrinkage = width / (width + images - classes)
    covariance = scatter.astype(np.float64) / max(images, 1)
    variance = np.trace(covariance) / width
    covariance *= 1 - shrinkage
    covariance[np.diag_indices(width)] += shrinkage * variance + VARIANCE_FLOOR
    return covariance
