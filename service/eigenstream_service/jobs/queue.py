"""Submitting a job, and a runner's hold on one."""

import json
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection

from eigenstream_service import schemas
from eigenstream_service.models.cache import find_stream
from eigenstream_service.settings import Settings
from eigenstream_service.store import jobs, streams
from eigenstream_service.store.database import Database
from eigenstream_service.store.streams import Stream
from eigenstream_service.streams.idempotency import Reply, Retry, earlier_reply, remember
from eigenstream_service.streams.lookup import check_new_job, open_stream


class LeaseLost(Exception):
    """The job was cancelled, or another runner has it now."""


class Lease:
    def __init__(self, job: jobs.Job) -> None:
        self.job = job
        self.progress = job.progress
        self.lost = False

    def stream(self, connection: Connection) -> Stream:
        if (stream := streams.find_by_id(connection, self.job.stream_id)) is None:
            raise LeaseLost
        return stream

    def report(self, done: int, total: int) -> None:
        if self.lost:
            raise LeaseLost
        self.progress = done / max(1, total)

    def finish(self, connection: Connection, result: str) -> None:
        """Call inside the transaction that stores the result: both commit, or neither."""
        if not jobs.update_held(connection, self.job, state="done", progress=1.0, outcome=result):
            raise LeaseLost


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
