"""Finding wrong labels, on request and in every lesson."""

import csv
import io
import shutil

import numpy as np
import pytest
from helpers import blobs, write_blobs

from igre import Classifier, DataError
from igre.curation import labels as checks
from igre.generators.noise import SharedNoise


def spoiled(changes, size=20, **shape):
    """Three classes, with the labels of some rows changed."""
    values, labels = blobs(dict.fromkeys("abc", size), **shape)
    return values, [changes.get(row, label) for row, label in enumerate(labels)]


def named(suspects):
    return sorted((one.index, one.label, one.suggested) for one in suspects)


def test_wrong_labels_are_named_with_the_right_class_and_clean_ones_are_not():
    data = spoiled({3: "b", 45: "a"})
    suspects = Classifier().check(*data)
    assert named(suspects) == [(3, "b", "a"), (45, "a", "c")]
    assert 1 >= suspects[0].score >= suspects[1].score > 0.5
    assert Classifier().learn(*data).suspects == suspects
    assert Classifier().check(*spoiled({})) == []


@pytest.mark.parametrize("width", [8, 200])
def test_the_closed_form_equals_a_fit_without_the_row(width):
    rows, labels = spoiled({3: "b"}, size=6, width=width)
    own = np.unique(labels, return_inverse=True)[1]
    counts = np.bincount(own).astype(np.float32)
    means = np.stack([rows[own == number].mean(axis=0) for number in range(3)])
    _, scores = checks._scores(rows, own, means, counts, [], 0)
    noise = SharedNoise([checks._whole(rows[own == number]) for number in range(3)])
    for row in range(len(rows)):
        parts = [rows[(own == n) & (np.arange(len(rows)) != row)] for n in range(3)]
        offsets = np.concatenate([part - part.mean(axis=0) for part in parts])
        inverse = np.linalg.inv(noise.share * offsets.T @ offsets + np.diag(noise.diagonal))
        gaps = [rows[row] - part.mean(axis=0) for part in parts]
        expected = [
            -np.log(gap @ inverse @ gap / (1 + 0.75 / len(part)))
            for gap, part in zip(gaps, parts, strict=True)
        ]
        assert scores[row, 0] == pytest.approx(expected.pop(own[row]), abs=2e-3)
        assert sorted(scores[row, 1:]) == pytest.approx(sorted(expected), abs=2e-3)


def test_the_frames_of_a_misfiled_burst_do_not_vouch_for_each_other():
    values, labels = spoiled({}, size=12, width=500, spread=1)
    burst = blobs({"a": 1}, 1, 500, 1)[0] + np.random.default_rng(0).normal(0, 0.05, (8, 500))
    suspects = Classifier().check(np.vstack([values, burst]), labels + ["b"] * 8)
    assert named(suspects) == [(row, "b", "a") for row in range(36, 44)]


def test_one_photo_under_two_labels_is_named_twice_the_wrong_copy_first():
    values, labels = spoiled({})
    wrong, right = Classifier().check(values[[*range(60), 5, 7]], [*labels, "c", "a"])
    assert (wrong.index, wrong.suggested, wrong.same_as) == (60, "a", "#5")
    assert (right.index, right.suggested, right.same_as) == (5, "c", "#60")
    wrong, right = Classifier().check(values[[*range(60), 45]], [*labels, "a"])
    assert [(x.index, x.score) for x in (wrong, right)] == [(60, 1), (45, 0.5)]
    assert len(Classifier().check(values[[0, 0]], ["a", "b"])) == 2


@pytest.mark.parametrize("counts", [{"a": 1}, {"a": 30}, {"a": 1, "b": 1}, {"a": 2, "b": 20}])
def test_too_little_to_compare_gives_no_suspect(counts):
    assert Classifier().check(*blobs(counts)) == []


def test_labels_that_mean_nothing_are_not_all_called_wrong():
    values = np.random.default_rng(0).normal(size=(300, 24))
    assert len(Classifier().check(values, list("abc") * 100)) <= 9


