"""The API: piles of photos, dropped folders, thumbnails, and following a request by its ticket."""

import io
import socket

import httpx
import pytest
from PIL import Image
from serving import files, png, refusal, scene, serving, wait_until

from igre.server.jobs import KEPT
from igre.storage.locking import locked
from igre.types import silent

BROKEN = [("images", ("broken.jpg", b"text"))]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("model") / "shop.igre"


@pytest.fixture(scope="module")
def client(path, tiny):
    """A server that knows red and green. Its tests leave it so."""
    with serving(path, tiny) as client:
        client.teach("red", draw=scene)
        client.teach("green", draw=scene)
        yield client


@pytest.mark.parametrize("command", ["group", "sort"])
def test_a_pile_is_answered_as_the_command_answers(client, path, run, tmp_path, command):
    pile = (
        files("blue", 9, 20, scene)
        + BROKEN
        + files("yellow", 8, 40, scene)
        + files("red", 4, 60, scene)
    )
    for _, (name, content) in pile:
        (tmp_path / name).write_bytes(content)
    names = [name for _, (name, _) in pile]
    inputs = [tmp_path / name for name in names]
    where = ["--model", path] if command == "group" else [path, "-o", tmp_path / "sorted"]
    expected = run(command, *where, *inputs, "--format", "json", status=3).json
    before = {file: file.stat().st_mtime_ns for file in path.parent.rglob("*")}
    rows = client.post(f"/{command}", files=pile).json()
    assert [row.pop("input") for row in rows] == names
    assert rows == [{key: one[key] for key in row} for row, one in zip(rows, expected, strict=True)]
    assert rows[9].keys() == {"error"} and (rows[0]["group"], rows[10]["group"]) == (1, 2)
    assert {file: file.stat().st_mtime_ns for file in path.parent.rglob("*")} == before


def test_a_pile_that_cannot_be_grouped_is_refused(client):
    assert "more groups" in refusal(client.post("/group?groups=3", files=files("red", 2)), 422)
    assert "broken.jpg" in refusal(client.post("/sort", files=BROKEN), 422)
    assert "min_confidence" in refusal(client.post("/sort?min_confidence=80", files=BROKEN), 422)


def test_a_check_names_the_files_with_wrong_labels(client):
    blue = files("blue", 10, 20, scene)
    pile = [
        *blue,
        ("images", ("stray.png", png("red", 50, scene))),
        *files("yellow", 10, 40, scene),
    ]
    pile.append(("images", ("copy.png", blue[0][1][1])))
    answer = client.post("/check", files=pile, data={"label": ["blue"] * 11 + ["yellow"] * 11})
    found = {x["input"]: (x["index"], x["suggested"], x["same_as"]) for x in answer.json()}
    assert found["stray.png"] == (10, "red", None)
    assert found["copy.png"] == (21, "blue", "20.png")
    assert client.classes() == {"green": 12, "red": 12}
    assert "broken.jpg" in refusal(client.post("/check?label=x", files=blue + BROKEN), 422)


def test_the_least_confidence_holds_for_predictions_and_sorting(tmp_path, tiny):
    with serving(tmp_path / "a.igre", tiny, min_confidence=0.999) as client:
        client.teach("red", count=30)
        client.teach("red", "rose", count=30, seed=30)
        best = client.post("/predict", content=png("red", 3)).json()[0]
        assert (best["known"], best["sure"]) == (True, False)
        for query, status in [("", "unsure"), ("?min_confidence=0", "known")]:
            assert client.post("/sort" + query, content=png("red", 3)).json()[0]["status"] == status


def test_a_lesson_outlives_its_client(tmp_path, tiny):
    with serving(tmp_path / "a.igre", tiny) as client:
        request = httpx.Request("POST", client.link, files=files("red"), data={"label": "red"})
        body = request.read()
        head = (
            f"POST /learn?ticket=t HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
            f"Content-Type: {request.headers['Content-Type']}\r\n\r\n"
        )

        def job():
            return client.get("/jobs/t").json()

        with (
            locked(tmp_path / "a.igre", silent),
            socket.create_connection(("127.0.0.1", client.base_url.port)) as connection,
        ):
            connection.sendall(head.encode() + body)
            wait_until(lambda: job().get("progress"))
        wait_until(lambda: job()["status"])
        assert job()["answer"]["added"] == client.classes() == {"red": 12}


def test_a_ticket_gives_a_refusal_too_and_is_dropped_in_time(client):
    def send(ticket):
        return client.post(f"/learn?label=red&ticket={ticket}", files=BROKEN)

    sent = send("first")
    job = client.get("/jobs/first").json()
    assert (job["status"], job["refusal"]) == (sent.status_code, sent.json())
    assert "in use" in refusal(send("first"), 409)
    for number in range(KEPT):
        send(number)
    assert "No recent" in refusal(client.get("/jobs/first"), 404)
    assert client.get("/jobs/0").status_code == 200


def test_a_thumbnail_is_a_small_jpeg(client):
    Image.new("RGB", (1024, 512), "blue").save(file := io.BytesIO(), "TIFF")
    small = Image.open(io.BytesIO(client.post("/thumbnail", content=file.getvalue()).content))
    assert (small.format, small.size) == ("JPEG", (256, 128))
    assert "not an image" in refusal(client.post("/thumbnail", content=b"text"), 422)


@pytest.mark.parametrize(
    ("paths", "labels"),
    [
        (["a.jpg", "Thumbs.db", "a.jpg"], {0: None, 2: None}),
        (["Lemon/", "Lemon/1.jpg"], {1: "Lemon"}),
        (["all/a/1.jpg", "all/b/1.jpg", "all/stray.jpg"], {0: "a", 1: "b"}),
        ([], {}),
    ],
)
def test_dropped_paths_follow_the_folder_rules(client, paths, labels):
    images = client.post("/layout", json={"paths": paths}).json()["images"]
    assert {one["index"]: one["label"] for one in images} == labels


def test_paths_past_the_limits_are_refused(client):
    for paths in (["a/" * 33 + "1.jpg"], ["a" * 1025], ["a"] * 100_001):
        assert "paths" in refusal(client.post("/layout", json={"paths": paths}), 422)
