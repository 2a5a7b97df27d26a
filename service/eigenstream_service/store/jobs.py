"""Jobs: rows with a lease, which their runner renews."""

import time
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, bindparam, exists, or_, select

from eigenstream_service.store.tables import jobs

LEASE_SECONDS = 10.0
UNFINISHED = ("queued", "running")


class Job(NamedTuple):
    id: int
    stream_id: int | None
    kind: str
    state: str
    progress: float
    claims: int
    crashes: int
    updated: float
    request: str
    outcome: str | None


# A stream's jobs run in order, so that an older import cannot replace a newer one.
_earlier = jobs.alias()
_CLAIMABLE = (
    select(jobs)
    .where(
        or_(
            jobs.c.state == "queued",
            and_(jobs.c.state == "running", jobs.c.updated < bindparam("lapsed")),
        ),
        ~exists().where(
            _earlier.c.stream_id == jobs.c.stream_id,
            _earlier.c.id < jobs.c.id,
            _earlier.c.state.in_(UNFINISHED),
        ),
    )
    .order_by(jobs.c.id)
    .limit(1)
)


def add(connection: Connection, stream_id: int, kind: str, request: str) -> Job:
    values = {"stream_id": stream_id, "kind": kind, "request": request, "updated": time.time()}
    insert = jobs.insert().values(**values, state="queued", progress=0.0, claims=0, crashes=0)
    return Job._make(connection.execute(insert.returning(jobs)).one())


def find(connection: Connection, job_id: int) -> Job | None:
    row = connection.execute(select(jobs).where(jobs.c.id == job_id)).first()
    return None if row is None else Job(*row)


def claimable(connection: Connection) -> Job | None:
    row = connection.execute(_CLAIMABLE, {"lapsed": time.time() - LEASE_SECONDS}).first()
    return None if row is None else Job(*row)


def claim(connection: Connection) -> Job | None:
    if (job := claimable(connection)) is None:
        return None
    crashes = job.crashes + (job.state == "running")
    values = {"state": "running", "progress": 0.0, "claims": job.claims + 1, "crashes": crashes}
    _update(connection, jobs.c.id == job.id, **values)
    return find(connection, job.id)


def update_held(connection: Connection, job: Job, **values: Any) -> bool:
    """Renew the lease and set `values`. False if the job was cancelled or claimed by another."""
    held = and_(jobs.c.id == job.id, jobs.c.claims == job.claims, jobs.c.state == "running")
    return _update(connection, held, **values)


def cancel(connection: Connection, job_id: int) -> None:
    _update(connection, and_(jobs.c.id == job_id, jobs.c.state.in_(UNFINISHED)), state="cancelled")


def cancel_for_stream(connection: Connection, stream_id: int) -> None:
    of_stream = jobs.c.stream_id == stream_id
    _update(connection, and_(of_stream, jobs.c.state.in_(UNFINISHED)), state="cancelled")


def expire(connection: Connection, before: float) -> None:
    finished = jobs.c.state.not_in(UNFINISHED)
    connection.execute(jobs.delete().where(finished, jobs.c.updated < before))


def _update(connection: Connection, which: ColumnElement[bool], **values: Any) -> bool:
    update = jobs.update().where(which).values(updated=time.time(), **values)
    return bool(connection.execute(update).rowcount)
