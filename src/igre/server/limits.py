"""Bounds on what clients can make the server hold, enforced while a body arrives."""

import asyncio
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from igre.server.refusals import answer

MB = 1_000_000
_CHANGES = ("/learn", "/rename", "/forget", "/undo")


@dataclass(frozen=True)
class Limits:
    """Predictions and changes each have a queue, so that neither can crowd out the other."""

    request_bytes: int = 500 * MB
    json_bytes: int = 50 * MB
    """Lower, since JSON takes several times its size to parse."""
    images: int = 10_000
    queue_length: int = 256
    queue_bytes: int = 1000 * MB
    idle_seconds: float = 60
    """How long an upload may stall before it loses its place."""


@dataclass
class _Queue:
    length: int = 0
    size: int = 0


def media_type(headers: Headers) -> str:
    """The content type without its parameters."""
    return headers.get("content-type", "").partition(";")[0].strip().lower()


class Admission:
    """Middleware that counts each POST, and its bytes, from its arrival until its answer."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self.app, self.limits = app, limits
        self._predictions, self._changes = _Queue(), _Queue()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self.app(scope, receive, send)
        headers, limits = Headers(scope=scope), self.limits
        queue = self._changes if scope["path"] in _CHANGES else self._predictions
        most = limits.json_bytes if media_type(headers).endswith("json") else limits.request_bytes
        received = 0

        def check(more: int) -> None:
            if received + more > most:
                raise HTTPException(
                    413, f"The request is over the limit of {most / MB:g} MB. Send less at a time."
                )
            if queue.size + more > limits.queue_bytes:
                raise _busy()

        async def counted() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout(limits.idle_seconds):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, "The upload stalled. Send it again.") from None
            check(size := len(message.get("body", b"")))
            received += size
            queue.size += size
            return message

        try:
            check(int(headers.get("content-length", 0)))
            if queue.length >= limits.queue_length:
                raise _busy()
        except HTTPException as error:
            return await answer(error)(scope, receive, send)
        queue.length += 1
        try:
            await self.app(scope, counted, send)
        finally:
            queue.length -= 1
            queue.size -= received


def _busy() -> HTTPException:
    return HTTPException(429, "The server is busy. Try again in a moment.", {"Retry-After": "1"})
