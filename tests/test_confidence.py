"""Confidence, "unknown", and what a lesson says of its classes."""

import numpy as np
import pytest
from helpers import QUICK_ABP, blobs, write_blobs

import igre
from igre.evaluation import evaluate
from igre.learning.heldout import survey
from igre.learning.scaling import Scaling
from igre.learning.scenes import MOST_REACH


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


def test_frames_of_one_scene_are_held_out_together():
    frames = Scaling(24, False).apply(blobs(dict.fromkeys("abcde", 30), spread=0.05)[0])
    scenes, folds = survey(frames, MOST_REACH, known=0)
    assert scenes == 5 and all(len(fold.tested) == 1 for fold in folds)
    assert sorted(list(fold.removed // 30) for fold in folds) == [[n] * 30 for n in range(5)]


def frames_of(rows, count, seed=0):
    return rows.repeat(count, axis=0) + np.random.default_rng(seed).normal(
        0, 0.05, (len(rows) * count, rows.shape[1])
    )


def test_frames_of_one_scene_count_as_one_photo(run, tmp_path):
    photos, names = blobs(dict.fromkeys("abcde", 1), spread=0.4)
    np.savez(
        data := tmp_path / "x.npz", embeddings=frames_of(photos, 30), labels=np.repeat(names, 30)
    )
    lesson = run("learn", path := tmp_path / "model.igre", data)
    assert lesson.err.count("only one scene") == 5 and "recall" not in lesson.out
    model = igre.Classifier.load(path)
    assert set(model.info()["recall"].values()) == {None}
    for seed in range(1, 4):
        model.learn(frames_of(photos, 1, seed), names)
    scores = evaluate(model, *blobs(dict.fromkeys(names, 40), seed=1, spread=0.4)).to_dict()
    assert scores["unknown_rate"] < 0.1 and {x.scenes for x in model.learner.records.values()} == {
        1
    }
    assert not any(one.known for one in model.predict(blobs({"stranger": 10})[0]))


@pytest.mark.parametrize("at_once", [False, True])
def test_corrections_are_recognised_and_leave_confidence_honest(at_once):
    names, model = [f"class {n}" for n in range(20)], igre.Classifier()

    def draw(count, seed):
        return blobs(dict.fromkeys(names, count), seed, width=200, spread=3)

    model.learn(*draw(6, 0))
    pool, truth = draw(10, 1)
    wrong = [row for row, one in enumerate(model.predict(pool)) if one.label != truth[row]][::2]
    assert len(wrong) >= 15
    for rows in [wrong] if at_once else np.array(wrong)[:, None]:
        report = model.learn(pool[rows], [truth[row] for row in rows])
        answers = model.predict(pool[rows])
        missed = [
            n
            for n, row in enumerate(rows)
            if (answers[n].label, answers[n].known) != (truth[row], True)
        ]
        assert [one.index for one in report.unrecognised] == missed and len(missed) <= len(
            rows
        ) // 10
    scores = evaluate(model, *draw(30, 2))
    assert scores.confidence.mean() == pytest.approx(scores.to_dict()["accuracy"], abs=0.1)


def test_a_correction_that_does_not_take_is_named(run, tmp_path):
    run(
        "learn",
        model := tmp_path / "model.igre",
        write_blobs(tmp_path / "1.npz", {"a": 300, "b": 300}),
    )
    lesson = run("learn", model, write_blobs(tmp_path / "2.npz", {"a": 1}, seed=1), "--label", "b")
    assert "2.npz#0 is still not recognised as 'b'" in lesson.err


def test_recall_is_kept_and_falls_when_a_later_class_takes_the_images(tmp_path):
    model = igre.Classifier()
    report = model.learn(*blobs({"a": 30, "b": 30, "one": 1}, spread=0.6))
    before = model.info()["recall"]
    assert before["one"] is None and "one" not in report.recall
    assert before["a"]["low"] < before["a"]["estimate"] == report.recall["a"] < 1
    twin = model.learn(blobs({"a": 30}, seed=1, spread=0.6)[0], label="twin")
    model.save(path := tmp_path / "model.igre")
    after = igre.Classifier.load(path).info()["recall"]
    real = evaluate(model, *blobs({"a": 200}, seed=2, spread=0.6)).to_dict()["accuracy"]
    assert after["a"]["low"] < real < after["a"]["high"] and after["a"]["estimate"] < 0.7
    assert after["b"] == before["b"]
    igre.Classifier.undo(path, twin.change)
    assert igre.Classifier.load(path).info()["recall"] == before
