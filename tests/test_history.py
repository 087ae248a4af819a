"""The history: taking any lesson back, and what stays of a forgotten class."""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import QUICK_ABP, blobs, labels_of, write_blobs

from igre import Classifier, ModelFileError
from igre.storage.locking import history_folder

HERE = Path(__file__).parent
PROBES = blobs(dict.fromkeys(["a", "b", "c", "secret"], 5), seed=9, spread=1)[0]
HARD = blobs(dict.fromkeys("abc", 100), seed=9, spread=2)[0]


def teach(path, counts, seed=0, label=None, replace=False, **options):
    rows, labels = blobs(counts, seed, spread=1)
    with Classifier.editing(path, create=True, **options) as model:
        return model.learn(rows, [label or x for x in labels], replace=replace).change


@pytest.fixture
def path(tmp_path):
    teach(tmp_path / "model.igre", {"a": 12, "b": 12})
    return tmp_path / "model.igre"


def classes(path):
    return Classifier.load(path).classes


def traces(folder, text):
    return [file for file in folder.rglob("*") if file.is_file() and text in file.read_bytes()]


@pytest.mark.parametrize(
    "options",
    [{}, {"generator": "abp", "settings": QUICK_ABP | {"calibrate": False}}],
    ids=["factor", "abp"],
)
def test_undo_takes_back_twenty_changes(run, tmp_path, options):
    if options:
        pytest.importorskip("torch")
    path, answers = tmp_path / "model.igre", []
    for number in range(22):
        teach(path, {f"class {number}": 5}, **options)
        answers.append(Classifier.load(path).predict(PROBES))
    assert len(run("info", path, "--format", "json").json["lessons"]) == 22
    listed = run("history", path, "--format", "json").json
    assert [one["classes"] for one in listed] == [{f"class {n}": 5} for n in range(21, 1, -1)]
    for number in range(21, 1, -1):
        assert f"taught class {number} (5)" in run("undo", path).out
        assert Classifier.load(path).predict(PROBES) == answers[number - 1]
    assert "nothing to undo" in run("undo", path, status=1).err


def test_a_wrong_lesson_is_taken_back_alone_and_that_too(run, path, tmp_path):
    never = shutil.copy(path, tmp_path / "never.igre")
    wrong = teach(path, {"b": 10}, seed=1, label="a")
    for model in (path, never):
        teach(model, {"a": 9, "c": 9}, seed=2)
    spoiled = labels_of(Classifier.load(path), HARD)
    advice = run("undo", path, "--change", wrong).err
    assert (
        labels_of(Classifier.load(path), HARD) == labels_of(Classifier.load(never), HARD) != spoiled
    )
    assert "already" in run("undo", path, "--change", wrong, status=1).err
    assert "not among" in run("undo", path, "--change", "nothing", status=1).err
    assert "(Taken back.)" in run("history", path).out
    run("undo", path, "--change", advice.split()[-1])
    assert labels_of(Classifier.load(path), HARD) == spoiled
    assert [one["kind"] for one in Classifier.history(path)] == ["undo"] * 2 + ["learn"] * 3


def test_a_lesson_is_followed_through_renames_joins_and_replacements(run, path):
    relearned = teach(path, {"a": 7}, seed=1, replace=True)
    added = teach(path, {"c": 5, "b": 3}, seed=2)
    run("rename", path, "a", "z")
    run("rename", path, "c", "b", "--join")
    teach(path, {"a": 2}, seed=3, label="z")
    Classifier.undo(path, relearned)
    Classifier.undo(path, added)
    assert classes(path) == {"b": 12, "z": 14}
    ids = {one["kind"]: one["id"] for one in Classifier.history(path)}
    assert "builds on it" in run("undo", path, "--change", ids["join"], status=1).err
    Classifier.undo(path, ids["rename"])
    assert classes(path) == {"a": 14, "b": 12}


def test_abp_undoes_in_order(run, tmp_path):
    pytest.importorskip("torch")
    path = tmp_path / "model.igre"
    ids = [teach(path, {name: 5}, generator="abp", settings=QUICK_ABP) for name in "abc"]
    assert "in order" in run("undo", path, "--change", ids[1], status=1).err
    Classifier.undo(path, Classifier.undo(path, ids[2]))
    assert list(classes(path)) == ["a", "b", "c"]
    Classifier.undo(path)
    Classifier.undo(path, ids[1])
    assert list(classes(path)) == ["a"]


def test_undo_restores_the_settings_and_will_not_count_photos_twice(path):
    teach(path, {"c": 9}, settings={"rank": 2})
    undone = Classifier.undo(path)
    assert Classifier.load(path).info()["settings"]["rank"] is None
    teach(path, {"c": 9})
    Classifier.undo(path, undone)
    assert classes(path)["c"] == 9


def test_a_lesson_is_not_put_back_beside_a_name_that_looks_the_same(run, path):
    teach(path, {"peach": 9})
    undone = Classifier.undo(path)
    teach(path, {"Peach": 9})
    assert "differ only by case" in run("undo", path, "--change", undone, status=1).err


