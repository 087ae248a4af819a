"""What differs on Windows. Elsewhere the fault is injected, so these run on every system."""

import csv
import errno
import io
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import blobs, write_blobs, write_photos

from igre import Classifier, ModelFileError
from igre.server import live
from igre.storage import format
from igre.storage.locking import history_folder
from igre.system import extras, files, shell

WINDOWS = sys.platform == "win32"
IGRE = [sys.executable, "-m", "igre"]


def teach(path, name):
    with Classifier.editing(path, create=True) as model:
        model.learn(*blobs({name: 5}))


def classes(path):
    return list(Classifier.load(path).classes)


def pretend(monkeypatch, module, platform):
    """Change the platform for one module alone, since libraries would not survive it."""
    monkeypatch.setattr(module, "sys", SimpleNamespace(platform=platform))


@pytest.fixture
def path(tmp_path):
    for name in "ab":
        teach(tmp_path / "model.igre", name)
    return tmp_path / "model.igre"


@pytest.fixture
def reading(monkeypatch):
    """Hold a file open, for the whole block or for some seconds, under Windows' rules."""
    held = []

    def unless_held(action):
        def guarded(*paths):
            for file in held:
                if not file.closed and any(Path(file.name).is_relative_to(x) for x in paths):
                    raise PermissionError(errno.EACCES, "Access is denied", str(paths[0]))
            return action(*paths)

        return guarded

    if not WINDOWS:
        monkeypatch.setattr(files, "_PATIENCE", 10)
        for name in ("replace", "rename", "unlink"):
            monkeypatch.setattr(Path, name, unless_held(getattr(Path, name)))

    @contextmanager
    def reading(path, seconds=600):
        with path.open("rb") as file:
            held.append(file)
            (timer := threading.Timer(seconds, file.close)).start()
            try:
                yield
            finally:
                timer.cancel()

    return reading


def test_a_brief_reader_does_not_fail_a_lesson(path, reading):
    with reading(path, 0.5):
        teach(path, "c")
    assert classes(path) == ["a", "b", "c"]


def test_a_reader_that_stays_is_named_and_nothing_is_lost(run, path, reading, monkeypatch):
    monkeypatch.setattr(files, "_PATIENCE", 0.1)
    before, data = path.read_bytes(), write_blobs(path.with_name("c.npz"), {"c": 5})
    with reading(path):
        assert "open in another program" in run("learn", path, data, status=1).err
    assert path.read_bytes() == before and not list(path.parent.rglob("*.tmp"))
    run("learn", path, data)
    assert classes(path) == ["a", "b", "c"]


def test_a_brief_reader_does_not_keep_a_forgotten_class_in_the_history(path, reading):
    teach(path, "secret")
    newest = format.read(path).header.changes[0].name
    (file,) = history_folder(path).glob(f"*/{newest}")
    with reading(file, 0.5), Classifier.editing(path) as model:
        model.forget(["secret"])
    assert not file.exists()


def test_a_renamed_model_takes_its_history_along_despite_a_reader(path, reading):
    renamed = path.rename(path.with_name("Żubr [2].igre"))
    with reading(next(history_folder(path).glob("*/photos")), 0.5):
        teach(renamed, "c")
    for _ in range(2):
        Classifier.undo(renamed)
    assert classes(renamed) == ["a"] and not history_folder(path).exists()


def test_the_history_adds_little_to_a_path(path, monkeypatch):
    written, replace = [], Path.replace
    monkeypatch.setattr(Path, "replace", lambda *both: written.extend(both) or replace(*both))
    teach(path, "c")
    assert max(len(str(one)) for one in written) - len(str(path.resolve())) <= 35


def test_a_file_system_that_refuses_chmod(path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    for name in ("chmod", "fchmod"):
        monkeypatch.setattr(os, name, refuse, raising=False)
    teach(path, "c")
    assert classes(path) == ["a", "b", "c"]


@pytest.mark.skipif(not WINDOWS, reason="elsewhere, a read-only file can be deleted")
def test_a_read_only_model_is_refused_and_leaves_no_litter(path):
    path.chmod(0o444)
    (spare := path.with_name("spare")).touch(0o444)
    with suppress(PermissionError):
        path.with_name("other").touch()
        path.with_name("other").replace(spare)
        pytest.skip("Wine replaces a read-only file, as Windows does not")
    with pytest.raises(ModelFileError, match="It is unchanged"):
        teach(path, "c")
    assert classes(path) == ["a", "b"] and not list(path.parent.rglob("*.tmp"))


@pytest.mark.parametrize("supported", [True, False])
def test_a_mac_empties_the_drives_cache_if_it_can(tmp_path, monkeypatch, supported):
    calls = []

    def fcntl(descriptor, command):
        calls.append(command)
        if not supported:
            raise OSError(errno.EINVAL, "Invalid argument")

    pretend(monkeypatch, files, "darwin")
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=fcntl, F_FULLFSYNC="full"))
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("plain"))
    with files.replacing(tmp_path / "file") as temporary:
        temporary.write_bytes(b"content")
    assert calls[0] == "full" and ("plain" in calls) != supported


