"""Choose the baselines' default settings, on held-out training data alone.

A fifth of each class's training images is held out. Grocery's training photos hold near-duplicates,
so its own validation split is used. The CIFAR-100 file is cut to 200 images a class to fit a CPU.
A default is the setting with the best mean, since igre also has one rule for all data.
"""

import itertools
import sys

import numpy as np
from common import embedded, given, remembered

from igre.data.dataset import rows_by_label
from igre.data.embeddings import read_embeddings
from igre.evaluation import benchmark

# Each method's grid, and the tasks after the base: none where their order cannot matter.
GRIDS = {
    "slda": ({"shrinkage": [0.01, 0.05, 0.15, 0.3, 0.6]}, 0),
    "fecam": ({"diagonal": [0.5, 1, 2, 4, 8], "off_diagonal": [1]}, 0),
    "joint": ({"learning_rate": [0.0003, 0.001, 0.003, 0.01]}, 0),
    "ranpac": ({"ridge": [10, 100, 1000, 10000]}, 0),
    "finetune": ({"learning_rate": [0.0001, 0.001]}, 5),
    "ewc": ({"learning_rate": [0.0001, 0.001], "strength": [100, 10000, 1000000]}, 5),
    "icarl": ({"learning_rate": [0.0003, 0.001, 0.003, 0.01, 0.03]}, 5),
    "vae": ({"sigma": [0.15, 0.3, 0.6, 1]}, 5),
    "gan": ({"learning_rate": [0.0005, 0.002], "anchoring": [10, 100]}, 5),
    "factor": ({"rank": [32]}, 0),
}


def held_out(name):
    data = read_embeddings(given(name, "train"))
    labels = np.array(data.labels)
    if name.startswith("grocery"):
        validation = read_embeddings(
            embedded("grocery-whole", "val", "vit_small_patch14_dinov2.lvd142m")
        )
        rows = np.isin(labels, validation.labels)
        return (data.values[rows], labels[rows]), (validation.values, validation.labels)
    groups = rows_by_label(data.labels).values()
    parts = (
        np.concatenate([rows[part] for rows in groups]) for part in (slice(160), slice(160, 200))
    )
    return [(data.values[rows], labels[rows]) for rows in parts]


def score(method, settings, tasks, name):
    train, test = held_out(name)
    base = len(set(train[1])) // 2 if tasks else 0
    results = benchmark(
        train, test, base=base, tasks=tasks or 1, methods=[method], settings=settings
    )
    return results.summary()[0]["final"]


for method in sys.argv[1:] or GRIDS:
    grid, tasks = GRIDS[method]
    for values in itertools.product(*grid.values()):
        settings = dict(zip(grid, values, strict=True))
        scores = [
            remembered(f"tune {method} {settings} {name}", score, method, settings, tasks, name)
            for name in ("cifar100-resnet18", "grocery-dinov2s")
        ]
        print(method, settings, np.round(scores, 3), f"mean {np.mean(scores):.3f}", flush=True)
