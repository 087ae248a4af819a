"""Small pieces for the baselines that learn by gradient descent."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

_BATCH, _LEAST_UPDATES = 256, 100


def weights(inputs: int, outputs: int, rng: np.random.Generator, gain: float = 1) -> Tensor:
    """A layer as one matrix of shape (inputs + 1, outputs), whose last row is the bias."""
    values = rng.standard_normal((inputs + 1, outputs), np.float32) * gain / inputs**0.5
    return torch.tensor(values, requires_grad=True)


def apply(layer: Tensor, inputs: Tensor) -> Tensor:
    """The layer's outputs."""
    return torch.addmm(layer[-1], inputs, layer[:-1])


def grown(layer: Tensor, outputs: int) -> Tensor:
    """The layer with zeros for its new outputs."""
    return torch.nn.functional.pad(layer.detach(), (0, outputs - layer.shape[1])).requires_grad_()


def batches(count: int, epochs: int, rng: np.random.Generator) -> list[Tensor]:
    """The rows of every batch of a task. A small task gets more epochs."""
    each = math.ceil(count / _BATCH)
    epochs = max(epochs, math.ceil(_LEAST_UPDATES / each))
    orders: Iterator[Tensor] = (torch.from_numpy(rng.permutation(count)) for _ in range(epochs))
    return [rows for order in orders for rows in order.tensor_split(each)]


class Descent:
    """Adam with a cosine schedule over a known number of steps."""

    def __init__(
        self, parameters: Sequence[Tensor], rate: float, steps: int, momentum: float = 0.9
    ):
        self.parameters = list(parameters)
        self.optimiser = torch.optim.Adam(parameters, rate, (momentum, 0.999), fused=True)
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimiser, steps)

    def step(self, loss: Tensor) -> None:
        """Take one step down `loss`."""
        self.optimiser.zero_grad()
        torch.autograd.backward(loss, inputs=self.parameters)
        self.optimiser.step()
        self.schedule.step()


def minimise(
    loss: Callable[[Tensor], Tensor], parameters: Sequence[Tensor], rate: float, plan: list[Tensor]
) -> None:
    """Minimise a loss of the rows of a batch, over the batches in `plan`."""
    descent = Descent(parameters, rate, len(plan))
    for rows in plan:
        descent.step(loss(rows))
