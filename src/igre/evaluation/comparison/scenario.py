"""Splitting classes into a base task and the tasks that follow it (section 4.1)."""

from collections.abc import Iterable

import numpy as np

from igre.data.dataset import Images
from igre.errors import SettingsError


def class_order(classes: Iterable[str], seed: int) -> list[str]:
    """The classes in the order that a seed gives them."""
    names = sorted(set(classes))
    return [names[index] for index in np.random.default_rng(seed).permutation(len(names))]


def split_classes(classes: Iterable[str], base: int, tasks: int, seed: int) -> list[list[str]]:
    """The classes of each task, the base task first. Later tasks differ by at most one class."""
    order = class_order(classes, seed)
    if base < 0 or tasks < 1 or base + tasks > len(order):
        raise SettingsError(
            f"{len(order)} classes cannot fill a base task of {base} and then {tasks} tasks of "
            "at least one class. Lower --base or --tasks."
        )
    parts = np.array_split(np.arange(base, len(order)), tasks)
    return [order[:base]] * (base > 0) + [[order[index] for index in part] for part in parts]


def base_images(images: Images, base: int, seed: int) -> Images:
    """The images of the base task alone."""
    labels = images.labels or []
    chosen = set(split_classes(labels, base, 1, seed)[0])
    return images.subset(row for row, label in enumerate(labels) if label in chosen)
