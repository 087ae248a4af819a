"""Data sets as they are exported: with a table of labels, as ids, or in a zip."""

import json
import pickle
import shlex
import shutil
import zipfile

import numpy as np
import pytest
from helpers import photo

from igre import DataError, ImageError
from igre.data import archives
from igre.data.dataset import Embeddings, Images, joined
from igre.data.embeddings import read_embeddings, write_embeddings
from igre.data.images import file_content, read_image
from igre.data.sources import Reading, read_labelled, read_unlabelled

TAUGHT = {"1.png": "cat", "2.png": "dog"}


def build(root, *images, **tables):
    for path in images:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        photo("red").save(root / path, "PNG")
    for name, text in tables.items():
        (root / name).write_text(text, encoding="utf-8")
    return root


def read(data, **how):
    (images,) = read_labelled(data, None, Reading(**how))
    return images


def labelled(images):
    return {images.short_name(row): label for row, label in enumerate(images.labels)}


def follow_advice(data):
    """What the first command that a refusal suggests would teach."""
    with pytest.raises(DataError) as refusal:
        read(data)
    line = next(x for x in str(refusal.value).splitlines() if "igre learn MODEL" in x)
    path, *options = shlex.split(line.replace("\\", "/"))[3:]
    return read(path, **{options[0].removeprefix("--"): options[1]} if options else {})


def zipped(folder):
    return shutil.make_archive(folder, "zip", folder.parent, folder.name)


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("pack", [str, zipped])
@pytest.mark.parametrize(
    "table",
    [
        {"metadata.csv": "file_name,label\n1.png,cat\n2.png,dog\n"},
        {"metadata.jsonl": json_lines(*({"file_name": x, "label": y} for x, y in TAUGHT.items()))},
        {"_classes.csv": "filename, cat, dog, Unlabeled\n1.png, 1, 0, 0\n2.png, 0, 1, 0\n"},
    ],
)
def test_a_flat_folder_is_taught_from_its_own_table(tmp_path, table, pack):
    images = read(pack(build(tmp_path / "set", "1.png", "2.png", "3.png", **table)))
    assert images.labels == ["cat", "dog"]
    assert [source.name for source in images.sources] == list(TAUGHT)
    (unlisted,) = images.unreadable
    assert unlisted.input.endswith("3.png") and "not listed" in unlisted.error


def test_one_hot_rows_without_one_class_are_reported(tmp_path):
    text = "filename,cat,dog,Unlabeled\n1.png,1,0,0\n2.png,1,1,0\n3.png,0,0,1\n"
    images = read(build(tmp_path, "1.png", "2.png", "3.png", **{"_classes.csv": text}))
    assert labelled(images) == {"1.png": "cat"}
    several, none = (one.error for one in images.unreadable)
    assert "several classes (cat, dog)" in several and "no class" in none


def test_a_one_hot_table_may_have_remarks_but_no_other_marks(tmp_path):
    text = "filename;cat;Remarks;dog\n1.png;1,0;sleepy;0\n2.png;0;;1E+00\n"
    assert labelled(read(build(tmp_path, *TAUGHT, **{"_classes.csv": text}))) == TAUGHT
    with pytest.raises(DataError, match="line 4, has 'n/a' for 'dog'"):
        read(build(tmp_path, **{"_classes.csv": text + "3.png;1;;n/a\n"}))


def test_flags_are_not_taken_for_classes(tmp_path):
    build(tmp_path, "1.png", "2.png", **{"x.csv": "path,blurry,dark\n1.png,1,1\n2.png,0,1\n"})
    with pytest.raises(DataError, match="Head those columns"):
        read(tmp_path / "x.csv")


@pytest.mark.parametrize(
    "text",
    [
        "image_id,label\n1.png,cat\n2.png,dog\n",
        "id,breed\n1,cat\n2,dog\n",
        "id_code,cat,dog\n1,1,0\n2,0,1\n",
        "1.png,cat\n2.png,dog\n",
    ],
)
@pytest.mark.parametrize("given", ["", "train.csv"])
@pytest.mark.parametrize("folders", [("train_images", "test_images"), ("images",), (".",)])
def test_a_list_beside_its_images_leads_to_the_right_command(tmp_path, text, given, folders):
    tables = {"train.csv": text, "sample_submission.csv": "id,label\n1,a\n2,b\n"}
    build(tmp_path, *(f"{folder}/{name}" for folder in folders for name in TAUGHT), **tables)
    complete = given and folders == (".",) and ".png" in text
    images = (read if complete else follow_advice)(tmp_path / given)
    assert images.sources == [tmp_path / folders[0] / name for name in TAUGHT]
    assert labelled(images) == TAUGHT


def test_ids_are_found_at_any_depth_unless_that_is_ambiguous(tmp_path):
    build(tmp_path, "all/a/1.png", "all/b/2.JPG", **{"x.csv": "id,label\n1,cat\n2,dog\n3,dog\n"})
    assert labelled(follow_advice(tmp_path / "x.csv")) == {
        "a/1.png": "cat",
        "b/2.JPG": "dog",
        "3": "dog",
    }
    (listed,) = read_unlabelled(tmp_path / "x.csv", images=tmp_path / "all")
    assert listed.sources[0] == tmp_path / "all" / "a" / "1.png"
    with pytest.raises(DataError, match="could be any of"):
        read(build(tmp_path, "all/b/1.png") / "x.csv", images=tmp_path / "all")


def test_a_list_whose_images_are_far_away_names_the_option(tmp_path):
    with pytest.raises(DataError, match="--images FOLDER"):
        read(build(tmp_path, **{"x.csv": "file,label\n1.png,cat\n"}) / "x.csv")


