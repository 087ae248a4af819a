"""Tuning the last blocks of a built-in backbone, with low-rank changes and a cosine head.

Each picture is seen turned and mirrored, and every such view of a class is a class of its own.
That makes many classes of a few, so that what is learned also serves the classes that come later.
"""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, cross_entropy, grid_sample, linear, normalize

from igre.backbones.adaptation import DOWN, UP
from igre.backbones.torch.network import Network
from igre.errors import DivergenceError
from igre.types import Array, Arrays, Progress

_LAYERS = ("attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2")
_ALL_VIEWS = 8  # four turns, each also mirrored
_AT_ONCE = 8  # whole pictures, which then stay in the processor's cache


@dataclass(frozen=True)
class TuningSettings:
    """How the backbone is tuned."""

    blocks: int = 6
    rank: int = 16
    epochs: int = 5
    batch_size: int = 32
    learning_rate: float = 3e-3
    many_classes: int = 30
    """With fewer, the rate falls in proportion, or the backbone would see nothing but them."""
    scale: float = 32
    """What the head multiplies its cosines by."""
    most_views: int = 2560
    """Of all pictures together, which bounds the time and the memory."""
    patches: int = 64
    """The random patches of a view that a step sees. Few make it quick, and hard to memorise."""
    jitter: float = 0.12
    """The most that a view is stretched, sheared or shifted by."""


def tune(
    network: Network,
    pixels: Iterable[Array],
    classes: Array,
    device: str,
    settings: TuningSettings,
    seed: int,
    progress: Progress,
) -> Arrays:
    """The changes that part these pictures' classes (n,) better. It uses up the network.

    The head sees the class token alone, which serves later classes better than the whole embedding.
    """
    rng, kinds = torch.Generator().manual_seed(seed), int(classes.max()) + 1
    views = min(max(settings.most_views // len(classes), 1), _ALL_VIEWS)
    halves = _Halves(network, settings, rng, torch.device(device))
    pictures = (_view(one, view, settings.jitter, rng) for one in pixels for view in range(views))
    tokens = _frozen_half(halves, pictures, views * len(classes), progress)
    targets = (views * torch.as_tensor(classes)[:, None] + torch.arange(views)).ravel().to(device)
    columns = torch.arange(kinds * views, device=device)

    def embedded(rows: Tensor) -> Tensor:
        chosen = _some_patches(tokens[rows], settings.patches, rng)
        return normalize(halves.tuned(chosen.to(device).float()).float())

    with torch.no_grad():
        in_order = torch.split(torch.arange(len(tokens)), settings.batch_size)
        first = torch.cat(list(map(embedded, in_order)))
        sums = first.new_zeros(len(columns), first.shape[1]).index_add(0, targets, first)
    head = nn.Parameter(normalize(sums))
    trained = [head, *(one for one in halves.parameters() if one.requires_grad)]
    rate = settings.learning_rate * min(kinds / settings.many_classes, 1)
    optimiser = torch.optim.AdamW(trained, rate)
    steps = settings.epochs * math.ceil(len(tokens) / settings.batch_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.15)
    orders = (torch.randperm(len(tokens), generator=rng) for _ in range(settings.epochs))
    batches = (rows for order in orders for rows in torch.split(order, settings.batch_size))
    progress("Adapting the backbone", 0, steps)
    for step, rows in enumerate(batches, 1):
        scores, own = settings.scale * linear(embedded(rows), normalize(head)), targets[rows, None]
        # Many things look the same when turned, so a class's other views are not its rivals.
        turned = (columns // views == own // views) & (columns != own)
        optimiser.zero_grad()
        cross_entropy(scores.masked_fill(turned, -math.inf), own[:, 0]).backward()  # type: ignore[no-untyped-call]
        if not nn.utils.clip_grad_norm_(trained, 1).isfinite():
            raise DivergenceError("Adapting diverged, so nothing was taught. Leave --adapt out.")
        optimiser.step()
        schedule.step()
        progress("Adapting the backbone", step, steps)
    return halves.changes()


def _view(pixels: Array, number: int, jitter: float, rng: torch.Generator) -> Tensor:
    """A picture (size, size, 3) as it is or, past view 0, turned, mirrored and a little warped."""
    picture = torch.tensor(pixels).float()
    if not number:
        return picture
    picture = picture.rot90(number).permute(2, 0, 1)[None]
    picture = picture.flip(3) if number >= _ALL_VIEWS // 2 else picture
    warp = torch.eye(2, 3) + jitter * (2 * torch.rand(1, 2, 3, generator=rng) - 1)
    grid = affine_grid(warp, list(picture.shape), align_corners=False)
    return grid_sample(picture, grid, padding_mode="border", align_corners=False)[0].permute(
        1, 2, 0
    )


def _some_patches(tokens: Tensor, count: int, rng: torch.Generator) -> Tensor:
    """Of each picture's tokens, the class token and `count` others."""
    ranks = torch.rand(tokens.shape[:2], generator=rng)
    ranks[:, 0] = -1
    return tokens.take_along_dim(ranks.argsort(1)[:, : count + 1, None], 1)


def _frozen_half(
    halves: "_Halves", pictures: Iterator[Tensor], count: int, progress: Progress
) -> Tensor:
    """`halves.frozen` of every picture, in the computer's memory, which a GPU has less of."""
    kept = torch.empty(0)
    for start in range(0, count, _AT_ONCE):
        batch = torch.stack(list(islice(pictures, _AT_ONCE)))
        with torch.no_grad():
            found = halves.frozen(batch.to(halves.device))
        kept = kept if start else torch.empty(count, *found.shape[1:], dtype=torch.float16)
        kept[start : start + _AT_ONCE] = found.cpu()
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
