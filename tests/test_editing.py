"""Forgetting, renaming and merging."""

import io
import shutil

import numpy as np
import pytest
from helpers import QUICK_ABP, blobs, labels_of, write_blobs

from igre import BackboneError, Classifier, DataError

PROBES = blobs(dict.fromkeys(["a", "b", "c", "secret"], 50), seed=9, spread=2)[0]


def taught(*lessons, **options):
    model = Classifier(**options)
    for counts, seed in lessons:
        model.learn(*blobs(counts, seed, spread=1))
    return model


def saved(model, path):
    model.save(path)
    return path


def test_forgetting_leaves_nothing_of_the_class(run, tmp_path, monkeypatch):
    path = tmp_path / "models" / "model.igre"
    path.parent.mkdir()
    for counts in ({"a": 20, "secret": 20}, {"b": 20}):
        run("learn", path, write_blobs(tmp_path / "lesson.npz", counts))
    before = Classifier.load(path)
    traces = [b"secret", before.learner.generator.summaries["secret"].mean.tobytes()]
    assert all(trace in path.read_bytes() for trace in traces)
    for no_answer in (io.StringIO(""), None):
        monkeypatch.setattr("sys.stdin", no_answer)
        assert "--yes" in run("forget", path, "secret", status=1).err
    assert "secret" in Classifier.load(path).classes
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    run("forget", path, "secret")
    for file in filter(lambda file: file.is_file(), path.parent.rglob("*")):
        assert not any(trace in file.read_bytes() for trace in traces)
    never = Classifier()
    never.learn(*blobs({"a": 20, "b": 20}))
    assert labels_of(Classifier.load(path), PROBES) == labels_of(never, PROBES)
    assert "Did you mean 'b'" in run("forget", path, "bb", "--yes", status=1).err


def test_forgetting_in_python_cleans_the_history_on_saving(tmp_path):
    model = taught(({"secret": 9}, 0))
    model.save(path := tmp_path / "model.igre")
    model.learn(*blobs({"a": 9}))
    model.save(path)
    model.forget("secret")
    model.save(path)
    assert not any(b"secret" in x.read_bytes() for x in tmp_path.rglob("*") if x.is_file())
    assert [one["kind"] for one in Classifier.history(path)] == ["forget", "learn"]


def test_a_model_can_forget_all_and_learn_again(tmp_path):
    model = taught(({"a": 9}, 0))
    model.forget("a")
    model = Classifier.load(saved(model, tmp_path / "model.igre"))
    with pytest.raises(DataError, match="no classes"):
        model.predict(PROBES)
    model.learn(*blobs({"b": 9}))
    assert set(labels_of(model, PROBES)) == {"b"}


def test_merging_equals_teaching_one_model(run, tmp_path):
    lessons = [({"a": 20, "c": 9}, 0), ({"b": 30, "c": 12}, 1)]
    paths = [saved(taught(lesson), tmp_path / f"{n}.igre") for n, lesson in enumerate(lessons)]
    run("merge", *paths, "-o", tmp_path / "both.igre")
    merged = Classifier.load(tmp_path / "both.igre")
    assert merged.classes == {"a": 20, "b": 30, "c": 21}
    assert labels_of(merged, PROBES) == labels_of(taught(*lessons), PROBES)
    assert "--force" in run("merge", *paths, "-o", paths[0], status=1).err
    run("merge", *paths, "-o", paths[0], "--force")
    assert Classifier.load(paths[0]).classes == merged.classes


def test_merging_a_copy_counts_no_image_twice(tmp_path):
    mine = taught(({"a": 20, "b": 20}, 0))
    theirs = Classifier.load(shutil.copy(saved(mine, tmp_path / "1.igre"), tmp_path / "2.igre"))
    mine.learn(*blobs({"a": 5}, 1))
    theirs.learn(*blobs({"b": 7, "c": 9}, 2))
    mine.merge(theirs)
    assert mine.classes == {"a": 25, "b": 27, "c": 9}


def test_a_copy_that_renamed_a_class_is_not_merged_until_the_names_agree():
    mine, theirs = (taught(({"a": 20, "b": 20}, 0)) for _ in range(2))
    theirs.rename("a", "z")
    with pytest.raises(DataError, match=r"'a'.*'z'"):
        mine.merge(theirs)
    mine.rename("a", "z")
    mine.merge(theirs)
    assert mine.classes == {"b": 20, "z": 20}


def test_models_that_differ_are_not_merged(tmp_path):
    def model(backbone):
        result = Classifier()
        result.learn(write_blobs(tmp_path / "x.npz", {backbone: 5}, backbone=backbone))
        return result

    first, rooted = model("one"), Classifier()
    with pytest.raises(BackboneError, match="one, not two"):
        first.merge(model("two"))
    rooted.learn(np.abs(PROBES), label="b")
    with pytest.raises(DataError, match="scale their embeddings differently"):
        first.merge(rooted)
    with pytest.raises(DataError, match=r"merge\(a, b\)"):
        first.merge([model("one")])
    assert first.classes == {"one": 5}


