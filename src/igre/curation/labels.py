"""Finding the embeddings whose label is probably wrong.

Each is scored by a linear discriminant that was fitted without it and without the other frames of
its scene. Leaving one out changes the shared noise by one outer product, so Sherman and Morrison's
formula gives all those scores from a single fit.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from igre.curation.neighbours import CHUNK, Transform, in_chunks, main_axes, sums_by
from igre.generators.noise import SharedNoise
from igre.generators.summary import Summary
from igre.heads.whitening import Whitener
from igre.learning.scenes import reaches, scenes
from igre.types import Array, Progress, silent

BLOCK = 3000
"""The most rows that are scored by one fit."""
FEWEST_PEERS = 2
"""A row is judged only if its class has this many rows in other scenes, and most of them."""

_COMPANY = 1000  # rows drawn at random for each fit, when the others are chosen for being odd
_KNOWN_FACTORS, _RIVALS, _SCREEN_WIDTH = 1500, 16, 48
_SEED = 0x16E5  # not 0, with which the data's owner may have drawn the very same rows
_WRONG_SHARE = 0.05
_SHARPNESSES = 2 ** np.arange(-2, 10, 0.25, dtype=np.float32)
_USUAL_SHARPNESS = 35  # what photos have shown; it decides when there are few rows


@dataclass(frozen=True)
class Doubt:
    """A row that fits another class far better than its own."""

    row: int
    suggested: str
    odds: float
    """The logarithm of the odds that the label is wrong, which is above 0."""


def doubts(
    values: Array,
    by_label: Mapping[str, Array],
    scale: Transform,
    known: Mapping[str, Summary],
    early: int = 0,
    quick: bool = False,
    progress: Progress = silent,
) -> list[Doubt]:
    """The doubtful ones, in no order, among the rows of `values` (n, d) that `by_label` lists.

    `known` are a model's classes, in the space that `scale` maps to. With `quick`, only one
    block is scored: past that size, the rows that lie nearest to another class's mean.
    """
    classes = _Classes(values, by_label, scale, known)
    if len(classes.names) < 2 or classes.counts[: len(by_label)].max() <= FEWEST_PEERS:
        return []
    company, blocks = np.flatnonzero(classes.of_row >= 0), [np.arange(0)]
    if len(company) > BLOCK:
        company, rest = np.split(np.random.default_rng(_SEED).permutation(company), [_COMPANY])
        order, size = rest[np.argsort(-_screen(values, rest, scale, classes))], BLOCK - _COMPANY
        blocks = [order[at : at + size] for at in range(0, 1 if quick else len(order), size)]
    found: dict[int, Doubt] = {}
    for number, block in enumerate(blocks, 1):
        rows = np.concatenate([company, block])
        scaled = in_chunks(scale, values, rows)
        found = {x.row: x for x in _examine(scaled, rows, len(company), classes, early)} | found
        progress("Checking labels", number, len(blocks))
    return list(found.values())


class _Classes:
    """The data's classes, and then the other ones of the model."""

    def __init__(
        self,
        values: Array,
        by_label: Mapping[str, Array],
        scale: Transform,
        known: Mapping[str, Summary],
    ) -> None:
        self.names = [*by_label, *(name for name in known if name not in by_label)]
        self.of_row = np.full(len(values), -1)
        self.counts = np.zeros(len(self.names), np.float32)
        self.sums = np.zeros((len(self.names), values.shape[1]), np.float32)
        self.summaries: list[Summary] = []
        """Of the model's classes, less those that it learned from these very images."""
        for number, name in enumerate(self.names):
            rows, summary = by_label.get(name, np.arange(0)), known.get(name)
            self.of_row[rows], self.counts[number] = number, len(rows)
            for start in range(0, len(rows), CHUNK):
                self.sums[number] += scale(values[rows[start : start + CHUNK]]).sum(axis=0)
            if summary and not (len(rows) and _is_echo(summary, self.sums[number], len(rows))):
                self.counts[number] += summary.count
                self.sums[number] += summary.count * summary.mean
                self.summaries.append(summary)


def _is_echo(summary: Summary, total: Array, count: int) -> bool:
    """Whether a class's mean is nearer to that of these rows than other images would bring it."""
    mean = total / count
    spread = 1 - np.square(mean).mean()  # a scaled row's mean square is 1
    return bool(np.square(summary.mean - mean).mean() <= 0.6 * spread / count + 1e-9)


def _screen(values: Array, chosen: Array, scale: Transform, classes: _Classes) -> Array:
    """How much nearer each row is to another class's mean than to its own."""
    means = classes.sums / classes.counts[:, None]
    centre = means.mean(axis=0)
    axes = main_axes(means - centre, len(means) if len(means) <= 256 else _SCREEN_WIDTH)
    means, gaps = (means - centre) @ axes, []
    halves, growth = np.square(means).sum(axis=1) / 2, 1 + 1 / np.maximum(classes.counts - 1, 1)
    for part in np.split(chosen, range(CHUNK, len(chosen), CHUNK)):
        rows, own = scale(values[part]) @ axes - centre @ axes, classes.of_row[part]
        nearness = rows @ means.T
        nearness -= halves
        nearness[np.arange(len(own)), own] = -np.inf
        to_other = np.square(rows).sum(axis=1) - 2 * nearness.max(axis=1)
        gaps.append(growth[own] * np.square(rows - means[own]).sum(axis=1) - to_other)
    return np.concatenate(gaps)


