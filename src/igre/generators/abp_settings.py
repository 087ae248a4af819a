"""Settings of the `abp` generator, and the values that the thesis publishes."""

from dataclasses import dataclass
from typing import Any, Literal

LEAK = 0.2
"""The slope of the leaky ReLU below zero (section 4.4)."""


@dataclass(frozen=True)
class AbpSettings:
    """The defaults are sized for a laptop's CPU."""

    latent_size: int = 64
    depth: int = 2
    """Fully connected layers, the output layer included."""
    width: int = 256
    epochs: int = 2
    """I, for each lesson."""
    base_epochs: int | None = None
    """I for the first lesson, if it differs."""
    min_batches: int = 25
    """A small lesson is repeated until an epoch has this many batches."""
    batch_size: int = 256
    langevin_steps: int = 5
    """L."""
    step_size: float | None = None
    """s. None chooses a stable one for each batch."""
    sigma: float = 0.5
    learning_rate: float = 0.001
    schedule: Literal["cosine", "constant", "steps"] = "cosine"
    """"steps" is the thesis's: 0.6 of the rate after 20% of a lesson, and 0.4 after 60%."""
    replay: int = 100
    """Generated embeddings of each old class in a lesson."""
    noise: bool = True
    """Add noise with the residuals' covariance to generated embeddings."""
    exact_means: bool = True
    """Store each class's mean, and let the network model only the variation around it."""


STRUCTURE = ("latent_size", "depth", "width", "noise", "exact_means")
"""The settings that cannot change once a model has been taught."""

_ALGORITHM: dict[str, Any] = {
    "noise": False,
    "exact_means": False,
    "replay": 300,
    "head_replay": 300,
}
_FOR_CPU = {"latent_size": 128, "sigma": 0.3, "epochs": 1, "base_epochs": 4, "min_batches": 50}
_PUBLISHED = _ALGORITHM | {"sigma": 0.1, "step_size": 0.3, "min_batches": 1}
_SMALL = _PUBLISHED | {"depth": 3, "width": 2048, "learning_rate": 0.0002, "schedule": "constant"}
_SUBIMAGENET = _SMALL | {"depth": 4, "width": 1024, "base_epochs": 80}
_IMAGENET = _SUBIMAGENET | {"base_epochs": 120, "learning_rate": 0.0005, "schedule": "steps"}

PRESETS: dict[str, dict[str, Any]] = {
    # The published algorithm, at a size that a CPU can train.
    "thesis": _ALGORITHM | _FOR_CPU,
    # Tables 4.6 and 4.7, named by data set and number of tasks.
    "cifar10-5": _SMALL | {"epochs": 30, "langevin_steps": 10},
    "cifar10-10": _SMALL | {"epochs": 30, "langevin_steps": 10},
    "cifar100-5": _SMALL | {"epochs": 70, "langevin_steps": 10},
    "cifar100-10": _SMALL | {"epochs": 110, "langevin_steps": 15},
    "cifar100-25": _SMALL | {"epochs": 110, "langevin_steps": 20},
    "cub": _SMALL | {"epochs": 70, "langevin_steps": 20},
    "subimagenet": _SUBIMAGENET | {"epochs": 80, "langevin_steps": 40},
    "imagenet-5": _IMAGENET | {"epochs": 90, "langevin_steps": 30},
    "imagenet-10": _IMAGENET | {"epochs": 100, "langevin_steps": 25},
    "imagenet-25": _IMAGENET | {"epochs": 100, "langevin_steps": 30},
}
