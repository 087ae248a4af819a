"""The main job through the command line, and bad input."""

import csv
import io
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import labels_of, photo, write_blobs, write_photos

import igre
from igre.cli import output
from igre.system.extras import installed


@pytest.fixture
def model(run, tiny, photos, tmp_path):
    assert "Created" in run("learn", tmp_path / "model.igre", photos, "--backbone", tiny).out
    return tmp_path / "model.igre"


def test_lessons_add_up_without_their_photos(run, model, photos, tmp_path):
    shutil.rmtree(photos)
    later = write_photos(tmp_path / "later", ["yellow", "red"], 10, seed=20)
    before = model.read_bytes()
    assert "would add 1 class, extend 1 class" in run("learn", model, later, "--dry-run").out
    assert model.read_bytes() == before
    assert "added 1 class, extended 1 class" in run("learn", model, later).out
    info = run("info", model, "--format", "json").json
    assert info["classes"] == {"blue": 12, "green": 12, "red": 22, "yellow": 10}
    assert (info["format_version"], info["generator"], info["head"]) == (2, "factor", "bayes")

    test = write_photos(tmp_path / "test", ["purple", "red", "yellow"], 4, seed=50)
    result = run("evaluate", model, test, "--format", "json")
    assert (result.json["count"], result.json["per_class"]) == (8, {"red": 1, "yellow": 1})
    assert result.json["unknown_classes"] == {"purple": 4} and "purple" in result.err
    assert "Accuracy 100.0% on 8 images" in run("evaluate", model, test).out
    answers = run(
        "predict", model, test / "yellow" / "50.png", test / "red", "--top", 2, "--format", "json"
    ).json
    assert [(one["label"], len(one["top"])) for one in answers] == [("yellow", 2)] + [
        ("red", 2)
    ] * 4


def test_predict_takes_a_list_of_paths_and_open_files(run, model, photos):
    (photos / "list.csv").write_text("path\nred/1.png\nblue/1.png\n")
    answers = run("predict", model, photos / "list.csv", "--format", "json").json
    assert [one["label"] for one in answers] == ["red", "blue"]
    with (photos / "red" / "1.png").open("rb") as file:
        assert labels_of(igre.Classifier.load(model), file) == ["red"]


def test_embeddings_files_stand_in_for_photos(run, model, tiny, photos, tmp_path):
    run("embed", photos, "-o", tmp_path / "x.npz", "--backbone", tiny)
    assert "--force" in run("embed", photos, "-o", tmp_path / "x.npz", status=1).err
    run("learn", tmp_path / "other.igre", tmp_path / "x.npz")
    answers = [
        run("predict", path, photos, "--format", "json").json
        for path in (model, tmp_path / "other.igre")
    ]
    assert answers[0] == answers[1]


def test_an_unreadable_file_is_named_and_gives_status_3(run, model, tiny, photos, tmp_path):
    broken = photos / "red" / "3.png"
    broken.write_bytes(broken.read_bytes()[:200])
    for command in (
        ("learn", tmp_path / "new.igre", photos, "--backbone", tiny),
        ("evaluate", model, photos),
        ("embed", photos, "-o", tmp_path / "x.npz", "--backbone", tiny),
        ("predict", model, photos),
    ):
        message = run(*command, status=3).err
        assert f"{broken}: damaged" in message and "1 file could not be used" in message
    assert run("info", tmp_path / "new.igre", "--format", "json").json["classes"]["red"] == 11
    good = photos / "red" / "0.png"
    answers = run("predict", model, good, broken, good, "--format", "json", status=3).json
    assert [set(one) == {"input", "error"} for one in answers] == [False, True, False]
    too_long, after = igre.Classifier.load(model).predict(["x" * 300, good])
    assert too_long.error and after.label == "red"


def test_bad_input_gets_one_clear_message_and_changes_nothing(run, model, photos, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "junk" / "a").mkdir(parents=True)
    (tmp_path / "junk" / "a" / "1.jpg").write_text("junk")
    np.savez(tmp_path / "nan.npz", embeddings=np.full((2, 48), np.nan), labels=[1, 2])
    np.savez(tmp_path / "unlabelled.npz", embeddings=np.ones((2, 48)))
    narrow = write_blobs(tmp_path / "narrow.npz", {"a": 3})
    foreign = write_blobs(tmp_path / "foreign.npz", {"a": 3}, backbone="resnet18.tv_in1k")
    before, new = model.read_bytes(), tmp_path / "new.igre"
    misspelt = "Did you mean resnet18.tv_in1k" if installed("torch") else "'torch' extra"
    for command, cause in [
        (("learn", model, tmp_path / "absent"), "does not exist"),
        (("learn", model, tmp_path / "empty"), "holds no images"),
        (("learn", model, tmp_path / "junk"), "1.jpg: not an image"),
        (("learn", model, tmp_path / "nan.npz"), "NaN"),
        (("learn", model, tmp_path / "unlabelled.npz"), "--label NAME"),
        (("learn", model, narrow), "24 wide, but the model's are 48"),
        (("predict", model, narrow), "24 wide"),
        (("learn", model, foreign), "not resnet18.tv_in1k"),
        (("learn", model, photos, "--backbone", "resnet18"), "not resnet18"),
        (("learn", model, photos, "--generator", "abp"), "cannot change"),
        (("learn", model, photos, "--set", "rnak=3"), "Did you mean rank?"),
        (("learn", model, photos, "--set", "rank=many"), "whole number"),
        (("learn", new, photos, "--backbone", "resnet18.tv_1nk"), misspelt),
        (("learn", new, photos, "--generator", "abp", "--head", "bayes"), "no head 'bayes'"),
        (("learn", photos / "red" / "0.png", photos), "not an igre model"),
        (("learn", tmp_path / "absent" / "m.igre", photos), "does not exist"),
        (("predict", new, photos), "does not exist"),
        (("predict", model, tmp_path / "absent"), "does not exist"),
        (("info", photos), "is not a file"),
        (("learn", model, photos, "--label", "red"), "several classes or folders"),
        (("evaluate", model, photos, "--report", model, "--force"), "is an input"),
        (("learn", new, photos / "red", "--generator", "abp"), "--label NAME --generator abp"),
    ]:
        failure = run(*command, status=1)
        assert cause in failure.err and failure.err.count("Error:") == 1 and not failure.out
    assert model.read_bytes() == before and not new.exists()
    run("learn", model, status=2)
    run("learn", model, photos, "--set", "rank", status=2)


