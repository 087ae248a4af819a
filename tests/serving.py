"""A real server on loopback, and requests to it."""

import asyncio
import io
import threading
import time
from contextlib import contextmanager

import httpx
import numpy as np
from helpers import COLOURS, photo
from PIL import Image
from starlette.responses import PlainTextResponse

from igre.heads.confidence import DEFAULT_REJECT
from igre.server.app import create_app
from igre.server.limits import Limits
from igre.server.listening import link, listen, web_server
from igre.server.live import LiveModel


def scene(colour, seed=0):
    """As `photo`, but unlike enough to the others not to pass for a frame of the same scene."""
    rng = np.random.default_rng([seed, *COLOURS[colour]])
    blocks = rng.normal(COLOURS[colour] + rng.normal(0, 25, 3), 60, (4, 4, 3)).clip(0, 255)
    return Image.fromarray(blocks.astype(np.uint8)).resize((48, 40), Image.Resampling.NEAREST)


def png(colour, seed=0, draw=photo):
    file = io.BytesIO()
    draw(colour, seed).save(file, "PNG")
    return file.getvalue()


def files(colour, count=12, seed=0, draw=photo):
    """Photos of one colour, as the files of a form."""
    return [("images", (f"{n}.png", png(colour, n, draw))) for n in range(seed, seed + count)]


def wait_until(condition, pause=time.sleep):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        pause(0.02)


class Faults:
    """Stands before the application, and makes it slow or broken for a while."""

    def __init__(self, app):
        self.app, self._held, self._statuses = app, set(), {}

    async def __call__(self, scope, receive, send):
        while scope["path"] in self._held:
            await asyncio.sleep(0.02)
        status = self._statuses.get(scope["path"])
        await (PlainTextResponse("Oops", status) if status else self.app)(scope, receive, send)

    @contextmanager
    def holding(self, path):
        self._held.add(path)
        try:
            yield
        finally:
            self._held.remove(path)

    @contextmanager
    def failing(self, path, status=500):
        self._statuses[path] = status
        try:
            yield
        finally:
            del self._statuses[path]


class Client(httpx.Client):
    """A client that also holds the server's `link`, `log`, `faults` and `live` model."""

    def teach(self, colour, label=None, count=12, seed=0, draw=photo):
        answer = self.post(
            "/learn", data={"label": label or colour}, files=files(colour, count, seed, draw)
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
def serving(path, backbone, token=None, limits=None, port=0, min_confidence=0.0, **options):
    """Serve a model on a thread, and yield a client."""
    live, log = LiveModel(path, backbone=backbone, device="cpu", **options), []
    app = create_app(live, DEFAULT_REJECT, token, limits or Limits(), log.append, min_confidence)
    server = web_server(faults := Faults(app))
    with listen("127.0.0.1", port) as listener:
        address = listener.getsockname()
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with Client(base_url=link(*address, None), timeout=120, trust_env=False) as client:
                client.link, client.log, client.live = link(*address, token), log, live
                client.faults = faults
                client.get("/docs").raise_for_status()
                yield client
        finally:
            server.should_exit = True
            thread.join()


def refusal(answer, status):
    """The text of a refusal that must have this status."""
    assert answer.status_code == status, answer.text
    return answer.json()["error"]