def test_the_server_recovers_from_a_failed_read_of_a_file_that_stays_the_same(
    tiny, photos, tmp_path, monkeypatch
):
    def fail(path):
        raise OSError(errno.EIO, "The network path was not found")

    model, path = Classifier(tiny), tmp_path / "model.igre"
    model.learn(photos)
    model.save(path)
    served = live.LiveModel(path)
    model.forget(["red"])
    model.save(path)
    monkeypatch.setattr(live, "_RETRY_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(format, "opened", fail)
        assert "network path" in served.current().problem
    time.sleep(0.05)  # Windows' clock ticks every 16 ms
    assert served.current().problem is None
    assert list(served.current().model.classes) == ["blue", "green"]


def test_the_root_of_a_memory_card(run, tiny, photos, tmp_path):
    for name in ("System Volume Information", "$RECYCLE.BIN"):
        shutil.copytree(photos / "red", photos / name)
    for name in ("Thumbs.db", "desktop.ini"):
        (photos / "red" / name).write_bytes(b"\0")
    run("learn", tmp_path / "model.igre", photos, "--backbone", tiny)
    assert classes(tmp_path / "model.igre") == ["blue", "green", "red"]


@pytest.fixture
def typed(run, tiny, tmp_path, monkeypatch):
    """Teach from arguments as a Windows shell hands them over, and return the classes."""
    pretend(monkeypatch, shell, "win32")
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path / "batch [1]", ["red", "blue"], 3)
    write_photos(tmp_path / "batch 1", ["green"], 3)

    def typed(*words):
        run("learn", "model.igre", *words, "--backbone", tiny)
        return Classifier.load("model.igre").classes

    return typed


@pytest.mark.parametrize("word", ["batch [1]", 'batch [1]"', "~/batch [1]", "b*[1]"])
def test_a_folder_with_brackets(typed, word, tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    assert typed(word) == {"blue": 3, "red": 3}


@pytest.mark.parametrize("name", ["*", "batch ?", "~5 mm"])
def test_paths_may_be_patterns_and_class_names_never_are(typed, name):
    assert typed("batch [1]/red/?.png", "--label", name) == {name: 3}


@pytest.mark.parametrize("form", ["csv", "json", *["table"] * WINDOWS])
def test_redirected_output_keeps_every_letter(path, form):
    teach(path, name := "Żubr 野牛")
    command = [*IGRE, "predict", path, write_blobs(path.with_name("x.npz"), {name: 1})]
    code_page = {} if WINDOWS else {"PYTHONIOENCODING": "cp1252"}
    content = subprocess.check_output([*command, "--format", form], env=os.environ | code_page)
    text = content.decode("utf-8")
    if form == "table":
        assert name in text
    else:
        rows = json.loads(text) if form == "json" else csv.DictReader(io.StringIO(text))
        assert [row["label"] for row in rows] == [name] and "\r\r" not in text


def test_this_systems_shell_reads_quoted_words_back():
    words = ["my photos", "R&D", "batch [1]", "it's", "Żubr", "a^b (2)", "dir\\", "my dir\\", ""]
    words += ["$HOME", "a;b,c=d", "50%", "~", '5" nail']
    program = "import json, sys; print(json.dumps(sys.argv[1:]))"
    line = shell.quoted(sys.executable, "-c", program, *words)
    assert json.loads(subprocess.check_output(line, shell=True)) == words


def test_a_suggested_command_runs_in_this_systems_shell(run, path):
    path = path.rename(path.with_name("Tom's R&D [1].igre"))
    suggested = run("undo", path).err.partition("run: igre")[2].splitlines()[0]
    assert classes(path) == ["a"]
    subprocess.run(shell.quoted(*IGRE) + suggested, shell=True, check=True)
    assert classes(path) == ["a", "b"]


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_ray_is_refused_in_one_line_where_it_has_no_clusters(run, photos, monkeypatch, platform):
    pretend(monkeypatch, extras, platform)
    monkeypatch.setattr(extras, "installed", lambda extra: False)
    monkeypatch.chdir(photos.parent)
    for command in (["learn", "model.igre", photos], ["embed", photos, "-o", "out.npz"]):
        (message,) = run(*command, "--ray", "auto", status=1).err.splitlines()
        assert "no clusters on Windows or macOS" in message
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "1")
    assert "'ray' extra" in run(*command, "--ray", "auto", status=1).err


def test_onnx_runtimes_telemetry_is_turned_off_by_a_call():
    program = (
        "import onnxruntime; onnxruntime.disable_telemetry_events = lambda: print('off');"
        "import igre.backbones.onnx_runner"
    )
    off = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    assert subprocess.check_output([sys.executable, "-c", program], env=off).strip() == b"off"
