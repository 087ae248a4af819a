"""Finding each embedding's most similar ones, in a space that is small enough to search."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from igre.types import Array

Transform: TypeAlias = Callable[[Array], Array]

CHUNK = 1024
"""The rows that are worked on at a time."""


def unit(rows: Array) -> Array:
    """The rows at length 1. One that is zero but for rounding stays so."""
    lengths = np.sqrt(np.einsum("nd,nd->n", rows, rows))[:, None]
    return np.asarray(rows / np.maximum(lengths, 1e-3))


def in_chunks(transform: Transform, values: Array, rows: Array) -> Array:
    """The transform of some rows, without a whole copy of them."""
    chunks = (values[rows[start : start + CHUNK]] for start in range(0, len(rows), CHUNK))
    return np.concatenate([transform(chunk) for chunk in chunks])


def main_axes(centred: Array, count: int) -> Array:
    """Orthonormal columns, of shape (d, at most count), that span most of the rows' spread."""
    if centred.shape[1] <= count:
        return np.eye(centred.shape[1], dtype=np.float32)
    basis = centred.T
    if len(centred) > count:  # subspace iteration, from a fixed start
        basis = np.random.default_rng(0).standard_normal((len(basis), count), np.float32)
        for _ in range(2):
            basis = centred.T @ (centred @ basis)
    return np.linalg.qr(basis)[0]


def nearest(rows: Array, count: int, among: Array | None = None) -> tuple[Array, Array]:
    """The positions and similarities, each (n, at most count), of each row's nearest, in order.

    All rows have length 1. Without `among`, a row's neighbours are the other rows.
    """
    others = rows if among is None else among
    count = min(count, len(others) - (among is None))
    positions = np.empty((len(rows), count), np.intp)
    similarities = np.empty((len(rows), count), np.float32)
    for start in range(0, len(rows), CHUNK):
        chunk = slice(start, start + CHUNK)
        scores = rows[chunk] @ others.T
        if among is None:
            np.fill_diagonal(scores[:, start:], -2)
        best = np.argpartition(scores, -count, axis=1)[:, len(others) - count :]
        order = np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1, kind="stable")
        positions[chunk] = np.take_along_axis(best, order, axis=1)
        similarities[chunk] = np.take_along_axis(scores, positions[chunk], axis=1)
    return positions, similarities


def sums_by(rows: Array, groups: Array) -> Array:
    """The sum of each group's rows. The groups are numbered from 0, with none left out."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    return np.stack([rows[part].sum(axis=0) for part in np.split(order, starts[1:])])
