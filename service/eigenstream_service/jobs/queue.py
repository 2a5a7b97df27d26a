"""Submitting a job, and describing one."""

import json

from eigenstream.options.parsing import Options
from eigenstream_service import schemas
from eigenstream_service.jobs import fits, imports, projections
from eigenstream_service.problems import Busy
from eigenstream_service.settings import Settings
from eigenstream_service.store import jobs
from eigenstream_service.store.database import Database
from eigenstream_service.streams.idempotency import Reply, Retry, earlier_reply, remember
from eigenstream_service.streams.lookup import find_stream, open_stream

#: Each module has `request_for`, which checks a job and gives what is stored of it, and `run`.
KINDS = {"import": imports, "projection": projections, "fit": fits}


def submit(
    database: Database,
    settings: Settings,
    name: str,
    options: Options,
    retry: Retry | None,
    kind: str,
) -> Reply:
    """Only an import creates its stream."""
    with database.write(name) as connection:
        is_new = kind == "import"
        stream = (
            open_stream(connection, settings, name) if is_new else find_stream(connection, name)
        )
        if reply := earlier_reply(connection, stream.id, retry):
            return reply
        if jobs.count_unfinished(connection) >= settings.max_jobs:
            message = f"{settings.max_jobs:,} jobs are waiting; retry when some end"
            raise Busy("too_many_jobs", message)
        request = KINDS[kind].request_for(options, settings, connection, stream)
        job = jobs.add(connection, stream.id, kind, json.dumps(request))
        return remember(connection, stream.id, retry, Reply(202, describe(job).model_dump_json()))


def describe(job: jobs.Job) -> schemas.Job:
    outcome = json.loads(job.outcome or "null")
    result, error = (outcome, None) if job.state == "done" else (None, outcome)
    described = {"id": job.id, "state": job.state, "progress": job.progress, "kind": job.kind}
    return schemas.Job.model_validate(described | {"result": result, "error": error})
