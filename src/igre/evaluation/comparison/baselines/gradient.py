"""A linear head that is trained on real embeddings: the two bounds, and EWC."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot, pad

from igre.evaluation.comparison.baselines.base import Baseline
from igre.evaluation.comparison.baselines.descent import apply, batches, grown, minimise
from igre.types import Array


class Finetune(Baseline):
    """The lower bound: it goes on training on each new task, and does nothing to remember."""

    @dataclass(frozen=True)
    class Settings:
        epochs: int = 10
        learning_rate: float = 0.001

    def start(self, embeddings: Array) -> None:
        self.head = torch.zeros(embeddings.shape[1] + 1, 0)

    def fit(self, embeddings: Array, labels: Array, new: range) -> None:
        inputs, targets = torch.from_numpy(embeddings), torch.from_numpy(labels)
        self.head = grown(self.head, self.classes)
        minimise(
            lambda rows: (
                cross_entropy(apply(self.head, inputs[rows]), targets[rows]) + self.penalty()
            ),
            [self.head],
            self.settings.learning_rate,
            batches(len(inputs), self.settings.epochs, self.rng),
        )

    def penalty(self) -> Tensor | float:
        """What is added to the cross-entropy."""
        return 0.0

    def scores(self, embeddings: Array) -> Array:
        return np.asarray(apply(self.head.detach(), torch.from_numpy(embeddings)).numpy())

    def stored(self) -> list[Any]:
        return [self.head]


class Joint(Finetune):
    """The upper bound for a linear head: it keeps every embedding, and starts anew each task."""

    @dataclass(frozen=True)
    class Settings:
        epochs: int = 15
        learning_rate: float = 0.003

    def start(self, embeddings: Array) -> None:
        self.embeddings, self.labels = embeddings[:0], np.zeros(0, np.int64)

    def fit(self, embeddings: Array, labels: Array, new: range) -> None:
        self.embeddings = np.concatenate([self.embeddings, embeddings])
        self.labels = np.concatenate([self.labels, labels])
        self.centre = self.embeddings.mean(axis=0)
        super().start(embeddings)
        super().fit(self.embeddings - self.centre, self.labels, new)

    def scores(self, embeddings: Array) -> Array:
        return super().scores(embeddings - self.centre)

    def stored(self) -> list[Any]:
        return [self.head, self.embeddings, self.labels]


class Ewc(Finetune):
    """Elastic weight consolidation: its Fisher information ties a weight to its last value."""

    @dataclass(frozen=True)
    class Settings:
        epochs: int = 10
        learning_rate: float = 0.0001
        strength: float = 10_000.0

    def start(self, embeddings: Array) -> None:
        super().start(embeddings)
        self.fisher = self.anchor = self.head

    def fit(self, embeddings: Array, labels: Array, new: range) -> None:
        super().fit(embeddings, labels, new)
        inputs, self.anchor = torch.from_numpy(embeddings), self.head.detach()
        # The gradient for one image is its input times (probabilities - one-hot label).
        errors = apply(self.anchor, inputs).softmax(dim=1) - one_hot(torch.from_numpy(labels))
        fisher = pad(inputs, (0, 1), value=1).square().T @ errors.square() / len(inputs)
        self.fisher = pad(self.fisher, (0, len(new))) + fisher

    def penalty(self) -> Tensor:
        moved = self.head[:, : self.anchor.shape[1]] - self.anchor
        return float(self.settings.strength) / 2 * (self.fisher * moved.square()).sum()

    def stored(self) -> list[Any]:
        return [self.head, self.fisher]
