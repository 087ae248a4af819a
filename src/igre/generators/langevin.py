"""Inferring z by Langevin dynamics (eq. 3.19), with the gradient of eq. 3.8 written out.

Nothing here reads a value back from the device.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, linear

from igre.generators.abp_settings import LEAK

Layer = tuple[Tensor, Tensor]
"""A weight of shape (outputs, inputs), and a bias."""

_PROBES, _POWER_STEPS = 32, 6


def generate(layers: Sequence[Layer], latents: Tensor) -> Tensor:
    """G(z, rho). The class enters as the first layer's bias, which has a row for each z."""
    for weight, bias in layers[:-1]:
        latents = leaky_relu(linear(latents, weight) + bias, LEAK)
    return linear(latents, layers[-1][0]) + layers[-1][1]


class Posterior:
    """p(z | x, rho) for a batch of embeddings x, under a generator that is held fixed.

    With h the input of the last layer (W, b), the gradient of |x - W h - b|^2 / 2 in h is
    W'W h - W'(x - b). Both products are constant during a chain, so that its steps never touch
    the embedding's full width.
    """

    def __init__(self, layers: Sequence[Layer], embeddings: Tensor, sigma: float) -> None:
        *self.hidden, (weight, bias) = layers
        self.gram = weight.T @ weight / sigma**2
        self.pull = (embeddings - bias) @ weight / sigma**2

    def gradient(self, latents: Tensor) -> Tensor:
        """The gradient in z of log p(x, z | rho), eq. 3.8."""
        last, slopes = self._forward(latents)
        return self._backward(torch.addmm(self.pull, last, self.gram, alpha=-1), slopes) - latents

    def stable_step(self, latents: Tensor, rng: torch.Generator) -> Tensor:
        """A step size s with s^2 / 2 times the largest curvature at 1; instability starts at 2.

        The curvature is J'J / sigma^2 + I for the Jacobian J of G in z. Its largest eigenvalue
        is found by power iteration, at some of the latents.
        """
        slopes = [slope[:_PROBES] for slope in self._forward(latents)[1]]
        vectors = torch.empty_like(latents[:_PROBES]).normal_(generator=rng)
        for _ in range(_POWER_STEPS):
            pushed = vectors = vectors / vectors.norm(dim=1, keepdim=True)
            for (weight, _), slope in zip(self.hidden, slopes, strict=True):
                pushed = linear(pushed, weight) * slope
            vectors = self._backward(pushed @ self.gram, slopes) + vectors
        return torch.sqrt(2 / torch.linalg.vector_norm(vectors, dim=1).max())

    def chain(
        self, latents: Tensor, steps: int, step_size: Tensor | float, rng: torch.Generator
    ) -> Tensor:
        """The latents after `steps` steps of eq. 3.19."""
        for _ in range(steps):
            noise = torch.empty_like(latents).normal_(generator=rng)
            latents = latents + step_size**2 / 2 * self.gradient(latents) + step_size * noise
        return latents

    def _forward(self, values: Tensor) -> tuple[Tensor, list[Tensor]]:
        slopes = []
        for weight, bias in self.hidden:
            values = torch.addmm(bias, values, weight.T)
            slopes.append(values.sign().clamp_(min=LEAK))
            values *= slopes[-1]
        return values, slopes

    def _backward(self, gradient: Tensor, slopes: list[Tensor]) -> Tensor:
        for (weight, _), slope in zip(reversed(self.hidden), reversed(slopes), strict=True):
            gradient = gradient.mul_(slope) @ weight
        return gradient
