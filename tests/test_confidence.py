"""Confidence, "unknown", and what a lesson says of its classes."""

import numpy as np
import pytest
from helpers import QUICK_ABP, blobs, write_blobs

import igre
from igre.evaluation import evaluate
from igre.learning.heldout import folds
from igre.learning.scaling import Scaling


@pytest.mark.parametrize(
    "options", [{}, {"generator": "abp", "settings": QUICK_ABP}], ids=["factor", "abp"]
)
def test_confidence_and_unknown_hold_after_several_lessons(options):
    names, model = [f"class {n}" for n in range(20)], igre.Classifier(**options)
    for part in np.array_split(names, 3):
        model.learn(*blobs(dict.fromkeys(part, 60), spread=1.7))
    test = blobs(dict.fromkeys(names, 150), seed=1, spread=1.7)
    scores = evaluate(model, *test).to_dict()
    assert 0.5 < scores["accuracy"] < 0.85
    assert scores["ece"] < 0.08
    assert 0.01 < scores["unknown_rate"] < 0.1
    assert 0.2 < evaluate(model, *test, reject=0.3).to_dict()["unknown_rate"] < 0.4
    assert evaluate(model, *test, reject=0).to_dict()["unknown_rate"] == 0


def test_expected_recall_is_that_of_unseen_images():
    counts, model = {f"class {n}": 40 for n in range(140)}, igre.Classifier()
    report = model.learn(*blobs(counts, spread=1.2))
    accuracy = evaluate(model, *blobs(counts, seed=1, spread=1.2)).to_dict()["accuracy"]
    assert np.mean(list(report.recall.values())) == pytest.approx(accuracy, abs=0.04)
    assert accuracy < 0.9


@pytest.mark.parametrize("name", ["wrong", "b"])
def test_learn_names_the_class_that_new_images_look_like(run, tmp_path, name):
    model = tmp_path / "model.igre"
    first = run("learn", model, write_blobs(tmp_path / "1.npz", {"a": 30, "b": 30, "c": 3}))
    assert "expected recall" in first.out and "look like" not in first.err
    assert "Too few images to be reliable (under 10): c." in first.err
    second = run("learn", model, write_blobs(tmp_path / "2.npz", {"a": 20}, 1), "--label", name)
    assert f"the images of {name!r} look like the class 'a'" in second.err


def test_near_duplicates_are_held_out_together():
    scenes = blobs(dict.fromkeys("abcde", 4), spread=0.05)[0]
    assert sorted(sorted(rows // 4) for rows in folds(scenes, 0, Scaling(24, False))) == [
        [n] * 4 for n in range(5)
    ]
