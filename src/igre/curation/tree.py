"""Ward's tree over a pile, and where to cut it.

The cut needs no unit of distance, which would differ with every backbone and kind of photo. It
asks how many of their nearest neighbours the photos of one branch have in the other.
"""

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from igre.curation.neighbours import nearest, unit
from igre.types import Array

_NEIGHBOURS, _HALF_WEIGHT_RANK, _SOFTNESS = 12, 10, 0.13
_MARKS = 512
_WEAK_LINK = 0.2
"""Two branches are two groups if their shares of links to each other add up to less."""


class Tree:
    """The tree over two or more rows of length 1."""

    def __init__(self, rows: Array) -> None:
        self._links = _links(rows)
        # Smoothing moves each row towards its class's middle. Random marks, smoothed likewise,
        # tell apart classes that lie close together but have few links.
        marks = np.random.default_rng(0).standard_normal((len(rows), _MARKS), np.float32)
        rows = unit(np.hstack([_smoothed(self._links, rows, 3), _smoothed(self._links, marks, 6)]))
        distances = np.sqrt(np.maximum(2 - 2 * squareform(rows @ rows.T, checks=False), 0))
        self._merges = hierarchy.ward(distances)[:, :2].astype(int).tolist()

    def cut_into(self, count: int) -> Array:
        """Each row's group, from 0, with exactly `count` groups."""
        return self._groups(np.arange(len(self._merges), 0, -1) < count)

    def cut_at_weak_links(self) -> Array:
        """Each row's group, from 0.

        A branching is undone if that, with the best cuts below it, gains anything. So a doubtful
        branching near the root does not hide the clear ones under it.
        """
        members = [[row] for row in range(len(self._merges) + 1)]
        totals = self._links.sum(axis=1).tolist()
        links, gains = self._links.toarray(), [0.0] * len(members)
        for first, second in self._merges:
            between = float(links[np.ix_(members[first], members[second])].sum())
            link = between / totals[first] + between / totals[second]
            size = min(len(members[first]), len(members[second]))
            gain = size * (_WEAK_LINK - link)
            gains.append(max(gain + gains[first] + gains[second], 0))
            totals.append(totals[first] + totals[second])
            members.append(members[first] + members[second])
            members[first] = members[second] = []
        return self._groups(np.array(gains[len(links) :]) > 0)

    def _groups(self, undone: Array) -> Array:
        """The groups that are left once the chosen merges are undone, from the root down."""
        count = len(self._merges) + 1
        tops = list(range(2 * count - 1))
        for node in reversed(range(count, 2 * count - 1)):
            if tops[node] != node or not undone[node - count]:
                for child in self._merges[node - count]:
                    tops[child] = tops[node]
        return np.unique(tops[:count], return_inverse=True)[1]


def _links(rows: Array) -> sparse.csr_array:
    """Symmetric weights, which fall with a neighbour's rank and with its distance."""
    positions, similarities = nearest(rows, _NEIGHBOURS)
    crowding = similarities[:, :10].mean(axis=1)  # in a crowd, being similar means less
    similarities -= (crowding[:, None] + crowding[positions]) / 4
    usual = np.median(similarities[:, :2].mean(axis=1))
    weights = np.exp(np.minimum(similarities - usual, 0) / _SOFTNESS)
    weights /= 1 + np.arange(positions.shape[1]) / _HALF_WEIGHT_RANK
    starts = np.arange(len(rows) + 1) * positions.shape[1]
    links = sparse.csr_array((weights.ravel(), positions.ravel(), starts), (len(rows), len(rows)))
    return links + links.T


def _smoothed(links: sparse.csr_array, rows: Array, steps: int) -> Array:
    """The rows, averaged with their neighbours. One with only weak links hardly moves."""
    own = 2 * links.max(axis=1).toarray().reshape(-1, 1) + 0.2
    totals = links.sum(axis=1)[:, None] + own
    for _ in range(steps):
        rows = (links @ rows + own * rows) / totals
    return unit(rows)
