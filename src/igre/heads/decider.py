"""Building all that prediction needs from a generator."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from igre.generators.protocol import Generator, Separable
from igre.heads.bayes import BayesHead
from igre.heads.confidence import Anchors
from igre.heads.replay import ReplayHead, ReplaySettings, train_head
from igre.types import Array, Progress


@dataclass(frozen=True)
class Decider:
    """A head and anchors, with the name of each of their rows."""

    labels: list[str]
    head: BayesHead | ReplayHead
    anchors: Anchors


def from_likelihood(generator: Separable, covariance: Array) -> Decider:
    """The `bayes` head for the generator's classes, with the shared noise `covariance`."""
    summaries = list(generator.summaries.values())
    means = np.stack([one.mean for one in summaries])
    anchors = Anchors(means, [one.count for one in summaries], summaries)
    return Decider(generator.labels, BayesHead(summaries, covariance), anchors)


def from_replay(
    kind: str,
    generator: Generator,
    counts: Mapping[str, int],
    settings: ReplaySettings,
    rng: np.random.Generator,
    progress: Progress,
) -> Decider:
    """A head of the given kind, trained on generated embeddings of every class."""
    labels = generator.labels
    samples = np.stack([generator.sample(label, settings.head_replay, rng) for label in labels])
    samples = samples.astype(np.float32, copy=False)
    anchors = Anchors(samples.mean(axis=1), [counts[label] for label in labels])
    return Decider(labels, train_head(kind, samples, settings, rng, progress), anchors)
