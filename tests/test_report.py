"""The HTML report."""

import base64
import io
import re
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
    page = report(evaluate(model, values, labels))
    assert page.rows["classes"] == [
        ["b", "13", "69.2%", "a"],
        ["a", "8", "87.5%", "b"],
        ["c", "9", "100.0%", ""],
    ]
    assert [row[1:] for row in page.rows["lessons"]] == [
        ["21", "76.2%", "a and 1 more"],
        ["9", "100.0%", "c"],
        ["8", "87.5%", "a"],
        ["0", "not tested", "untested"],
    ]
    assert page.rows["pairs"] == [["b", "a", "3", "1"], ["b", "c", "1", "0"]]
    assert {row[3] for row in page.rows["mistakes"]} == {"#7", "#8", "#9", "#10", "#20"}
    assert [row[:3] for row in page.rows["untaught"]] == [["new", "4", "100.0%"]]
    assert "83.3%" in page.text[""]
    bins = re.findall(r"([\d.]+)% right, of (\d+)", page.text["reliability"])
    assert sum(int(count) for _, count in bins) == 30
    assert sum(round(float(share) * int(count) / 100) for share, count in bins) == 25


def test_the_command_shows_the_photos_behind_mistakes(tiny, photos, run, tmp_path):
    run("learn", model := tmp_path / "shop.igre", photos, "--backbone", tiny)
    test = write_photos(tmp_path / "test", ["red", "green"], 3, seed=50)
    photo("blue", 60).resize((900, 600)).save(test / "red" / "misfiled.jpg", comment="private")
    (test / "red" / "broken.jpg").write_text("not an image")
    run("evaluate", model, test, "--report", tmp_path / "report.html", status=3)
    page = Page(tmp_path / "report.html")
    (image,) = page.all("img")
    encoded = base64.b64decode(image["src"].removeprefix("data:image/jpeg;base64,"))
    thumbnail = np.asarray(Image.open(io.BytesIO(encoded)))
    assert thumbnail.shape == (133, 200, 3) and b"private" not in encoded
    np.testing.assert_allclose(thumbnail.mean(axis=(0, 1)), COLOURS["blue"], atol=35)
    assert "misfiled.jpg" in page.text["mistakes"] and "broken.jpg" in page.text["unreadable"]
    assert not re.search(r"<script|<link|href=|src=\"(?!data:)|url\(|@import", page.source)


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
    evaluation.data.inputs[0] = '"><script>\udcff.jpg'
    page = report(evaluation, title="<script>")
    assert not page.all("script") + page.all("img") + page.all("b")
    assert page.rows["pairs"][0][:2] == names[::-1]
    assert page.rows["mistakes"][0][3] == '"><script>\\udcff.jpg'


@pytest.mark.parametrize("counts", [{"a": 1}, {"a": 15}, {"a": 1, "b": 1}])
def test_few_classes_and_no_mistakes(run, tmp_path, counts):
    data = write_blobs(tmp_path / "data.npz", counts)
    run("learn", tmp_path / "model.igre", data)
    run("evaluate", tmp_path / "model.igre", data, "--report", tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert [row[2] for row in page.rows["classes"]] == ["100.0%"] * len(counts)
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
    assert len(page.rows["mistakes"]) == findings.MOST_MISTAKES
    assert len(page.all("polyline")) == MOST_COLOURS
    unfolded = re.sub(r"<details>.*?</details>", "", page.source, flags=re.DOTALL)
    assert unfolded.count("<tr>") < 50
    assert len(page.source) < 400_000
