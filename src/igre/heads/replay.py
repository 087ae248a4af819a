"""Heads that are trained on generated embeddings (section 4.5)."""

import math
import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np

from igre.system.extras import require
from igre.types import Array, Arrays, Progress

REPLAY_HEADS = ("linear", "logistic", "svm", "mlp")

_BY_DESCENT = ("linear", "mlp")
_BATCH, _LEAST_UPDATES, _HIDDEN = 256, 100, 512
_SMOOTHING = 1e-10
"""Too little to change a head. It averts denormal gradients, on which Intel CPUs crawl."""


@dataclass(frozen=True)
class ReplaySettings:
    """Settings of the replay heads."""

    head_replay: int = 300
    """Generated embeddings of each class."""
    head_epochs: int = 3
    """For `linear` and `mlp`."""
    head_start: Literal["discriminant", "zeros"] = "discriminant"
    """Where gradient descent starts for `linear`."""
    svm_c: float = 0.5
    """The SVM's C, for inputs of length 1."""


WITHOUT_NOISE = {"head_start": "zeros", "svm_c": 0.05}
"""The defaults for samples that have no noise, which a head would fit too closely."""


@dataclass(frozen=True)
class ReplayHead:
    """Linear layers `weight0`, `bias0`, ... with a ReLU between them."""

    arrays: Arrays

    def scores(self, embeddings: Array, classes: Array | None = None) -> Array:
        """Scores of shape (n, classes), for all classes or for those with the given indices."""
        last, values = len(self.arrays) // 2 - 1, embeddings
        for layer in range(last):
            values = values @ self.arrays[f"weight{layer}"].T + self.arrays[f"bias{layer}"]
            values = np.maximum(values, 0)
        rows = slice(None) if classes is None else classes
        return np.asarray(
            values @ self.arrays[f"weight{last}"][rows].T + self.arrays[f"bias{last}"][rows]
        )


def check_trainable(kind: str) -> None:
    """Refuse a head whose training needs PyTorch, if that is missing."""
    if kind in _BY_DESCENT:
        require("torch", f"Training the {kind} head")


def train_head(
    kind: str,
    samples: Array,
    settings: ReplaySettings,
    rng: np.random.Generator,
    progress: Progress,
) -> ReplayHead:
    """A head for samples of shape (classes, n, d), which it overwrites."""
    classes, count, width = samples.shape
    inputs, targets = samples.reshape(-1, width), np.arange(classes).repeat(count)
    centre = inputs.mean(axis=0)
    inputs -= centre
    spread = max(math.sqrt(np.einsum("nd,nd->n", inputs, inputs).mean() / width), 1e-3)
    inputs /= spread
    if classes == 1:
        layers = [(np.zeros((1, width)), np.zeros(1))]
    elif kind in _BY_DESCENT:
        check_trainable(kind)
        layers = _by_gradient_descent(kind, inputs, targets, settings, rng, progress)
    else:
        progress("Training the head", 0, 0)
        layers = [_by_scikit_learn(kind, inputs, targets, settings, rng)]
        progress("Training the head", 1, 1)
    weight, bias = layers[0]
    layers[0] = (weight / spread, bias - weight @ centre / spread)
    arrays: Arrays = {}
    for layer, (weight, bias) in enumerate(layers):
        arrays[f"weight{layer}"] = np.ascontiguousarray(weight, np.float32)
        arrays[f"bias{layer}"] = bias.astype(np.float32)
    return ReplayHead(arrays)


def _by_gradient_descent(
    kind: str,
    inputs: Array,
    targets: Array,
    settings: ReplaySettings,
    rng: np.random.Generator,
    progress: Progress,
) -> list[tuple[Array, Array]]:
    import torch

    width, classes = inputs.shape[1], int(targets[-1]) + 1
    rate = 1.0
    if kind == "mlp":
        hidden = rng.standard_normal((_HIDDEN, width)) / width**0.5
        start = [(hidden, np.zeros(_HIDDEN)), (np.zeros((classes, _HIDDEN)), np.zeros(classes))]
    elif settings.head_start == "zeros":
        start = [(np.zeros((classes, width)), np.zeros(classes))]
    else:
        start, rate = [_discriminant(inputs.reshape(classes, -1, width))], 0.3
    layers = [
        [torch.tensor(a, dtype=torch.float32, requires_grad=True) for a in one] for one in start
    ]
    batches = math.ceil(len(inputs) / _BATCH)
    epochs = max(settings.head_epochs, math.ceil(_LEAST_UPDATES / batches))
    # Adam moves every weight by about the rate, so a wider layer needs a lower one.
    groups = [{"params": layer, "lr": rate / max(layer[0].shape[1], 16)} for layer in layers]
    optimiser = torch.optim.Adam(groups, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs * batches)
    for epoch in range(epochs):
        for rows in np.array_split(rng.permutation(len(inputs)), batches):
            values = torch.from_numpy(inputs[rows])
            for index, layer in enumerate(layers):
                values = torch.nn.functional.linear(values.relu() if index else values, *layer)
            loss = torch.nn.functional.cross_entropy(
                values, torch.from_numpy(targets[rows]), label_smoothing=_SMOOTHING
            )
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            schedule.step()
        progress("Training the head", epoch + 1, epochs)
    return [(weight.detach().numpy(), bias.detach().numpy()) for weight, bias in layers]


def _discriminant(samples: Array) -> tuple[Array, Array]:
    """Linear discriminant analysis of samples (classes, n, d), as the start of gradient descent.

    From zeros, descent needs several times the samples and the epochs to do as well.
    """
    means = samples.mean(axis=1)
    offsets = (samples - means[:, None]).reshape(-1, samples.shape[2])
    covariance = offsets.T @ offsets / len(offsets)
    ridge = 0.05 * np.trace(covariance) / len(covariance) + 1e-3
    weight = np.linalg.solve(
        covariance + ridge * np.eye(len(covariance), dtype=np.float32), means.T
    ).T
    return weight, -(weight * means).sum(axis=1) / 2


def _by_scikit_learn(
    kind: str, inputs: Array, targets: Array, settings: ReplaySettings, rng: np.random.Generator
) -> tuple[Array, Array]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

    width = inputs.shape[1]  # the squared length of an input, which C is relative to
    if kind == "logistic":
        model = LogisticRegression(C=2 / width)
    else:
        seed = int(rng.integers(2**31))
        model = LinearSVC(
            C=settings.svm_c / width,
            dual=True,
            tol=0.1,
            intercept_scaling=width**0.5,
            random_state=seed,
        )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(inputs, targets)
    if len(model.coef_) > 1:
        return model.coef_, model.intercept_
    sides = np.array([-0.5, 0.5])  # for two classes, scikit-learn gives one score
    return sides[:, None] * model.coef_, sides * model.intercept_
