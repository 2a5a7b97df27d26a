"""When each stream's next refit is due, and how its last one went."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from eigenstream_service.store.tables import schedules


class Schedule(NamedTuple):
    stream_id: int
    due: float
    mark: str | None
    error: str | None


_DUE = select(schedules.c.stream_id).where(schedules.c.due <= bindparam("now"))
_DUE = _DUE.order_by(schedules.c.due)


def find(connection: Connection, stream_id: int) -> Schedule | None:
    row = connection.execute(select(schedules).where(schedules.c.stream_id == stream_id)).first()
    return None if row is None else Schedule(*row)


def due(connection: Connection, now: float) -> list[int]:
    """The ids of streams, the longest due first."""
    return list(connection.scalars(_DUE, {"now": now}))


def add(connection: Connection, stream_id: int, due: float) -> None:
    connection.execute(schedules.insert(), {"stream_id": stream_id, "due": due})


def move(connection: Connection, schedule: Schedule, **values: Any) -> bool:
    """False if the schedule has been moved or deleted since it was read."""
    unchanged = (schedules.c.stream_id == schedule.stream_id, schedules.c.due == schedule.due)
    return bool(connection.execute(schedules.update().where(*unchanged).values(**values)).rowcount)


def delete(connection: Connection, stream_id: int) -> None:
    connection.execute(schedules.delete().where(schedules.c.stream_id == stream_id))
