"""The guard, the limits and the log."""

import http.client
import os
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest
from serving import files, png, refusal, serving

from igre import Classifier, lesson
from igre.server import workers
from igre.server.guard import token_for
from igre.server.limits import Limits
from igre.server.listening import link


@pytest.fixture
def path(tmp_path, tiny, photos):
    model = Classifier(tiny)
    model.learn(photos)
    model.save(tmp_path / "shop.igre")
    return tmp_path / "shop.igre"


def unfinished(client, endpoint, headers, body=b""):
    """The status for a request whose body never ends."""
    connection = http.client.HTTPConnection("127.0.0.1", client.base_url.port, timeout=120)
    try:
        connection.request("POST", endpoint, headers=headers)
        connection.send(body)
        return connection.getresponse().status
    finally:
        connection.close()


def test_other_web_pages_are_refused(path, tiny):
    with serving(path, tiny) as client:
        port = client.base_url.port
        for host in ("shop.example", "localhost.example", "127.0.0.1.example"):
            assert "localhost" in refusal(client.get("/classes", headers={"Host": host}), 403)
        for origin in ("http://shop.example", "null", f"http://127.0.0.1:{port + 1}"):
            answer = client.post("/learn?label=x", content=png("red"), headers={"Origin": origin})
            assert "other web pages" in refusal(answer, 403)
        for host in (f"localhost:{port}", f"[::1]:{port}"):
            answer = client.get("/classes", headers={"Host": host, "Origin": f"http://{host}"})
            assert list(answer.json()["classes"]) == ["blue", "green", "red"]
        policy = client.get("/").headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy


def test_any_address_but_loopback_gets_a_token_in_its_link():
    assert token_for("127.0.0.1", None) is token_for("::1", None) is None
    tokens = {token_for(address, None) for address in ("0.0.0.0", "::", "192.0.2.1")}
    assert len(tokens) == 3 and all(len(token) >= 32 for token in tokens)
    assert link("0.0.0.0", 80, "a&b") == f"http://{socket.gethostname()}:80/#token=a%26b"
    assert link("::1", 80, None) == "http://[::1]:80/"


def test_the_token_guards_every_endpoint_and_stays_out_of_the_log(path, tiny):
    with serving(path, tiny, token="s3cret") as client:
        for endpoint, operations in client.get("/openapi.json").json()["paths"].items():
            for header in (b"", b"Bearer wrong", b"Basic s3cret", "Bearer é".encode()):
                answer = client.request(*operations, endpoint, headers={"Authorization": header})
                assert answer.status_code == 401
        right = {"Authorization": "Bearer s3cret", "Host": "shop.example"}
        assert client.post("/predict", content=png("red"), headers=right).status_code == 200
        for mangled in ("/classes?token=s3cret", "/%23token=s3cret", "/%1b[2J%0a%e2%80%ae"):
            assert client.get(mangled).status_code == 401
        assert "127.0.0.1 POST /predict 200" in client.log
        log = "".join(client.log)
        assert "s3cret" not in log and "wrong" not in log
        assert log.isascii() and log.isprintable()


def test_read_only_serves_predictions_alone(path, tiny):
    before = path.read_bytes()
    with serving(path, tiny, read_only=True) as client:
        assert client.label_of("red") == "red"
        for answer in (
            client.post("/learn?label=x", content=png("red")),
            client.post("/rename", json={"old": "red", "new": "rose"}),
            client.post("/forget", json={"classes": ["red"]}),
            client.post("/undo"),
            client.get("/model"),
        ):
            assert "read-only" in refusal(answer, 403)
    assert path.read_bytes() == before


def test_large_requests_are_refused_before_they_end(path, tiny):
    limits = Limits(request_bytes=50_000, json_bytes=100, images=3)
    with serving(path, tiny, limits=limits) as client:
        assert "3 images" in refusal(client.post("/predict", files=files("red", 4)), 413)
        assert client.post("/predict", files=files("red", 3)).status_code == 200
        assert "limit" in refusal(client.post("/forget", json={"classes": ["x" * 200]}), 413)
        part = b'--x\r\nContent-Disposition: form-data; name="images"; filename="a"\r\n\r\n'
        body = part + bytes(60_000)
        for endpoint, kind in (
            ("/predict", "image/png"),
            ("/learn", "multipart/form-data; boundary=x"),
            ("/rename", "application/json"),
        ):
            headers = {"Content-Type": kind}
            assert unfinished(client, endpoint, headers | {"Content-Length": "50001"}) == 413
            chunked = headers | {"Transfer-Encoding": "chunked"}
            assert unfinished(client, endpoint, chunked, b"%x\r\n%b\r\n" % (len(body), body)) == 413


def test_a_stalled_upload_loses_its_place(path, tiny):
    with serving(path, tiny, limits=Limits(idle_seconds=0.01)) as client:
        assert unfinished(client, "/predict", {"Content-Length": "10"}, b"half") == 408


@pytest.mark.parametrize("limits", [Limits(queue_length=2), Limits(queue_bytes=25_000)])
def test_a_full_queue_of_lessons_gives_429_and_spares_predictions(path, tiny, limits, monkeypatch):
    release, teach = threading.Event(), lesson.teach
    monkeypatch.setattr(lesson, "teach", lambda *given: release.wait() and teach(*given))
    with serving(path, tiny, limits=limits) as client, ThreadPoolExecutor(3) as pool:
        lessons = [
            pool.submit(client.post, "/learn?label=x", content=png("red", n).ljust(10_000, b"\0"))
            for n in range(3)
        ]
        try:
            first = next(as_completed(lessons)).result()
            assert (first.status_code, first.headers["Retry-After"]) == (429, "1")
            assert client.label_of("green") == "green"
        finally:
            release.set()
        assert sorted(one.result().status_code for one in lessons) == [200, 200, 429]
        assert client.teach("yellow", count=2)["added"] == {"yellow": 2}


def test_one_image_a_core_is_predicted_at_a_time(path, tiny, monkeypatch):
    threads, sizes, predict = set(), set(), Classifier.predict

    def watched(model, inputs, *rest, **options):
        threads.add(threading.get_ident())
        sizes.add(len(inputs))
        return predict(model, inputs, *rest, **options)

    monkeypatch.setattr(Classifier, "predict", watched)
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)
    with serving(path, tiny) as client, ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda _: client.post("/predict", files=files("red", 5)), range(8))
        assert [len(answer.json()) for answer in answers] == [5] * 8
    assert len(threads) <= 2 and sizes == {1}


def test_uploads_never_touch_the_disk(path, tiny, monkeypatch):
    spooled, marker = [], os.urandom(3_000_000)
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", lambda file: spooled.append(1))
    with serving(path, tiny) as client:
        upload = {"images": ("private-name.png", png("yellow") + marker)}
        assert client.post("/learn?label=x", files=upload).json()["added"] == {"x": 1}
    assert not spooled
    for content in (one.read_bytes() for one in path.parent.rglob("*") if one.is_file()):
        assert marker[:64] not in content and b"private-name" not in content


def test_a_form_that_is_cut_short_teaches_nothing(path, tiny):
    with serving(path, tiny) as client:
        whole = client.build_request("POST", "/learn?label=cut", files=files("yellow", 2))
        headers = {"Content-Type": whole.headers["Content-Type"]}
        answer = client.post(whole.url, content=whole.read()[:-500], headers=headers)
        assert "cut short" in refusal(answer, 400)
        assert "cut" not in client.classes()
