"""Sorting a pile into folders, and leaving doubtful answers to a person."""

import csv
import io
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import blobs, photo, write_photos
from hypothesis import given
from hypothesis import strategies as st

from igre import Classifier, DataError, SettingsError
from igre.piles import filing


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def model(tmp_path, tiny):
    """A model of red and yellow."""
    taught = Classifier(tiny)
    taught.learn(write_photos(tmp_path / "lesson", ["red", "yellow"], 30, seed=100))
    taught.save(tmp_path / "model.igre")
    return tmp_path / "model.igre"


@pytest.fixture
def card(tmp_path):
    """Eight photos each of one known and two new colours. The folders repeat the files' names."""
    return write_photos(tmp_path / "card", ["red", "blue", "green"], 8)


def colours(rows, **wanted):
    chosen = [row for row in rows if wanted.items() <= row.items()]
    return {Path(row["input"]).parent.name for row in chosen}


def test_a_pile_is_sorted_named_and_taught(model, card, tmp_path, run):
    out, before = tmp_path / "out", contents(card)
    os.utime(card / "red" / "0.png", (1e9, 1e9))
    rows = run("sort", model, card, "-o", out, "--format", "json").json
    assert contents(card) == before
    assert colours(rows, status="known") == {"red"}
    assert [colours(rows, group=number) for number in (1, 2)] == [{"blue"}, {"green"}]
    for row in rows:
        assert (out / row["copy"]).read_bytes() == (card / row["input"]).read_bytes()
        assert (out / row["copy"]).stat().st_mtime == (card / row["input"]).stat().st_mtime
    with (out / "sorted.csv").open(encoding="utf-8-sig") as file:
        assert [line["copy"] for line in csv.DictReader(file)] == [row["copy"] for row in rows]
    assert len(contents(out)) == 25
    assert "whole result of sorting" in run("learn", model, out, status=1).err
    assert "group-01" in run("learn", model, out / "new", status=1).err
    (out / "new" / "group-01").rename(out / "new" / "blue")
    (out / "new" / "group-02").rename(out / "new" / "green")
    run("learn", model, out / "new")
    assert Classifier.load(model).predict(photo("green", 50))[0].label == "green"


def test_groups_are_written_without_a_model_and_can_be_taught(card, tiny, tmp_path, run):
    out = tmp_path / "out"
    shown = run("group", card, "--backbone", tiny, "-o", out).out.splitlines()[1:]
    assert [line.split()[0] for line in shown] == list("1" * 8 + "2" * 8 + "3" * 8)
    assert "no name yet" in run("learn", tmp_path / "m.igre", out, status=1).err
    for number, name in enumerate("xyz", 1):
        (out / f"group-0{number}").rename(out / name)
    run("learn", tmp_path / "m.igre", out, "--backbone", tiny)
    assert Classifier.load(tmp_path / "m.igre").classes == dict.fromkeys("xyz", 8)


def test_files_of_one_name_all_arrive_and_nothing_is_replaced(model, tmp_path):
    for name, seed in {"a": 100, "b": 101, "c": 101}.items():
        (tmp_path / "card" / name).mkdir(parents=True)
        photo("red", seed).save(tmp_path / "card" / name / "IMG.png")
    (out := tmp_path / "out" / "known" / "red").mkdir(parents=True)
    (out / "IMG.png").write_bytes(b"mine")
    (tmp_path / "out" / "sorted.csv").write_bytes(b"mine too")
    for _ in range(2):
        Classifier.load(model).sort(tmp_path / "card", tmp_path / "out", reject=0)
        assert sorted(contents(out)) == ["IMG (2).png", "IMG (3).png", "IMG (4).png", "IMG.png"]
    assert (out / "IMG.png").read_bytes() == b"mine"
    assert (tmp_path / "out" / "sorted.csv").read_bytes() == b"mine too"


