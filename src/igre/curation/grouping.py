"""Proposing classes for unlabelled embeddings."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from igre.curation.neighbours import CHUNK, Transform, in_chunks, main_axes, nearest, sums_by, unit
from igre.curation.tree import Tree
from igre.types import Array

SAMPLE = 5000
"""The most rows that one tree is built on. Further rows join the group of their nearest."""

_WIDTH = 384
_BURST, _BURST_SHARE, _STILL, _IDENTICAL = 0.85, 0.33, 0.99, 1 - 1e-5
_MANY_BURSTS = 1 / 3
_NUISANCE_NEIGHBOURS, _NUISANCE_PER_ROW, _MOST_NUISANCE = 3, 0.5, 300
_FEWEST_SCENES = 4
_CLEAR_FIT, _STRAY_FIT = 0.25, 0.3
_STRAY_DISTANCE, _FAR_FIT, _PILE_SAY = 2, 0.7, 20
_THIN = 40
"""A group with fewer rows of the sample may be several classes, which the whole pile can show."""


@dataclass(frozen=True)
class Grouping:
    """Two numbers for each row, which are 0 if it fits nowhere."""

    groups: Array
    """From 1, the largest group first."""
    ranks: Array
    """From 1, the most typical row of each group first."""


def group(values: Array, transform: Transform, count: int | None = None) -> Grouping:
    """Group the rows of `values` (n, d), as `transform` maps them.

    With `count`, which is at most n and `SAMPLE`, every row gets a group. There are fewer groups
    than that only if there are fewer distinct rows.
    """
    sample = _sample(len(values))
    centred = _reduced(values, transform, sample)
    rows = unit(centred)
    groups = _extended(rows, sample, count)
    if count is None and len(sample) < len(rows):
        _split_thin_groups(centred, groups, sample)
    groups = np.unique(groups, return_inverse=True)[1]
    distances = np.square(centred - _means(centred, groups)[groups]).sum(axis=1)
    if count is None:
        strays = np.flatnonzero(_strays(groups, _fits(rows, groups), distances))
        groups[strays] = len(groups) + _kinds(rows[strays])
    return ranked(groups, distances, smallest=2 if count is None else 1)


def ranked(groups: Array, distances: Array, smallest: int) -> Grouping:
    """Number the groups of at least `smallest` rows, and order each by its rows' distances."""
    _, firsts, groups, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    numbers = np.lexsort((firsts, -sizes)).argsort() + 1
    places = np.lexsort((distances, groups)).argsort() - (sizes.cumsum() - sizes)[groups] + 1
    kept = sizes[groups] >= smallest
    return Grouping(numbers[groups] * kept, places * kept)


def _sample(count: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(count)[:SAMPLE])


def _reduced(values: Array, transform: Transform, sample: Array) -> Array:
    """All the rows, centred, along the main axes of the sample."""
    centred = in_chunks(transform, values, sample)
    centre = centred.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred -= centre
    axes = main_axes(centred, _WIDTH)
    if len(sample) == len(values):
        return np.asarray(centred @ axes)
    return in_chunks(lambda x: (transform(x) - centre) @ axes, values, np.arange(len(values)))


def _extended(rows: Array, sample: Array, count: int | None) -> Array:
    """Each row's group, as found among the scenes of the sample."""
    scenes = _scenes(rows[sample], count or 1)
    middles = unit(sums_by(rows[sample], scenes))
    if len(middles) == 1 or count == 1:
        return np.zeros(len(rows), int)
    discount = _discounting(middles)
    middles = unit(middles @ discount)
    if count is not None:
        found = _settled(middles, Tree(middles).cut_into(count))
    elif len(middles) < _FEWEST_SCENES:  # too few to show what is usual
        found = np.arange(len(middles))
    else:
        found = Tree(middles).cut_at_weak_links()
        # A scene of several frames can be a group by itself, so it needs a reason to join one.
        loose = (np.bincount(scenes) > 1) & (_fits(middles, found) < _CLEAR_FIT)
        found = np.where(loose, len(found) + np.arange(len(found)), found)
    groups = np.full(len(rows), -1)
    groups[sample] = found[scenes]
    if len(rest := np.flatnonzero(groups < 0)):
        groups[rest] = in_chunks(lambda x: _voted(unit(x @ discount), middles, found), rows, rest)
    return groups


