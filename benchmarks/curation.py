"""Grouping unlabelled photos and finding wrong labels: the figures of docs/sorting.md.

Half of each set's classes, drawn at random, are taught. The pile is the test photos of the other
half. IGRE_BACKBONE chooses the backbone, and IGRE_PILE=train takes their training photos instead,
which is how the method's constants were chosen.
"""

import multiprocessing
import os
import resource
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
from common import PHOTO_SETS, arrays, embedded, given, images, main, row
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import normalize

from igre import Classifier
from igre.backbones.spec import BackboneSpec
from igre.data.dataset import Embeddings
from igre.data.embeddings import read_embeddings
from igre.piles import checking

BACKBONE = os.environ.get("IGRE_BACKBONE", "base")
PILE = os.environ.get("IGRE_PILE", "test")
OTHER = {"test": "train", "train": "test"}
SEEDS = range(3)


def split(name, part, classes=None):
    """The embeddings of a split, or of some of its classes."""
    data = read_embeddings(embedded(name, part, BACKBONE))
    rows = np.isin(data.labels, data.labels if classes is None else classes)
    return Embeddings(data.values[rows], np.array(data.labels)[rows].tolist(), data.backbone)


def halves(name, seed):
    """The taught classes' training photos, and the names of the other classes."""
    classes = np.random.default_rng(seed).permutation(np.unique(split(name, "train").labels))
    return split(name, "train", classes[: len(classes) // 2]), classes[len(classes) // 2 :]


def taught(*lessons):
    model = Classifier()
    for lesson in lessons:
        model.learn(lesson)
    return model


def numbers(rows):
    """Each photo's group, where an ungrouped photo is a group of its own."""
    return [one.group or -1 - index for index, one in enumerate(rows)]


def quality(groups, truth):
    """Accuracy under the best one-to-one match of groups and classes, and purity."""
    table = contingency_matrix(groups, truth)
    matched = table[linear_sum_assignment(-table)].sum()
    return 100 * matched / len(truth), 100 * table.max(axis=1).sum() / len(truth)


def accuracy(model, data):
    return 100 * np.mean(model.learner.predict(data.values) == np.array(data.labels))


def table(measure):
    """A column for each set and one for their mean, each a mean over the seeds."""
    results = [[measure(name, seed) for seed in SEEDS] for name in PHOTO_SETS]
    row("", *PHOTO_SETS, "Mean")
    for key in results[0][0]:
        cells = [np.mean([one[key] for one in runs]) for runs in results]
        row(key, *(f"{cell:.1f}" for cell in (*cells, np.mean(cells))))


def grouping(name, seed):
    lesson, new = halves(name, seed)
    model, pile = taught(lesson), split(name, PILE, new)
    truth, count = pile.labels, len(new)
    token = normalize(pile.values[:, : -BackboneSpec(BACKBONE).early_width or None])
    dense = HDBSCAN(copy=True).fit_predict(token)
    found = {
        "igre, told the count": numbers(model.group(pile, count)),
        "igre with no model, told the count": numbers(Classifier().group(pile, count)),
        "k-means, told the count": KMeans(count, n_init=3, random_state=0).fit_predict(token),
        "igre": numbers(model.group(pile)),
        "igre with no model": numbers(Classifier().group(pile)),
        "HDBSCAN": np.where(dense < 0, -1 - np.arange(len(dense)), dense),
    }
    result = {}
    for method, groups in found.items():
        result[method], purity = quality(groups, truth)
        if "told" not in method:
            result[f"{method}: purity"] = purity
    groups, named = np.array(found["igre"]), np.array(truth)
    for group in np.unique(groups):
        named[groups == group] = Counter(named[groups == group]).most_common(1)[0][0]
    proposed = Embeddings(pile.values[groups > 0], named[groups > 0].tolist(), pile.backbone)
    rest = split(name, OTHER[PILE], new)
    return result | {
        "Groups for each class": groups.max() / count,
        "Ungrouped": 100 * np.mean(groups < 0),
        "Taught from the groups": accuracy(taught(lesson, proposed), rest),
        "Taught from the true labels": accuracy(taught(lesson, pile), rest),
    }


def sorting(name, seed):
    """A pile of all the test photos, of which half the classes are new."""
    lesson, new = halves(name, seed)
    pile = split(name, "test")
    rows, truth = taught(lesson).sort(pile), np.array(pile.labels)
    status, is_new = np.array([one.status for one in rows]), np.isin(truth, new)
    right, grouped = truth == [x.label for x in rows], np.array([bool(x.group) for x in rows])
    return {
        "Taught classes: in known": 100 * np.mean(status[~is_new] == "known"),
        "Taught classes: right, of those": 100 * right[~is_new & (status == "known")].mean(),
        "New classes: in new": 100 * grouped[is_new].mean(),
        "New classes: in known": 100 * np.mean(status[is_new] == "known"),
        "Purity of the groups": quality(np.array(numbers(rows))[grouped], truth[grouped])[1],
    }


def spoiled(labels, seed):
    """The labels with 5% changed to another class at random, and the rows of those."""
    rng = np.random.default_rng(seed)
    names, ids = np.unique(labels, return_inverse=True)
    wrong = rng.permutation(len(ids))[: round(0.05 * len(ids))]
    ids[wrong] = (ids[wrong] + rng.integers(1, len(names), len(wrong))) % len(names)
    return names[ids].tolist(), set(wrong.tolist())


def labels(name, seed):
    data = split(name, PILE)
    changed, wrong = spoiled(data.labels, seed)
    suspects = Classifier().check(Embeddings(data.values, changed, data.backbone))
    hits = [one for one in suspects if one.index in wrong]
    return {
        "Wrong labels found": 100 * len(hits) / len(wrong),
        "Flags that are right": 100 * len(hits) / max(len(suspects), 1),
        "True class suggested": 100 * np.mean([x.suggested == data.labels[x.index] for x in hits]),
        "Clean labels flagged": 100 * len(Classifier().check(data)) / len(changed),
    }


def seconds(work, *arguments):
    """Processor time, which other work on the machine disturbs least."""
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def enlarged(count):
    """Grocery's embeddings, mixed in pairs within each class until there are enough."""
    data, rng = split("grocery", "train"), np.random.default_rng(0)
    values = np.empty((count, data.values.shape[1]), np.float32)
    classes, names = np.array(data.labels), np.unique(data.labels)
    for name, rows in zip(names, np.array_split(values, len(names)), strict=True):
        first, second = rng.choice(data.values[classes == name], (2, len(rows)))
        rows[:] = first + rng.random((len(rows), 1)) * (second - first)
        rows += rng.normal(0, data.values.std() / 4, rows.shape)
    return Embeddings(values, backbone=data.backbone)


def grouping_cost(count):
    model, pile = taught(halves("grocery", 0)[0]), enlarged(count)
    model.group(pile.values[:50])  # imports
    return seconds(model.group, pile), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def lesson_cost(title, lesson):
    """Teach a lesson, and return the time that its check took and the suspects."""
    find, found = checking.find, {}

    def timed(*arguments, **options):
        found["time"] = seconds(lambda: found.update(suspects=find(*arguments, **options)))
        return found["suspects"]

    with mock.patch.object(checking, "find", timed):
        whole = seconds(taught, lesson)
    row(title, f"{whole:.1f} s", f"of which the check {found['time']:.1f} s")
    return found["time"], found["suspects"]


def speed():
    photos, model = images("grocery", "train").subset(range(0, 2000, 40)), Classifier(BACKBONE)
    model.embed(photos.subset([0]))
    each = seconds(model.embed, photos) / len(photos.sources)
    row("Embedding a photo", f"{1000 * each:.0f} ms")
    for count in (2_000, 10_000, 20_000, 100_000):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            taken, peak = fresh.submit(grouping_cost, count).result()
        share = f"{taken / (each * count):.1%} of embedding them"
        row(f"Grouping {count:,}", f"{taken:.1f} s", share, f"{peak:.1f} GB")
    added, _ = lesson_cost("A lesson of Grocery's embeddings", lesson := split("grocery", "train"))
    row("The check", f"{added / (each * len(lesson.values)):.1%} of embedding its photos")


def large():
    """Lessons of embeddings that are too large to be checked in full."""
    values, truth = arrays(given("cifar100-resnet18", "train"))
    changed, wrong = spoiled(truth, 0)
    _, in_lesson = lesson_cost("50,000 embeddings", lesson := Embeddings(values, changed))
    for title, suspects in {"learn": in_lesson, "check": Classifier().check(lesson)}.items():
        hits = len(wrong & {one.index for one in suspects})
        row(title, f"{hits / len(wrong):.0%} found", f"{hits / len(suspects):.0%} of flags right")
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5000, 1, 384)) + rng.normal(size=(5000, 10, 384))
    names = np.arange(5000).repeat(10).astype(str).tolist()
    lesson_cost("5,000 classes", Embeddings(rows.reshape(-1, 384).astype(np.float32), names))


if __name__ == "__main__":
    main(
        grouping=lambda: table(grouping),
        sorting=lambda: table(sorting),
        labels=lambda: table(labels),
        speed=speed,
        large=large,
    )
