"""The endpoints that tell the page what dropped files are. They do not touch the model."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from igre.data.dataset import Unreadable
from igre.data.layout import Choice, LayoutError, lay_out, with_classes
from igre.data.thumbnails import thumbnail
from igre.errors import ImageError
from igre.server.refusals import UnreadableImages
from igre.server.uploads import FILE, read_images
from igre.server.workers import Workers

THUMBNAIL_SIDE, MOST_PATHS = 256, 100_000
_RelativePath = Annotated[str, Field(max_length=1024, pattern=r"^([^/]+/){0,32}[^/]*$")]


class Listing(BaseModel):
    paths: list[_RelativePath] = Field(
        max_length=MOST_PATHS, description="Relative, with `/`. A folder's own ends in `/`."
    )
    labelled: bool = Field(default=True, description="Whether folders name classes.")
    classes: Literal["top", "leaf"] | None = Field(default=None, description="For nested folders.")
    within: str = Field(default="", description="A folder. Paths outside it are passed over.")


@dataclass(frozen=True)
class Placed:
    index: int
    label: str | None


@dataclass(frozen=True)
class Way:
    text: str
    within: str
    classes: str | None


class LaidOut(BaseModel):
    images: list[Placed] = Field(
        default=[], description="Positions in `paths`. Loose ones have no label."
    )
    unreadable: list[Unreadable] = []
    notes: list[str] = []
    doubt: str | None = Field(
        default=None, description="Why the folders cannot be taken for classes."
    )
    choices: list[Way] = Field(
        default=[], description="What to send with the paths to settle the doubt."
    )


def router(workers: Workers) -> APIRouter:
    """The endpoints."""
    router = APIRouter()

    @router.post("/layout")
    async def layout(listing: Listing) -> LaidOut:
        """Say which of some files are photos, and of which class, by the rules for folders.

        The paths are only text: nothing is opened.
        """
        return await workers.run(lambda: _laid_out(listing))

    @router.post(
        "/thumbnail",
        response_class=Response,
        responses={200: {"content": {"image/jpeg": {"schema": FILE}}}},
        openapi_extra={"requestBody": {"required": True, "content": {"image/*": {"schema": FILE}}}},
    )
    async def small_copy(request: Request) -> Response:
        """Get a small JPEG of an image, for formats that browsers cannot draw."""
        [upload] = (await read_images(request, 1)).uploads
        try:
            content = await workers.run(lambda: thumbnail(upload.content, THUMBNAIL_SIDE))
        except ImageError as error:
            raise UnreadableImages([upload.name], [str(error)]) from error
        return Response(content, media_type="image/jpeg")

    return router


def _laid_out(listing: Listing) -> LaidOut:
    start = listing.within and listing.within + "/"
    found = lay_out(path for path in listing.paths if path.startswith(start))
    if listing.labelled and any("/" in path for path in found.images):
        try:
            found = with_classes(found, listing.classes, wrapped=True)
        except LayoutError as error:
            return LaidOut(doubt=str(error), choices=[_way(one) for one in error.choices])
    labels = dict(zip_longest(found.images, found.labels or []))
    images = [Placed(at, labels[path]) for at, path in enumerate(listing.paths) if path in labels]
    return LaidOut(images=images, unreadable=found.unreadable, notes=found.notes)


def _way(choice: Choice) -> Way:
    classes = choice.options[1] if choice.options[:1] == ("--classes",) else None
    return Way(choice.outcome or f"Only {choice.path}", choice.path, classes)
