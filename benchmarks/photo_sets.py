"""The six photo sets, from images: accuracy against other methods, confidence and "unknown"."""

import itertools

import numpy as np
from common import PHOTO_SETS, embedded, main, rank_in_class, remembered, row, scenario
from PIL import Image
from sklearn.datasets import load_digits, load_sample_images
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import igre
from igre.data.dataset import Embeddings
from igre.data.embeddings import read_embeddings
from igre.evaluation import evaluate
from igre.learning.scaling import Scaling


def data(name, split, backbone="base"):
    return read_embeddings(embedded(name, split, backbone))


def some(whole, chosen):
    """Some rows, given as a mask or as positions."""
    return Embeddings(whole.values[chosen], np.array(whole.labels)[chosen].tolist(), whole.backbone)


def taught(lesson):
    (model := igre.Classifier()).learn(lesson)
    return model


def scores(lesson, test):
    return evaluate(taught(lesson), test).to_dict()


def few(whole, count, seed=0):
    return some(whole, rank_in_class(whole.labels, seed) < count)


def by_set(title, measure, form="{:.1f}", factor=100):
    """A row with a figure for each set, and their mean."""
    figures = factor * np.array([measure(name) for name in PHOTO_SETS])
    row(title, *map(form.format, [*figures, figures.mean()]))


def logistic(name):
    """Logistic regression on all the data at once, with C chosen on a fifth of the training set."""
    train, test = data(name, "train"), data(name, "test")
    x, test_x = (Scaling(train.values.shape[1], False).apply(one.values) for one in (train, test))
    y, held = np.array(train.labels), rank_in_class(train.labels) % 5 == 0
    x, test_x = x - x.mean(axis=0), test_x - x.mean(axis=0)

    def fit(c, rows):
        return LogisticRegression(C=c, max_iter=300).fit(x[rows], y[rows])

    best = max((1, 0.1, 0.01), key=lambda c: fit(c, ~held).score(x[held], y[held]))
    return fit(best, slice(None)).score(test_x, test.labels)


def rival(method, name):
    files = embedded(name, "train", "base"), embedded(name, "test", "base")
    return scenario(*files, method, 0, 1).summary()["final"]


def accuracy():
    row("", *PHOTO_SETS, "mean")
    for backbone in ("base", "small"):
        by_set(
            backbone,
            lambda x, b=backbone: scores(data(x, "train", b), data(x, "test", b))["accuracy"],
        )
    by_set(
        "five images a class, three draws",
        lambda x: np.mean(
            [
                scores(few(data(x, "train"), 5, seed), data(x, "test"))["accuracy"]
                for seed in range(3)
            ]
        ),
    )
    share = scores(data("grocery", "catalogue"), data("grocery", "test"))["accuracy"]
    print(f"Grocery from its catalogue: {share:.1%}")


def rivals():
    row("", *PHOTO_SETS, "mean")
    for method in ("ranpac", "slda"):
        by_set(method, lambda name, method=method: rival(method, name))
    by_set("logistic regression", lambda name: remembered(f"logistic {name}", logistic, name))


def interval_holds(name):
    model = taught(data(name, "train"))
    real = evaluate(model, data(name, "test")).to_dict()["per_class"]
    expected = model.info()["recall"]
    return np.mean(
        [
            bool(expected[x]) and expected[x]["low"] <= share <= expected[x]["high"]
            for x, share in real.items()
        ]
    )


def confidence():
    row("", *PHOTO_SETS, "mean")
    by_set(
        "calibration error", lambda x: scores(data(x, "train"), data(x, "test"))["ece"], "{:.3f}", 1
    )
    by_set(
        "five images a class",
        lambda x: scores(few(data(x, "train"), 5), data(x, "test"))["ece"],
        "{:.3f}",
        1,
    )
    by_set("classes whose interval holds their recall", interval_holds)


def unrelated_pictures():
    """Twenty each of digits, blanks, noise and crops of a landscape."""
    rng, landscape = np.random.default_rng(0), load_sample_images().images[0]
    colours = [(0,) * 3, (255,) * 3, *map(tuple, rng.integers(0, 256, (18, 3)))]
    return [
        *(np.uint8(255 - 15 * digit) for digit in load_digits().images[:20]),
        *(Image.new("RGB", (64, 64), colour) for colour in colours),
        *(rng.integers(0, 256, (side, side, 3), np.uint8) for side in range(20, 420, 20)),
        *(
            landscape[t : t + 250, s : s + 320]
            for t in range(0, 176, 58)
            for s in range(0, 321, 80)
        ),
    ]


def half_taught(name, strangers):
    train, test = data(name, "train"), data(name, "test")
    names = sorted(set(train.labels))
    half, found = names[: len(names) // 2], {}
    model, is_known = taught(some(train, np.isin(train.labels, half))), np.isin(test.labels, half)
    answers = model.predict(test, top=1)
    called = np.array([not one.known for one in answers])
    found["AUROC, times 100"] = roc_auc_score(is_known, [-one.novelty for one in answers])
    found["taught classes called unknown"] = called[is_known].mean()
    found["untaught classes called unknown"] = called[~is_known].mean()
    found["unrelated pictures called unknown"] = np.mean(
        [not one.known for one in model.predict(strangers)]
    )
    alone = [taught(some(train, np.isin(train.labels, [x]))) for x in half[:5]]
    found["the same, with one class taught"] = np.mean(
        [not x.known for one in alone for x in one.predict(strangers)]
    )
    return found


def unknown():
    strangers = np.array(
        remembered("unrelated", lambda: igre.Classifier().embed(unrelated_pictures()).tolist())
    )
    found = {name: half_taught(name, strangers) for name in PHOTO_SETS}
    row("", *PHOTO_SETS, "mean")
    for key in found["grocery"]:
        by_set(key, lambda name, key=key: found[name][key])


def in_precisions(backbone, taught_in, used_in, name):
    model = taught(read_embeddings(embedded(name, "train", backbone, None, taught_in)))
    return evaluate(model, embedded(name, "test", backbone, None, used_in)).to_dict()["accuracy"]


def precision():
    """`base` is slow in float32, so it leaves out the two largest sets."""
    pairs = list(itertools.product(("auto", "float32"), repeat=2))
    row("", *(f"taught in {a}, used in {b}" for a, b in pairs), "widest gap in one set")
    smaller = [name for name in PHOTO_SETS if name not in ("grocery", "cifar")]
    for backbone, names in (("base", smaller), ("small", PHOTO_SETS)):
        found = 100 * np.array([[in_precisions(backbone, *x, n) for x in pairs] for n in names])
        row(backbone, *(f"{x:.1f}" for x in (*found.mean(axis=0), np.ptp(found, axis=1).max())))


if __name__ == "__main__":
    main(
        accuracy=accuracy,
        rivals=rivals,
        confidence=confidence,
        unknown=unknown,
        precision=precision,
    )
