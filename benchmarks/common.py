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
from igre.data.dataset import Images, rows_by_label
from igre.data.embeddings import read_embeddings, write_embeddings
from igre.data.folders import read_flat
from igre.data.sources import Reading, read_labelled
from igre.evaluation import benchmark

DATA = Path(os.environ.get("IGRE_DATA", "benchmarks/data"))
WORK = Path(os.environ.get("IGRE_WORK", "benchmarks/work"))
WORK.mkdir(parents=True, exist_ok=True)


def images(name, split):
    """The labelled images of one split of a data set."""
    if name == "cub":
        return read_labelled(DATA / "CUB_200_2011", None, Reading(split=split))[0]
    if name == "mini-imagenet":  # published with a split by class, so each class is split here
        paths = sorted(read_flat(DATA / name).sources, key=lambda path: path.name)
        whole = Images([p for p in paths if p.suffix == ".jpg"])
        whole.labels = [path.parent.name for path in whole.sources]
        return per_class(whole, slice(500) if split == "train" else slice(500, None))
    if (name, split) == ("grocery", "val"):  # its folders give coarse classes only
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


def given(name, split):
    """A ready-made embeddings file, such as cifar100-resnet18."""
    return DATA / "embeddings" / f"{name}-{split}.npz"


def remembered(name, function, *arguments):
    """The function's result, which is computed once and then read back."""
    path = WORK / "results" / (re.sub(r"[^\w.=-]+", "_", name) + ".json")
    if not path.exists():
        result = function(*arguments)
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def embedded(name, split, backbone, most=None, precision="auto"):
    """The embeddings file of a split, with at most `most` images a class. It is made once."""
    path = WORK / f"{name}-{split}-{Path(backbone).name}-{most or 'all'}-{precision}.npz"
    if not path.exists():
        embedder = open_backbone(find(str(backbone)), precision=precision)
        write_embeddings(path, embedder.embed(per_class(images(name, split), slice(most))))
    return path


def cifar10_files():
    """ResNet-50 embeddings of 1,000 training and 200 test images a class."""
    sizes = {"train": 1000, "test": 200}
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
