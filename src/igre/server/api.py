"""The endpoints. Their docstrings are the API's documentation."""

from dataclasses import asdict
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from igre.editing import undoing
from igre.editing.recall import look_alikes, recalls
from igre.errors import DataError
from igre.generators.protocol import Separable
from igre.results import RELIABLE_COUNT
from igre.server import schemas
from igre.server.limits import Limits
from igre.server.live import LiveModel
from igre.server.uploads import read_images
from igre.server.workers import Workers
from igre.storage.model import version

_FILE = {"type": "string", "format": "binary"}
_ENCODED = {
    "type": "object",
    "required": ["inputs"],
    "properties": {
        "inputs": {"type": "string", "description": "The image, in base64."},
        "parameters": {"type": "object", "properties": {"top_k": {"type": "integer"}}},
    },
}
_LABELS = {
    "type": "array",
    "items": {"type": "string"},
    "description": "One class for all the images, or one for each in their order.",
}


def _image_body(**fields: Any) -> dict[str, Any]:
    """OpenAPI for a body that `read_images` reads, which FastAPI therefore knows nothing of."""
    properties = {"images": {"type": "array", "items": _FILE}, **fields}
    form = {"type": "object", "required": ["images"], "properties": properties}
    kinds = {"multipart/form-data": form, "image/*": _FILE, "application/json": _ENCODED}
    content = {kind: {"schema": schema} for kind, schema in kinds.items()}
    return {"requestBody": {"required": True, "content": content}}


def using(live: LiveModel, workers: Workers, limits: Limits) -> APIRouter:
    """The endpoints that a read-only server has too."""
    router = APIRouter()

    @router.post(
        "/predict",
        response_model=list[schemas.Answer] | list[schemas.BestScore | schemas.Score],
        openapi_extra=_image_body(),
    )
    async def predict(
        request: Request,
        top_k: Annotated[int, Query(ge=1, description="The classes to give for each image.")] = 5,
    ) -> Any:
        """Name the class of one image or of many.

        A form gets one answer for each file, in order. One image, raw or in JSON, is answered as
        Hugging Face's image classification is: a list of scores, whose first also has `known`.
        """
        posted = await read_images(request, limits.images)
        results = await workers.predict(posted.uploads, posted.top_k or top_k)
        if posted.is_form:
            return [schemas.Answer(**one.to_dict()) for one in results]
        best, *others = results[0].to_dict()["top"]
        return [schemas.BestScore(**best, known=results[0].known), *others]

    @router.get("/classes")
    def classes() -> schemas.State:
        """List the classes, and say what this server allows."""
        snapshot = live.current()
        learner, log = snapshot.model.learner, snapshot.model.log
        return schemas.State(
            model=_file_name(live),
            version=version(snapshot.model, live.path),
            classes=snapshot.model.classes,
            recall={
                x: one and schemas.Recall(**one._asdict())
                for x, one in recalls(learner, log).items()
            },
            scenes={label: round(record.scenes) for label, record in learner.records.items()},
            look_alikes=look_alikes(log),
            undo_steps=len(undoing.steps(snapshot.changes)),
            read_only=live.read_only,
            can_forget=isinstance(learner.generator, Separable),
            reliable_count=RELIABLE_COUNT,
            limits=schemas.RequestLimits(bytes=limits.request_bytes, images=limits.images),
            problem=snapshot.problem,
        )

    @router.get("/health")
    def health() -> schemas.Health:
        """Check the server. It is `degraded` while it predicts from the last usable version."""
        problem = live.current().problem
        return schemas.Health(status="degraded" if problem else "ok", problem=problem)

    return router


def teaching(live: LiveModel, workers: Workers, limits: Limits) -> APIRouter:
    """The endpoints that change the model or give it away."""

    async def allowed() -> None:
        if live.read_only:
            raise HTTPException(403, "This server is read-only: it serves predictions alone.")

    router = APIRouter(dependencies=[Depends(allowed)])

    @router.post("/learn", openapi_extra=_image_body(label=_LABELS))
    async def learn(
        request: Request,
        label: Annotated[str | None, Query(description="One class for all the images.")] = None,
    ) -> schemas.Learned:
        """Teach one lesson. It is on disk by the time it is answered.

        If any image cannot be read, nothing is taught, and the refusal lists those images.
        """
        posted = await read_images(request, limits.images)
        uploads, labels = posted.uploads, posted.labels + ([] if label is None else [label])
        if len(labels) == 1:
            labels *= len(uploads)
        if len(labels) != len(uploads):
            raise DataError(
                "Give one `label` for all the images, or one for each "
                f"(images: {len(uploads)}, labels: {len(labels)})."
            )
        report, saved = await workers.change(lambda: live.learn(uploads, labels))
        return schemas.Learned(version=saved, repeated=report.repeated, **asdict(report))

    @router.get("/progress")
    async def progress() -> schemas.Activity | None:
        """See how far the lesson under way has come. It is null when there is none."""
        if activity := live.activity:
            return schemas.Activity(stage=activity[0], done=activity[1], total=activity[2])
        return None

    @router.post("/rename")
    async def rename(body: schemas.Rename) -> schemas.Changed:
        """Rename a class, or join it to another."""
        return await workers.change(
            lambda: live.edit(lambda model: model.rename(body.old, body.new, body.join))
        )

    @router.post("/forget")
    async def forget(body: schemas.Forget) -> schemas.Changed:
        """Remove classes for good. They are also erased from the history."""
        return await workers.change(lambda: live.edit(lambda model: model.forget(body.classes)))

    @router.get("/history")
    def history() -> list[schemas.Change]:
        """List the last twenty changes, newest first."""
        return [schemas.Change(**one) for one in undoing.listed(live.current().changes)]

    @router.post("/undo")
    async def undo(body: schemas.Undo | None = None) -> schemas.Changed:
        """Take back the last change or, with `change`, any recent lesson or undo alone.

        Give the `version` that your own change returned, and the answer is 409 if anyone has
        changed the model since.
        """
        asked = body or schemas.Undo()
        return await workers.change(lambda: live.undo(asked.change, asked.version))

    @router.get(
        "/model",
        response_class=Response,
        responses={200: {"content": {"application/octet-stream": {"schema": _FILE}}}},
    )
    def download() -> Response:
        """Download the model file."""
        name = quote(_file_name(live), safe="")
        return Response(
            live.content(),
            headers={"Content-Disposition": f"attachment; filename*=UTF-8''{name}"},
            media_type="application/octet-stream",
        )

    return router


def _file_name(live: LiveModel) -> str:
    return live.path.name.encode(errors="replace").decode()  # a file's name need not be text
