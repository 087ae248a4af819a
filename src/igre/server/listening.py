"""The socket, the link to it, and the web server on it."""

import ipaddress
import logging
import socket
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI

from igre.errors import SettingsError


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 takes any free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on {host}, port {port}: {error.strerror or error}. "
            "Choose another --port or --host."
        ) from error
    # Connections inherit this. Without it, an answer's body waits until its head is acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def link(address: str, port: int, token: str | None) -> str:
    """The page's address. The token is in the fragment, which browsers never send."""
    if ipaddress.ip_address(address).is_unspecified:
        address = socket.gethostname()
    host = f"[{address}]" if ":" in address else address
    return f"http://{host}:{port}/" + (f"#token={quote(token, safe='')}" if token else "")


def web_server(app: FastAPI) -> uvicorn.Server:
    """A server to `run` on a listening socket. When stopped, it finishes the requests it has."""
    logging.getLogger("python_multipart").setLevel(logging.ERROR)  # it warns of clients' mistakes
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,  # the guard keeps the log, without queries
        proxy_headers=False,
        lifespan="off",  # where FastAPI would set up telemetry
        ws="none",
    )
    return uvicorn.Server(config)
