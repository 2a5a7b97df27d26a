"""Watching and cancelling jobs."""

import asyncio
import json
import time
from typing import Annotated

from msgspec import Meta
from sqlalchemy import Connection
from starlette.responses import Response

from eigenstream.errors import quote
from eigenstream.options import about
from eigenstream.options.parsing import Options
from eigenstream_service import schemas
from eigenstream_service.http.calls import STREAM_NAME, Call
from eigenstream_service.http.replies import Limit, json_response, keyed_response
from eigenstream_service.http.routing import route
from eigenstream_service.jobs.queue import describe, submit
from eigenstream_service.problems import NotFound
from eigenstream_service.store import jobs
from eigenstream_service.streams.idempotency import Reply, Retry
from eigenstream_service.streams.lookup import find_stream
from eigenstream_service.streams.name_cache import wait_for_name_caches

STARTS_JOB = {"reply": schemas.Job, "status": 202, "keyed": True}
_POLL_SECONDS = 0.05


class WaitOptions(Options):
    wait: Annotated[
        float,
        Meta(ge=0, le=3600, description="Hold the reply this many seconds for the job's end."),
    ] = 0


class JobPaging(Options):
    stream: Annotated[
        Annotated[str, Meta(pattern=STREAM_NAME)] | None, about("Only this stream's.")
    ] = None
    after: Annotated[
        Annotated[int, Meta(ge=1, le=2**62)] | None, about("Start after this job.")
    ] = None
    limit: Limit = 100


@route("GET", "/v1/jobs", reply=schemas.Page[schemas.Job])
async def list_jobs(call: Call[JobPaging]) -> Response:
    """The jobs, newest first."""
    query = call.query

    def page(connection: Connection) -> schemas.Page[schemas.Job]:
        stream_id = None if query.stream is None else find_stream(connection, query.stream).id
        found = jobs.page(connection, stream_id, query.after, query.limit + 1)
        return schemas.Page[schemas.Job](**call.page(list(map(describe, found)), lambda j: j.id))

    return json_response(await call.context.read(page))


@route("GET", "/v1/jobs/{id}", reply=schemas.Job)
async def get_job(call: Call[WaitOptions]) -> Response:
    """A job's state and progress, and then its result or its error."""
    deadline = time.monotonic() + call.query.wait
    while True:
        job = await call.context.read(lambda connection: _find(connection, call))
        if (
            job.state not in jobs.UNFINISHED
            or time.monotonic() >= deadline
            or call.context.stopping.is_set()
        ):
            if job.kind == "fit" and job.state == "done":  # another process made the change
                await wait_for_name_caches()
            return json_response(describe(job))
        await asyncio.sleep(_POLL_SECONDS)


@route("DELETE", "/v1/jobs/{id}", reply=schemas.Job)
async def cancel_job(call: Call[Options]) -> Response:
    """Cancel a job. It leaves nothing behind. A job that has ended stays as it is."""

    def cancel(connection: Connection) -> jobs.Job:
        jobs.cancel(connection, _find(connection, call).id)
        return _find(connection, call)

    return json_response(describe(await call.context.write(None, cancel)))


async def start_job(
    call: Call[Options], kind: str, options: Options, retry: Retry | None
) -> Response:
    arguments = (call.context.database, call.context.settings, call.stream, options, retry, kind)
    return job_response(call, await asyncio.to_thread(submit, *arguments))


def job_response(call: Call[Options], reply: Reply) -> Response:
    response = keyed_response(reply)
    response.headers["Location"] = f"{call.prefix}/v1/jobs/{json.loads(reply.body)['id']}"
    return response


def _find(connection: Connection, call: Call[Options]) -> jobs.Job:
    given = call.path_value("id")
    is_id = given.isascii() and given.isdigit() and len(given) < 18
    if not is_id or (job := jobs.find(connection, int(given))) is None:
        raise NotFound("job_not_found", f"there is no job {quote(given)}")
    return job
