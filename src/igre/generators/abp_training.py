"""Alternating back-propagation (section 3.3): the inner loops of Algorithm 1."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from igre.errors import DivergenceError
from igre.generators.abp_settings import AbpSettings
from igre.generators.langevin import Layer, Posterior, generate
from igre.types import Array, Arrays, Progress

# Latents have a standard normal prior, and embeddings are standardised.
_RUNAWAY = 1e3


@dataclass(frozen=True)
class TrainingSet:
    """The real and the replayed embeddings of one lesson."""

    targets: Array
    classes: Array
    """The index of each target's class."""
    latents: Array
    """Where each target's chain starts."""
    attributes: Array | None
    """rho for each class; None stands for one-hot vectors."""


def train(
    weights: Arrays,
    data: TrainingSet,
    epochs: int,
    settings: AbpSettings,
    device: str,
    seed: int,
    progress: Progress,
) -> Arrays:
    """The trained weights."""
    rng = torch.Generator(device).manual_seed(seed)
    theta = {
        key: torch.tensor(value, device=device, requires_grad=True)
        for key, value in weights.items()
    }
    targets, classes = (torch.as_tensor(a, device=device) for a in (data.targets, data.classes))
    latents = torch.tensor(data.latents, device=device)
    attributes = None if data.attributes is None else torch.tensor(data.attributes, device=device)
    batches = math.ceil(len(targets) / settings.batch_size)
    epochs *= math.ceil(settings.min_batches / batches)
    optimiser = torch.optim.Adam(theta.values(), settings.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda update: rate_factor(settings.schedule, update / (epochs * batches))
    )
    for epoch in range(epochs):
        order = torch.randperm(len(targets), generator=rng, device=device)
        for batch, rows in enumerate(order.tensor_split(batches)):
            layers, embeddings = _layers(theta, classes[rows], attributes), targets[rows]
            with torch.no_grad():  # eq. 3.19, from where this embedding's chain last stopped
                posterior, start = Posterior(layers, embeddings, settings.sigma), latents[rows]
                step_size = settings.step_size or posterior.stable_step(start, rng)
                inferred = posterior.chain(start, settings.langevin_steps, step_size, rng)
                latents[rows] = inferred
            loss = reconstruction_loss(layers, inferred, embeddings, settings.sigma)
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()  # eq. 3.18
            schedule.step()
            progress("Training the generator", epoch * batches + batch + 1, epochs * batches)
        recentre(theta, latents, classes, attributes)
        error = loss.detach() * settings.sigma**2 / targets.shape[1]
        if not (latents.abs().max() < _RUNAWAY and error < _RUNAWAY):
            raise DivergenceError(
                f"Training diverged in epoch {epoch + 1}, so the model is unchanged. "
                + (
                    f"The Langevin step {settings.step_size} is too large for sigma "
                    f"{settings.sigma}: let igre choose it, with --set step_size=auto."
                    if settings.step_size
                    else "Lower the learning rate, as in --set learning_rate=0.0005."
                )
            )
    return {key: value.detach().cpu().numpy() for key, value in theta.items()}


def reconstruction_loss(
    layers: list[Layer], latents: Tensor, embeddings: Tensor, sigma: float
) -> Tensor:
    """The loss whose negative gradient in the weights is eq. 3.17."""
    squared = torch.nn.functional.mse_loss(generate(layers, latents), embeddings, reduction="sum")
    return squared / (2 * sigma**2 * len(embeddings))


@torch.no_grad()
def recentre(
    theta: dict[str, Tensor], latents: Tensor, classes: Tensor, attributes: Tensor | None
) -> None:
    """Move each class's mean latent into its class vector.

    Every G(z, rho) stays as it is while the prior term of eq. 3.8 rises. Gradient steps make the
    same move, but take a hundred epochs over it, and until then samples miss their class's mean.
    """
    table = theta["condition"]
    sums = latents.new_zeros(len(table if attributes is None else attributes), latents.shape[1] + 1)
    sums.index_add_(0, classes, torch.nn.functional.pad(latents, (0, 1), value=1))
    means = sums[:, :-1] / sums[:, -1:].clamp(min=1)
    moves = means
    if attributes is not None:  # as much of the means as the attributes can express
        present = (attributes * (sums[:, -1:] > 0)).cpu()
        moves = torch.linalg.pinv(present, rtol=0.01).to(means.device) @ means
        means = attributes @ moves
    table += moves @ theta["weight0"].T
    latents -= means[classes]


def rate_factor(schedule: str, done: float) -> float:
    """The share of the learning rate in use when the share `done` of a lesson is over."""
    if schedule == "cosine":
        return (1 + math.cos(math.pi * done)) / 2
    if schedule == "steps":
        return 1.0 if done < 0.2 else 0.6 if done < 0.6 else 0.4
    return 1.0


def _layers(theta: dict[str, Tensor], classes: Tensor, attributes: Tensor | None) -> list[Layer]:
    condition = theta["condition"]
    table = condition if attributes is None else attributes @ condition
    # Unlike plain indexing, a table look-up sums its gradient in a fixed order.
    offsets = torch.nn.functional.embedding(classes, table)
    layers = [(theta[f"weight{i}"], theta[f"bias{i}"]) for i in range(len(theta) // 2)]
    return [(layers[0][0], layers[0][1] + offsets), *layers[1:]]
