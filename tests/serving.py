"""A real server on loopback, and requests to it."""

import io
import threading
from contextlib import contextmanager

import httpx
from helpers import photo

from igre.heads.confidence import DEFAULT_REJECT
from igre.server.app import create_app
from igre.server.limits import Limits
from igre.server.listening import link, listen, web_server
from igre.server.live import LiveModel


def png(colour, seed=0):
    file = io.BytesIO()
    photo(colour, seed).save(file, "PNG")
    return file.getvalue()


def files(colour, count=12, seed=0):
    """Photos of one colour, as the files of a form."""
    return [("images", (f"{n}.png", png(colour, n))) for n in range(seed, seed + count)]


class Client(httpx.Client):
    """A client that also holds the server's `link`, its `log` and its `live` model."""

    def teach(self, colour, label=None, count=12, seed=0):
        answer = self.post(
            "/learn", data={"label": label or colour}, files=files(colour, count, seed)
        )
        assert answer.status_code == 200, answer.text
        return answer.json()

    def classes(self):
        return self.get("/classes").json()["classes"]

    def label_of(self, colour):
        answer = self.post("/predict", content=png(colour, 99))
        assert answer.status_code == 200, answer.text
        return answer.json()[0]["label"]


@contextmanager
def serving(path, backbone, token=None, limits=None, port=0, **options):
    """Serve a model on a thread, and yield a client."""
    live, log = LiveModel(path, backbone=backbone, device="cpu", **options), []
    server = web_server(create_app(live, DEFAULT_REJECT, token, limits or Limits(), log.append))
    with listen("127.0.0.1", port) as listener:
        address = listener.getsockname()
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with Client(base_url=link(*address, None), timeout=120, trust_env=False) as client:
                client.link, client.log, client.live = link(*address, token), log, live
                client.get("/docs").raise_for_status()
                yield client
        finally:
            server.should_exit = True
            thread.join()


def refusal(answer, status):
    """The text of a refusal that must have this status."""
    assert answer.status_code == status, answer.text
    return answer.json()["error"]
