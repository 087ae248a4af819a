"""Each photo counts once for its class, and exit status 0 means that the folder may go."""

import shutil

import numpy as np
import pytest
from helpers import blobs, photo, write_blobs
from PIL import Image

import igre
from igre import lesson
from igre.data.sources import Reading, read_labelled


class Colours:
    """A backbone that counts the photos which it is given."""

    def __init__(self):
        self.photos = 0

    def __call__(self, images):
        self.photos += sum(image.size == photo("red").size for image in images)
        return [np.asarray(image.resize((3, 3))).ravel() - 100.0 for image in images]


def test_a_folder_taught_again_embeds_and_counts_only_what_is_new(photos, tmp_path):
    first = igre.Classifier(Colours())
    first.learn(photos)
    first.save(tmp_path / "model.igre")
    photo("red", 99).save(photos / "red" / "new.png")
    (photos / "red" / "0.png").rename(photos / "red" / "renamed.png")
    model = igre.Classifier.load(tmp_path / "model.igre", backbone=(backbone := Colours()))
    report = model.learn(photos)
    assert (report.extended, report.skipped) == ({"red": 1}, dict.fromkeys(first.classes, 12))
    assert backbone.photos == 1 and model.learn(photos).change is None


def test_a_picture_counts_once_in_whatever_form_it_comes(photos):
    shutil.copy(photos / "red" / "0.png", photos / "red" / "copy.png")
    Image.open(photos / "red" / "1.png").save(photos / "red" / "1.bmp")
    model = igre.Classifier(Colours())
    assert model.learn(photos).skipped == {"red": 2}
    model.learn([photo("red", 2)], label="red")
    model.learn(model.embed(photos / "red" / "3.png"), label="red")
    assert model.classes["red"] == 12


def test_a_photo_under_two_names_is_pointed_out(run, tiny, photos, tmp_path):
    shutil.copy(photos / "red" / "0.png", photos / "blue" / "also.png")
    first = run("learn", model := tmp_path / "model.igre", photos, "--backbone", tiny)
    assert "also.png is labelled 'blue', but is the same photo as" in first.err
    second = run("learn", model, photos / "green" / "5.png", "--label", "lime")
    assert "5.png is taught as both 'lime' and 'green'" in second.err


def test_a_mended_file_is_taught_by_the_same_command(run, tiny, photos, tmp_path):
    broken, model = photos / "red" / "3.png", tmp_path / "model.igre"
    whole = broken.read_bytes()
    broken.write_bytes(whole[:200])
    for _ in range(2):
        run("learn", model, photos, "--backbone", tiny, status=3)
    broken.write_bytes(whole)
    assert "would extend 1 class" in run("learn", model, photos, "--dry-run").out
    run("learn", model, photos)
    assert set(igre.Classifier.load(model).classes.values()) == {12}


def test_python_refuses_unreadable_photos_unless_told_to_skip_them(photos):
    (photos / "red" / "3.png").write_text("junk")
    model = igre.Classifier(Colours())
    with pytest.raises(igre.UnreadableError, match=r"(?s)skip_unreadable.*3\.png"):
        model.learn(photos)
    assert not model.classes
    assert len(model.learn(photos, skip_unreadable=True).unreadable) == 1


def test_a_model_that_is_created_inside_its_data_prevents_status_0(run, tiny, photos):
    for _ in range(2):
        result = run("learn", photos / "model.igre", photos, "--backbone", tiny, status=3)
        assert result.err.count(f"{photos / 'model.igre'}:") == 1


def test_photos_that_were_skipped_are_not_lost_to_an_undo_meanwhile(photos, tmp_path):
    path, options = tmp_path / "model.igre", {"backbone": Colours()}
    with igre.Classifier.editing(path, create=True, **options) as model:
        change = model.learn(photos).change
    stale = igre.Classifier.load(path, **options)
    igre.Classifier.undo(path, change)
    again = lesson.Lesson(read_labelled(photos, None, Reading()))
    with pytest.raises(igre.ModelFileError, match="Run it again"):
        lesson.teach(stale, again, igre.Classifier.editing(path, **options))


def test_a_replaced_class_can_be_taught_its_old_photos():
    model, rows = igre.Classifier(), blobs({"a": 9})[0]
    model.learn(rows, label="a")
    assert model.learn(rows[:4], label="a", replace=True).replaced == {"a": 4}
    assert model.learn(rows, label="a").extended == {"a": 5}


def test_a_dry_run_sees_repeated_embeddings(run, tmp_path):
    path, file = tmp_path / "m.igre", write_blobs(tmp_path / "e.npz", {"a": 5, "b": 5})
    run("learn", path, file)
    said = run("learn", path, file, write_blobs(tmp_path / "f.npz", {"a": 2}, 1), "--dry-run").out
    assert "extend 1 class" in said and "skipped: a (5), b (5)" in said


def test_many_frames_and_one_odd_picture_can_be_taught():
    rows, labels = blobs({"still": 300}, spread=0.01)
    for place in range(0, 300, 10):
        frames = rows.copy()
        frames[place] = blobs({"black": 1})[0]
        (model := igre.Classifier()).learn(*blobs({"a": 5}))
        assert model.learn(frames, labels).added == {"still": 300}


@pytest.mark.parametrize(("count", "width"), [(5, 384), (40, 384), (5, 3), (400, 3)])
def test_a_whole_class_is_recognised_though_rounded_anew_and_other_images_never_are(count, width):
    rng = np.random.default_rng(0)
    for _ in range(30):
        first, other = rng.normal(size=(2, count, width)) + rng.normal(size=width)
        (model := igre.Classifier()).learn(first, label="a")
        if width > 3:
            rounded = first + rng.normal(0, 0.1, first.shape)
            assert model.learn(rounded, label="a").skipped == {"a": count}
        assert model.learn(other, label="a").extended == {"a": count}
