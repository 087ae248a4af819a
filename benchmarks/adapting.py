"""Adapting `small` to half of each photo set's classes, and then teaching the other half."""

import json
import time
from dataclasses import asdict
from functools import partial

import numpy as np
from common import WORK, embedded, images, main, per_class, row

import igre
from igre.data.dataset import Embeddings
from igre.data.embeddings import read_embeddings, write_embeddings
from igre.embedding import embed
from igre.evaluation.comparison.runner import adapting_digest
from igre.evaluation.comparison.scenario import class_order
from igre.evaluation.metrics import calibration_error

SMALLEST_FIRST = ("omniglot", "tomato", "eurosat", "birds", "cifar", "grocery")
FOLDER = WORK / f"adapting-{adapting_digest()}"


def halves(name):
    order = class_order(images(name, "train").labels, 0)
    return sorted(order[: len(order) // 2]), sorted(order[len(order) // 2 :])


def photos(name, split, classes=None):
    return per_class(images(name, split), slice(None), classes)


def frozen(name, split, classes=None):
    whole = read_embeddings(embedded(name, split, "small"))
    rows = np.isin(whole.labels, classes or whole.labels)
    return Embeddings(whole.values[rows], np.array(whole.labels)[rows].tolist(), whole.backbone)


def first_lesson(name, adapt):
    """The model, and what its lesson reported, with the processor's time. It is taught once."""
    path = FOLDER / f"{name}-{'adapted' if adapt else 'plain'}.igre"
    if not (note := path.with_suffix(".json")).exists():
        FOLDER.mkdir(exist_ok=True)
        model, start = igre.Classifier("small"), time.process_time()
        report = model.learn(photos(name, "train", halves(name)[0]), adapt=adapt)
        facts = {"seconds": time.process_time() - start}
        model.save(path, overwrite=True)
        note.write_text(json.dumps(facts | (asdict(report.adaptation) if adapt else {})))
    return igre.Classifier.load(path), json.loads(note.read_text())


def adapted(model, name, split, classes=None):
    if not (path := FOLDER / f"{name}-{split}.npz").exists():
        write_embeddings(path, embed(model, [photos(name, split, classes)]))
    return read_embeddings(path)


def answers(model, test):
    """For each test photo: whether it is right, the confidence, and whether it is known."""
    found = model.predict(test)
    right = np.array([one.label for one in found]) == test.labels
    return right, np.array([one.confidence for one in found]), np.array([x.known for x in found])


def figures(model, data, first, later):
    """Test the model on its first classes, teach it the later ones, and test it on all."""
    test = data("test")
    is_first = np.isin(test.labels, first)
    right, confidence, known = (one[is_first] for one in answers(model, test))
    at_first = f"{calibration_error(confidence, right):.3f}", f"{100 * (~known).mean():.1f}"
    model.learn(data("train", later))
    right, confidence, _ = answers(model, test)
    shares = (f"{100 * one.mean():.1f}" for one in (right, right[~is_first]))
    return [*shares, f"{calibration_error(confidence, right):.3f}", *at_first]


def one_set(name):
    first, later = halves(name)
    model, facts = first_lesson(name, adapt=True)
    print(facts)
    (plain := igre.Classifier()).learn(frozen(name, "train", first))
    row("", "all", "later classes", "calibration error", "the same at first", "unknown at first")
    row("frozen", *figures(plain, partial(frozen, name), first, later))
    data = partial(adapted, model, name) if facts["kept"] else partial(frozen, name)
    row("with --adapt", *figures(model, data, first, later))


def cost():
    """Half of omniglot is 400 photos."""
    embedded("omniglot", "train", "small")  # so that neither lesson pays for the download
    plain, tuned = (first_lesson("omniglot", adapt)[1]["seconds"] for adapt in (False, True))
    row("plain", "with --adapt", "ratio")
    row(f"{plain:.0f} s", f"{tuned:.0f} s", f"{tuned / plain:.1f}")


if __name__ == "__main__":
    main(**{name: partial(one_set, name) for name in SMALLEST_FIRST}, cost=cost)
