"""Jobs: rows with a lease, which their runner renews."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, bindparam, exists, func, or_, select

from eigenstream_service.store.tables import jobs, savepoints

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


def page(
    connection: Connection, stream_id: int | None, before: int | None, limit: int
) -> list[Job]:
    """Newest first."""
    query = select(jobs).order_by(jobs.c.id.desc()).limit(limit)
    query = query if stream_id is None else query.where(jobs.c.stream_id == stream_id)
    query = query if before is None else query.where(jobs.c.id < before)
    return [Job(*row) for row in connection.execute(query)]


def count_by_state(connection: Connection) -> dict[str, int]:
    query = select(jobs.c.state, func.count()).group_by(jobs.c.state)
    return {row[0]: row[1] for row in connection.execute(query)}


def count_unfinished(connection: Connection) -> int:
    query = select(func.count()).where(jobs.c.state.in_(UNFINISHED))
    return connection.execute(query).scalar_one()


def unfinished_of(connection: Connection, stream_id: int, kind: str) -> list[Job]:
    which = (jobs.c.stream_id == stream_id, jobs.c.kind == kind, jobs.c.state.in_(UNFINISHED))
    return [Job(*row) for row in connection.execute(select(jobs).where(*which))]


def claimable(connection: Connection) -> Job | None:
    row = connection.execute(_CLAIMABLE, {"lapsed": time.time() - LEASE_SECONDS}).first()
    return None if row is None else Job(*row)


def claim(connection: Connection) -> Job | None:
    if (job := claimable(connection)) is None:
        return None
    unchanged = and_(jobs.c.id == job.id, jobs.c.claims == job.claims, jobs.c.state == job.state)
    crashes = job.crashes + (job.state == "running")
    if not _update(connection, unchanged, state="running", claims=job.claims + 1, crashes=crashes):
        return None
    return find(connection, job.id)


def update_held(connection: Connection, job: Job, **values: Any) -> bool:
    """Renew the lease and set `values`. False if the job was cancelled or claimed by another."""
    held = and_(jobs.c.id == job.id, jobs.c.claims == job.claims, jobs.c.state == "running")
    return _update(connection, held, **values)


def cancel(connection: Connection, job_id: int) -> None:
    _update(connection, and_(jobs.c.id == job_id, jobs.c.state.in_(UNFINISHED)), state="cancelled")


def abandon(connection: Connection, stream_id: int) -> None:
    """Cancel a stream's jobs, and forget what they learnt of its rows."""
    of_stream = jobs.c.stream_id == stream_id
    _update(connection, and_(of_stream, jobs.c.state.in_(UNFINISHED)), state="cancelled")
    telling = or_(jobs.c.kind == "fit", jobs.c.state == "failed")  # an error may quote a cell
    connection.execute(jobs.update().where(of_stream, telling).values(outcome=None))


def expire(connection: Connection, before: float) -> None:
    old = select(jobs.c.id).where(jobs.c.state.not_in(UNFINISHED), jobs.c.updated < before)
    connection.execute(jobs.delete().where(jobs.c.id.in_(old.with_for_update(skip_locked=True))))


def save(connection: Connection, job_id: int, state: str, payloads: Mapping[str, bytes]) -> None:
    """`payloads` are by part, and one has the empty name."""
    connection.execute(savepoints.delete().where(savepoints.c.job_id == job_id))
    rows = [
        {"job_id": job_id, "part": part, "state": None if part else state, "payload": payload}
        for part, payload in payloads.items()
    ]
    connection.execute(savepoints.insert(), rows)


def savepoint(connection: Connection, job_id: int) -> tuple[str | None, dict[str, bytes]]:
    rows = connection.execute(select(savepoints).where(savepoints.c.job_id == job_id)).all()
    return next((r.state for r in rows if not r.part), None), {r.part: r.payload for r in rows}


def _update(connection: Connection, which: ColumnElement[bool], **values: Any) -> bool:
    update = jobs.update().where(which).values(updated=time.time(), **values)
    ids = list(connection.scalars(update.returning(jobs.c.id)))
    if ids and values.get("state", "running") not in UNFINISHED:
        connection.execute(savepoints.delete().where(savepoints.c.job_id.in_(ids)))
    return bool(ids)
