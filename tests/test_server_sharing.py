"""One model file, shared by many clients and the command line."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import files, png, refusal, serving

from igre import Classifier
from igre.storage import commit
from igre.storage import undo as undoing


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shop.igre"


@pytest.fixture
def client(path, tiny):
    with serving(path, tiny) as client:
        client.teach("red")
        client.teach("green")
        yield client


def test_a_change_by_the_command_is_picked_up_and_kept(client, path, run, photos):
    run("learn", path, photos / "blue", "--label", "blue")
    assert client.label_of("blue") == "blue"
    run("rename", path, "blue", "navy")
    client.teach("yellow")
    assert list(Classifier.load(path).classes) == ["green", "navy", "red", "yellow"]
    run("undo", path)
    assert list(client.classes()) == ["green", "navy", "red"]


def test_predictions_go_on_from_the_old_model_until_the_lesson_is_on_disk(client, monkeypatch):
    writing, release, write = threading.Event(), threading.Event(), commit.write

    def held(*arguments):
        writing.set()
        release.wait()
        return write(*arguments)

    monkeypatch.setattr(commit, "write", held)
    with ThreadPoolExecutor() as pool:
        lesson = pool.submit(client.teach, "blue")
        try:
            assert writing.wait(120)
            assert client.label_of("blue") in ("red", "green")
            assert client.get("/progress").json()["stage"]
            assert not lesson.done()
        finally:
            release.set()
        assert lesson.result()["added"] == {"blue": 12}
    assert client.label_of("blue") == "blue"


def test_no_lesson_is_lost_among_many_at_once(client, path):
    def outside(seed):
        with Classifier.editing(path) as model:
            model.learn([png("yellow", seed)], label="yellow")

    with ThreadPoolExecutor(12) as pool:
        lessons = [pool.submit(client.teach, "blue", count=1, seed=seed) for seed in range(6)]
        lessons += [pool.submit(outside, seed) for seed in range(3)]
        assert set(pool.map(client.label_of, ["red"] * 30)) == {"red"}
        for lesson in lessons:
            lesson.result()
    expected = {"blue": 6, "green": 12, "red": 12, "yellow": 3}
    assert client.classes() == Classifier.load(path).classes == expected


def test_a_damaged_file_is_reported_and_left_alone(client, path):
    good = path.read_bytes()
    path.write_bytes(good[:-9])
    health = client.get("/health").json()
    assert health["status"] == "degraded" and "damaged" in health["problem"]
    assert client.label_of("red") == "red"
    for answer in (
        client.post("/learn?label=blue", files=files("blue", 2)),
        client.post("/rename", json={"old": "red", "new": "rose"}),
        client.post("/undo"),
        client.get("/model"),
    ):
        assert "damaged" in refusal(answer, 503)
    assert path.read_bytes() == good[:-9]
    path.write_bytes(good)
    assert client.get("/health").json()["status"] == "ok"


def test_undo_spares_a_later_change(client, path, run):
    version = client.teach("blue")["version"]
    run("rename", path, "red", "rose")
    assert "changed the model" in refusal(client.post("/undo", json={"version": version}), 409)
    assert list(client.classes()) == ["blue", "green", "rose"]
    assert client.post("/undo").json()["version"] == client.get("/classes").json()["version"]


def test_undo_spares_a_change_that_comes_at_the_last_moment(client, path, monkeypatch):
    version, undo = client.teach("blue")["version"], undoing.undo

    def overtaken(path, *others):
        with Classifier.editing(path) as model:
            model.rename("red", "rose")
        return undo(path, *others)

    monkeypatch.setattr(undoing, "undo", overtaken)
    assert "nothing was undone" in refusal(client.post("/undo", json={"version": version}), 409)
    assert list(client.classes()) == ["blue", "green", "rose"]
    assert undo(path)[0].kind == "rename"


def test_any_lesson_is_taken_back_alone(client):
    wrong = client.teach("blue", "red")["change"]
    client.teach("yellow")
    assert client.post("/undo", json={"change": wrong}).json()["change"]
    listed = client.get("/history").json()
    assert [(one["kind"], one["undone"]) for one in listed[:3]] == [
        ("undo", False),
        ("learn", False),
        ("learn", True),
    ]
    state = client.get("/classes").json()
    assert state["classes"]["red"] == state["classes"]["yellow"] and "red" in state["recall"]
    assert "already" in refusal(client.post("/undo", json={"change": wrong}), 409)


def test_a_model_whose_file_has_gone_is_reported_and_not_replaced(client, path):
    away = path.rename(path.with_name("away"))
    assert "Put it back" in client.get("/health").json()["problem"]
    assert "does not exist" in refusal(client.post("/forget", json={"classes": ["red"]}), 503)
    assert client.get("/classes").json()["classes"] and not path.exists()
    away.rename(path)
    assert client.get("/health").json()["status"] == "ok"


def test_every_forget_tells_of_a_history_that_was_left_elsewhere(client, path, tiny):
    client.teach("blue")
    (folder := path.parent / "elsewhere").mkdir()
    with serving(path.rename(folder / path.name), tiny) as moved:
        for name in ("red", "green"):
            assert moved.post("/forget", json={"classes": [name]}).json()["history_found"] is False


def test_a_model_that_was_renamed_in_its_folder_forgets_from_its_history(client, path, tiny):
    with serving(path.rename(path.with_name("new.igre")), tiny) as renamed:
        assert len(renamed.get("/history").json()) == 2
        answer = renamed.post("/forget", json={"classes": ["green"]}).json()
    assert (answer["history_found"], answer["strays"], answer["adapted"]) == (True, [], False)
    assert not any(b"green" in x.read_bytes() for x in path.parent.rglob("*") if x.is_file())


def test_one_failed_read_does_not_leave_the_server_degraded(client, path, monkeypatch):
    def denied(file):
        raise PermissionError(13, "Access denied")

    monkeypatch.setattr("igre.server.live._RETRY_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr("igre.storage.format.opened", denied)
        path.write_bytes(path.read_bytes())
        assert client.get("/health").json()["status"] == "degraded"
    assert client.get("/health").json()["status"] == "ok"
