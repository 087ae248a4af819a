"""Telling distinct scenes from frames of one.

Thirty frames from a shaking camera say no more of a class's variety than one photo does, and a
frame is too easy a test for a model that was taught its neighbours.
"""

import numpy as np

from igre.types import Array

MOST_REACH = 0.07
"""Frames of one scene are nearer than this to each other, in squared distance per dimension."""
_SHARE_OF_GAP = 0.35


def reaches(means: Array) -> Array:
    """For each class, the distance within which its images are one scene.

    Where all classes look alike, as handwritten characters do, distinct images are close too. So
    the reach is at most a share of the usual gap to the other classes' means.
    """
    if len(means) == 1:
        return np.array([MOST_REACH])
    spreads = np.square(means - means.mean(axis=0)).mean(axis=1)
    gaps = (spreads + spreads.mean()) * len(means) / (len(means) - 1)
    return np.asarray(np.minimum(_SHARE_OF_GAP * gaps, MOST_REACH))


def scenes(scaled: Array, reach: float = MOST_REACH) -> Array:
    """For each scaled embedding, the first row of its scene. It takes n x n numbers."""
    return linked(squared_distances(scaled, scaled) <= reach)


def linked(near: Array) -> Array:
    """For each row of a symmetric matrix of links, the first row that a chain leads to."""
    firsts = np.arange(len(near))
    while not np.array_equal(firsts, lower := np.where(near, firsts, firsts[:, None]).min(axis=1)):
        firsts = lower[lower]
    return firsts


def squared_distances(first: Array, second: Array) -> Array:
    """Per dimension, between each row of one matrix and each of another."""
    lengths = [np.einsum("nd,nd->n", rows, rows) for rows in (first, second)]
    return np.asarray((lengths[0][:, None] + lengths[1] - 2 * first @ second.T) / first.shape[1])
