"""A lesson's inputs as a Ray Dataset of outcomes.

Inputs are numbered through all the parts. Each row of the dataset has that number as `row`, its
class's number as `group`, and a pickled `Outcome` with the remarks on its image.
"""

import itertools
import logging
import math
import os
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import ray.data

from igre import embedding
from igre.backbones.embedder import Outcome, open_backbone
from igre.data.dataset import Embeddings, Images
from igre.data.images import Watched
from igre.distributed.backbone import SharedBackbone
from igre.distributed.connection import slots
from igre.storage.model import Model

_MOST_IMAGES = 256  # in one task, which is the most work that a crash can waste
_LEAST_TASKS, _TASKS_PER_CORE = 16, 4

logger = logging.getLogger("igre")


@dataclass(frozen=True)
class Embedded:
    """The outcomes, which stay on the workers."""

    dataset: ray.data.Dataset
    labels: list[str]
    """The name of each group."""
    sample: Embeddings
    """A few rows with the width, type and backbone of the whole."""


def size_of(part: Images | Embeddings) -> int:
    """The number of inputs."""
    return len(part.sources if isinstance(part, Images) else part.values)


def embed_on_workers(model: Model, parts: list[Images | Embeddings]) -> Embedded:
    """Read and embed the images. Embeddings that were given join them as they are."""
    samples = [
        Embeddings(part.values[:1], backbone=part.backbone)
        for part in parts
        if isinstance(part, Embeddings)
    ]
    backbone, resource = None, "CPU"
    if any(isinstance(part, Images) for part in parts):
        backbone, blank = _shared_backbone(model)
        samples.append(blank)
        resource = "CPU" if backbone.device == "cpu" else "GPU"
    sample = embedding.embed(model, [*samples])  # refuses a mix of backbones or widths
    if not slots(resource):
        logger.warning("The cluster has no %s yet. Waiting for a worker to join.", resource)
    labels = sorted({label for part in parts for label in part.labels or []})
    total = sum(map(size_of, parts))
    size = min(_MOST_IMAGES, math.ceil(total / max(_LEAST_TASKS, _TASKS_PER_CORE * slots("CPU"))))
    inputs = _inputs(parts, {label: group for group, label in enumerate(labels)})
    batches = iter(lambda: list(itertools.islice(inputs, size)), [])
    tasks = [{"inputs": pickle.dumps(batch)} for batch in batches]
    outcomes = ray.data.from_items(tasks, override_num_blocks=len(tasks)).flat_map(
        partial(_embed, backbone), num_cpus=1, num_gpus=int(resource == "GPU")
    )
    # As `materialize`, but with progress.
    blocks, done = [], 0
    for bundle in outcomes.iter_internal_ref_bundles():
        blocks += bundle.block_refs
        done += bundle.num_rows() or 0
        model.progress("Embedding images", done, total)
    return Embedded(ray.data.from_arrow_refs(blocks), labels, sample)


def _shared_backbone(model: Model) -> tuple[SharedBackbone, Embeddings]:
    """The backbone and one embedding. Making that prepares the graphs, once for all workers."""
    choice = model.backbone
    spec, on_gpu = choice.cached(), choice.device.startswith("cuda")
    here = open_backbone(spec, "cpu", "float32" if on_gpu else choice.precision, model.progress)
    blank = here.embed(Images([np.zeros((1, 1, 3), np.uint8)]))
    return SharedBackbone.of(spec, "cuda" if on_gpu else "cpu", choice.precision), blank


def _inputs(
    parts: list[Images | Embeddings], groups: dict[str, int]
) -> Iterator[tuple[int, int, Any]]:
    """Each input's row and group, with its image or, in a tuple, its embedding."""
    rows = itertools.count()
    for part in parts:
        items: Iterator[Any]
        if isinstance(part, Images):  # a worker has another working folder
            items = (
                Path(x).absolute() if isinstance(x, str | os.PathLike) else x for x in part.sources
            )
        else:
            items = ((row,) for row in part.values)
        for index, item in enumerate(items):
            yield next(rows), groups[part.labels[index]] if part.labels else 0, item


def _embed(backbone: SharedBackbone | None, task: dict[str, Any]) -> list[dict[str, Any]]:
    inputs = pickle.loads(task["inputs"])
    images = {row: Watched(item, []) for row, _, item in inputs if not isinstance(item, tuple)}
    made: dict[int, Outcome] = {}
    if backbone and images:
        made = dict(zip(images, backbone.embed(list(images.values())), strict=True))
    return [
        {
            "row": row,
            "group": group,
            "outcome": pickle.dumps(
                (made[row], images[row].remarks) if row in made else (*item, [])
            ),
        }
        for row, group, item in inputs
    ]
