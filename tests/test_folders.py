"""Folders and class names as people really have them."""

import re
import shutil
import sys
import unicodedata

import pytest
from helpers import photo, write_blobs, write_photos

import igre
from igre.data.names import check_distinct
from igre.data.sources import Reading, read_labelled


def read(folder, **how):
    (images,) = read_labelled(folder, None, Reading(**how))
    return images


def put(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        photo("red").save(root / path, "PNG")
    return root


def test_clutter_is_neither_class_nor_image(tmp_path):
    put(
        tmp_path,
        "a/1.png",
        "a/no extension",
        "a/picture.txt",
        "a/._1.png",
        "a/Thumbs.db",
        ".git/objects/x.png",
    )
    put(tmp_path, "__MACOSX/a/1.png", "a/.ipynb_checkpoints/1.png")
    (tmp_path / "a" / "notes.txt").write_text("text")
    (tmp_path / "empty").mkdir()
    images = read(tmp_path)
    assert [path.name for path in images.sources] == ["1.png", "no extension", "picture.txt"]
    assert images.labels == ["a"] * 3 and not images.unreadable
    text, empty = images.notes
    assert "notes.txt" in text and "empty" in empty


def left_out(images):
    return {images.shorten(one.input): one.error for one in images.unreadable}


@pytest.mark.parametrize("name", ["old.igre", "a/old.json", ".old", "a/.kept/old.igre"])
def test_a_model_in_the_folder_is_reported(tmp_path, name):
    put(tmp_path, "a/1.png", name)
    igre.Classifier().save(tmp_path / name, overwrite=True)
    images = read(tmp_path)
    assert name in left_out(images) or tmp_path / name in images.sources
    assert images.labels in (["a"], ["a", "a"])


def test_hidden_photos_are_reported_and_litter_is_not(run, tiny, tmp_path):
    data = put(tmp_path / "data", "a/1.png", "System Volume Information/x.png", ".Trashes/1.png")
    (data / ".gitignore").write_text("*")
    run("learn", tmp_path / "model.igre", data, "--backbone", tiny)
    hidden = ["a/.5mm.jpg", "a/.bare", ".22 calibre/deep/1.png"]
    assert set(left_out(read(put(data, *hidden)))) == set(hidden)
    assert ".5mm.jpg" in run("learn", tmp_path / "model.igre", data, status=3).err


def test_a_hidden_folder_can_be_given_by_name(tmp_path):
    put(tmp_path, ".22 calibre/1.png")
    (named,) = read_labelled(tmp_path / ".22 calibre", None, Reading(label=".22 calibre"))
    assert named.labels == [".22 calibre"]


def test_a_photo_that_is_still_in_icloud_is_reported(tmp_path):
    (put(tmp_path, "a/1.png") / "a" / ".2.png.icloud").write_bytes(b"bplist00")
    (missing,) = read(tmp_path).unreadable
    assert "2.png" in missing.input and "iCloud" in missing.error
    (tmp_path / "a" / "1.png").unlink()
    with pytest.raises(igre.DataError, match="iCloud"):
        read(tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="making links needs a privilege there")
def test_links_are_followed_without_looping(tmp_path):
    root = put(tmp_path / "root", "a/1.png")
    put(tmp_path, "elsewhere/1.png")
    (root / "b").symlink_to(tmp_path / "elsewhere")
    (root / "a" / "up").symlink_to(root)
    (root / "a" / "above").symlink_to(tmp_path)
    (root / "a" / "again.png").symlink_to(root / "a" / "1.png")
    assert read(root).labels == ["a", "b"]


@pytest.mark.parametrize("classes", [None, "top", "leaf"])
@pytest.mark.parametrize("files", [("train/a/1.png", "test/a/1.png"), ("Train/1.png", "val/1.png")])
def test_splits_never_become_classes(tmp_path, files, classes):
    meant = re.escape(f"igre learn MODEL {tmp_path / files[0][:5]}")
    with pytest.raises(igre.DataError, match=meant):
        read(put(tmp_path, *files), classes=classes)


def test_splits_inside_classes_never_become_classes(tmp_path):
    with pytest.raises(igre.DataError, match="split"):
        read(put(tmp_path, "a/train/1.png", "a/test/1.png"), classes="leaf")


def test_a_train_can_be_a_class(tmp_path):
    assert read(put(tmp_path, "train/1.png", "bus/1.png")).labels == ["bus", "train"]


def test_loose_images_need_a_label(tmp_path):
    with pytest.raises(igre.DataError, match="--label NAME"):
        read(put(tmp_path, "1.png"))
    assert read(tmp_path, label="x").labels == ["x"]
    (stray,) = read(put(tmp_path, "a/1.png")).unreadable
    assert stray.input == str(tmp_path / "1.png")


def test_nested_folders_ask_which_level_names_the_classes(tmp_path):
    put(
        tmp_path,
        "Fruit/Apple/Pink-Lady/1.png",
        "Fruit/Banana/1.png",
        "Fruit/Lime/1.png",
        "Milk/1.png",
    )
    with pytest.raises(
        igre.DataError, match=r"(?s)--classes top.*2 classes.*--classes leaf.*4 classes"
    ):
        read(tmp_path)
    assert read(tmp_path, classes="top").labels == ["Fruit"] * 3 + ["Milk"]
    assert read(tmp_path, classes="leaf").labels == ["Pink-Lady", "Banana", "Lime", "Milk"]
    with pytest.raises(igre.DataError, match="would both be the class 'Lime'"):
        read(put(tmp_path, "Paint/Lime/1.png"), classes="leaf")


def test_names_are_text(run, tiny, tmp_path):
    names = ["007", "a, b", "crème brûlée", "日本", "[bold]x", "=1+1"]
    put(tmp_path / "1", *(f"{name}/1.png" for name in names))
    photo("blue").save(
        put(tmp_path / "2", path := unicodedata.normalize("NFD", "crème brûlée/1.png")) / path
    )
    model = tmp_path / "model.igre"
    assert "[bold]x" in run("learn", model, tmp_path / "1", "--backbone", tiny).out
    run("learn", model, tmp_path / "2")
    classes = run("info", model, "--format", "json").json["classes"]
    assert classes == dict.fromkeys(names, 1) | {"crème brûlée": 2}


@pytest.mark.parametrize("name", ["Lemon", "lemon ", " LEMON", "lem\u200bon"])
def test_a_near_duplicate_name_is_an_error_that_names_both(run, tmp_path, name):
    run("learn", tmp_path / "model.igre", write_blobs(tmp_path / "1.npz", {"lemon": 3}))
    failure = run(
        "learn", tmp_path / "model.igre", write_blobs(tmp_path / "2.npz", {name: 3}), status=1
    )
    assert repr(name) in failure.err and "'lemon'" in failure.err


def test_a_doubled_space_makes_no_new_name_but_an_old_pair_goes_on():
    with pytest.raises(igre.DataError, match="case or spaces"):
        check_distinct(["Pink  Lady"], ["Pink Lady"])
    pair = ["Pink Lady", "Pink  Lady"]
    check_distinct([*pair, "Lime"], pair)
    with pytest.raises(igre.DataError, match="case or spaces"):
        check_distinct(["Pink   Lady"], pair)


def test_the_same_images_do_not_count_twice(tiny, photos, tmp_path):
    model = igre.Classifier(tiny)
    model.learn([photos, photos / "red" / "..", shutil.copytree(photos, tmp_path / "twin")])
    copy = shutil.copytree(photos, tmp_path / "copy")
    (copy / "red" / "0.png").rename(copy / "red" / "z.png")
    write_photos(copy, ["blue"], 1, seed=50)
    model.save(tmp_path / "model.igre")
    model = igre.Classifier.load(tmp_path / "model.igre", precision="float32")
    assert model.learn(copy).repeated == {"green": 12, "red": 12}
    assert model.classes == {"blue": 13, "green": 12, "red": 12}
    model.forget("red")
    assert model.learn(photos).added == {"red": 12}
    model.learn(photos / "red", label="rouge")
    model.rename("rouge", "red", join=True)
    assert model.classes["red"] == 12


def test_replace_relearns_a_class_from_scratch(run, tmp_path):
    model, fresh = tmp_path / "model.igre", tmp_path / "fresh.igre"
    first, second = (
        write_blobs(tmp_path / "1.npz", {"a": 9, "b": 9}),
        write_blobs(tmp_path / "2.npz", {"a": 4}, 1),
    )
    run("learn", model, first)
    assert "replaced 1 class" in run("learn", model, second, "--replace").out
    run("learn", fresh, second, write_blobs(tmp_path / "3.npz", {"b": 9}))
    heads = [igre.Classifier.load(path).learner.decider().head for path in (model, fresh)]
    assert (heads[0].means == heads[1].means).all()
    refusal = run(
        "learn", tmp_path / "abp.igre", first, "--generator", "abp", "--replace", status=1
    )
    assert "cannot replace" in refusal.err


def test_an_earlier_lesson_among_new_data_does_not_count_twice(tiny, tmp_path):
    days = [write_photos(tmp_path / str(day), ["red"], 4, seed=10 * day) for day in range(3)]
    model = igre.Classifier(tiny)
    for day in range(3):
        report = model.learn(days[: day + 1])
        assert model.classes == {"red": 4 * (day + 1)}
    assert report.skipped == {"red": 8}
    assert model.learn(days).repeated == {"red": 12}
