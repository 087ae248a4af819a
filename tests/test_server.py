"""The API: predicting, teaching and editing."""

import base64
import re
import signal
import subprocess
import sys

import httpx
import pytest
from helpers import QUICK_ABP
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError
from serving import files, png, refusal, serving

from igre import Classifier
from igre.server.listening import listen


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shop.igre"


@pytest.fixture
def empty(path, tiny):
    with serving(path, tiny) as client:
        yield client


@pytest.fixture
def client(empty):
    empty.teach("red")
    empty.teach("green")
    return empty


def test_the_first_lesson_creates_the_model(empty, path):
    assert empty.get("/health").json() == {"status": "ok", "problem": None}
    assert "no classes" in refusal(empty.post("/predict", content=png("red")), 409)
    assert "no classes" in refusal(empty.post("/forget", json={"classes": ["red"]}), 409)
    assert "nothing to undo" in refusal(empty.post("/undo"), 409)
    assert "first lesson" in refusal(empty.get("/model"), 409)
    assert not list(path.parent.iterdir())

    report = empty.teach("red", count=3)
    assert (report["added"], report["too_few"]) == ({"red": 3}, ["red"])
    assert Classifier.load(path).classes == empty.classes() == {"red": 3}
    assert empty.get("/progress").json() is None


def test_one_raw_image_is_answered_in_hugging_faces_shape(client):
    best, second = client.post("/predict", content=png("green", 50)).json()
    assert best == {
        "label": "green",
        "score": pytest.approx(1, abs=0.1),
        "known": True,
        "sure": True,
    }
    assert second.keys() == {"label", "score"}
    [only] = client.post("/predict?top_k=1", content=png("blue")).json()
    assert only["known"] is False


def test_a_form_is_answered_as_the_command_answers(client, path, run, tmp_path):
    uploads = files("red", 9, seed=50) + files("green", 9, seed=70)
    for _, (name, content) in uploads:
        (tmp_path / name).write_bytes(content)
    names = [name for _, (name, _) in uploads]
    expected = run("predict", path, *(tmp_path / x for x in names), "--format", "json").json
    assert client.post("/predict", files=uploads).json() == [
        one | {"input": name} for one, name in zip(expected, names, strict=True)
    ]


def test_hugging_faces_client_works(client, path, tiny):
    with serving(path, tiny, token="secret") as guarded:
        url = str(guarded.base_url.join("/predict"))
        hub = InferenceClient(url, token="secret")
        scores = hub.image_classification(png("red", 50))
        assert [one.label for one in scores] == ["red", "green"]
        assert scores[0]["known"] is True
        assert [x.label for x in hub.image_classification(png("green", 50), top_k=1)] == ["green"]
        with pytest.raises(HfHubHTTPError, match="not an image"):
            hub.image_classification(b"text")
        with pytest.raises(HfHubHTTPError, match="needs its token"):
            InferenceClient(url, token="wrong").image_classification(png("red"))


def test_a_lesson_of_several_classes_is_one_undo(client):
    labels = ["blue"] * 2 + ["red"] * 3
    uploads = files("blue", 2) + files("red", 3, seed=20)
    report = client.post("/learn", data={"label": labels}, files=uploads).json()
    assert (report["added"], report["extended"]) == ({"blue": 2}, {"red": 3})
    client.post("/undo", json={"version": report["version"]}).raise_for_status()
    assert client.classes() == {"green": 12, "red": 12}


def test_a_lesson_sent_twice_counts_once(client):
    first = client.post("/learn?label=blue", content=png("blue")).json()
    again = client.post("/learn?label=blue", content=png("blue")).json()
    assert (again["repeated"], again["version"]) == ({"blue": 1}, first["version"])
    assert client.classes()["blue"] == 1


@pytest.mark.parametrize("endpoint", ["/learn?label=blue", "/predict"])
@pytest.mark.parametrize("good", [0, 2])
def test_bad_images_are_named_and_nothing_is_taught(client, path, endpoint, good):
    before = path.read_bytes()
    bad = [("images", ("été.png", png("blue")[:200])), ("images", ("empty.jpg", b""))]
    answer = client.post(endpoint, files=files("blue", good) + bad)
    assert re.search(r"été\.png.*empty\.jpg", refusal(answer, 422))
    assert [one["index"] for one in answer.json()["unreadable"]] == [good, good + 1]
    assert path.read_bytes() == before
    assert client.get("/progress").json() is None


