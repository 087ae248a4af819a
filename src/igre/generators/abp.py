"""The thesis's generator: one conditional MLP, trained by alternating back-propagation."""

import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from igre.generators import conditions
from igre.generators.abp_settings import LEAK, AbpSettings
from igre.generators.noise import VARIANCE_FLOOR
from igre.system.devices import choose_device
from igre.types import Array, Arrays, Progress

_PAIRS = 4096
"""Pairs of samples from which the network's own covariance is estimated."""
_LEAST_SPREAD = 0.25
"""A first lesson of one class understates how far later embeddings will be from its centre."""


class AbpGenerator:
    """x = G(z, rho) + noise (eq. 3.8). Sampling needs NumPy alone; learning needs PyTorch.

    rho selects a row of the table `condition`, which is added to the first layer. That is a
    one-hot input with no class count fixed in advance. With attributes, rho mixes the rows.
    """

    def __init__(self, settings: AbpSettings, device: str = "auto") -> None:
        self.settings, self.device = settings, device
        self._rows: dict[str, int] = {}
        self._memory: Arrays = {}
        self._weights: Arrays = {}

    @property
    def labels(self) -> list[str]:
        """The classes, in the order in which they were first taught."""
        return list(self._rows)

    @property
    def uses_attributes(self) -> bool:
        """Whether rho is a vector of attributes."""
        return "attributes" in self._memory

    def contradicted(self, table: Mapping[str, Array]) -> list[str]:
        """The known classes to which a table gives other attributes."""
        if not (labels := [label for label in self._rows if label in table]):
            return []
        given = conditions.standardised(table, labels, self._memory)
        return [
            label
            for label, rho in zip(labels, given, strict=True)
            if not np.allclose(rho, self._memory["attributes"][self._rows[label]], atol=1e-4)
        ]

    def learn(
        self,
        lesson: Mapping[str, Array],
        rng: np.random.Generator,
        progress: Progress,
        attributes: Mapping[str, Array] | None = None,
    ) -> None:
        """One task of Algorithm 1. With attributes, a class may come with no embeddings."""
        from igre.generators.abp_training import TrainingSet, train

        settings, first = self.settings, not self._rows
        if first:
            self._start(np.concatenate(list(lesson.values())), attributes, rng)
        old = np.flatnonzero(self._memory["counts"]).repeat(settings.replay)
        old_latents = rng.standard_normal((len(old), settings.latent_size), np.float32)
        replayed = self._generate(old, old_latents) + self._noise(len(old), rng)

        self._add_classes([label for label in lesson if label not in self._rows], attributes, rng)
        real = np.concatenate([self._take_in(label, rows) for label, rows in lesson.items()])
        new = np.repeat([self._rows[label] for label in lesson], list(map(len, lesson.values())))
        if len(real):
            # A replayed embedding's chain starts at the latent that made it.
            new_latents = rng.standard_normal((len(real), settings.latent_size), np.float32)
            data = TrainingSet(
                np.concatenate([real, replayed]),
                np.concatenate([new, old]),
                np.concatenate([new_latents, old_latents]),
                self._memory.get("attributes"),
            )
            epochs = (settings.base_epochs if first else None) or settings.epochs
            device, seed = choose_device(self.device), int(rng.integers(2**63))
            self._weights = train(self._weights, data, epochs, settings, device, seed, progress)
        self._imagine_means()
        self.__dict__.pop("_noise_root", None)

    def sample(self, label: str, count: int, rng: np.random.Generator) -> Array:
        """Generated embeddings of shape (count, d)."""
        row, drawn = self._rows[label], max(count, 64)
        latents = rng.standard_normal((drawn, self.settings.latent_size), np.float32)
        samples = self._generate(np.full(drawn, row), latents) + self._noise(drawn, rng)
        if self.settings.exact_means:
            samples += self._memory["means"][row] - samples.mean(axis=0)
        return np.asarray(samples[:count] * self._memory["spread"] + self._memory["centre"])

    def state(self) -> Arrays:
        """The network, under `network.`, and the statistics around it."""
        return self._memory | {f"network.{key}": value for key, value in self._weights.items()}

    def restore(self, labels: Sequence[str], state: Arrays) -> None:
        """Take on a `state`, with these names for its classes."""
        self._rows = {label: row for row, label in enumerate(labels)}
        self._memory = {key: value.copy() for key, value in state.items() if "." not in key}
        self._weights = {key.split(".")[1]: value for key, value in state.items() if "." in key}
        self.__dict__.pop("_noise_root", None)

    def _start(
        self, embeddings: Array, attributes: Mapping[str, Array] | None, rng: np.random.Generator
    ) -> None:
        settings, width = self.settings, embeddings.shape[1]
        spread = max(embeddings.var(axis=0).mean() ** 0.5, _LEAST_SPREAD)
        self._memory = {
            "centre": embeddings.mean(axis=0),
            "spread": np.array([spread], np.float32),
            "counts": np.zeros(0, np.int64),
        }
        if settings.exact_means:
            self._memory["means"] = np.zeros((0, width), np.float32)
        if settings.noise:
            self._memory["scatter"] = np.zeros((width, width), np.float32)
        sizes = [settings.latent_size, *[settings.width] * (settings.depth - 1), width]
        for layer, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
            gain = 0.1 if layer == settings.depth - 1 else 1.0
            weight = rng.standard_normal((outputs, inputs), np.float32) * gain / inputs**0.5
            self._weights |= {
                f"weight{layer}": weight,
                f"bias{layer}": np.zeros(outputs, np.float32),
            }
        columns = 0
        if attributes:
            self._memory |= conditions.standardiser(attributes)
            columns = len(self._memory["attribute_shift"])
            self._memory["attributes"] = np.zeros((0, columns), np.float32)
        self._weights["condition"] = rng.standard_normal((columns, sizes[1]), np.float32)

    def _add_classes(
        self, labels: list[str], attributes: Mapping[str, Array] | None, rng: np.random.Generator
    ) -> None:
        memory, condition = self._memory, self._weights["condition"]
        if self.uses_attributes:
            rho = conditions.standardised(attributes or {}, labels, memory)
            memory["attributes"] = np.concatenate([memory["attributes"], rho])
        else:
            rows = rng.standard_normal((len(labels), condition.shape[1]), np.float32)
            self._weights["condition"] = np.concatenate([condition, rows])
        self._rows |= {label: len(self._rows) + index for index, label in enumerate(labels)}
        memory["counts"] = np.pad(memory["counts"], (0, len(labels)))
        if self.settings.exact_means:
            memory["means"] = np.pad(memory["means"], ((0, len(labels)), (0, 0)))

    def _take_in(self, label: str, embeddings: Array) -> Array:
        """Count a class's embeddings, and return what the network is to reproduce of them."""
        memory, row = self._memory, self._rows[label]
        targets = (embeddings - memory["centre"]) / memory["spread"]
        memory["counts"][row] += len(targets)
        if not len(targets):
            return np.asarray(targets)
        mean, share = targets.mean(axis=0), len(targets) / int(memory["counts"][row])
        deviations = targets - mean
        if self.settings.exact_means:
            gap = mean - memory["means"][row]
            memory["means"][row] += share * gap
            targets = targets - memory["means"][row]
            deviations = np.vstack([deviations, (len(targets) * (1 - share)) ** 0.5 * gap])
        if self.settings.noise:
            memory["scatter"] += deviations.T @ deviations
        return np.asarray(targets)

    def _imagine_means(self) -> None:
        """Give the classes that have no images the means that their attributes suggest."""
        seen = self._memory["counts"] > 0
        if self.settings.exact_means and not seen.all():
            rho, means = self._memory["attributes"], self._memory["means"]
            means[~seen] = conditions.regressed_means(rho[seen], means[seen], rho[~seen])

    def _generate(self, rows: Array, latents: Array) -> Array:
        weights, table = self._weights, self._weights["condition"]
        offsets = self._memory["attributes"][rows] @ table if self.uses_attributes else table[rows]
        values = latents @ weights["weight0"].T + weights["bias0"] + offsets
        for layer in range(1, self.settings.depth):
            values = np.maximum(values, LEAK * values) @ weights[f"weight{layer}"].T
            values += weights[f"bias{layer}"]
        return np.asarray(values)

    def _noise(self, count: int, rng: np.random.Generator) -> Array | float:
        if not self.settings.noise or not count:
            return 0.0
        root = self._noise_root
        return np.asarray(rng.standard_normal((count, len(root)), np.float32) @ root.T)

    @cached_property
    def _noise_root(self) -> Array:
        """A root of the residuals' covariance: the real one within classes, less the network's.

        Deriving it afresh keeps the sum of the two exact, however the network drifts.
        """
        counts, rng = self._memory["counts"], np.random.default_rng(0)
        images, classes = int(counts.sum()), int(np.count_nonzero(counts))
        covariance = _shrunk(self._memory["scatter"], images, classes)
        rows = rng.choice(len(counts), _PAIRS, p=counts / images)
        first, second = rng.standard_normal((2, _PAIRS, self.settings.latent_size), np.float32)
        gaps = self._generate(rows, first) - self._generate(rows, second)
        variances, directions = np.linalg.eigh(covariance - gaps.T @ gaps / (2 * _PAIRS))
        return np.asarray(directions * np.sqrt(np.maximum(variances, VARIANCE_FLOOR)), np.float32)


def _shrunk(scatter: Array, images: int, classes: int) -> Array:
    """The covariance within classes, shrunk toward its mean variance by d / (d + N - C)."""
    width = len(scatter)
    shrinkage = width / (width + images - classes)
    covariance = scatter.astype(np.float64) / max(images, 1)
    variance = np.trace(covariance) / width
    covariance *= 1 - shrinkage
    covariance[np.diag_indices(width)] += shrinkage * variance + VARIANCE_FLOOR
    return covariance
