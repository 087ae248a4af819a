"""A model's answer for one input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from igre.learning.learner import Learner
from igre.types import Array


@dataclass(frozen=True)
class Prediction:
    """The best class for an input or, if the input could not be read, `error`."""

    input: str
    label: str | None = None
    """Always the best class, even when `known` is false."""
    confidence: float = 0.0
    """The calibrated probability of `label`, given that the input is of some known class."""
    known: bool = False
    """False when the input resembles no class."""
    novelty: float = 0.0
    """How many deviations further from `label` the input is than held-out images were."""
    top: list[tuple[str, float]] = field(default_factory=list)
    """The best classes with their probabilities, best first."""
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The prediction as JSON."""
        if self.error is not None:
            return {"input": self.input, "error": self.error}
        return {
            "input": self.input,
            "label": self.label,
            "confidence": self.confidence,
            "known": self.known,
            "novelty": self.novelty,
            "top": [{"label": label, "score": score} for label, score in self.top],
        }


def predictions(
    learner: Learner, embeddings: Array, inputs: Sequence[str], top: int, limit: float
) -> Iterator[Prediction]:
    """A prediction for each embedding. It is known if its novelty is at most `limit`."""
    labels, names = learner.decider().labels, iter(inputs)
    top = min(top, len(labels))
    for probabilities, novelties in learner.judge(embeddings):
        best = np.argpartition(-probabilities, top - 1, axis=1)[:, :top]
        scores = np.take_along_axis(probabilities, best, axis=1)
        for rows, row_scores, novelty in zip(
            best.tolist(), scores.tolist(), novelties.tolist(), strict=True
        ):
            ranked = sorted(
                zip(rows, row_scores, strict=True), key=lambda pair: (-pair[1], pair[0])
            )
            pairs = [(labels[row], score) for row, score in ranked]
            yield Prediction(next(names), *pairs[0], novelty <= limit, novelty, pairs)