def test_an_older_class_is_suggested_in_a_later_lesson():
    model = Classifier()
    model.learn(*blobs({"a": 20, "b": 20}))
    values, _ = blobs({"c": 15, "a": 1}, seed=1)
    assert named(model.check(values, label="c")) == [(15, "c", "a")]
    assert named(model.learn(values, label="c").suspects) == [(15, "c", "a")]


def test_a_model_that_was_taught_the_mistakes_still_finds_them():
    data, model = spoiled({3: "b", 25: "a"}, size=10, width=600, spread=1.5), Classifier()
    before = model.learn(*data).suspects
    assert len(before) == 2 and model.check(*data) == before


def test_a_correction_is_no_suspect_even_beside_a_new_class():
    model = Classifier()
    model.learn(*blobs({"a": 20, "b": 20}))
    values, _ = blobs({"a": 2, "c": 12}, seed=1)
    assert named(model.check(values[:1], ["b"])) == [(0, "b", "a")]
    assert model.learn(values[:1], ["b"]).suspects == []
    assert model.learn(values[1:], ["b"] + ["c"] * 12).suspects == []


def test_a_lesson_counts_its_skipped_repeats_in_the_index():
    model, (values, labels) = Classifier(), spoiled({45: "b"})
    model.learn(values[:20], labels[:20])
    assert named(model.learn(values, labels).suspects) == [(45, "b", "c")]


@pytest.mark.parametrize("classes", [6, 300])
def test_data_larger_than_a_block(classes, monkeypatch):
    monkeypatch.setattr(checks, "BLOCK", 500)
    monkeypatch.setattr(checks, "_COMPANY", 200)
    values, labels = blobs({f"c{n}": 2400 // classes for n in range(classes)}, width=64)
    wrong = list(range(5, 2400, 97))
    for row in wrong:
        labels[row] = labels[(row + 1200) % 2400] if row % 2 else "c0" if row > 400 else "c5"
    for suspects in (
        Classifier().check(values, labels),
        Classifier().learn(values, labels).suspects,
    ):
        assert sorted(one.index for one in suspects) == wrong


def test_the_command_in_each_format(tmp_path, run):
    values, labels = spoiled({3: "=b"} | dict.fromkeys(range(20, 40), "=b"))
    names = [f"{row}.jpg" for row in range(60)]
    np.savez(data := tmp_path / "data.npz", embeddings=values, labels=labels, names=names)
    (found,) = run("check", data, "--format", "json").json
    assert found.items() >= {"index": 3, "input": "3.jpg", "label": "=b", "suggested": "a"}.items()
    (line,) = csv.DictReader(io.StringIO(run("check", data, "--format", "csv").out))
    assert (line["input"], line["label"]) == ("3.jpg", "'=b")
    assert run("check", data).out.splitlines()[1].split()[:3] == ["3.jpg", "=b", "a"]
    assert "3.jpg is labelled '=b', but looks like 'a'" in run("learn", tmp_path / "m", data).err
    clean = run("check", write_blobs(tmp_path / "one.npz", {"a": 9}), "--format", "json")
    assert clean.json == [] and "One class" in clean.err


def test_the_report_shows_the_photos_and_names_no_folder_of_the_machine(photos, tiny, run):
    shutil.move(photos / "red" / "3.png", photos / "green" / "z&b.png")
    (photos / "blue" / "0.png").write_bytes(b"not a picture")
    report = photos.parent / "report.html"
    options = ["--backbone", tiny, "--report", report, "--format", "json"]
    (found,) = run("check", photos, *options, status=3).json
    assert (found["index"], found["suggested"]) == (24, "red")
    page = report.read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") == 3 and "green/z&amp;b.png" in page
    assert str(photos.parent) not in page
    assert "already exists" in run("check", photos, *options, status=1).err
    with pytest.raises(DataError, match=r"0\.png"):
        Classifier(tiny).check(photos)
