"""Floors on real data, with the defaults. benchmarks/quality.py measures more."""

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import igre
from igre.data.embeddings import read_embeddings
from igre.evaluation import evaluate
from igre.evaluation.comparison.scenario import split_classes


def test_grocery_photos_in_four_lessons(run, shared, tmp_path):
    model, classes = tmp_path / "shop.igre", sorted((shared / "grocery-20" / "train").iterdir())
    for number in range(4):
        (lesson := tmp_path / f"lesson {number}").mkdir()
        for folder in classes[5 * number : 5 * number + 5]:
            (lesson / folder.name).symlink_to(folder)
        run("learn", model, lesson)
    scores = run("evaluate", model, shared / "grocery-20" / "test", "--format", "json").json
    assert scores["count"] == 200 and scores["accuracy"] >= 0.82

    noise = np.random.default_rng(0).integers(0, 256, (99, 99, 3), np.uint8)
    unrelated = [noise, Image.new("RGB", (64, 64), "white"), np.uint8(15 * load_digits().images[3])]
    assert not any(one.known for one in igre.Classifier.load(model).predict(unrelated))


@pytest.mark.parametrize(
    ("name", "accuracy", "error", "rejected"),
    [("cifar100-resnet18", 0.725, 0.05, 0.08), ("grocery-dinov2s", 0.775, 0.08, 0.2)],
)
def test_embeddings_in_eleven_lessons(shared, tmp_path, name, accuracy, error, rejected):
    train = read_embeddings(shared / "embeddings" / f"{name}-train.npz")
    labels, model = np.array(train.labels), igre.Classifier()
    for task in split_classes(labels, len(set(labels)) // 2, 10, seed=0):
        model.learn(train.values[np.isin(labels, task)], labels[np.isin(labels, task)])
    scores = evaluate(model, shared / "embeddings" / f"{name}-test.npz").to_dict()
    assert scores["accuracy"] >= accuracy and scores["ece"] <= error
    assert 0.025 <= scores["unknown_rate"] <= rejected
    model.save(tmp_path / "model.igre")
    assert (tmp_path / "model.igre").stat().st_size <= 8_000_000
