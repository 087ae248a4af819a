"""The application: the API and the page, behind the guard and the limits."""

import mimetypes
from collections.abc import Callable
from pathlib import Path

from fastapi import Depends, FastAPI
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

import igre
from igre.server import api, files, piles
from igre.server.guard import Guard
from igre.server.jobs import Jobs
from igre.server.limits import MB, Admission, Limits
from igre.server.live import LiveModel
from igre.server.refusals import handle_errors
from igre.server.schemas import Refusal
from igre.server.workers import Workers

PAGE = Path(__file__).with_name("page")
_ACCESS = (
    "If the server's link has `#token=TOKEN` in it, every request needs the header "
    "`Authorization: Bearer TOKEN`, or it gets 401. A server started with `--read-only` refuses "
    "with 403 all that changes the model, its history and its download. Each is marked below."
)


def create_app(
    live: LiveModel,
    reject: float,
    token: str | None,
    limits: Limits,
    log: Callable[[str], None],
    min_confidence: float = 0.0,
) -> FastAPI:
    """An ASGI application. Without a token, it answers only to loopback names."""
    app = FastAPI(
        title="igre",
        version=igre.__version__,
        description=f"{_ACCESS}\n\nA request may hold {limits.images:,} images and "
        f"{limits.request_bytes / MB:g} MB ({limits.json_bytes / MB:g} MB as JSON), or it gets "
        f"413. Predictions and changes each queue up to {limits.queue_length} requests and "
        f"{limits.queue_bytes / MB:g} MB, and further ones get 429.",
        docs_url=None,  # FastAPI's own pages load their scripts from other hosts
        redoc_url=None,
        redirect_slashes=False,
    )
    workers, jobs = Workers(live, reject, min_confidence), Jobs()
    for router in (
        api.using(live, workers, limits),
        api.teaching(live, workers, jobs, limits),
        piles.router(workers, jobs, limits),
        jobs.router(),
        files.router(workers),
    ):
        app.include_router(
            router,
            # The guard checks the token. This only says so in the OpenAPI document.
            dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],
            responses={"4XX": {"model": Refusal, "description": "Refused; nothing changed."}},
        )

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(PAGE / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return FileResponse(PAGE / "docs.html")

    mimetypes.add_type("text/javascript", ".js")  # Windows may call it text, which browsers refuse
    app.mount("/page", StaticFiles(directory=PAGE))
    handle_errors(app)
    app.add_middleware(Admission, limits=limits)
    app.add_middleware(Guard, token=token, log=log)
    return app
