"""Tuning the last blocks of a built-in backbone, with low-rank changes and a cosine head."""

import math
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, normalize

from igre.backbones.adaptation import DOWN, UP
from igre.backbones.torch.network import Network
from igre.errors import DivergenceError
from igre.types import Array, Arrays, Progress

_LAYERS = ("attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2")


@dataclass(frozen=True)
class TuningSettings:
    """How the backbone is tuned."""

    blocks: int = 6
    rank: int = 16
    epochs: int = 5
    batch_size: int = 16
    learning_rate: float = 5e-4
    scale: float = 16
    """What the head multiplies its cosines by."""


def tune(
    network: Network,
    pixels: Iterable[Array],
    classes: Array,
    means: Array,
    device: str,
    settings: TuningSettings,
    seed: int,
    progress: Progress,
) -> Arrays:
    """The changes that part these pictures' classes better. It uses up the network.

    `classes` (n,) gives each picture's row in `means` (classes, d), at which the head starts. The
    head sees the class token alone, which serves later classes better than the whole embedding.
    """
    rng = torch.Generator().manual_seed(seed)
    halves = _Halves(network, settings, rng, torch.device(device))
    tokens = _frozen_half(halves, pixels, len(classes), settings.batch_size, progress)
    targets = torch.as_tensor(classes, dtype=torch.long)
    means = means[:, : tokens.shape[2]]
    head = nn.Parameter(normalize(torch.as_tensor(means, dtype=torch.float32, device=device)))
    trained = [head, *(one for one in halves.parameters() if one.requires_grad)]
    optimiser = torch.optim.AdamW(trained, settings.learning_rate)
    steps = settings.epochs * math.ceil(len(classes) / settings.batch_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, settings.learning_rate, steps)
    orders = (torch.randperm(len(classes), generator=rng) for _ in range(settings.epochs))
    batches = (rows for order in orders for rows in torch.split(order, settings.batch_size))
    progress("Adapting the backbone", 0, steps)
    for step, rows in enumerate(batches, 1):
        embeddings = halves.tuned(tokens[rows].to(device).float())
        scores = settings.scale * linear(normalize(embeddings), normalize(head))
        optimiser.zero_grad()
        cross_entropy(scores, targets[rows].to(device)).backward()  # type: ignore[no-untyped-call]
        if not nn.utils.clip_grad_norm_(trained, 1).isfinite():
            raise DivergenceError("Adapting diverged, so nothing was taught. Leave --adapt out.")
        optimiser.step()
        schedule.step()
        progress("Adapting the backbone", step, steps)
    return halves.changes()


def _frozen_half(
    halves: "_Halves", pixels: Iterable[Array], count: int, batch_size: int, progress: Progress
) -> Tensor:
    """`halves.frozen` of every picture, in the computer's memory, which a GPU has less of."""
    each, kept = iter(pixels), torch.empty(0)
    for start in range(0, count, batch_size):
        batch = torch.from_numpy(np.stack(list(islice(each, batch_size))))
        with torch.no_grad():
            found = halves.frozen(batch.to(halves.device))
        kept = kept if start else torch.empty(count, *found.shape[1:], dtype=torch.float16)
        kept[start : start + batch_size] = found.cpu()
        progress("Preparing to adapt", start + len(batch), count)
    return kept


class _LowRank(nn.Module):
    """A frozen layer with a trained change, which starts at zero."""

    def __init__(self, layer: nn.Linear, rank: int, rng: torch.Generator) -> None:
        super().__init__()
        self.layer = layer
        down = torch.randn(rank, layer.in_features, generator=rng) / (3 * layer.in_features) ** 0.5
        self.down, self.up = nn.Parameter(down), nn.Parameter(torch.zeros(layer.out_features, rank))

    def forward(self, tokens: Tensor) -> Tensor:
        rows = tokens.flatten(0, 1)
        changed = torch.addmm(self.layer(rows), linear(rows, self.down), self.up.T)
        return changed.unflatten(0, tokens.shape[:2])  # type: ignore[no-any-return,no-untyped-call]


class _Halves(nn.Module):
    """A network, cut between the blocks that stay as they are and those that are tuned."""

    def __init__(
        self, network: Network, settings: TuningSettings, rng: torch.Generator, device: torch.device
    ) -> None:
        super().__init__()
        self.network, self.device, self.is_short = network, device, prefers_bfloat16(device)
        self.cut = len(network.body.blocks) - settings.blocks
        self.layers: dict[str, _LowRank] = {}
        for index, outer in enumerate(network.body.blocks):
            block: Any = getattr(outer, "block", outer)  # the last one is wrapped
            if self.is_short and device.type == "cpu":  # where the fused one is the slower
                block.attn.fused_attn = False
            for name in _LAYERS if index >= self.cut else ():
                layer = _LowRank(block.get_submodule(name), settings.rank, rng)
                block.set_submodule(name, layer)
                self.layers[f"blocks.{index}.{name}"] = layer
        self.to(device)

    def frozen(self, pixels: Tensor) -> Tensor:
        """The tokens at the cut."""
        body = self.network.body
        tokens = body._pos_embed(body.patch_embed(self.network.normalised(pixels)))
        return self._through(tokens, range(self.cut))

    def tuned(self, tokens: Tensor) -> Tensor:
        """The class tokens, from what `frozen` gave."""
        body = self.network.body
        found: Tensor = body.norm(self._through(tokens, range(self.cut, len(body.blocks)))[:, 0])
        return found

    def changes(self) -> Arrays:
        """What has been learned, in float16."""
        return {
            name + half: values.detach().half().cpu().numpy()
            for name, layer in self.layers.items()
            for half, values in ((UP, layer.up), (DOWN, layer.down))
        }

    def _through(self, tokens: Tensor, blocks: range) -> Tensor:
        with self._precision():
            for index in blocks:
                tokens = self.network.body.blocks[index](tokens)
        return tokens

    def _precision(self) -> AbstractContextManager[Any]:
        kind = self.device.type if self.is_short else "cpu"
        return torch.autocast(kind, torch.bfloat16, enabled=self.is_short)


def prefers_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies much faster in bfloat16. One that emulates it is far slower."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and 1.5 * _seconds(torch.bfloat16) < _seconds(torch.float32)


def _seconds(dtype: torch.dtype) -> float:
    matrix, times = torch.ones(384, 384, dtype=dtype), []
    for _ in range(8):
        start = time.perf_counter()
        linear(matrix, matrix)
        times.append(time.perf_counter() - start)
    return min(times)