def _scenes(rows: Array, fewest: int) -> Array:
    """A number for each row, from 0, which the frames of a burst share.

    They would otherwise have no neighbours but each other. Frames are very similar, and far
    nearer than the tenth neighbour is. If bursts are rare, or would leave under `fewest` scenes,
    only identical rows share a number.
    """
    if len(rows) == 1 or np.abs(rows).max() < 0.01:
        return np.zeros(len(rows), int)
    positions, similarities = nearest(rows, 10)
    burst = np.clip(1 - _BURST_SHARE * (1 - similarities[:, -1:]), _BURST, _STILL)
    scenes = _chained(positions, similarities > burst)
    if scenes.max() >= fewest - 1 and np.mean(similarities[:, :1] > burst) > _MANY_BURSTS:
        return scenes
    return _chained(positions, similarities > _IDENTICAL)


def _discounting(rows: Array) -> Array:
    """A matrix that shrinks the directions in which close neighbours differ, such as pose."""
    offsets = rows - rows[nearest(rows, _NUISANCE_NEIGHBOURS)[0]].mean(axis=1)
    spread = offsets.T @ offsets
    spread *= min(_NUISANCE_PER_ROW * len(rows), _MOST_NUISANCE) / max(np.trace(spread), 1e-12)
    return np.linalg.inv(np.linalg.cholesky(spread + np.eye(len(spread), dtype=np.float32))).T


def _settled(rows: Array, groups: Array) -> Array:
    """The groups after two steps of k-means, unless a step would empty one."""
    for _ in range(2):
        moved = nearest(rows, 1, unit(sums_by(rows, groups)))[0][:, 0]
        if len(np.unique(moved)) == groups.max() + 1:
            groups = moved
    return groups


def _means(rows: Array, groups: Array) -> Array:
    return np.asarray(sums_by(rows, groups) / np.bincount(groups)[:, None], np.float32)


def _fits(rows: Array, groups: Array) -> Array:
    """The cosine between each row and the sum of the other rows of its group."""
    sums = sums_by(rows, groups)
    fits = np.empty(len(rows), np.float32)
    for start in range(0, len(rows), CHUNK):
        part = slice(start, start + CHUNK)
        fits[part] = np.einsum("nd,nd->n", rows[part], unit(sums[groups[part]] - rows[part]))
    return fits


def _strays(groups: Array, fits: Array, distances: Array) -> Array:
    """Which rows point elsewhere than their group does, or lie much further out than is usual.

    What is usual in a small group is taken from the pile, or a few strays would excuse each other.
    """
    sizes = np.bincount(groups)[groups]
    usual_fit = _means(fits[:, None], groups)[groups, 0]
    distances = distances * sizes / np.maximum(sizes - 1, 1)
    others = np.bincount(groups, distances)[groups] - distances
    usual = (others + _PILE_SAY * np.median(distances)) / (sizes - 1 + _PILE_SAY)
    astray = (usual_fit > _CLEAR_FIT) & (fits < _STRAY_FIT * usual_fit)
    return np.asarray(astray | ((distances > _STRAY_DISTANCE * usual) & (fits < _FAR_FIT)))


def _kinds(strays: Array) -> Array:
    """A number for each stray, which those that are much alike share."""
    if not 1 < len(strays) <= SAMPLE:
        return np.arange(len(strays))
    positions, similarities = nearest(strays, 10)
    return _chained(positions, similarities > _BURST)


def _chained(positions: Array, linked: Array) -> Array:
    """A number for each row, from 0, which it shares with the neighbours that it is linked to."""
    rows, ranks = np.nonzero(linked)
    links = sparse.coo_array(
        (np.ones(len(rows)), (rows, positions[rows, ranks])), (len(linked),) * 2
    )
    return np.asarray(connected_components(links, directed=False)[1])


def _voted(rows: Array, known: Array, groups: Array) -> Array:
    """The group of most of each row's nearest known rows, the nearer counting for more."""
    positions, similarities = nearest(rows, 5, known)
    theirs, weights = groups[positions], np.exp(10 * similarities)
    votes = np.einsum("nij,nj->ni", theirs[:, :, None] == theirs[:, None, :], weights)
    return np.asarray(theirs[np.arange(len(rows)), votes.argmax(axis=1)])


def _split_thin_groups(centred: Array, groups: Array, sample: Array) -> None:
    """Group again, by themselves, the rows of each group that the sample saw little of."""
    for number in np.flatnonzero(np.bincount(groups[sample]) < _THIN).tolist():
        if len(members := np.flatnonzero(groups == number)) >= _THIN:
            own = unit(centred[members] - centred[members].mean(axis=0))
            groups[members] = groups.max() + 1 + _extended(own, _sample(len(own)), None)
