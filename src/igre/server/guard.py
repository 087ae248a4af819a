"""Who may use the server, what browsers may do with its answers, and the access log."""

import ipaddress
import re
import secrets
from collections.abc import Callable
from urllib.parse import quote

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from igre.errors import SettingsError
from igre.server.refusals import answer

# These say nothing of the model. The page must load before it can read the token from its link.
_PUBLIC = re.compile(r"/|/docs|/openapi\.json|/page/[\w.]+")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    """Whether a name or an address can only mean this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def token_for(address: str, given: str | None) -> str | None:
    """The token to require: the one given or, unless the address is loopback, a new one."""
    if given is None:
        return None if is_loopback(address) else secrets.token_urlsafe(24)
    if not re.fullmatch("[!-~]+", given):
        raise SettingsError("The token must be ASCII letters, digits or signs, with no spaces.")
    return given


class Guard:
    """Middleware that refuses other web pages and, if there is a token, clients without it."""

    def __init__(self, app: ASGIApp, token: str | None, log: Callable[[str], None]) -> None:
        self.app, self.token, self.log = app, token, log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
                if scope["method"] != "GET" or message["status"] >= 400:  # pages poll with GET
                    self._log(scope, message["status"])
            await send(message)

        refusal = self._refusal(Headers(scope=scope), scope["path"])
        await (answer(refusal) if refusal else self.app)(scope, receive, guarded)

    def _refusal(self, headers: Headers, path: str) -> HTTPException | None:
        host = headers.get("host", "").lower()
        # A page can point its own name at 127.0.0.1, but that does not give it the token.
        if self.token is None and not is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
            return HTTPException(403, "Use the name localhost, or start the server with --token.")
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return HTTPException(403, "Requests from other web pages are refused.")
        if self.token is None or _PUBLIC.fullmatch(path):
            return None
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if secrets.compare_digest(given.encode(), self.token.encode()) and (
            scheme.lower() == "bearer"
        ):
            return None
        return HTTPException(
            401,
            "This server needs its token, as the header `Authorization: Bearer TOKEN`.",
            {"WWW-Authenticate": "Bearer"},
        )

    def _log(self, scope: Scope, status: int) -> None:
        """No header and no query is logged. A mangled link can still put the token in the path."""
        path = scope["path"].replace(self.token, "TOKEN") if self.token else scope["path"]
        client = scope["client"][0] if scope.get("client") else "-"
        self.log(f"{client} {scope['method']} {quote(path[:200])} {status}")
