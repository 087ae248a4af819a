"""Ready-made embeddings: the order of lessons, uneven classes, confidence and "unknown"."""

import tempfile
import time
from pathlib import Path

import numpy as np
from common import arrays, main, pair, rank_in_class, remembered, row
from sklearn.metrics import roc_auc_score

import igre
from igre.evaluation import evaluate
from igre.evaluation.comparison.scenario import split_classes

FILES = ("cifar100-resnet18", "cifar100-resnet50", "grocery-dinov2s")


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


if __name__ == "__main__":
    main(
        accuracy=accuracy,
        few_images=few_images,
        calibration=lambda: calibration("factor"),
        calibration_abp=lambda: calibration("abp"),
        unknown=unknown,
    )