def _examine(scaled: Array, rows: Array, fair: int, classes: _Classes, early: int) -> list[Doubt]:
    """The doubts among some rows, of which the first `fair` are a fair draw."""
    labels = classes.of_row[rows]
    leaders = np.empty(len(rows), int)
    reach = reaches(classes.sums / classes.counts[:, None])
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        leaders[members] = members[scenes(scaled[members], float(reach[label]))]
    leaders, scene_of, frames = np.unique(leaders, return_inverse=True, return_counts=True)
    middles, own = scaled[leaders], labels[leaders]
    # Each scene counts once, by its first frame.
    sums, counts = classes.sums.copy(), classes.counts.copy()
    later = np.flatnonzero(leaders[scene_of] != np.arange(len(rows)))
    np.subtract.at(sums, labels[later], scaled[later])
    np.subtract.at(counts, own, frames - 1)
    rivals, scores = _scores(middles, own, sums / counts[:, None], counts, classes.summaries, early)
    judged = classes.counts[own] - frames >= np.maximum(frames, FEWEST_PEERS)
    if not (drawn := judged & (leaders < fair)).any():
        return []
    # Among many classes, a right label more often gets little of the probability.
    limit = max(0.06 / len(counts) ** 0.5, 0.005)
    odds = np.where(judged, np.log(limit) - _log_probabilities(scores, drawn, len(counts)), 0)
    odds[scores[:, 0] >= scores[:, 1:].max(axis=1)] = 0
    return [
        Doubt(row, classes.names[rivals[scene]], float(odds[scene]))
        for row, scene in zip(rows.tolist(), scene_of.tolist(), strict=True)
        if odds[scene] > 0
    ]


def _scores(
    rows: Array, own: Array, means: Array, counts: Array, known: list[Summary], early: int
) -> tuple[Array, Array]:
    """Each row's best other class, and the scores of its own class and then of the best others."""
    _, local, sizes = np.unique(own, return_inverse=True, return_counts=True)
    summaries = [_whole(rows[local == number]) for number in range(len(sizes))]
    enough = np.cumsum([len(one.factors) for one in known]).searchsorted(_KNOWN_FACTORS) + 1
    noise = SharedNoise(summaries + known[:enough], early)
    whiten, centre = Whitener(noise), means.mean(axis=0)
    rows, means = whiten(rows - centre), whiten(means - centre)
    # Leaving a row out takes weight x offset' offset from the noise.
    offsets = rows - (sums_by(rows, local) / sizes[:, None]).astype(np.float32)[local]
    votes = np.array([one.votes for one in summaries])
    weights = (noise.share * votes / np.maximum(sizes - 1, 1))[local]
    gains = weights / np.maximum(1 - weights * _dots(offsets, offsets), 1e-3)
    lengths, kept = _dots(means, means), min(_RIVALS, len(means) - 1)
    rivals, distances = [], []
    for start in range(0, len(rows), 256):
        part = slice(start, start + 256)
        y, offset, mine = rows[part], offsets[part], own[part]
        gain, place = gains[part, None].astype(np.float32), (np.arange(len(y)), mine)
        found = _dots(y, y)[:, None] - 2 * y @ means.T + lengths
        found += gain * np.square(_dots(y, offset)[:, None] - offset @ means.T)
        peers = np.maximum(counts[mine] - 1, 1)
        to_own = found[place] * np.square(counts[mine] / peers) / (1 + 0.75 / peers)
        found /= 1 + 0.75 / counts  # as the bayes head allows for the error in a mean
        found[place] = np.inf
        rivals.append(found.argmin(axis=1))
        distances.append(np.column_stack([to_own, np.partition(found, kept - 1)[:, :kept]]))
    return np.concatenate(rivals), -np.log(np.maximum(np.concatenate(distances), 1e-3))


def _whole(rows: Array) -> Summary:
    """A summary that drops nothing: each row's offset from the mean is a factor."""
    mean = rows.mean(axis=0)
    return Summary(len(rows), mean, (rows - mean) / len(rows) ** 0.5, np.zeros_like(mean))


def _log_probabilities(scores: Array, drawn: Array, classes: int) -> Array:
    """Of the first column, at the sharpness that best explains labels of which a few are wrong."""
    gaps = scores - scores.max(axis=1, keepdims=True)
    logits = _SHARPNESSES[:, None, None] * gaps
    logs = logits[:, :, 0] - np.log(np.exp(np.maximum(logits, -30)).sum(axis=2))
    fits = np.logaddexp(np.log(1 - _WRONG_SHARE) + logs[:, drawn], np.log(_WRONG_SHARE / classes))
    prior = -np.square(np.log2(_SHARPNESSES / _USUAL_SHARPNESS))
    return np.asarray(logs[(prior + fits.sum(axis=1)).argmax()])


def _dots(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("nd,nd->n", first, second))
