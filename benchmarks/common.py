"""Where the benchmarks find their data, and the cache that makes every script resumable.

IGRE_DATA is the folder of data sets that benchmarks/README.md describes. IGRE_WORK receives
embeddings, results and figures.
"""

import csv
import json
import os
import re
import sys
from pathlib import Path

import numpy as np

from igre.backbones.embedder import open_backbone
from igre.backbones.store import find
from igre.data.dataset import Images, joined, rows_by_label
from igre.data.embeddings import read_embeddings, write_embeddings
from igre.data.folders import read_flat
from igre.data.sources import Reading, read_labelled
from igre.evaluation import benchmark
from igre.evaluation.comparison.runner import code_digest

DATA = Path(os.environ.get("IGRE_DATA", "benchmarks/data"))
WORK = Path(os.environ.get("IGRE_WORK", "benchmarks/work"))
WORK.mkdir(parents=True, exist_ok=True)
PHOTO_SETS = ("grocery", "birds", "cifar", "omniglot", "eurosat", "tomato")
_SHARD = 2000  # the images that an interruption can cost


def images(name, split):
    """The labelled images of one split of a data set."""
    if name == "cub":
        return read_labelled(DATA / "CUB_200_2011", None, Reading(split=split))[0]
    if name == "mini-imagenet":  # published with a split by class, so each class is split here
        paths = sorted(read_flat(DATA / name).sources, key=lambda path: path.name)
        whole = Images([p for p in paths if p.suffix == ".jpg"])
        whole.labels = [path.parent.name for path in whole.sources]
        return per_class(whole, slice(500) if split == "train" else slice(500, None))
    if (name, split) == ("grocery-whole", "val"):  # its folders give coarse classes only
        with (DATA / name / "classes.csv").open() as file:
            names = [row[0] for row in list(csv.reader(file))[1:]]
        rows = [line.split(", ") for line in (DATA / name / "val.txt").read_text().splitlines()]
        return Images([DATA / name / row[0] for row in rows], [names[int(row[1])] for row in rows])
    return read_labelled(DATA / name / split, None, Reading(classes="leaf"))[0]


def per_class(data, part, classes=None):
    """A slice of each class's images, in the order of their file names."""
    groups = rows_by_label(data.labels)
    rows = np.concatenate([groups[name][part] for name in classes or groups])
    return Images([data.sources[row] for row in rows], [data.labels[row] for row in rows])


def rank_in_class(labels, seed=0):
    """A random rank for each row among those of its class."""
    ranks, rng = np.zeros(len(labels), int), np.random.default_rng(seed)
    for rows in rows_by_label(labels).values():
        ranks[rows] = rng.permutation(len(rows))
    return ranks


def given(name, split):
    """A ready-made embeddings file, such as cifar100-resnet18."""
    return DATA / "embeddings" / f"{name}-{split}.npz"


def remembered(name, function, *arguments):
    """The function's result, which is computed once for each version of the code."""
    path = WORK / "results" / code_digest() / (re.sub(r"[^\w.=-]+", "_", name) + ".json")
    if not path.exists():
        result = function(*arguments)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def embedded(name, split, backbone, most=None, precision="auto"):
    """The embeddings file of a split, with at most `most` images a class. It is made once."""
    path = WORK / f"{name}-{split}-{Path(backbone).name}-{most or 'all'}-{precision}.npz"
    if not path.exists():
        embedder = open_backbone(find(str(backbone)), precision=precision)
        chosen = per_class(images(name, split), slice(most))
        rows = range(len(chosen.sources))
        shards = {start: path.with_suffix(f".{start}.npz") for start in rows[::_SHARD]}
        for start, shard in shards.items():
            if not shard.exists():
                write_embeddings(shard, embedder.embed(chosen.subset(rows[start : start + _SHARD])))
        parts = list(map(read_embeddings, shards.values()))
        write_embeddings(path, joined(parts, parts[0].backbone))
        for shard in shards.values():
            shard.unlink()
    return path


def cifar10_files():
    """ResNet-50 embeddings of 1,000 training images a class, and of every test image."""
    sizes = {"train": 1000, "test": None}
    return [embedded("cifar10", split, "resnet50.tv_in1k", sizes[split]) for split in sizes]


def scenario(train, test, method, base, tasks, seeds=1, attributes=None, **settings):
    """`igre benchmark` for one method, with each seed's run kept. Prints how it departs."""
    if method == "abp":  # calibration doubles the time and changes no label
        settings = {"calibrate": False} | settings
    (result,) = benchmark(
        train,
        test,
        base=base,
        tasks=tasks,
        methods=[method],
        seeds=seeds,
        settings=settings,
        attributes=attributes,
        cache=WORK / "runs",
    ).methods
    if result.differences:
        print(f"{method}, {tasks} tasks: {'; '.join(result.differences)}", file=sys.stderr)
    return result


def percent(result, key):
    """A metric's mean, with its standard deviation if there were several seeds."""
    summary = result.summary()
    spread = f" ± {100 * summary[key + '_std']:.1f}" if len(result.runs) > 1 else ""
    return f"{100 * summary[key]:.1f}{spread}"


def row(*cells):
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def pair(name):
    """The training and the test file of ready-made embeddings."""
    return given(name, "train"), given(name, "test")


def arrays(path):
    """The embeddings and the labels in a file."""
    data = read_embeddings(path)
    return data.values, np.array(data.labels)


def main(**parts):
    """Run the parts named on the command line, or all of them."""
    for name in sys.argv[1:] or parts:
        print(f"\n## {name}", flush=True)
        parts[name]()