def test_a_model_of_embeddings_needs_no_backbone(run, tmp_path):
    run("learn", tmp_path / "model.igre", write_blobs(tmp_path / "x.npz", {"a": 20}))
    assert (
        "unknown (nearest: a)"
        in run("predict", tmp_path / "model.igre", write_blobs(tmp_path / "y.npz", {"b": 1})).out
    )
    photo("red").save(tmp_path / "1.png")
    assert (
        "names no backbone"
        in run("predict", tmp_path / "model.igre", tmp_path / "1.png", status=1).err
    )


def test_names_stay_text_in_terminals_and_spreadsheets(run, tmp_path):
    names = ["=SUM(A1)", "@x", "\x1b[31mred\n", "[/b]"]
    data, model = write_blobs(tmp_path / "x.npz", dict.fromkeys(names, 2)), tmp_path / "model.igre"
    for command in (
        ("learn", model, data),
        ("info", model),
        ("predict", model, data),
        ("evaluate", model, data),
    ):
        result = run(*command)
        assert "\x1b" not in result.out + result.err and "[/b]" in result.out
    rows = list(
        csv.DictReader(io.StringIO(run("predict", model, data, "--format", "csv", "--top", 4).out))
    )
    assert [row["label"] for row in rows[:4:2]] == ["'=SUM(A1)", "'@x"]
    assert not any(cell.startswith(("=", "@")) for row in rows for cell in row.values())
    assert [
        one["label"] for one in run("predict", model, data, "--format", "json").json[::2]
    ] == names


def test_long_work_shows_the_time_left(capsys, monkeypatch):
    clock = iter([0, 0, 60])
    monkeypatch.setattr(output.time, "monotonic", lambda: next(clock))
    with output.progress() as progress:
        progress("Embedding images", 1, 31)
        progress("Embedding images", 11, 31)
    monkeypatch.undo()
    assert capsys.readouterr().err == "Embedding images: 11 of 31, 0:02:00 left\n"


LIGHT = """
import sys
import igre
from igre.cli import main

def watch(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo"), event

sys.addaudithook(watch)
try:
    main(sys.argv[1:])
finally:
    assert not {"torch", "timm", "sklearn", "scipy", "huggingface_hub"} & set(sys.modules)
"""


def test_everyday_commands_import_little_and_touch_no_network(run, model, photos, tmp_path):
    abp, data = tmp_path / "abp.igre", write_blobs(tmp_path / "x.npz", {"a": 9, "b": 9})
    run("learn", abp, data, "--generator", "abp", "--head", "logistic")
    for command in (
        ["--help"],
        ["info", model],
        ["predict", model, photos],
        ["predict", abp, data],
    ):
        result = subprocess.run(
            [sys.executable, "-c", LIGHT, *command], capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr


def test_no_network_on_first_use(photos, tmp_path):
    offline = {
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "IGRE_CACHE": str(tmp_path / "cache"),
    }
    command = [sys.executable, "-m", "igre", "learn", tmp_path / "model.igre", photos]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | offline)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "needs the network" in result.stderr and "copy-backbone" in result.stderr


def test_the_demo_leaves_a_model_and_test_images(run, tiny, tmp_path):
    result = run("demo", "-o", tmp_path / "demo", "--backbone", tiny)
    assert "factor" in result.out and "fine-tuned" in result.out
    assert ("abp" in result.out) == installed("torch")
    groups = [line.split() for line in result.out.split("\n\n")[0].splitlines()[1:]]
    assert len(groups) > 1 and {row[2] for row in groups} <= set("56789")
    assert not list((tmp_path / "demo").glob("lesson*"))
    scores = run(
        "evaluate",
        tmp_path / "demo" / "digits.igre",
        tmp_path / "demo" / "test",
        "--format",
        "json",
    ).json
    assert scores["count"] == 150 and len(scores["per_class"]) == 10 and scores["accuracy"] > 0.3
    assert "already exists" in run("demo", "-o", tmp_path / "demo", status=1).err