@pytest.mark.parametrize(
    "options", [{}, {"head": "svm"}, {"generator": "abp", "settings": QUICK_ABP}]
)
def test_renaming_changes_only_the_name(run, tmp_path, options):
    model = taught(({"a": 20, "b": 20}, 0), **options)
    run("rename", saved(model, tmp_path / "model.igre"), "a", "z")
    renamed = Classifier.load(tmp_path / "model.igre")
    assert labels_of(renamed, PROBES) == [x.replace("a", "z") for x in labels_of(model, PROBES)]
    assert renamed.lessons[0].classes == {"z": 20, "b": 20}
    assert labels_of(renamed, renamed.sample("z", 5)) == ["z"] * 5


def test_joining_needs_a_flag(run, tmp_path):
    path = saved(taught(({"a": 20, "b": 9, "c": 20}, 0)), tmp_path / "model.igre")
    assert "--join" in run("rename", path, "b", "a", status=1).err
    assert "differ only by case" in run("rename", path, "b", "A", status=1).err
    run("rename", path, "b", "a", "--join")
    model = Classifier.load(path)
    assert model.classes == {"a": 29, "c": 20}
    assert labels_of(model, blobs({"a": 1, "b": 1, "c": 1})[0]) == ["a", "a", "c"]


@pytest.mark.parametrize(("old", "new"), [("few", "all"), ("all", "few")])
def test_joining_counts_no_image_twice(old, new):
    model, first, second = Classifier(), blobs({"a": 9})[0], blobs({"a": 7}, 1)[0]
    for images, label in ((first, "few"), (first, "all"), (second, "all")):
        model.learn(images, label=label)
    model.rename(old, new, join=True)
    assert model.classes == {new: 16}
    whole = model.learner.scaling.apply(np.concatenate([first, second])).mean(axis=0)
    np.testing.assert_allclose(model.learner.holding(new).summary.mean, whole, atol=1e-5)


def test_abp_says_what_it_cannot_do(run, tmp_path):
    model = taught(({"a": 9, "b": 9}, 0), generator="abp", settings=QUICK_ABP)
    path, other = saved(model, tmp_path / "1.igre"), saved(model, tmp_path / "2.igre")
    before = path.read_bytes()
    for command in (
        ("forget", path, "a", "--yes"),
        ("rename", path, "a", "b", "--join"),
        ("merge", path, other, "-o", tmp_path / "3.igre"),
    ):
        assert "exactly" in run(*command, status=1).err
    assert path.read_bytes() == before and not (tmp_path / "3.igre").exists()


def test_what_was_forgotten_or_taken_back_stays_gone_in_a_merge(run, tmp_path):
    path = saved(taught(({"a": 20, "secret": 20}, 0), ({"a": 5}, 1)), tmp_path / "model.igre")
    with Classifier.editing(older := shutil.copy(path, tmp_path / "older.igre")) as model:
        model.learn(*blobs({"a": 2, "secret": 2}, 2))
        model.learn(blobs({"a": 20}, 3, spread=1)[0], label="twin")
        model.learn(*blobs({"c": 20}, spread=1))
    run("undo", path)
    run("forget", path, "secret", "--yes")
    result = run("merge", path, older, "-o", tmp_path / "1.igre")
    assert "Added: twin (20), c (20)" in result.out and "secret (22), a (5)" in result.out
    assert result.err.count("looks like") == 1 and "'twin' looks like 'a'" in result.err
    assert "Removed" in run("merge", older, path, "-o", tmp_path / "2.igre").out
    for name in ("1.igre", "2.igre"):
        assert Classifier.load(tmp_path / name).classes == {"a": 22, "c": 20, "twin": 20}


def test_a_merge_that_was_taken_back_can_be_made_again(run, tmp_path):
    paths = [saved(taught(({name: 9}, 0)), tmp_path / f"{name}.igre") for name in "ab"]
    for _ in range(2):
        assert "Added: b (9)" in run("merge", *paths, "-o", paths[0], "--force").out
        run("undo", paths[0])
        assert list(Classifier.load(paths[0]).classes) == ["a"]


@pytest.mark.parametrize("rows", [slice(0, 6), slice(0, 8), slice(4, 10)])
def test_photos_that_two_copies_were_taught_count_once_and_stay_forgotten(tmp_path, rows):
    values = blobs({"c": 10})[0]
    first = saved(taught(({"a": 5, "b": 5}, 0)), tmp_path / "first.igre")
    second = shutil.copy(first, tmp_path / "second.igre")
    for path, chosen in ((first, values[rows]), (second, values[:8])):
        with Classifier.editing(path) as model:
            model.learn(chosen, ["c"] * len(chosen))
    model, count = Classifier.load(first), max(rows.stop, 8)
    gained = count - model.classes["c"]
    assert model.merge(second).combined == ({"c": gained} if gained else {})
    assert model.classes["c"] == count
    whole = model.learner.scaling.apply(values[:count]).mean(axis=0)
    assert np.abs(model.learner.holding("c").summary.mean - whole).max() < (
        0.2 if rows.start else 1e-5
    )
    model.forget("c")
    assert not model.merge(second).added