def test_forgetting_reaches_a_joined_class_and_one_that_was_taken_back(run, path):
    teach(path, {"a": 1}, label="typo")
    run("rename", path, "typo", "a", "--join")
    teach(path, {"secret": 4})
    run("undo", path)
    assert classes(path)["a"] == 12 and traces(path.parent, b"secret")
    run("forget", path, "a", "secret", "--yes")
    assert not traces(path.parent, b"typo") and not traces(path.parent, b"secret")
    assert classes(path) == {"b": 12}


def test_a_merged_model_that_is_copied_over_its_source_still_spots_repeats(run, path):
    teach(other := path.with_stem("other"), {"c": 9})
    run("merge", path, other, "-o", both := path.with_stem("both"))
    path.write_bytes(both.read_bytes())
    assert teach(path, {"a": 12}) is None
    with pytest.raises(ModelFileError, match="lies in a model's history"):
        Classifier().save(next(path.parent.glob("model.igre.history/*/photos")), overwrite=True)


def test_forgetting_erases_one_class_from_the_history_and_no_more(run, path):
    teach(path, {"secret": 6, "c": 6}, label=None)
    mean = Classifier.load(path).learner.holding("secret").summary.mean.tobytes()
    teach(path, {"secret": 3, "a": 3}, seed=1)
    teach(path, {"secret": 4}, seed=2)
    Classifier.undo(path)
    run("rename", path, "secret", "hidden")
    assert traces(path.parent, mean)
    assert not run("forget", path, "hidden", "--yes").err
    assert not any(traces(path.parent, text) for text in (b"secret", b"hidden", mean))
    run("undo", path)
    assert classes(path) == {"a": 12, "b": 12, "c": 6}
    run("undo", path)
    assert classes(path) == {"a": 12, "b": 12}
    assert teach(path, {"secret": 6})


def test_a_forget_that_fails_erases_nothing(run, path, monkeypatch):
    teach(path, {"a": 3}, seed=1)
    before, rename = Classifier.history(path), Path.replace

    def refused(source, target):
        if target.name == path.name:
            raise OSError(errno.EIO, "Input/output error")
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refused)
        assert "unchanged" in run("forget", path, "a", "--yes", status=1).err
    assert Classifier.history(path) == before and not teach(path, {"a": 3}, seed=1)
    run("undo", path)
    assert classes(path) == {"a": 12, "b": 12}


def test_a_renamed_model_finds_its_history_and_a_copy_does_not_take_it(run, path):
    teach(path, {"secret": 5})
    teach(path, {"c": 5})
    copy = Path(shutil.copy(path, path.with_name("copy.igre")))
    assert "bring that folder" in run("undo", copy, status=1).err
    assert "was not found" in run("forget", copy, "secret", "--yes").err
    renamed = path.rename(path.with_name("renamed.igre"))
    assert len(Classifier.history(renamed)) == 3
    assert not run("forget", renamed, "secret", "--yes").err
    assert not traces(path.parent, b"secret") and not history_folder(path).exists()
    run("undo", renamed)
    assert list(classes(renamed)) == ["a", "b"]


def test_a_new_model_leaves_the_history_of_its_namesake_alone(run, path):
    teach(path, {"c": 5})
    moved = path.rename(path.with_name("moved.igre"))
    teach(path, {"c": 5, "d": 5})
    assert "more that may hold them" in run("forget", path, "c", "--yes").err
    run("undo", moved)
    assert list(classes(moved)) == ["a", "b"]


def test_the_history_does_not_grow_with_the_model(path):
    def size():
        return sum(file.stat().st_size for file in history_folder(path).glob("*/*"))

    teach(path, {f"class {n}": 6 for n in range(300)})
    sizes = []
    for number in range(60):
        teach(path, {f"class {number}": 1}, seed=1)
        sizes.append(size())
    assert sizes[-1] < 1.05 * sizes[20] and sizes[-1] < path.stat().st_size / 2


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_change_whose_report_cannot_be_printed_does_not_exit_with_1(path, tmp_path):
    def status(stream, *arguments):
        command = [sys.executable, "-m", "igre", *arguments]
        return subprocess.run(command, stdout=stream, stderr=stream).returncode

    unread, pipe = os.pipe()
    os.close(unread)
    assert status(pipe, "learn", path, write_blobs(tmp_path / "x.npz", {"c": 5})) == 0
    os.close(pipe)
    assert "c" in classes(path)
    if sys.platform != "linux":  # which alone has a device that is always full
        return
    with Path("/dev/full").open("w") as full:
        assert status(full, "undo", path) == 0 and "c" not in classes(path)
        assert status(full, "info", path) != 0


