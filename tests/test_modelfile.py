"""The model file cannot be rebuilt, so it must never be lost or used when damaged."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK_ABP, blobs, labels_of, write_blobs
from hypothesis import given, settings
from hypothesis import strategies as st

import igre
from igre import Classifier, ModelFileError
from igre.storage import format, history, locking

HERE = Path(__file__).parent


@pytest.fixture
def path(tmp_path):
    model = Classifier()
    model.learn(*blobs({"a": 5, "b": 5}))
    model.save(tmp_path / "model.igre")
    return tmp_path / "model.igre"


def teach(path, name, **options):
    with Classifier.editing(path, create=True, **options) as model:
        model.learn(*blobs({name: 5}))


@pytest.mark.parametrize(
    "options", [{}, {"generator": "abp", "settings": QUICK_ABP}], ids=["factor", "abp"]
)
def test_undo_takes_back_ten_changes(run, tmp_path, options):
    path, versions = tmp_path / "model.igre", []
    for number in range(12):
        teach(path, f"class {number}", **options)
        versions.append(path.read_bytes())
    assert len(run("info", path, "--format", "json").json["lessons"]) == 12
    assert len(list(locking.history_folder(path).glob("*.igre"))) == 10
    for number in range(10, 0, -1):
        assert f"Gone: class {number + 1}" in run("undo", path).out
        assert path.read_bytes() == versions[number]
    assert "nothing to undo" in run("undo", path, status=1).err


def test_undo_never_brings_back_another_model(path):
    teach(path, "c")
    path.unlink()
    teach(path, "new")
    with pytest.raises(ModelFileError, match="nothing to undo"):
        Classifier.undo(path)


def test_a_deleted_models_versions_and_an_undone_lesson_can_be_had_back(run, path):
    teach(path, "c")
    teach(path, "d")
    kept = Path(run("undo", path).err.split("copy ")[1].split(" over")[0])
    assert list(Classifier.load(kept).classes) == ["a", "b", "c", "d"]
    path.write_text("overwritten")
    assert "Earlier versions" in run("info", path, status=1).err
    path.unlink()
    assert "Earlier versions" in run("info", path, status=1).err
    teach(path, "new")
    (earlier,) = locking.history_folder(path).glob("*.igre")
    assert list(Classifier.load(earlier).classes) == ["a", "b"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_kill_at_any_moment_leaves_a_whole_model(path):
    result = subprocess.run(
        [sys.executable, HERE / "kills.py", path], capture_output=True, check=True
    )
    outcomes = json.loads(result.stdout)
    assert sum(outcomes.values()) >= 200
    assert set(outcomes) == {"old", "new"}


@pytest.mark.parametrize(
    "failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()]
)
@pytest.mark.parametrize("call", [1, 2, 3, 4])
def test_a_full_disk_or_ctrl_c_leaves_the_old_model_or_the_new(path, monkeypatch, failure, call):
    calls = iter(range(1, 9))

    def fsync(descriptor):
        if next(calls) == call:
            raise failure

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fsync)
    try:
        teach(path, "c")
    except ModelFileError as error:
        assert "No space" in str(error) and path.read_bytes() == before
    except KeyboardInterrupt:
        assert path.read_bytes() == before or "c" in Classifier.load(path).classes
    else:
        assert "c" in Classifier.load(path).classes
    assert not list(path.parent.rglob("*.tmp"))


def test_lessons_at_once_all_take_effect(tmp_path):
    path, names = tmp_path / "model.igre", list("abcdef")
    commands = [
        [
            sys.executable,
            "-m",
            "igre",
            "learn",
            path,
            write_blobs(tmp_path / f"{name}.npz", {name: 20}),
        ]
        for name in names
    ]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    assert [process.wait() for process in processes] == [0] * 6
    assert list(Classifier.load(path).classes) == names


def test_readers_do_not_wait_for_a_lesson(path):
    with Classifier.editing(path) as model:
        model.learn(*blobs({"c": 5}))
        command = [sys.executable, "-m", "igre", "info", path, "--format", "json"]
        info = subprocess.run(command, capture_output=True, check=True, timeout=120)
    assert list(json.loads(info.stdout)["classes"]) == ["a", "b"]


def test_save_replaces_only_the_version_that_it_read(path):
    other = Classifier()
    other.learn(*blobs({"x": 5}))
    with pytest.raises(ModelFileError, match="already exists"):
        other.save(path)
    model = Classifier.load(path)
    model.save(path)
    model.save(path)
    teach(path, "c")
    with pytest.raises(ModelFileError, match="has changed since"):
        model.save(path)
    other.save(path, overwrite=True)
    Classifier.undo(path)
    assert list(Classifier.load(path).classes) == ["a", "b", "c"]


def test_a_link_and_the_permissions_survive_a_lesson(path):
    path.chmod(0o600)
    (link := path.with_name("link.igre")).symlink_to(path)
    teach(link, "c")
    assert link.is_symlink() and "c" in Classifier.load(path).classes
    for file in (path, *locking.history_folder(path).glob("*.igre")):
        assert file.stat().st_mode & 0o777 == 0o600


def test_every_flipped_bit_and_every_truncation_is_detected(path):
    content, expected = path.read_bytes(), format.read(path).metadata
    for place in range(len(content)):
        path.write_bytes(
            content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :]
        )
        with pytest.raises(ModelFileError):
            Classifier.load(path)
    for length in range(0, len(content), 37):
        path.write_bytes(content[:length])
        with pytest.raises(ModelFileError):
            Classifier.load(path)
    path.write_bytes(content)
    assert format.read(path).metadata == expected


def test_a_newer_format_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(format, "FORMAT_VERSION", 2)
        teach(path, "c")
    with pytest.raises(ModelFileError, match="Upgrade igre"):
        Classifier.load(path)


def test_huge_claims_are_refused(path):
    content = path.read_bytes()
    size = int.from_bytes(content[:8], "little")
    header = json.loads(content[8 : 8 + size])
    header["lengths"] |= {"shape": [2**37], "data_offsets": [0, 2**40]}
    text = json.dumps(header).encode()
    for forged in (
        (2**60).to_bytes(8, "little") + content[8:],
        len(text).to_bytes(8, "little") + text,
    ):
        path.write_bytes(forged)
        with pytest.raises(ModelFileError, match="damaged"):
            Classifier.load(path)


def test_non_finite_numbers_are_never_written(path):
    before, model = path.read_bytes(), Classifier.load(path)
    model.learner.generator.summaries["a"].mean[0] = np.nan
    with pytest.raises(ModelFileError, match="non-finite"):
        model.save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("generator", ["factor", "abp"])
def test_version_1_files_open_whole(generator):
    """These files are never to be rewritten: every release must open them."""
    expected = json.loads((HERE / "version-1" / "expected.json").read_text(encoding="utf-8"))
    model = Classifier.load(HERE / "version-1" / f"{generator}.igre")
    assert {key: model.info()[key] for key in ("classes", "lessons")} == expected[generator]["info"]
    found = model.predict(np.array(expected["embeddings"]))
    for one, (label, confidence, known) in zip(
        found, expected[generator]["predictions"], strict=True
    ):
        assert (one.label, one.known) == (label, known)
        assert one.confidence == pytest.approx(confidence, abs=1e-3)
    model.learn(*blobs({"new": 10}))
    assert labels_of(model, blobs({"new": 1, "007": 1}, seed=5)[0]) == ["new", "007"]


STEPS = st.one_of(
    st.dictionaries(st.sampled_from("abcd"), st.integers(1, 9), min_size=1),
    st.sampled_from(["undo", "a", "b"]),
)


@settings(max_examples=25)
@given(st.lists(STEPS, max_size=7))
def test_any_sequence_on_a_file_equals_the_same_in_memory(tmp_path_factory, steps):
    path, done, undoable = tmp_path_factory.mktemp("steps") / "model.igre", [], 0

    def apply(model, seed, step):
        model.learn(*blobs(step, seed)) if isinstance(step, dict) else model.forget(step)

    for seed, step in enumerate([{"z": 3}, *steps]):
        try:
            if step == "undo":
                Classifier.undo(path)
                done.pop()
                undoable -= 1
                continue
            with Classifier.editing(path, create=True) as model:
                apply(model, seed, step)
            undoable = undoable + 1 if done and isinstance(step, dict) else 0
            done.append((seed, step))
        except igre.IgreError:
            assert isinstance(step, str)
    twin, probes = Classifier(), blobs(dict.fromkeys("abcdz", 2), seed=99)[0]
    for seed, step in done:
        apply(twin, seed, step)
    assert Classifier.load(path).predict(probes) == twin.predict(probes)
    assert history.undo_steps(path) == undoable


def test_saving_an_unchanged_model_uses_no_step_of_undo(path):
    model = Classifier.load(path)
    model.learn(*blobs({"wrong": 5}))
    for _ in range(3):
        model.save(path)
    Classifier.load(path).save(path)
    Classifier.undo(path)
    assert list(Classifier.load(path).classes) == ["a", "b"]


def test_an_untaught_model_keeps_its_backbone(tiny, photos, tmp_path):
    Classifier(tiny).save(tmp_path / "new.igre")
    model = Classifier.load(tmp_path / "new.igre")
    model.learn(photos)
    assert model.info()["width"] == 48
