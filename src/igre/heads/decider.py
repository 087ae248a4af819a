"""Building all that prediction needs from a generator."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from igre.generators.noise import experience
from igre.generators.protocol import Generator
from igre.generators.summary import Summary
from igre.heads.anchors import Anchors
from igre.heads.bayes import BayesHead
from igre.heads.replay import ReplayHead, ReplaySettings, train_head
from igre.heads.whitening import Whitener
from igre.types import Array, Progress

# Of `BayesHead`, for `base` and `small`. It fades with the smallest class, whose widening would
# otherwise outweigh the shortened distances, and draw other classes' images to it.
_STRETCH = 0.03


class Assessment(NamedTuple):
    """How some embeddings compare with the classes."""

    scores: Array
    best: Array
    """The row of each one's best class."""
    distances: Array
    """To the best class."""
    margins: Array | None


@dataclass(frozen=True)
class Decider:
    """A head and anchors, with the name of each of their rows."""

    labels: list[str]
    head: BayesHead | ReplayHead
    anchors: Anchors

    def assess(self, embeddings: Array, classes: Array | None = None) -> Assessment:
        """Compare scaled embeddings with all classes, or with those at these ascending rows."""
        if isinstance(self.head, BayesHead):
            scores, margins = self.head.assess(embeddings, classes)
        else:
            scores, margins = self.head.scores(embeddings, classes), None
        best = scores.argmax(axis=1) if classes is None else classes[scores.argmax(axis=1)]
        return Assessment(scores, best, self.anchors.distances(embeddings, best), margins)


def from_likelihood(
    summaries: Mapping[str, Summary], scenes: Mapping[str, float], early: int, whiten: Whitener
) -> Decider:
    """The `bayes` head for these classes."""
    each = list(summaries.values())
    anchors = Anchors(
        np.stack([one.mean for one in each]), [scenes[x] for x in summaries], early, each
    )
    stretch = _STRETCH * min(experience([one]) for one in each) if early else 0
    return Decider(list(summaries), BayesHead(each, whiten, stretch), anchors)


def from_replay(
    kind: str,
    generator: Generator,
    scenes: Mapping[str, float],
    early: int,
    settings: ReplaySettings,
    rng: np.random.Generator,
    progress: Progress,
) -> Decider:
    """A head of the given kind, trained on generated embeddings of every class."""
    labels = generator.labels
    samples = np.stack([generator.sample(label, settings.head_replay, rng) for label in labels])
    samples = samples.astype(np.float32, copy=False)
    anchors = Anchors(samples.mean(axis=1), [scenes[label] for label in labels], early)
    return Decider(labels, train_head(kind, samples, settings, rng, progress), anchors)
