"""What a user gets with the defaults: accuracy, confidence, "unknown", and photos end to end."""

import tempfile
import time
from pathlib import Path

import numpy as np
from common import DATA, arrays, embedded, main, pair, remembered, row
from PIL import Image
from sklearn.datasets import load_digits, load_sample_images
from sklearn.metrics import roc_auc_score

import igre
from igre import embedding
from igre.backbones.spec import DEFAULT_BACKBONE
from igre.data.dataset import Images, rows_by_label
from igre.data.sources import Reading, read_labelled
from igre.evaluation import evaluate
from igre.evaluation.comparison.scenario import split_classes

FILES = ("cifar100-resnet18", "cifar100-resnet50", "grocery-dinov2s")


def rank_in_class(labels, seed=0):
    """A random rank for each row among those of its class."""
    ranks, rng = np.zeros(len(labels), int), np.random.default_rng(seed)
    for rows in rows_by_label(labels).values():
        ranks[rows] = rng.permutation(len(rows))
    return ranks


def taught(embeddings, labels, lessons, generator="factor"):
    """A model of lessons that are given as masks of rows."""
    model = igre.Classifier(generator=generator)
    for rows in lessons:
        model.learn(embeddings[rows], labels[rows])
    return model


def eleven(labels, seed=0):
    return [
        np.isin(labels, task) for task in split_classes(labels, len(set(labels)) // 2, 10, seed)
    ]


def accuracy():
    row("data", "final", "labels that change with the order of lessons", "MB")
    for name in FILES:
        (x, y), test = map(arrays, pair(name))
        orders = ([y == y], eleven(y), eleven(y, 1)[::-1])
        results = [evaluate(taught(x, y, lessons), *test) for lessons in orders]
        changed = sum(int((one.predicted != results[0].predicted).sum()) for one in results[1:])
        with tempfile.TemporaryDirectory() as folder:
            results[1].model.save(path := Path(folder) / "model.igre")
            row(
                name,
                f"{results[0].to_dict()['accuracy']:.1%}",
                changed,
                f"{path.stat().st_size / 1e6:.2f}",
            )
    ranks = rank_in_class(y)
    model = taught(x, y, [ranks // 5 == step for step in range(ranks.max() // 5 + 1)])
    share = evaluate(model, *test).to_dict()["accuracy"]
    print(f"Grocery, five images a class at a time: {share:.1%}")

    (x, y), (test_x, test_y) = map(arrays, pair(FILES[0]))
    small = ~np.isin(y, ["apple"])
    huge = np.repeat(x[~small], 100, axis=0)
    huge = np.abs(huge + np.random.default_rng(0).normal(0, 0.1, huge.shape)).astype(np.float32)
    model, rest = taught(x, y, [y == y]), (test_x[test_y != "apple"], test_y[test_y != "apple"])
    before = evaluate(model, *rest).to_dict()["accuracy"]
    model.learn(huge, label="apple", replace=True)
    after = evaluate(model, *rest).to_dict()["accuracy"]
    print(f"99 classes, before and after the other grows to 50,000: {before:.1%}, {after:.1%}")


def few_images():
    """Ten Grocery classes at a time are cut to two images, until 80 have had their turn."""
    (x, y), test = map(arrays, pair(FILES[2]))
    recalls = []
    for seed in range(3):
        kept = rank_in_class(y, seed) < 2
        for small in split_classes(y, 1, 8, seed)[1:]:
            scores = evaluate(taught(x, y, [kept | ~np.isin(y, small)]), *test).to_dict()
            recalls.append(np.mean([scores["per_class"][name] for name in small]))
    print(
        f"Recall of the ten, over {len(recalls)} draws: {np.mean(recalls):.1%}, "
        f"from {min(recalls):.0%} to {max(recalls):.0%}; "
        f"{sum(recall < 0.6 for recall in recalls)} draws are under 60%"
    )


def calibration_case(name, generator, most, lessons):
    (x, y), test = map(arrays, pair(name))
    kept, start = rank_in_class(y) < (most or len(y)), time.perf_counter()
    model = taught(x, y, [kept] if lessons == 1 else [kept & rows for rows in eleven(y)], generator)
    scores = evaluate(model, *test).to_dict()
    return scores["ece"], scores["accuracy"], time.perf_counter() - start


def calibration(generator):
    row("data", "images a class", "lessons", "calibration error", "accuracy", "seconds")
    cases = [(name, None) for name in FILES] + [(FILES[0], n) for n in (5, 20, 100)]
    cases += [(FILES[2], n) for n in (5, 20)]
    for name, most in cases:
        for lessons in (1, 11):
            case = (name, generator, most, lessons)
            error, share, seconds = remembered(f"calibration {case}", calibration_case, *case)
            row(name, most or "all", lessons, f"{error:.3f}", f"{share:.1%}", f"{seconds:.0f}")


def unknown():
    row("data", "known called unknown", "untaught called unknown", "AUROC", "nearest neighbour")
    for name in FILES:
        (x, y), (test_x, test_y) = map(arrays, pair(name))
        half = sorted(set(y))[: len(set(y)) // 2]
        model, is_known = taught(x, y, [np.isin(y, half)]), np.isin(test_y, half)
        answers = model.predict(test_x, top=1)
        called = np.array([not one.known for one in answers])
        kept, queries = map(model.learner.scaling.apply, (x[np.isin(y, half)], test_x))
        nearest = np.concatenate(
            [(part @ kept.T).max(axis=1) for part in np.array_split(queries, 10)]
        )
        aurocs = (roc_auc_score(is_known, s) for s in ([-one.novelty for one in answers], nearest))
        row(
            name,
            f"{called[is_known].mean():.1%}",
            f"{called[~is_known].mean():.1%}",
            *(f"{a:.3f}" for a in aurocs),
        )


def grocery_20():
    """Four lessons of five classes, from photos."""
    embedder = igre.Classifier()
    train, test = (
        embedding.embed(embedder, read_labelled(DATA / "grocery-20" / s, None, Reading()))
        for s in ("train", "test")
    )
    labels = np.array(train.labels)
    lessons = [np.isin(labels, part) for part in np.array_split(sorted(set(labels)), 4)]
    rng, landscape = np.random.default_rng(0), load_sample_images().images[0]
    unrelated = {
        "digits": [np.uint8(255 - 15 * digit) for digit in load_digits().images[:20]],
        "blank": [
            Image.new("RGB", (64, 64), tuple(c))
            for c in [(0,) * 3, (255,) * 3, *rng.integers(0, 256, (18, 3))]
        ],
        "noise": [rng.integers(0, 256, (side, side, 3), np.uint8) for side in range(20, 420, 20)],
        "landscapes": [
            landscape[t : t + 250, s : s + 320]
            for t in range(0, 176, 58)
            for s in range(0, 321, 80)
        ],
    }
    unrelated = {
        kind: embedding.embed(embedder, [Images(pictures)]).values
        for kind, pictures in unrelated.items()
    }
    for generator in ("factor", "abp"):
        model = taught(train.values, labels, lessons, generator)
        rejected = {
            kind: sum(not one.known for one in model.predict(x)) for kind, x in unrelated.items()
        }
        print(
            f"{generator}: {evaluate(model, test).to_dict()['accuracy']:.1%}; unknown, of 20 each:",
            rejected,
        )


def precision():
    """All 81 Grocery classes, from photos."""
    row("taught in", "used in", "accuracy")
    for first in ("auto", "float32"):
        x, y = arrays(embedded("grocery", "train", DEFAULT_BACKBONE, precision=first))
        model = taught(x, y, eleven(y))
        for second in ("auto", "float32"):
            test = arrays(embedded("grocery", "test", DEFAULT_BACKBONE, precision=second))
            row(first, second, f"{evaluate(model, *test).to_dict()['accuracy']:.2%}")


if __name__ == "__main__":
    main(
        accuracy=accuracy,
        few_images=few_images,
        calibration=lambda: calibration("factor"),
        calibration_abp=lambda: calibration("abp"),
        unknown=unknown,
        grocery_20=grocery_20,
        precision=precision,
    )