def test_an_interrupted_run_can_be_repeated_even_inside_the_pile(model, card, tmp_path):
    def interrupt(stage, done, total):
        if (stage, done) == ("Copying photos", 11):
            raise KeyboardInterrupt

    Classifier.load(model).sort(card, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        Classifier.load(model, progress=interrupt).sort(card, card / "out")
    assert len(contents(card / "out")) == 11
    shutil.copy(card / "red" / "0.png", card / "out" / ".0123456789ab.tmp")
    for _ in range(2):
        Classifier.load(model).sort(card, card / "out")
        assert contents(card / "out") == contents(tmp_path / "whole")
    with pytest.raises(DataError, match="which is the output"):
        Classifier.load(model).sort(card, card)


def test_a_second_pile_does_not_join_the_groups_of_the_first(model, card, tmp_path):
    loaded, out = Classifier.load(model), tmp_path / "out"
    loaded.sort(card, out)
    first, second = contents(out), write_photos(tmp_path / "second", ["red", "green"], 8, seed=50)
    for _ in range(2):
        rows = loaded.sort(second, out)
        assert {one.group for one in rows if "green" in one.input} == {3}
        assert contents(out).items() >= first.items() and len(contents(out)) == 25 + 17


@pytest.mark.parametrize("name", ["../x", "a/b", "CON", "..", "C:\\x", "é" * 255, ".git"])
def test_any_class_stays_inside_the_folder(name, model, tmp_path):
    loaded = Classifier.load(model)
    loaded.rename("red", name)
    (row,) = loaded.sort(tmp_path / "lesson" / "red" / "100.png", tmp_path / "out", reject=0)
    (copy,) = (tmp_path / "out").glob("known/*/100.png")
    assert row.label == name and copy.parent.name != name


@given(st.sets(st.text("aA_/. ") | st.text() | st.sampled_from(["nul.txt", "COM1", "_COM1"])))
def test_folder_names_are_legal_everywhere_and_distinct(labels):
    names = filing.folder_names(labels - {""}).values()
    assert len({name.casefold() for name in names}) == len(names)
    for name in names:
        assert not set(name) & set('<>:"/\\|?*\0\n') and name == name.strip(". ")
        assert name.partition(".")[0].upper() not in ("NUL", "COM1")
        assert 0 < len(name.encode()) < 255


def test_unreadable_files_keep_their_rows_and_give_status_3(model, card, tmp_path, run):
    (card / "blue" / "0.png").write_bytes(b"not a picture")
    for command in (["sort", model], ["group", "--model", model]):
        out = tmp_path / command[0]
        rows = run(*command, card, "-o", out, "--format", "json", status=3).json
        assert rows[0]["error"] and rows[0]["group"] is None and rows[1]["group"]
        assert len(contents(out)) == 23 + 1
        table = run(*command, card, "--format", "csv", status=3).out
        assert len(list(csv.DictReader(io.StringIO(table)))) == 24


def test_photos_are_copied_out_of_a_zip(model, card, tmp_path, run):
    with zipfile.ZipFile(tmp_path / "card.zip", "w") as archive:
        archive.write(card / "blue" / "0.png", "DCIM/a?b.png")
    run("sort", model, tmp_path / "card.zip" / "DCIM", "-o", tmp_path / "out")
    assert contents(tmp_path / "out")["unsure/a_b.png"] == (card / "blue" / "0.png").read_bytes()


def test_a_wrong_output_or_input_writes_nothing(model, card, tmp_path, run):
    np.savez(pile := tmp_path / "pile.npz", embeddings=Classifier.load(model).embed(card))
    before = contents(tmp_path)
    assert "Only photo files" in run("sort", model, pile, "-o", tmp_path / "out", status=1).err
    assert "is a file" in run("sort", model, card, "-o", pile / "out", status=1).err
    assert "is a model" in run("group", card, "-o", model, status=1).err
    assert "does not exist" in run("sort", model, card / "x", "-o", tmp_path / "out", status=1).err
    assert contents(tmp_path) == before and not (tmp_path / "out").exists()
    assert run("sort", model, pile).out.count("group 1") == 8


def test_an_untaught_model_calls_everything_new():
    rows = Classifier().sort(blobs({"a": 10, "b": 8})[0])
    assert [(one.status, one.group) for one in rows] == [("new", 1)] * 10 + [("new", 2)] * 8


def test_an_answer_under_the_threshold_is_unsure_in_every_form(tmp_path, run):
    model, path = Classifier(), tmp_path / "model.igre"
    model.learn(*blobs({"a": 40, "b": 40}, spread=2))
    model.save(path)
    values = blobs({"a": 10, "b": 10}, seed=1, spread=2)[0]
    np.savez(pile := tmp_path / "pile.npz", embeddings=values)
    plain = model.predict(values, reject=0)
    least = sorted(one.confidence for one in plain)[5]
    sure = [one.confidence >= least for one in plain]
    assert all(one.sure for one in plain) and sum(sure) == 15
    strict = model.predict(values, reject=0, min_confidence=least)
    assert [(x.label, x.known, x.sure) for x in strict] == [
        (x.label, True, flag) for x, flag in zip(plain, sure, strict=True)
    ]
    asked = [path, pile, "--reject", 0, "--min-confidence", least - 1e-6]
    assert [row["sure"] for row in run("predict", *asked, "--format", "json").json] == sure
    lines = csv.DictReader(io.StringIO(run("predict", *asked, "--format", "csv").out))
    assert [line["sure"] == "true" for line in lines] == sure
    assert run("predict", *asked).out.count("unsure (likeliest") == 5
    assert [x["status"] == "known" for x in run("sort", *asked, "--format", "json").json] == sure


@pytest.mark.parametrize("least", [-0.1, 80, float("nan")])
def test_a_threshold_that_is_no_probability_is_refused(least):
    for method in (Classifier().predict, Classifier().sort):
        with pytest.raises(SettingsError, match="from 0 to 1"):
            method(blobs({"a": 3})[0], min_confidence=least)
