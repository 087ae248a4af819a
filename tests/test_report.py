"""The HTML report."""

import base64
import io
import re
from dataclasses import astuple
from html.parser import HTMLParser

import numpy as np
import pytest
from helpers import COLOURS, blobs, photo, write_blobs, write_photos
from PIL import Image

import igre
from igre.evaluation.report import findings, write_report
from igre.evaluation.report.embedding_map import HEIGHT, MOST_COLOURS, WIDTH, embedding_map
from igre.evaluation.scoring import evaluate


class Page(HTMLParser):
    """A page's elements, and the text and the table rows of each section."""

    def __init__(self, path):
        super().__init__()
        self.source = path.read_text(encoding="utf-8")
        self.elements, self.text, self.rows = [], {"": ""}, {}
        self._section, self._in_cell = "", False
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag == "section":
            self._section = dict(attributes)["id"]
            self.text[self._section], self.rows[self._section] = "", []
        elif tag == "tr":
            self.rows[self._section].append([])
        elif tag == "td":
            self.rows[self._section][-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag != "td"
        if tag == "thead":
            self.rows[self._section].pop()

    def handle_data(self, data):
        self.text[self._section] += data
        if self._in_cell:
            self.rows[self._section][-1][-1] += data

    def all(self, name):
        return [attributes for tag, attributes in self.elements if tag == name]


@pytest.fixture
def report(tmp_path):
    def report(evaluation, **options):
        write_report(tmp_path / "report.html", evaluation, **options)
        return Page(tmp_path / "report.html")

    return report


def taught(*lessons):
    model = igre.Classifier()
    for seed, counts in enumerate(lessons, 1):
        model.learn(*blobs(counts, seed))
    return model


def test_the_tables_count_rightly(report):
    model = taught({"a": 20, "b": 20}, {"c": 20}, {"a": 5}, {"untested": 20})
    values, _ = blobs({"a": 10, "b": 10, "c": 10, "new": 4})
    labels = [*"aaaaaaabbb", *"abbbbbbbbb", *"bccccccccc", *["new"] * 4]
    page = report(evaluate(model, values, labels, reject=1e-6))
    assert page.rows["classes"] == [
        ["b", "13", "", "9 69.2%", "0", "4 30.8%", "a"],
        ["a", "8", "", "7 87.5%", "0", "1 12.5%", "b"],
        ["c", "9", "", "9 100.0%", "0", "0", ""],
    ]
    assert [row[1:] for row in page.rows["lessons"]] == [
        ["21", "76.2%", "a and 1 more"],
        ["9", "100.0%", "c"],
        ["8", "87.5%", "a"],
        ["0", "not tested", "untested"],
    ]
    assert page.rows["pairs"] == [["b", "a", "3", "1"], ["b", "c", "1", "0"]]
    assert set(re.findall(r"#\d+", page.text["mistakes"])) == {"#7", "#8", "#9", "#10", "#20"}
    assert [row[:3] for row in page.rows["untaught"]] == [["new", "4", "100.0%"]]
    assert "83.3%" in page.text[""]
    bins = re.findall(r"([\d.]+)% right, of (\d+)", page.text["reliability"])
    assert sum(int(count) for _, count in bins) == 30
    assert sum(round(float(share) * int(count) / 100) for share, count in bins) == 25


@pytest.fixture
def mixed():
    """Of ten images of "a", four are right and known, three right but far off, and three wrong."""
    values, _ = blobs({"a": 7, "b": 8, "new": 2}, spread=0.1)
    values[4:7] += np.random.default_rng(0).normal(0, 0.8, (3, 24))
    return taught({"a": 30, "b": 30}), values, ["a"] * 10 + ["b"] * 5 + ["new"] * 2


def test_an_unknown_answer_is_not_shown_as_plainly_right(mixed, report, run, tmp_path):
    model, values, labels = mixed
    model.save(path := tmp_path / "model.igre")
    np.savez(data := tmp_path / "data.npz", embeddings=values, labels=labels)
    scores = run("evaluate", path, data, "--format", "json").json
    assert scores["outcomes"] == {"right_and_known": 9, "right_but_unknown": 3, "wrong": 3}
    assert list(scores["class_outcomes"]["a"].values()) == [4, 3, 3]
    assert scores["per_class"]["a"] == 0.7
    printed = run("evaluate", path, data).out
    assert re.search(r"^a +10 +4 +40.0% +3 +30.0% +3 +30.0%$", printed, re.MULTILINE)
    assert re.search(r"^0.5 +12 +80.0% +3 +25.0% +3 +20.0% +0 +0.0%$", printed, re.MULTILINE)
    page = report(evaluate(*mixed))
    assert page.rows["classes"][0][3:6] == ["4 40.0%", "3 30.0%", "3 30.0%"]
    assert re.search(r"Right and known60.0%\s+Right but called unknown20.0%", page.text[""])
    assert page.rows["thresholds"][1] == ["0.5", "12 80.0%", "3 25.0%", "3 20.0%", "0"]


def test_a_threshold_answers_the_known_images_that_reach_it(mixed):
    evaluation = evaluate(*mixed)
    evaluation.confidence[:] = [0.9] * 7 + [0.6, 0.8, 0.95] + [1] * 5 + [0.8, 0.6]
    evaluation.known[-2:] = True
    counts = [astuple(evaluation.threshold(least))[1:] for least in (0, 0.8, 0.9, 1)]
    assert counts == [(12, 3, 2), (11, 2, 1), (10, 1, 0), (5, 0, 0)]


def test_each_class_leads_to_its_mistakes(report, monkeypatch):
    monkeypatch.setattr(findings, "AMPLE", 15)
    names = list("abcdef")
    values, labels = blobs(dict.fromkeys(names, 8), spread=0.1)
    labels = labels[6:] + labels[:6]  # six of each class's eight images are its neighbour's
    page = report(evaluate(taught(dict.fromkeys(names, 30)), values, labels))
    links = re.findall(r'id="row-\d" href="#(.*?)">(.*?)<', page.source)
    assert sorted(name for _, name in links) == names
    shown = [
        re.search(rf'id="{target}".*?<h3>{name} (.*?)</article>', page.source, re.DOTALL)[1]
        for target, name in links
    ]
    assert [part.count("<figure>") for part in shown] == [6, 6, 6, 2, 2, 2]
    assert "And 4 more" in shown[-1] and "more" not in shown[0]


def test_a_list_finds_its_images_in_another_folder(tiny, photos, run, tmp_path):
    run("learn", model := tmp_path / "shop.igre", photos, "--backbone", tiny)
    (listed := tmp_path / "list.csv").write_text("path,label\nred/0.png,red\nblue/0.png,red\n")
    scores = run("evaluate", model, listed, "--images", photos, "--format", "json").json
    assert (scores["count"], scores["accuracy"]) == (2, 0.5)


def test_the_command_shows_the_photos_behind_mistakes(tiny, photos, run, tmp_path):
    run("learn", model := tmp_path / "shop.igre", photos, "--backbone", tiny)
    test = write_photos(tmp_path / "test", ["red", "green"], 3, seed=50)
    photo("blue", 60).resize((900, 600)).save(test / "red" / "misfiled.jpg", comment="private")
    (test / "red" / "broken.jpg").write_text("not an image")
    run("evaluate", model, test, "--report", tmp_path / "report.html", "--reject", 0, status=3)
    page = Page(tmp_path / "report.html")
    (image,) = page.all("img")
    encoded = base64.b64decode(image["src"].removeprefix("data:image/jpeg;base64,"))
    thumbnail = np.asarray(Image.open(io.BytesIO(encoded)))
    assert thumbnail.shape == (107, 160, 3) and b"private" not in encoded
    np.testing.assert_allclose(thumbnail.mean(axis=(0, 1)), COLOURS["blue"], atol=35)
    assert " red/misfiled.jpg" in page.text["mistakes"]
    assert page.rows["unreadable"][0][0] == "red/broken.jpg"
    assert tmp_path.name not in page.source and tiny.name not in page.source
    assert not re.search(r"<script|<link|href=\"(?!#)|src=\"(?!data:)|url\(|@import", page.source)


def test_thumbnails_leave_images_alone_and_survive_a_deleted_file(tiny, photos, report):
    model = igre.Classifier(tiny)
    model.learn(photos)
    large, file = photo("blue").resize((400, 400)), photos / "green" / "0.png"
    evaluation = evaluate(model, [large, file], ["red", "red"])
    file.unlink()
    page = report(evaluation)
    assert (len(page.all("figure")), len(page.all("img")), large.size) == (2, 1, (400, 400))


def test_names_are_text_and_never_markup(report):
    names = ['<script>"&amp;', "</title><img src=x>{{ 1 }}"]
    values, labels = blobs(dict.fromkeys([*names, "<b>new"], 6))
    labels[0] = names[1]
    evaluation = evaluate(taught(dict.fromkeys(names, 10)), values, labels)
    evaluation.data.names = ['"><script>\udcff.jpg'] * len(labels)
    page = report(evaluation, title="<script>")
    assert not page.all("script") + page.all("img") and "<b>" not in page.source
    assert page.rows["pairs"][0][:2] == names[::-1]
    assert '"><script>\\udcff.jpg' in page.text["mistakes"]


@pytest.mark.parametrize("counts", [{"a": 1}, {"a": 15}, {"a": 1, "b": 1}])
def test_few_classes_and_no_mistakes(run, tmp_path, counts):
    data = write_blobs(tmp_path / "data.npz", counts)
    run("learn", tmp_path / "model.igre", data)
    run("evaluate", tmp_path / "model.igre", data, "--report", tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert [row[5] for row in page.rows["classes"]] == ["0"] * len(counts)
    assert "no mistakes" in page.text["mistakes"] and not page.rows["pairs"]
    assert not re.search(r"\b(nan|inf)\b", page.source)


@pytest.mark.parametrize("count", [3, 12])
def test_the_map_keeps_classes_together(count):
    counts = dict.fromkeys("abc", count)
    points = embedding_map(evaluate(taught(counts), *blobs(counts))).points
    places = np.array([[one.x, one.y] for one in points])
    assert ((places > 0) & (places < [WIDTH, HEIGHT])).all()
    distances = np.linalg.norm(places[:, None] - places, axis=2) + 1e9 * np.eye(len(places))
    assert [points[row].truth for row in distances.argmin(axis=1)] == [x.truth for x in points]


def test_identical_embeddings_share_a_place():
    evaluation = evaluate(taught({"a": 5}), np.ones((30, 24)), ["a"] * 30)
    assert {(one.x, one.y) for one in embedding_map(evaluation).points} == {(WIDTH / 2, HEIGHT / 2)}


def test_a_thousand_classes_stay_short_and_small(report):
    names = [f"class {number}" for number in range(1000)]
    model = taught(*(dict.fromkeys(names[start::20], 2) for start in range(20)))
    evaluation = evaluate(model, *blobs(dict.fromkeys(names, 3), spread=0.9))
    page = report(evaluation)
    assert (len(page.rows["classes"]), len(page.rows["lessons"])) == (1000, 20)
    assert len([one for one in page.all("article") if "class" not in one]) == 3
    assert len(page.all("polyline")) == MOST_COLOURS
    unfolded = re.sub(r"<details>.*?</details>", "", page.source, flags=re.DOTALL)
    assert unfolded.count("<tr>") < 60
    assert len(page.source) < 1_000_000
