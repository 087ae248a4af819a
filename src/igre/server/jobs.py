"""Slow requests by their tickets, for a client that wants progress or has lost its connection."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from igre.server.refusals import Conflict, refusal_for
from igre.server.schemas import Activity, Learned, Refusal

KEPT = 20
Ticket = Annotated[
    str | None,
    Query(pattern=r"^[\w-]{1,64}$", description="A random name for `GET /jobs/{ticket}`."),
]


class Job(BaseModel):
    progress: Activity | None = Field(
        default=None, description="Null while it waits, and once it ends."
    )
    answer: Learned | None = Field(default=None, description="A lesson's answer, once it has one.")
    refusal: Refusal | None = None
    status: int | None = Field(
        default=None, description="The status of the request, once it has ended."
    )

    def report(self, stage: str, done: int, total: int) -> None:
        """The job's `Progress`."""
        self.progress = Activity(stage=stage, done=done, total=total)


class Jobs:
    """The jobs under way, and the last few that ended. Only the event loop adds or drops one."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}

    @contextmanager
    def tracked(self, ticket: str | None) -> Iterator[Job]:
        """A job that records how the block ends."""
        job = Job()
        if ticket in self._jobs:
            raise Conflict("That ticket is in use. Give each request a new one.")
        if ticket:
            self._jobs[ticket] = job
        try:
            yield job
            job.status = 200
        except Exception as error:
            job.status, job.refusal = refusal_for(error)
            raise
        finally:
            job.progress = None
            if ticket:
                self._jobs[ticket] = self._jobs.pop(ticket)  # in the order of their ends
            for old in [key for key, one in self._jobs.items() if one.status][:-KEPT]:
                del self._jobs[old]

    def router(self) -> APIRouter:
        """The endpoint."""
        router = APIRouter()

        @router.get("/jobs/{ticket}")
        async def job(ticket: str) -> Job:
            """Follow a request that was sent with a `ticket`.

            A lesson goes on if its client leaves after the upload, and its answer can be had here.
            """
            if ticket not in self._jobs:
                raise HTTPException(404, "No recent request has that ticket.")
            return self._jobs[ticket]

        return router