@pytest.mark.parametrize(
    "text",
    [
        "file_name,label\ncat/1.png,0\ndog/2.png,1\ndog/3.png,1\n",
        "file_name,text\ncat/1.png,A cat\n",
        "file_name,label\ncat/1.png,dog\ndog/2.png,cat\ndog/3.png,dog\n",
    ],
)
def test_class_folders_outrank_a_table_among_them(tmp_path, text):
    build(tmp_path, "cat/1.png", "dog/2.png", "dog/3.png", **{"metadata.csv": text})
    assert read(tmp_path).labels == ["cat", "dog", "dog"]


def test_a_split_inside_a_zip_can_be_named(tmp_path):
    text = "filename,cat,dog\n1.png,1,0\n2.png,0,1\n"
    splits = ("train", "valid")
    images = (f"{split}/{name}" for split in splits for name in TAUGHT)
    build(tmp_path / "set", *images, **{f"{split}/_classes.csv": text for split in splits})
    images = follow_advice(zipped(tmp_path / "set"))
    assert labelled(images) == TAUGHT and "train" in images.name(0)


def test_a_zip_teaches_what_its_folder_does(run, tiny, photos, tmp_path):
    archive = zipped(photos)
    plain, packed = read(photos), pickle.loads(pickle.dumps(read(archive)))
    assert packed.labels == plain.labels
    assert list(map(file_content, packed.sources)) == list(map(file_content, plain.sources))
    run("learn", tmp_path / "model.igre", archive, "--backbone", tiny)
    rows = run("predict", tmp_path / "model.igre", archive, "--format", "json").json
    assert [row["label"] for row in rows] == plain.labels
    assert rows[0]["input"] == packed.name(0) and "photos.zip" in packed.name(0)


def write_zip(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return path


def test_odd_names_in_a_zip(tmp_path):
    names = ["a\\1.png", "/b/1.png", "./crème/1.png", "../out/1.png", "__MACOSX/a/._1.png"]
    images = read(write_zip(tmp_path / "x.zip", [(name, b"x") for name in names]))
    assert list(labelled(images)) == ["a/1.png", "b/1.png", "crème/1.png"]
    assert len(images.unreadable) == 1


def test_a_zips_encoding_is_named_and_never_guessed(tmp_path):
    path = write_zip(tmp_path / "x.zip", [("crXme/1.png", b"x")])
    path.write_bytes(path.read_bytes().replace(b"crXme", "crème".encode("cp850")))
    with pytest.raises(DataError, match="--encoding"):
        read(path)
    assert read(path, encoding="cp850").labels == ["crème"]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_zips_that_are_refused_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_SMALL_BYTES", 10**5)
    (tmp_path / "cut.zip").write_bytes(b"PK\3\4")
    for path, cause in [
        (tmp_path / "cut.zip", "not a zip"),
        (write_zip(tmp_path / "1.zip", [("a/1.png", bytes(10**6))]), "100 times its size"),
        (write_zip(tmp_path / "2.zip", [("a/1.png", b"1"), ("a/1.png", b"2")]), "two files"),
        (write_zip(tmp_path / "3.zip", [("a/1.png", b"1")], zipfile.ZIP_BZIP2), "deflate"),
    ]:
        with pytest.raises(DataError, match=cause):
            read(path)


def test_a_damaged_or_huge_member_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBER_BYTES", 100)
    members = [("a/1.png", b"sound"), ("a/2.png", b"whole"), ("a/3.png", bytes(101))]
    path = write_zip(tmp_path / "x.zip", members, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(b"whole", b"wh0le"))
    sources = read(path).sources
    assert list(map(file_content, sources)) == [b"sound", None, None]
    for source, cause in zip(sources[1:], ["damaged in the zip", "over the limit"], strict=True):
        with pytest.raises(ImageError, match=cause):
            read_image(source)


def test_only_files_have_content(tmp_path):
    sources = [b"upload", photo("red"), np.zeros((2, 2)), tmp_path / "gone.png", tmp_path]
    assert list(map(file_content, sources)) == [b"upload", None, None, None, None]


def test_a_subset_keeps_its_names():
    images = Images([b"0", "a/1.png", b"2", b"3"], list("wxyz")).subset([1, 3, 2]).subset([0, 1])
    assert (images.labels, images.name(0), images.name(1)) == (["x", "z"], "a/1.png", "#3")


def test_short_names_never_leave_the_data(tmp_path):
    text = f"path,label\na/1.png,x\n{tmp_path / 'far' / '2.png'},y\n../far/2.png,z\n"
    build(tmp_path, "list/a/1.png", "far/2.png", **{"list/x.csv": text})
    images = read(tmp_path / "list" / "x.csv")
    assert list(map(images.short_name, range(3))) == ["a/1.png", "far/2.png", "far/2.png"]


def test_embeddings_files_keep_names(tmp_path):
    named = Embeddings(np.eye(2)[:1], inputs=[str(tmp_path / "a" / "1.png")], names=["a/1.png"])
    write_embeddings(tmp_path / "x.npz", joined([named, Embeddings(np.eye(2)[1:])], None))
    back = read_embeddings(tmp_path / "x.npz")
    assert back.inputs == ["a/1.png", f"{tmp_path / 'x.npz'}#1"]
    assert back.short_names() == ["a/1.png", "x.npz#1"]


@pytest.mark.parametrize("names", [["one class"], [1, 2], np.array(["a", None])])
def test_another_programs_array_called_names_is_ignored(tmp_path, names):
    np.savez(tmp_path / "x.npz", embeddings=np.eye(2), names=names)
    assert read_embeddings(tmp_path / "x.npz").short_names() == ["x.npz#0", "x.npz#1"]