def test_malformed_requests_are_refused_with_a_reason(client):
    def as_json(text):
        return {"content": text, "headers": {"Content-Type": "application/json"}}

    def as_form(kind):
        return {"content": b"--x\r\nbroken", "headers": {"Content-Type": kind}}

    for endpoint, request, status, reason in [
        ("/predict", {}, 422, "the posted image"),
        ("/predict?top_k=0", {"content": png("red")}, 422, "top_k"),
        ("/predict", {"json": {"inputs": "", "parameters": {"top_k": -1}}}, 422, "top_k"),
        ("/predict", {"json": {"inputs": "é"}}, 422, "base64"),
        ("/predict", {"json": [1]}, 422, "body"),
        ("/predict", as_json("[" * 9999), 422, "JSON"),
        ("/predict", as_form("multipart/form-data"), 400, "form"),
        ("/predict", as_form("multipart/form-data; boundary=y"), 400, "form"),
        ("/learn", {"files": files("red", 1)}, 422, "label"),
        ("/learn", {"files": files("red", 3), "data": {"label": ["a", "b"]}}, 422, "label"),
        ("/learn", {"files": {"label": (None, "red")}}, 422, "no images"),
        ("/learn?label=%20", {"content": png("red")}, 422, "empty"),
        ("/learn?label=RED", {"content": png("red")}, 422, "differ only by case"),
        ("/rename", {"json": {"old": "red"}}, 422, "new"),
        ("/rename", {"json": {"old": "red", "new": "green"}}, 422, "already has"),
        ("/rename", as_json(r'{"old": "red", "new": "\ud800"}'), 422, "nicode"),
        ("/forget", {"json": {"classes": ["gren"]}}, 422, "Did you mean 'green'"),
        ("/forget", {"json": {"classes": []}}, 422, "classes"),
    ]:
        assert reason in refusal(client.post(endpoint, **request), status), endpoint
    assert client.classes() == {"green": 12, "red": 12}


def test_paths_and_urls_are_not_opened(client, photos):
    image = str(photos / "red" / "0.png")
    for text in (image, str(client.base_url.join("/page/icon.svg"))):
        for request in (
            {"content": text},
            {"json": {"inputs": text}},
            {"json": {"inputs": base64.b64encode(text.encode()).decode()}},
            {"files": {"images": (None, text)}},
            {"files": {"images": (text, b"")}},
        ):
            assert client.post("/predict", **request).status_code == 422


@pytest.mark.parametrize("name", ["a/b", "..", "%2F?#", "柠檬 🍋", "ليمون", '<b>"x"</b>', "a\nb"])
def test_any_name_can_be_taught_renamed_and_forgotten(empty, name):
    empty.teach("blue", name, count=2)
    assert empty.label_of("blue") == name
    empty.post("/rename", json={"old": name, "new": name + "/2"}).raise_for_status()
    assert empty.classes() == {name + "/2": 2}
    empty.post("/forget", json={"classes": [name + "/2"]}).raise_for_status()
    assert empty.classes() == {}
    assert "nothing to undo" in refusal(empty.post("/undo"), 409)


def test_the_model_can_be_downloaded(tmp_path, tiny):
    path = tmp_path / "été; 1.igre"
    with serving(path, tiny) as client:
        client.teach("red")
        answer = client.get("/model")
    assert answer.content == path.read_bytes()
    assert answer.headers["Content-Disposition"].endswith("''%C3%A9t%C3%A9%3B%201.igre")


def test_an_abp_model_learns_but_does_not_forget(path, tiny):
    with serving(path, tiny, generator="abp", settings=QUICK_ABP) as client:
        client.teach("red")
        client.teach("green")
        client.post("/rename", json={"old": "red", "new": "rose"}).raise_for_status()
        assert (client.label_of("red"), client.label_of("green")) == ("rose", "green")
        assert client.get("/classes").json()["can_forget"] is False
        assert "cannot forget" in refusal(client.post("/forget", json={"classes": ["rose"]}), 422)


def test_openapi_describes_every_endpoint(empty):
    paths = empty.get("/openapi.json").json()["paths"]
    names = "predict classes health learn progress rename forget undo model history"
    names += " group sort check layout thumbnail jobs/{ticket}"
    assert set(paths) == {f"/{name}" for name in names.split()}
    assert "multipart/form-data" in paths["/learn"]["post"]["requestBody"]["content"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_the_command_prints_its_link_and_stops_cleanly(path, tiny):
    command = [sys.executable, "-m", "igre", "serve", path, "--port", "0", "--backbone", tiny]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*command, "--token", "s3cret", "--min-confidence", "0.9"], **pipes
    ) as server:
        try:
            url, fragment = server.stdout.readline().strip().split("#")
            answer = httpx.post(
                url + "learn?label=red",
                content=png("red"),
                headers={"Authorization": "Bearer s3cret"},
                timeout=120,
                trust_env=False,
            )
            paths = httpx.get(url + "openapi.json", trust_env=False).json()["paths"]
        finally:
            server.send_signal(signal.SIGINT)
        log = server.stderr.read()
    assert (url.startswith("http://127.0.0.1:"), fragment) == (True, "token=s3cret")
    assert answer.json()["added"] == Classifier.load(path).classes == {"red": 1}
    assert paths["/sort"]["post"]["parameters"][0]["schema"]["default"] == 0.9
    assert "POST /learn 200" in log
    assert "s3cret" not in log and "Traceback" not in log
    assert server.returncode == 0


def test_the_command_explains_why_it_cannot_start(run, path):
    assert "does not exist" in run("serve", path, "--port", 0, "--read-only", status=1).err
    assert "Create it first" in run("serve", path / "a.igre", status=1).err
    assert "no spaces" in run("serve", path, "--port", 0, "--token", "a b", status=1).err
    with listen("127.0.0.1", 0) as taken:
        assert "--port" in run("serve", path, "--port", taken.getsockname()[1], status=1).err