def test_no_output_replaces_a_model_or_its_history(run, path, tmp_path):
    data, other = write_blobs(tmp_path / "x.npz", {"a": 5}), tmp_path / "other.npz"
    teach(other, {"precious": 5})
    kept = next(history_folder(other).glob("*/photos"))
    before = other.read_bytes(), kept.read_bytes()
    for target in (other, kept):
        for command in (
            ("evaluate", path, data, "--report"),
            ("export", path, "-o"),
            ("copy-backbone", path, "-o"),
        ):
            assert "no output replaces" in run(*command, target, "--force", status=1).err
        run("merge", path, path, "-o", target, "--force", status=1)
    assert "no output replaces" in run("embed", data, "-o", other, "--force", status=1).err
    assert (other.read_bytes(), kept.read_bytes()) == before


@pytest.fixture
def old(tmp_path):
    """Files that version 1 wrote. They are never to be rewritten."""
    folder = shutil.copytree(HERE / "version-1-history", tmp_path / "old")
    return folder, json.loads((folder / "expected.json").read_bytes())


@pytest.mark.parametrize("generator", ["factor", "abp"])
def test_a_version_1_history_is_taken_back_step_by_step(run, old, generator):
    path, versions = old[0] / f"{generator}.igre", old[1][generator]
    assert len(Classifier.history(path)) == len(versions) - 1
    for number, expected in reversed(list(enumerate(versions))):
        model = Classifier.load(path)
        assert {"classes": model.classes, "labels": labels_of(model, PROBES)} == expected
        run("undo", path, status=0 if number else 1)


def test_a_version_1_model_goes_on_learning_with_its_history(run, old):
    path = (old[0] / "factor.igre").rename(old[0] / "renamed.igre")
    copy = shutil.copy(path, old[0].parent / "copy.igre")
    digests = json.loads(
        json.loads(path.read_bytes()[8:].split(b'"},', 1)[0] + b'"}}')["__metadata__"]["igre"]
    )["lessons"][2]["digests"]
    with Classifier.editing(path) as model:
        assert model.learn(*blobs({"c": 9, "d": 5})).repeated == {"c": 9}
    assert digests["a"][0].encode() not in path.read_bytes()
    correction = next(one for one in Classifier.history(path) if one["classes"] == {"a": 1})
    run("undo", path, "--change", correction["id"])
    run("forget", path, "secret", "--yes")
    run("merge", path, copy, "-o", path, "--force")
    assert classes(path) == {"a": 12, "bee": 12, "c": 9, "d": 5}
    assert {file.name for file in traces(old[0], b"secret")} == {"abp.igre", "expected.json"}


@pytest.mark.parametrize("generator", ["factor", "abp"])
def test_a_version_2_history_opens_whole(tmp_path, generator):
    """These files are never to be rewritten either."""
    path = shutil.copytree(HERE / "version-2", tmp_path / "old") / f"{generator}.igre"
    expected = json.loads(path.with_name("expected.json").read_bytes())[generator]["history"]
    assert Classifier.history(path) == expected
    Classifier.undo(path)
    Classifier.undo(path, expected[1]["id"])
    assert classes(path) == {"007": 24, "wrong": 6, "Żubr": 12}


def test_a_lesson_is_taken_back_after_a_merge_extends_its_class(path, tmp_path):
    other, twin = tmp_path / "other.igre", shutil.copy(path, tmp_path / "twin.igre")
    wrong = teach(path, {"c": 6}, seed=1, label="a")
    shutil.copy(path, other)
    for model in (other, twin):
        teach(model, {"a": 7}, seed=2)
    with Classifier.editing(path) as model:
        model.merge(other)
    Classifier.undo(path, wrong)
    assert classes(path) == classes(twin)
    assert labels_of(Classifier.load(path), HARD) == labels_of(Classifier.load(twin), HARD)


def test_a_merge_says_how_to_erase_a_class_that_the_other_model_forgot(run, path, tmp_path):
    teach(path, {"secret": 5})
    run("forget", other := shutil.copy(path, tmp_path / "other.igre"), "secret", "--yes")
    said = run("merge", path, other, "-o", path, "--force")
    assert "igre forget" in said.err and "nothing to add" not in said.out
    run("forget", path, "secret", "--yes")
    assert not traces(tmp_path, b"secret")


def test_undo_names_damage(run, path):
    path.write_bytes(path.read_bytes()[:-8])
    (model := Classifier()).learn(*blobs({"c": 5}))
    model.save(path, overwrite=True)
    assert "that it replaced was damaged" in run("undo", path, status=1).err
    for file in history_folder(path).glob("*/*"):
        file.write_bytes(file.read_bytes()[:-8])
    assert "missing or damaged" in run("undo", path, status=1).err


def test_a_lesson_that_was_relearned_since_is_not_offered_for_undoing(run, path):
    lesson = teach(path, {"a": 7}, seed=1)
    relearned = teach(path, {"a": 9}, seed=2, replace=True)
    assert [one["can_undo"] for one in Classifier.history(path)] == [True, False, True]
    assert "replaced all" in run("undo", path, "--change", lesson, status=1).err
    Classifier.undo(path, relearned)
    Classifier.undo(path, lesson)
    assert classes(path) == {"a": 12, "b": 12}
