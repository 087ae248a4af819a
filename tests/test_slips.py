"""Data and commands that are nearly right."""

import shlex

import pytest
from helpers import blobs, write_photos

import igre
from igre.data.sources import Reading, read_labelled


def test_joined_data_sets_keep_their_own_class_names(tmp_path):
    folders = pytest.importorskip("torchvision.datasets").ImageFolder
    subset = pytest.importorskip("torch.utils.data").Subset
    both = folders(write_photos(tmp_path / "a", ["red", "green"], 1)) + folders(
        write_photos(tmp_path / "b", ["blue"], 1)
    )
    assert read_labelled(both, None, Reading())[0].labels == ["green", "red", "blue"]
    assert read_labelled(subset(both, [2, 0]), None, Reading())[0].labels == ["blue", "green"]


@pytest.mark.parametrize(
    ("stored", "table", "given", "message"),
    [
        ("train", "train/metadata.csv", "", "which columns"),
        ("images", "labels/0.txt", "", "finding objects"),
        ("train_images", "train.csv", "train_images", "train.csv --images"),
    ],
)
def test_a_folder_that_only_stores_images_is_no_class(run, tmp_path, stored, table, given, message):
    (data := write_photos(tmp_path / "data", ["red"], 2)).joinpath("red").rename(data / stored)
    (data / table).parent.mkdir(exist_ok=True)
    (data / table).write_text("file_name,fruit\n0.png,a\n1.png,b\n")
    assert message in run("learn", tmp_path / "m.igre", data / given, status=1).err


def test_a_file_that_is_left_out_once_can_still_be_listed(tiny, tmp_path):
    data = write_photos(tmp_path / "data", ["red", "blue"], 3)
    (data / "red" / "0.png").rename(data / "stray.png")
    (listed := tmp_path / "list.csv").write_text("path,label\ndata/stray.png,red\n")
    report = igre.Classifier(tiny).learn([data, listed], skip_unreadable=True)
    assert report.added == {"blue": 3, "red": 3} and len(report.unreadable) == 1
    rows = "0.png,0,0\n0.png,1,0\n1.png,0,1\n2.png,0,1\n2.png,1,0\n"
    (table := data / "blue" / "_classes.csv").write_text(f"filename,a,b\n{rows}")
    suspects = igre.Classifier(tiny).check(table, skip_unreadable=True)
    assert suspects and all(one.input.endswith("2.png") for one in suspects)


def test_a_suggested_command_keeps_the_options(run, tiny, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = run("embed", photos / "red", "-o", "r.npz", "--backbone", tiny, "--force", status=1).err
    *_, command, hint = said.splitlines()
    assert "--no-labels" in hint and command.endswith("--force")
    run(*shlex.split(command.replace("\\", "/"))[1:])
    run("learn", "m.igre", "r.npz", "--backbone", tiny)
    assert "--no-labels" not in run("embed", "absent", "-o", "a.npz", status=1).err


def test_a_sorted_folder_extends_the_class_that_it_could_not_spell(run, tiny, photos, tmp_path):
    model = tmp_path / "m.igre"
    run("learn", model, photos / "red", "--label", "1/2", "--backbone", tiny)
    (known := write_photos(tmp_path / "known", ["red"], 2, seed=50)).joinpath("red").rename(
        known / "1_2"
    )
    run("learn", model, known)
    assert list(igre.Classifier.load(model).classes) == ["1/2"]


def test_a_dry_run_names_the_files_that_are_no_images(run, photos, tmp_path):
    (photos / "red" / "empty.jpg").touch()
    said = run("learn", tmp_path / "m.igre", photos, "--dry-run", status=3).err
    assert "empty.jpg" in said and "is done" not in said


def test_a_name_must_have_something_to_see():
    with pytest.raises(igre.DataError, match="nothing to see"):
        igre.Classifier().learn(blobs({"a": 2})[0], ["\u200b"] * 2)
