"""A 2-D map of a sample of the embeddings."""

import itertools
from dataclasses import dataclass

import numpy as np

from igre.data.dataset import rows_by_label
from igre.evaluation.report.findings import confused_pairs
from igre.evaluation.scoring import Evaluation
from igre.types import Array

WIDTH, HEIGHT = 960, 600
MOST_COLOURS, MOST_POINTS = 20, 1200
_MOST_COLOURED_POINTS, _COMPONENTS = 800, 50
_MARGIN, _DOT, _LINE, _LETTER, _MOST_LETTERS = 32, 5, 16, 7, 26
_DETOUR = 60  # how many pixels a caption moves to uncover one dot


@dataclass(frozen=True)
class Point:
    """One image."""

    x: int
    y: int
    colour: int | None
    truth: str
    predicted: str
    taught: bool


@dataclass(frozen=True)
class Caption:
    """The name of a class that has a colour, and where it is written."""

    x: int
    y: int
    name: str
    text: str
    pointer: list[int]
    """The two ends of a line from the text to the class."""


@dataclass(frozen=True)
class EmbeddingMap:
    """Positions are in pixels. A point's colour is the index of its class's caption."""

    points: list[Point]
    captions: list[Caption]
    width: int = WIDTH
    height: int = HEIGHT


def embedding_map(evaluation: Evaluation) -> EmbeddingMap:
    """The most confused classes in colour, among a sample of the others."""
    truth, scaling = evaluation.truth, evaluation.model.learner.scaling
    assert scaling is not None
    confused = (name for pair in confused_pairs(evaluation) for name in (pair.first, pair.second))
    classes = rows_by_label(truth)
    ranked = dict.fromkeys(itertools.chain(confused, truth[evaluation.taught]))
    coloured = [name for name in ranked if name in classes][:MOST_COLOURS]
    rng, each = np.random.default_rng(0), _MOST_COLOURED_POINTS // len(coloured)
    front = np.concatenate([rng.permutation(classes[name])[:each] for name in coloured])
    others = [row for name, found in classes.items() if name not in coloured for row in found]
    back = rng.permutation(np.array(others, int))[: MOST_POINTS - len(front)]
    rows = np.concatenate([back, front])  # later points are drawn on top
    places = _fitted(_flattened(scaling.apply(evaluation.data.values[rows])))
    colours = {name: index for index, name in enumerate(coloured)}
    points = [
        Point(x, y, colours.get(name), name, evaluation.predicted[row], evaluation.taught[row])
        for row, name, (x, y) in zip(rows, truth[rows], places.tolist(), strict=True)
    ]
    captions: list[Caption] = []
    for name in coloured:
        captions.append(_caption(name, places[truth[rows] == name], places[len(back) :], captions))
    return EmbeddingMap(points, captions)


def _flattened(embeddings: Array) -> Array:
    """Two coordinates for each row: by t-SNE or, with too few rows for that, by PCA."""
    from sklearn.manifold import TSNE

    distinct, rows = np.unique(embeddings, axis=0, return_inverse=True)
    left, lengths, _ = np.linalg.svd(distinct - distinct.mean(axis=0), full_matrices=False)
    components = np.pad((left * lengths)[:, :_COMPONENTS], [(0, 0), (0, 1)])
    if len(distinct) >= 10:
        layout = TSNE(perplexity=min(30, len(distinct) / 4), max_iter=500, random_state=0)
        components = layout.fit_transform(components)
    return np.asarray(components[rows.ravel(), :2])


def _fitted(places: Array) -> Array:
    """The places, stretched over the map."""
    low, high, size = places.min(axis=0), places.max(axis=0), np.array([WIDTH, HEIGHT])
    centred = (places - (low + high) / 2) / np.maximum(high - low, 1e-3)
    return np.asarray(np.rint(size / 2 + centred * (size - 2 * _MARGIN)), int)


def _caption(name: str, own: Array, dots: Array, placed: list[Caption]) -> Caption:
    """A caption near the class's most central point, where it hides the least."""
    text = name if len(name) <= _MOST_LETTERS else name[: _MOST_LETTERS - 1] + "…"
    centre = own[np.linalg.norm(own[:, None] - own, axis=2).sum(axis=1).argmin()]
    half = _half_size(text)
    xs, ys = np.arange(half[0], WIDTH - half[0], 8), np.arange(half[1], HEIGHT - half[1], 6)
    spots = np.stack(np.meshgrid(xs, ys, indexing="ij"), axis=2).reshape(-1, 2)
    beside = np.abs(xs[:, None] - dots[:, 0]) < half[0] + _DOT
    level = np.abs(ys[:, None] - dots[:, 1]) < half[1] + _DOT
    hidden = (beside.astype(float) @ level.T).ravel()
    for other in placed:
        reach = half + _half_size(other.text)
        hidden += len(dots) * (np.abs(spots - [other.x, other.y]) < reach).all(axis=1)
    best = spots[(np.linalg.norm(spots - centre, axis=1) + _DETOUR * hidden).argmin()]
    edge = np.clip(centre, best - half, best + half)
    return Caption(int(best[0]), int(best[1]), name, text, [*edge.tolist(), *centre.tolist()])


def _half_size(text: str) -> Array:
    return np.array([len(text) * _LETTER // 2 + 2, _LINE // 2])
