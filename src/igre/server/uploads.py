"""Reading images from a request's body, into memory only."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from igre.data.dataset import Images
from igre.data.names import class_names
from igre.errors import DataError, UnreadableError
from igre.results import Suspect
from igre.server.limits import media_type
from igre.server.refusals import UnreadableImages
from igre.server.schemas import EncodedImage

_UNNAMED = "the posted image"
FILE = {"type": "string", "format": "binary"}
_ENCODED = {
    "type": "object",
    "required": ["inputs"],
    "properties": {
        "inputs": {"type": "string", "description": "The image, in base64."},
        "parameters": {"type": "object", "properties": {"top_k": {"type": "integer"}}},
    },
}
LABELS = {
    "type": "array",
    "items": {"type": "string"},
    "description": "One class for all the images, or one for each in their order.",
}


def image_body(**fields: Any) -> dict[str, Any]:
    """OpenAPI for a body that `read_images` reads, which FastAPI therefore knows nothing of."""
    properties = {"images": {"type": "array", "items": FILE}, **fields}
    form = {"type": "object", "required": ["images"], "properties": properties}
    kinds = {"multipart/form-data": form, "image/*": FILE, "application/json": _ENCODED}
    content = {kind: {"schema": schema} for kind, schema in kinds.items()}
    return {"requestBody": {"required": True, "content": content}}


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

    def label_each(self, label: str | None) -> list[str]:
        """Each image's class, from the form's labels or the one in the query."""
        labels = self.labels + ([] if label is None else [label])
        if len(labels) not in (1, len(self.uploads)):
            raise DataError(
                "Give one `label` for all the images, or one for each "
                f"(images: {len(self.uploads)}, labels: {len(labels)})."
            )
        return class_names(labels * len(self.uploads) if len(labels) == 1 else labels)


@contextmanager
def as_images(uploads: list[Upload], labels: list[str] | None = None) -> Iterator[Images]:
    """The uploads as the library takes them. It knows no names, so its refusals are given them."""
    images = Images([one.content for one in uploads], labels)
    try:
        yield images
    except UnreadableError as error:
        names, errors = [one.name for one in uploads], dict(error.reasons)
        reasons = [errors.get(images.name(index)) for index in range(len(names))]
        raise UnreadableImages(names, reasons) from error


def named_suspects(suspects: list[Suspect], uploads: list[Upload]) -> list[Suspect]:
    """The suspects among `as_images(uploads)`, under their files' names."""
    with as_images(uploads) as images:
        names = {images.name(index): one.name for index, one in enumerate(uploads)}
    return [
        replace(one, input=names[one.input], same_as=names.get(one.same_as or ""))
        for one in suspects
    ]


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
