"""The endpoints that group, sort and check many photos. They change nothing, and keep no photo."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from igre.classifier import Classifier
from igre.results import SORT_CONFIDENCE, Grouped, Sorted
from igre.server import schemas
from igre.server.jobs import Jobs, Ticket
from igre.server.limits import Limits
from igre.server.uploads import LABELS, as_images, image_body, named_suspects, read_images
from igre.server.workers import Workers


def router(workers: Workers, jobs: Jobs, limits: Limits) -> APIRouter:
    """The endpoints."""
    router = APIRouter()
    pile = image_body()

    async def entries(
        request: Request, ticket: str | None, work: Callable[..., Sequence[Grouped | Sorted]]
    ) -> list[dict[str, Any]]:
        """The rows of `work(model, images)`, under their files' names."""
        with jobs.tracked(ticket) as job:
            uploads = (await read_images(request, limits.images)).uploads
            with as_images(uploads) as images:
                rows = await workers.study(lambda model: work(model, images), job.report)
            return [
                ({"error": row.error} if row.error else row.to_dict()) | {"input": upload.name}
                for row, upload in zip(rows, uploads, strict=True)
            ]

    @router.post(
        "/group", response_model=list[schemas.Failed | schemas.Grouped], openapi_extra=pile
    )
    async def group(
        request: Request,
        groups: Annotated[int | None, Query(ge=1, description="How many, if you know.")] = None,
        ticket: Ticket = None,
    ) -> Any:
        """Propose classes for unlabelled images. There is an entry for each image, in order."""
        return await entries(request, ticket, partial(Classifier.group, groups=groups))

    @router.post("/sort", response_model=list[schemas.Failed | schemas.Sorted], openapi_extra=pile)
    async def sort(
        request: Request,
        min_confidence: Annotated[
            float, Query(ge=0, le=1, description="Below this, a known image is `unsure`.")
        ] = workers.min_confidence or SORT_CONFIDENCE,
        ticket: Ticket = None,
    ) -> Any:
        """Name the images of known classes, and group the others.

        There is an entry for each image, in order. Before the first lesson, all are new.
        """
        work = partial(Classifier.sort, min_confidence=min_confidence, reject=workers.reject)
        return await entries(request, ticket, work)

    @router.post(
        "/check", response_model=list[schemas.Suspect], openapi_extra=image_body(label=LABELS)
    )
    async def check(
        request: Request,
        label: Annotated[str | None, Query(description="One class for all the images.")] = None,
        ticket: Ticket = None,
    ) -> Any:
        """List the images whose label is probably wrong, the worst first. Nothing is taught."""
        with jobs.tracked(ticket) as job:
            posted = await read_images(request, limits.images)
            with as_images(posted.uploads, posted.label_each(label)) as images:
                suspects = await workers.study(lambda model: model.check(images), job.report)
            return [one.to_dict() for one in named_suspects(suspects, posted.uploads)]

    return router
