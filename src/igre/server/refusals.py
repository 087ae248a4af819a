"""Requests that cannot be met, and the one form in which they are answered."""

from collections.abc import Sequence

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from igre.errors import BackboneError, DataError, IgreError, ModelFileError, some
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


def refusal_for(error: Exception) -> tuple[int, Refusal]:
    """The status and the body for an error."""
    match error:
        case HTTPException():
            return error.status_code, Refusal(error=error.detail)
        case RequestValidationError() | ValidationError():
            faults = (
                f"{'.'.join(map(str, x['loc'])) or 'body'}: {x['msg']}" for x in error.errors()
            )
            return 422, Refusal(error=some(faults))
        case UnreadableImages():
            return 422, Refusal(error=str(error), unreadable=error.images)
        case ClientDisconnect():
            return 400, Refusal(error="The upload was cut short, so nothing was done.")
        case Conflict():
            return 409, Refusal(error=str(error))
        case ModelFileError() | BackboneError():
            return 503, Refusal(error=str(error))
        case IgreError():
            return 422, Refusal(error=str(error))
    return 500, Refusal(error="Something went wrong in igre. Its log has the details.")


def answer(error: Exception) -> JSONResponse:
    """The response to an error. Its text is under `error`, where Hugging Face's client looks."""
    status, refusal = refusal_for(error)
    headers = error.headers if isinstance(error, HTTPException) else None
    return JSONResponse(refusal.model_dump(exclude_none=True), status, headers)


def handle_errors(app: FastAPI) -> None:
    """Answer every error that a client or the server's owner can mend."""

    async def handle(request: Request, error: Exception) -> JSONResponse:
        return answer(error)

    kinds = (IgreError, HTTPException, RequestValidationError, ValidationError, ClientDisconnect)
    for kind in kinds:
        app.add_exception_handler(kind, handle)
