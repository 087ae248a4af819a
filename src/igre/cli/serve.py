"""`igre serve`."""

from contextlib import suppress
from typing import Annotated

import typer

from igre.cli import options, output
from igre.errors import ModelFileError
from igre.heads.confidence import DEFAULT_REJECT
from igre.results import check_confidence
from igre.system.threads import one_blas_thread


def serve(
    model: options.Model,
    host: Annotated[
        str,
        typer.Option(
            "--host", metavar="HOST", help="The address. Any but loopback requires a token."
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option("--port", min=0, max=65535, metavar="PORT", help="0 takes a free one.")
    ] = 8000,
    token: Annotated[
        str | None,
        typer.Option(
            "--token",
            envvar="IGRE_TOKEN",
            metavar="TOKEN",
            help="The secret that clients must give. By default, one is made if it is required.",
        ),
    ] = None,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Serve predictions alone.")
    ] = False,
    reject: options.Reject = DEFAULT_REJECT,
    min_confidence: options.MinConfidence = 0.0,
    backbone: options.Backbone = None,
    generator: options.Generator = None,
    device: options.Device = "cpu",
    precision: options.Precision = "auto",
) -> None:
    """Serve a teaching page and an HTTP API. The first lesson creates MODEL if it is absent."""
    from igre.server.app import create_app
    from igre.server.guard import token_for
    from igre.server.limits import Limits
    from igre.server.listening import link, listen, web_server
    from igre.server.live import LiveModel

    check_confidence(min_confidence)
    if not model.parent.is_dir():
        raise ModelFileError(f"The folder {model.parent} does not exist. Create it first.")
    with listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        token = token_for(address, token)
        with output.progress() as progress:
            live = LiveModel(
                model,
                read_only,
                progress,
                backbone=backbone,
                generator=generator,
                device=device,
                precision=precision,
            )
        server = web_server(create_app(live, reject, token, Limits(), output.note, min_confidence))
        if not model.exists():
            output.note(f"{model} does not exist yet. The first lesson will create it.")
        output.note(f"Serving {model}. Open this link in a browser; Ctrl+C stops the server.")
        print(link(address, port, token), flush=True)  # a program may be waiting on a pipe
        # Every core has a request of its own, so BLAS's threads would only spin and take turns.
        with suppress(KeyboardInterrupt), one_blas_thread():
            server.run([listener])
