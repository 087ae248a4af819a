"""The folder rules, on paths alone, and the commands that refusals suggest."""

import sys

import pytest

from igre.data.layout import LayoutError, lay_out, with_classes
from igre.system.shell import quoted


def classed(paths, classes=None, wrapped=False):
    return with_classes(lay_out(paths), classes, wrapped)


def one_in_each(*folders):
    return [f"{folder}/1.jpg" for folder in folders]


def test_every_file_is_taught_reported_noted_or_litter():
    taught = ["a/1.jpg", "a/clip.mov", "art.history/1.jpg"]
    reported = ["a/.2.jpg", "a/.3.jpg.icloud", "b/.old/4.CR2", "m.igre", "stray.jpg"]
    history = ["gone.igre.history/", "gone.igre.history/lock", "gone.igre.history/0a1b"]
    litter = ["a/._1.jpg", ".DS_Store", "__MACOSX/a/1.jpg", ".git/x.png", ".config/", ".env"]
    layout = classed([*taught, *reported, *history, *litter, "a/", "a/1.xmp", "c/", "c/Thumbs.db"])
    assert (layout.images, layout.labels) == (taught, ["a", "a", "art.history"])
    assert sorted(x.input for x in layout.unreadable) == sorted([*reported, "gone.igre.history"])
    assert layout.notes == [
        "Passed over a/1.xmp, which is not an image.",
        "Skipped the empty folder c.",
    ]


def test_a_wrapper_is_not_a_class_but_a_single_class_is():
    assert classed(one_in_each("x/y/a", "x/y/b"), wrapped=True).labels == ["a", "b"]
    assert classed(one_in_each("a"), wrapped=True).labels == ["a"]


@pytest.mark.parametrize(
    "folders",
    [
        ("train_images", "test_images"),
        ("train2017", "val2017"),
        ("seg_train/a", "seg_test/a"),
        ("train", "test1"),
        ("TrainingSet", "TestSet"),
        ("trainset", "testset"),
        ("training_set/a",),
    ],
)
def test_splits_under_any_usual_name(folders):
    with pytest.raises(LayoutError, match="splits") as refusal:
        classed(one_in_each(*folders))
    assert refusal.value.choices[0].path == folders[0].split("/")[0]


@pytest.mark.parametrize(
    "names",
    [("test tube", "train station"), ("test1", "test2"), ("new", "known"), ("group-A", "group-1")],
)
def test_classes_that_only_sound_like_something_else(names):
    assert classed(one_in_each(*names)).labels == list(names)


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (one_in_each("Robin", "group-02"), r"no name yet \(group-02\)"),
        ([*one_in_each("known/a", "unsure", "new/group-01"), "sorted.csv"], "result of sorting"),
        (one_in_each("known/a", "new/Robin"), "result of sorting"),
        (["unsure/1.jpg", "sorted.csv"], "result of sorting"),
        (one_in_each("train/a", "test/a"), "splits"),
        (["1.jpg"], "loose images"),
        (["a/notes.txt"], "no images"),
    ],
)
@pytest.mark.parametrize("classes", [None, "top", "leaf"])
def test_refusals_name_the_cause_and_no_command(paths, cause, classes):
    with pytest.raises(LayoutError, match=cause) as refusal:
        classed(paths, classes)
    assert "igre " not in str(refusal.value) and "--" not in str(refusal.value)


def test_groups_may_be_moved_into_a_named_folder():
    assert classed(one_in_each("Robin/group-01", "Robin/group-02"), "top").labels == ["Robin"] * 2


@pytest.mark.parametrize(
    ("word", "unix", "windows"),
    [
        ("--label", "--label", "--label"),
        (r"C:\photos\a.csv", r"'C:\photos\a.csv'", r"C:\photos\a.csv"),
        ("my photos", "'my photos'", '"my photos"'),
        ("R&D", "'R&D'", '"R&D"'),
        ("my photos\\", "'my photos\\'", '"my photos\\\\"'),
        ('5" nail', "'5\" nail'", '"5"" nail"'),
        ("a%PATH%b", "a%PATH%b", "a^%PATH^%b"),
        ("", "''", '""'),
    ],
)
def test_words_are_quoted_for_the_platform(monkeypatch, word, unix, windows):
    for platform, expected in (("darwin", unix), ("win32", windows)):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", platform)
            line = quoted("igre", word)
        assert line == f"igre {expected}"
