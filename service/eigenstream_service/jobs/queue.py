"""Submitting a job, and describing one."""

import json
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection

from eigenstream_service import schemas
from eigenstream_service.problems import Busy
from eigenstream_service.settings import Settings
from eigenstream_service.store import jobs
from eigenstream_service.store.database import Database
from eigenstream_service.store.streams import Stream
from eigenstream_service.streams.idempotency import Reply, Retry, earlier_reply, remember
from eigenstream_service.streams.lookup import find_stream, open_stream


def submit(
    database: Database,
    settings: Settings,
    kind: str,
    name: str,
    retry: Retry | None,
    make_request: Callable[[Connection, Stream], dict[str, Any]],
) -> Reply:
    """Only an import creates its stream."""
    with database.write(name) as connection:
        is_import = kind == "import"
        stream = (
            open_stream(connection, settings, name) if is_import else find_stream(connection, name)
        )
        if reply := earlier_reply(connection, stream.id, retry):
            return reply
        check_new_job(connection, settings)
        job = jobs.add(connection, stream.id, kind, json.dumps(make_request(connection, stream)))
        return remember(connection, stream.id, retry, Reply(202, describe(job).model_dump_json()))


def describe(job: jobs.Job) -> schemas.Job:
    outcome = json.loads(job.outcome or "null")
    result, error = (outcome, None) if job.state == "done" else (None, outcome)
    described = {"id": job.id, "state": job.state, "progress": job.progress, "kind": job.kind}
    return schemas.Job.model_validate(described | {"result": result, "error": error})


def check_new_job(connection: Connection, settings: Settings) -> None:
    if jobs.count_unfinished(connection) >= settings.max_jobs:
        raise Busy("too_many_jobs", f"{settings.max_jobs:,} jobs are waiting; retry when some end")
