"""Requests that cannot be met, and the one form in which they are answered."""

from collections.abc import Sequence

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from igre.data.names import some
from igre.errors import BackboneError, DataError, IgreError, ModelFileError
from igre.server.schemas import BadImage, Refusal


class Conflict(IgreError):
    """The model is not in a state that allows the request."""


class UnreadableImages(DataError):
    """Some of a request's images cannot be read. `errors` has None for each of the others."""

    def __init__(self, names: Sequence[str], errors: Sequence[str | None]) -> None:
        self.images = [
            BadImage(index=index, input=name, error=error)
            for index, (name, error) in enumerate(zip(names, errors, strict=True))
            if error
        ]
        listed = some(f"{one.input!r} ({one.error})" for one in self.images)
        super().__init__(f"Cannot read {listed}. Nothing was done. Send readable images only.")


def answer(error: Exception) -> JSONResponse:
    """The response to an error. Its text is under `error`, where Hugging Face's client looks."""
    status, refusal, headers = 422, Refusal(error=str(error)), None
    match error:
        case HTTPException():
            status, refusal.error, headers = error.status_code, error.detail, error.headers
        case RequestValidationError() | ValidationError():
            refusal.error = some(
                f"{'.'.join(map(str, one['loc'])) or 'body'}: {one['msg']}"
                for one in error.errors()
            )
        case UnreadableImages():
            refusal.unreadable = error.images
        case ClientDisconnect():
            status, refusal.error = 400, "The upload was cut short."
        case Conflict():
            status = 409
        case ModelFileError() | BackboneError():
            status = 503
    return JSONResponse(refusal.model_dump(exclude_none=True), status, headers)


def handle_errors(app: FastAPI) -> None:
    """Answer every error that a client or the server's owner can mend."""

    async def handle(request: Request, error: Exception) -> JSONResponse:
        return answer(error)

    kinds = (IgreError, HTTPException, RequestValidationError, ValidationError, ClientDisconnect)
    for kind in kinds:
        app.add_exception_handler(kind, handle)
