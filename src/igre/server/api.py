"""The endpoints. Their docstrings are the API's documentation."""

from dataclasses import asdict
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from igre.editing import undoing
from igre.editing.recall import look_alikes, recalls
from igre.generators.protocol import Separable
from igre.results import RELIABLE_COUNT
from igre.server import schemas
from igre.server.jobs import Jobs, Ticket
from igre.server.limits import Limits
from igre.server.live import LiveModel
from igre.server.uploads import FILE, LABELS, image_body, read_images
from igre.server.workers import Workers
from igre.storage.model import version


def using(live: LiveModel, workers: Workers, limits: Limits) -> APIRouter:
    """The endpoints that a read-only server has too."""
    router = APIRouter()

    @router.post(
        "/predict",
        response_model=list[schemas.Answer] | list[schemas.BestScore | schemas.Score],
        openapi_extra=image_body(),
    )
    async def predict(
        request: Request,
        top_k: Annotated[int, Query(ge=1, description="The classes to give for each image.")] = 5,
    ) -> Any:
        """Name the class of one image or of many.

        A form gets one answer for each file, in order. One image, raw or in JSON, is answered as
        Hugging Face's image classification is: a list of scores. The first also has `known`
        and `sure`.
        """
        posted = await read_images(request, limits.images)
        results = await workers.predict(posted.uploads, posted.top_k or top_k)
        if posted.is_form:
            return [schemas.Answer(**one.to_dict()) for one in results]
        best, *others = results[0].to_dict()["top"]
        return [schemas.BestScore(**best, known=results[0].known, sure=results[0].sure), *others]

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
            adapted=snapshot.is_adapted,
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


def teaching(live: LiveModel, workers: Workers, jobs: Jobs, limits: Limits) -> APIRouter:
    """The endpoints that change the model or give it away."""

    async def allowed() -> None:
        if live.read_only:
            raise HTTPException(403, "This server is read-only: it serves predictions alone.")

    refused = {"model": schemas.Refusal, "description": "A read-only server refuses this with 403."}
    router = APIRouter(dependencies=[Depends(allowed)], responses={403: refused})

    @router.post("/learn", openapi_extra=image_body(label=LABELS))
    async def learn(
        request: Request,
        label: Annotated[str | None, Query(description="One class for all the images.")] = None,
        ticket: Ticket = None,
    ) -> schemas.Learned:
        """Teach one lesson. It is on disk by the time it is answered.

        If any image cannot be read, nothing is taught, and the refusal lists those images.
        """
        with jobs.tracked(ticket) as job:
            posted = await read_images(request, limits.images)
            labels = posted.label_each(label)
            report, saved = await workers.change(
                lambda: live.learn(posted.uploads, labels, job.report)
            )
            job.answer = schemas.Learned(version=saved, repeated=report.repeated, **asdict(report))
            return job.answer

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
    async def forget(body: schemas.Forget) -> schemas.Forgotten:
        """Remove classes for good, and from the history. The answer says where they may live on."""
        return await workers.change(lambda: live.forget(body.classes))

    @router.get("/history")
    def history() -> list[schemas.Change]:
        """List the last twenty changes, newest first."""
        now = live.current()
        return [schemas.Change(**one) for one in undoing.listed(now.model.log, now.changes)]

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
        responses={200: {"content": {"application/octet-stream": {"schema": FILE}}}},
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
