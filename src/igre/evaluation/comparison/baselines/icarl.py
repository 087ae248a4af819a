"""iCaRL on embeddings: herded exemplars, distillation, and the nearest mean of exemplars."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize, one_hot

from igre.evaluation.comparison.baselines.base import Baseline
from igre.evaluation.comparison.baselines.descent import apply, batches, grown, minimise, weights
from igre.types import Array


class Icarl(Baseline):
    """The representation that it learns is one hidden layer on top of the embeddings."""

    @dataclass(frozen=True)
    class Settings:
        exemplars: int = 20
        width: int = 512
        epochs: int = 10
        learning_rate: float = 0.01

    def start(self, embeddings: Array) -> None:
        self.centre = torch.from_numpy(embeddings.mean(axis=0))
        self.body = weights(embeddings.shape[1], self.settings.width, self.rng)
        self.head = torch.zeros(self.settings.width + 1, 0)
        self.exemplars: list[Tensor] = []

    def fit(self, embeddings: Array, labels: Array, new: range) -> None:
        inputs = torch.cat([torch.from_numpy(embeddings), *self.exemplars])
        targets = torch.zeros(len(inputs), self.classes)
        targets[: len(labels)] = one_hot(torch.from_numpy(labels))
        with torch.no_grad():  # distillation: the old outputs are to stay as they are
            targets[:, : new.start] = apply(self.head, self._features(inputs)).sigmoid()
        self.head = grown(self.head, self.classes)

        def loss(rows: Tensor) -> Tensor:
            logits = apply(self.head, self._features(inputs[rows]))
            return binary_cross_entropy_with_logits(logits, targets[rows], reduction="sum") / len(
                rows
            )

        plan = batches(len(inputs), self.settings.epochs, self.rng)
        minimise(loss, [self.body, self.head], self.settings.learning_rate, plan)
        for label in new:
            own = torch.from_numpy(embeddings[labels == label])
            self.exemplars.append(own[herd(self._directions(own).numpy(), self.settings.exemplars)])

    def scores(self, embeddings: Array) -> Array:
        means = normalize(
            torch.stack([self._directions(own).mean(dim=0) for own in self.exemplars])
        )
        return np.asarray((self._directions(torch.from_numpy(embeddings)) @ means.T).numpy())

    def stored(self) -> list[Any]:
        return [self.body, self.head, *self.exemplars]

    def _features(self, inputs: Tensor) -> Tensor:
        return apply(self.body, inputs - self.centre).relu()

    def _directions(self, inputs: Tensor) -> Tensor:
        return normalize(self._features(inputs).detach())


def herd(features: Array, count: int) -> list[int]:
    """Rows chosen one by one, each bringing the mean of the chosen closest to that of all."""
    offsets = features - features.mean(axis=0)
    chosen: list[int] = []
    for _ in range(min(count, len(features))):
        errors = np.square(offsets + offsets[chosen].sum(axis=0)).sum(axis=1)
        errors[chosen] = np.inf
        chosen.append(int(errors.argmin()))
    return chosen
