"""The model file cannot be rebuilt, so it must never be lost or used when damaged."""

import errno
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import blobs, labels_of, write_blobs

from igre import Classifier, ModelFileError
from igre.storage import envelope, format, locking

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


def test_undo_never_brings_back_another_model(path):
    teach(path, "c")
    path.unlink()
    teach(path, "new")
    with pytest.raises(ModelFileError, match="nothing to undo"):
        Classifier.undo(path)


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
@pytest.mark.parametrize("call", range(1, 7))
def test_a_full_disk_or_ctrl_c_leaves_the_old_model_or_the_new(path, monkeypatch, failure, call):
    calls = iter(range(1, 99))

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


@pytest.mark.skipif(os.name == "nt", reason="needs links and modes")
def test_a_link_and_the_permissions_survive_a_lesson(path):
    path.chmod(0o640)
    (link := path.with_name("link.igre")).symlink_to(path)
    teach(link, "c")
    assert link.is_symlink() and "c" in Classifier.load(path).classes
    assert path.stat().st_mode & 0o777 == 0o640
    folder = locking.history_folder(path)
    assert not any(x.stat().st_mode & 0o077 for x in (folder, *folder.glob("*/*")))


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
    path.write_bytes(content + b"\0")
    with pytest.raises(ModelFileError):
        Classifier.load(path)
    path.write_bytes(content)
    assert format.read(path).metadata == expected


def test_the_safetensors_library_and_igre_read_each_others_arrays():
    arrays = {x: np.arange(6).astype(x).reshape(3, 2).T for x in ("bool", "u1", "f2", "i4", "f8")}
    arrays |= {"none": np.zeros((0, 3), np.float32), "one": np.array(7)}
    checksum, pieces = envelope.sealed({}, arrays)
    theirs = safetensors.numpy.load(b"".join(pieces))
    np.testing.assert_equal(theirs, arrays)
    file = io.BytesIO(safetensors.numpy.save(theirs, {"igre": "{}"}))
    np.testing.assert_equal(envelope.read_arrays(file, {"checksum": checksum}), arrays)


def test_a_newer_format_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(format, "FORMAT_VERSION", 3)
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


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("generator", ["factor", "abp"])
def test_released_files_open_whole(generator, version):
    """These files are never to be rewritten: every release must open them."""
    expected = json.loads(
        (HERE / f"version-{version}" / "expected.json").read_text(encoding="utf-8")
    )
    model = Classifier.load(HERE / f"version-{version}" / f"{generator}.igre")
    assert {key: model.info()[key] for key in ("classes", "lessons")} == expected[generator]["info"]
    assert model.info()["format_version"] == version
    found = model.predict(np.array(expected["embeddings"]))
    for one, (label, confidence, known) in zip(
        found, expected[generator]["predictions"], strict=True
    ):
        assert (one.label, one.known) == (label, known)
        assert one.confidence == pytest.approx(confidence, abs=1e-3)
    model.learn(*blobs({"new": 10}))
    assert labels_of(model, blobs({"new": 1, "007": 1}, seed=5)[0]) == ["new", "007"]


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
