"""Reading images from a request's body, into memory only."""

import base64
from dataclasses import dataclass, field

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from igre.errors import DataError
from igre.server.limits import media_type
from igre.server.schemas import EncodedImage

_UNNAMED = "the posted image"


@dataclass(frozen=True)
class Upload:
    """An image file. Its name is for messages only, and is never opened."""

    name: str
    content: bytes


@dataclass(frozen=True)
class Posted:
    """What a request's body holds."""

    uploads: list[Upload]
    is_form: bool = False
    labels: list[str] = field(default_factory=list)
    top_k: int | None = None


class _InMemoryParser(MultiPartParser):
    spool_max_size = 0  # no size makes a file roll over to the disk
    is_complete = False

    def on_end(self) -> None:
        self.is_complete = True


async def read_images(request: Request, most: int) -> Posted:
    """The files of a form, the base64 image of a JSON body, or the body itself as one image."""
    kind = media_type(request.headers)
    if kind == "multipart/form-data":
        return await _read_form(request, most)
    body = await request.body()
    if kind != "application/json":
        return Posted([Upload(_UNNAMED, body)])
    given = EncodedImage.model_validate_json(body)
    try:
        content = base64.b64decode("".join(given.inputs.splitlines()), validate=True)
    except ValueError as error:
        raise DataError("`inputs` must be an image in base64, not a path or a URL.") from error
    top_k = given.parameters.top_k if given.parameters else None
    return Posted([Upload(_UNNAMED, content)], top_k=top_k)


async def _read_form(request: Request, most: int) -> Posted:
    parser = _InMemoryParser(request.headers, request.stream(), max_files=most, max_fields=most)
    try:
        form = await parser.parse()
    except MultiPartException as error:
        if error.message.startswith("Too many"):
            raise HTTPException(
                413, f"The request is over the limit of {most:,} images. Send fewer at a time."
            ) from error
        raise HTTPException(400, f"The form cannot be read. {error.message}") from error
    if not parser.is_complete:
        await form.close()
        raise HTTPException(400, "The form is cut short, with no closing boundary. Send it again.")
    uploads: list[Upload] = []
    labels: list[str] = []
    for key, value in form.multi_items():
        if isinstance(value, UploadFile):
            with value.file as file:  # closed at once, so that only one image is held twice
                uploads.append(Upload(value.filename or f"#{len(uploads)}", file.read()))
        elif key == "label":
            labels.append(value)
        else:
            raise DataError(f"The field {key!r} is not a file. Send files, not paths or URLs.")
    if not uploads:
        raise DataError("The form holds no images. Send each as a file named `images`.")
    return Posted(uploads, is_form=True, labels=labels)
