"""Training a backbone from scratch on the base classes (section 4.4 of the thesis)."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from safetensors.torch import save_file
from torchvision.transforms import v2

from igre.backbones.builtin import MEAN, STD
from igre.backbones.folders import CONFIG, WEIGHTS, file_digest, write_folder
from igre.backbones.torch.network import runs_at
from igre.data.dataset import Images, Unreadable
from igre.data.images import ImageSource, read_image
from igre.errors import BackboneError, DataError, DivergenceError, ImageError, SettingsError
from igre.system.devices import choose_device, usable_cores
from igre.system.files import replacing
from igre.types import Progress, silent

CHECKPOINT = "checkpoint.pt"


@dataclass(frozen=True)
class TrainingSettings:
    """The thesis gives the optimiser and the learning rate; the rest are usual choices."""

    architecture: str = "resnet18"
    size: int = 224
    epochs: int = 70
    batch_size: int = 128
    learning_rate: float = 0.001
    restart: int = 10
    """Epochs in the first cosine cycle. Each later cycle is twice as long."""
    mixup: float = 0.2
    seed: int = 0


@dataclass(frozen=True)
class TrainingResult:
    """The mean loss of each epoch, the epochs that were already done, and the images left out."""

    losses: list[float]
    resumed_at: int
    unreadable: list[Unreadable]
    earlier: Path | None
    """Where the backbone that the folder held before was copied to."""


def train_backbone(
    images: Images,
    folder: Path,
    settings: TrainingSettings,
    device: str = "auto",
    progress: Progress = silent,
) -> TrainingResult:
    """Train, and write a backbone folder. A checkpoint after each epoch lets a run resume."""
    device = choose_device(device)
    fixed_size = _has_fixed_size(settings.architecture)
    sources, labels, unreadable = _readable(images, progress)
    names, targets = np.unique(labels, return_inverse=True)
    if len(names) < 2:
        raise DataError("Training a backbone needs readable images of at least two classes.")
    recipe = asdict(settings) | {
        "epochs": None,
        "data": hashlib.sha256("".join(sorted(labels)).encode()).hexdigest()[:32],
    }
    batch_size = min(settings.batch_size, len(sources))
    steps = len(sources) // batch_size

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        model = timm.create_model(
            settings.architecture,
            num_classes=len(names),
            img_size=settings.size if fixed_size else None,
        )
        if not runs_at(model, settings.size):
            raise SettingsError(
                f"{settings.architecture} cannot run at {settings.size} px. Choose another --size."
            )
        model.train().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimiser = torch.optim.Adam(model.parameters(), settings.learning_rate, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(
            optimiser, settings.restart * steps, T_mult=2
        )
        parts: dict[str, Any] = {"model": model, "optimiser": optimiser, "schedule": schedule}
        losses = _resume(folder / CHECKPOINT, parts, recipe)
        resumed_at = len(losses)
        folder.mkdir(exist_ok=True)
        earlier = _set_aside(folder) if resumed_at < settings.epochs else None
        loader = torch.utils.data.DataLoader(
            _Augmented(sources, targets.tolist(), settings.size),
            batch_size,
            shuffle=True,
            drop_last=True,
            num_workers=0 if device == "cpu" else usable_cores() - 1,
        )
        mix = v2.MixUp(alpha=settings.mixup, num_classes=len(names))
        for epoch in range(resumed_at, settings.epochs):
            torch.manual_seed(
                settings.seed * 100_003 + epoch
            )  # so a resumed run equals a whole one
            total = torch.zeros((), device=device)
            for step, batch in enumerate(loader):
                inputs, mixed = mix(*(tensor.to(device) for tensor in batch))
                logits = model(inputs.contiguous(memory_format=torch.channels_last))
                loss = torch.nn.functional.cross_entropy(logits, mixed)
                optimiser.zero_grad()
                torch.autograd.backward(loss)
                optimiser.step()
                schedule.step()
                total += loss.detach()
                progress("Training the backbone", epoch * steps + step + 1, settings.epochs * steps)
            losses.append(float(total) / steps)
            if not math.isfinite(losses[-1]):
                raise DivergenceError(
                    "Training diverged. Start again with a lower --learning-rate."
                )
            state = {name: part.state_dict() for name, part in parts.items()}
            with replacing(folder / CHECKPOINT) as temporary:
                torch.save(state | {"losses": losses, "recipe": recipe}, temporary)
    _write_backbone(model, folder, settings, len(names), fixed_size)
    return TrainingResult(losses, resumed_at, unreadable, earlier)


class _Augmented(torch.utils.data.Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, sources: list[ImageSource], targets: list[int], size: int) -> None:
        self.sources, self.targets, self.size = sources, targets, size
        self.augment = v2.Compose(
            [
                v2.RandomResizedCrop(size),
                v2.RandomHorizontalFlip(),
                v2.PILToTensor(),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize(MEAN, STD),
            ]
        )

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.augment(read_image(self.sources[index], 2 * self.size)), self.targets[index]


def _has_fixed_size(architecture: str) -> bool:
    if not timm.is_model(architecture):
        raise BackboneError(f"timm has no architecture {architecture!r}. See timm.list_models().")
    return bool(timm.get_pretrained_cfg_value(architecture, "fixed_input_size"))


def _readable(
    images: Images, progress: Progress
) -> tuple[list[ImageSource], list[str], list[Unreadable]]:
    sources, labels, unreadable = [], [], list(images.unreadable)
    for index, (source, label) in enumerate(zip(images.sources, images.labels or [], strict=True)):
        try:
            read_image(source, at_least=1)
        except ImageError as error:
            unreadable.append(Unreadable(images.name(index), str(error)))
        else:
            sources.append(source)
            labels.append(label)
        progress("Checking images", index + 1, len(images.sources))
    return sources, labels, unreadable


def _resume(path: Path, parts: dict[str, Any], recipe: dict[str, Any]) -> list[float]:
    if not path.exists():
        return []
    saved = torch.load(path, map_location="cpu", weights_only=True)
    if changed := [key for key in recipe if saved["recipe"].get(key) != recipe[key]]:
        raise SettingsError(
            f"{path.parent} holds a run with other {', '.join(changed)}. "
            "Repeat its command to resume it, or choose another folder."
        )
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    return list(saved["losses"])


def _set_aside(folder: Path) -> Path | None:
    """Keep a finished backbone, since the models taught with it are useless without it."""
    if not (folder / CONFIG).exists():
        return None
    earlier = folder / f"earlier-{file_digest(folder / WEIGHTS)[:8]}"
    write_folder(earlier, json.loads((folder / CONFIG).read_bytes()), folder / WEIGHTS)
    return earlier


def _write_backbone(
    model: torch.nn.Module, folder: Path, settings: TrainingSettings, classes: int, fixed_size: bool
) -> None:
    listed = timm.models.get_pretrained_cfg(settings.architecture)
    preprocessing = (listed.to_dict(remove_source=True) if listed else {}) | {
        "input_size": [3, settings.size, settings.size],
        "fixed_input_size": fixed_size,
        "mean": MEAN,
        "std": STD,
        "num_classes": classes,
        "custom_load": False,
    }
    config = {"architecture": settings.architecture.split(".")[0], "pretrained_cfg": preprocessing}
    with replacing(folder / WEIGHTS) as temporary:
        save_file({k: v.cpu().contiguous() for k, v in model.state_dict().items()}, temporary)
    with replacing(folder / CONFIG) as temporary:
        temporary.write_text(json.dumps(config, indent=2))
