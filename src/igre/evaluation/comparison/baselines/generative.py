"""Conditional feature replay by a VAE or a GAN, as generators for igre's linear head."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, leaky_relu, mse_loss, softplus

from igre.evaluation.comparison.baselines.descent import Descent, apply, batches, minimise, weights
from igre.generators.abp_settings import LEAK
from igre.types import Array, Arrays, Progress

_LATENT, _WIDTH, _REPLAY = 128, 256, 300  # the same as abp-thesis


class _ReplayNetwork(ABC):
    """A decoder from z and a class to an embedding, and a second network that helps to train it."""

    def __init__(self, settings: Any, seed: int) -> None:
        self.settings = settings
        self.labels: list[str] = []
        self.tensors: dict[str, Tensor] = {}

    def learn(
        self, lesson: Mapping[str, Array], rng: np.random.Generator, progress: Progress
    ) -> None:
        """Train on the lesson together with samples of the old classes."""
        data = {label: self.sample(label, _REPLAY, rng) for label in self.labels} | dict(lesson)
        values = np.concatenate(list(data.values()))
        own, width = self.tensors, values.shape[1]
        if not own:
            own["centre"] = torch.from_numpy(values.mean(axis=0))
            own["spread"] = torch.tensor([max(float(values.var(axis=0).mean()) ** 0.5, 0.25)])
            own["decoder0"] = weights(_LATENT, _WIDTH, rng)
            own["decoder1"] = weights(_WIDTH, width, rng, 0.1)
            own["helper0"] = weights(width, _WIDTH, rng)
            own["helper1"] = weights(_WIDTH, 2 * _LATENT, rng, 0.1)
            own["decoder_classes"] = own["helper_classes"] = torch.zeros(0, _WIDTH)
        for key, gain in (("decoder_classes", 1), ("helper_classes", 0.1)):
            rows = gain * _normal(len(data) - len(self.labels), _WIDTH, rng)
            own[key] = torch.cat([own[key].detach(), rows]).requires_grad_()
        self.labels = list(data)
        inputs = (torch.from_numpy(values) - own["centre"]) / own["spread"]
        classes = torch.from_numpy(np.arange(len(data)).repeat(list(map(len, data.values()))))
        self.train(inputs, classes, batches(len(inputs), self.settings.epochs, rng), rng)

    @abstractmethod
    def train(
        self, inputs: Tensor, classes: Tensor, plan: list[Tensor], rng: np.random.Generator
    ) -> None:
        """Update both networks over the batches in `plan`."""

    def sample(self, label: str, count: int, rng: np.random.Generator) -> Array:
        """Generated embeddings of shape (count, d)."""
        decoded = self.decode(
            _normal(count, _LATENT, rng), torch.full((count,), self.labels.index(label))
        )
        return np.asarray(
            (decoded * self.tensors["spread"] + self.tensors["centre"]).detach().numpy()
        )

    def decode(self, latents: Tensor, classes: Tensor) -> Tensor:
        """The standardised embeddings for these latents and classes."""
        own = self.tensors
        hidden = apply(own["decoder0"], latents) + embedding(classes, own["decoder_classes"])
        return apply(own["decoder1"], leaky_relu(hidden, LEAK))

    def part(self, prefix: str) -> list[Tensor]:
        """The parameters of the "decoder" or the "helper"."""
        return [
            value.requires_grad_() for key, value in self.tensors.items() if key.startswith(prefix)
        ]

    def state(self) -> Arrays:
        """Both networks."""
        return {key: value.detach().numpy() for key, value in self.tensors.items()}

    def restore(self, labels: Sequence[str], state: Arrays) -> None:
        """Take on a `state`."""
        self.labels = list(labels)
        self.tensors = {key: torch.tensor(value) for key, value in state.items()}


class Vae(_ReplayNetwork):
    """A conditional variational autoencoder. The helper is its encoder."""

    @dataclass(frozen=True)
    class Settings:
        epochs: int = 3
        learning_rate: float = 0.002
        sigma: float = 0.6

    def train(
        self, inputs: Tensor, classes: Tensor, plan: list[Tensor], rng: np.random.Generator
    ) -> None:
        own = self.tensors

        def negative_elbo(rows: Tensor) -> Tensor:
            real, labels = inputs[rows], classes[rows]
            hidden = apply(own["helper0"], real) + embedding(labels, own["helper_classes"])
            mean, log_variance = apply(own["helper1"], leaky_relu(hidden, LEAK)).chunk(2, dim=1)
            latents = mean + (log_variance / 2).exp() * _normal(len(rows), _LATENT, rng)
            error = mse_loss(self.decode(latents, labels), real, reduction="sum")
            divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum()
            return (error / float(self.settings.sigma) ** 2 + divergence) / (2 * len(rows))

        both = self.part("decoder") + self.part("helper")
        minimise(negative_elbo, both, self.settings.learning_rate, plan)


class Gan(_ReplayNetwork):
    """A conditional GAN. The helper is a projection discriminator."""

    @dataclass(frozen=True)
    class Settings:
        epochs: int = 3
        learning_rate: float = 0.002
        anchoring: float = 100.0
        """The weight of a squared error that ties generated embeddings to their class's mean."""

    def train(
        self, inputs: Tensor, classes: Tensor, plan: list[Tensor], rng: np.random.Generator
    ) -> None:
        own, rate = self.tensors, self.settings.learning_rate
        forger, critic = (
            Descent(self.part(x), rate, len(plan), 0.5) for x in ("decoder", "helper")
        )
        means = torch.stack(
            [inputs[classes == label].mean(dim=0) for label in range(len(self.labels))]
        )

        def realness(values: Tensor, labels: Tensor) -> Tensor:
            hidden = leaky_relu(apply(own["helper0"], values), LEAK)
            projection = (hidden * embedding(labels, own["helper_classes"])).sum(dim=1)
            return apply(own["helper1"], hidden).mean(dim=1) + projection

        for rows in plan:
            labels = classes[rows]
            fake = self.decode(_normal(len(rows), _LATENT, rng), labels)
            real_loss = softplus(-realness(inputs[rows], labels))
            critic.step((real_loss + softplus(realness(fake.detach(), labels))).mean())
            # For two independent draws, this product estimates the squared error of their mean.
            other = self.decode(_normal(len(rows), _LATENT, rng), labels)
            drift = ((fake - means[labels]) * (other - means[labels])).mean()
            forger.step(softplus(-realness(fake, labels)).mean() + self.settings.anchoring * drift)


def _normal(rows: int, columns: int, rng: np.random.Generator) -> Tensor:
    return torch.from_numpy(rng.standard_normal((rows, columns), np.float32))
