"""Parts and their pieces."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from eigenstream_service.store.tables import parts, pieces


class Part(NamedTuple):
    id: int
    stream_id: int
    name: str
    source: str | None
    revision: int


class Piece(NamedTuple):
    rows: float
    work: float
    payload: bytes


class Backlog(NamedTuple):
    part_id: int
    width: int
    work: float
    oldest: float


_ALL = select(parts.c.id, parts.c.stream_id, parts.c.name, parts.c.source, parts.c.revision)
_BY_NAME = _ALL.where(parts.c.stream_id == bindparam("stream"), parts.c.name == bindparam("name"))
_APPEND = pieces.insert()
_BACKLOG = (
    select(pieces.c.part_id, parts.c.width, func.sum(pieces.c.work), func.min(pieces.c.created))
    .select_from(pieces.join(parts))
    .group_by(pieces.c.part_id, parts.c.width)
)


def find(connection: Connection, stream_id: int, name: str) -> Part | None:
    row = connection.execute(_BY_NAME, {"stream": stream_id, "name": name}).first()
    return None if row is None else Part(*row)


def find_by_id(connection: Connection, part_id: int) -> Part | None:
    row = connection.execute(_ALL.where(parts.c.id == part_id)).first()
    return None if row is None else Part(*row)


def of_stream(connection: Connection, stream_id: int) -> list[Part]:
    query = _ALL.where(parts.c.stream_id == stream_id).order_by(parts.c.name)
    return [Part(*row) for row in connection.execute(query)]


def create(
    connection: Connection, stream_id: int, name: str, width: int, source: str | None = None
) -> Part:
    values = {"stream_id": stream_id, "name": name, "source": source, "width": width}
    insert = parts.insert().values(**values, revision=0, rows=0).returning(parts.c.id)
    return Part(connection.execute(insert).scalar_one(), stream_id, name, source, 0)


def delete(connection: Connection, part_id: int) -> None:
    connection.execute(parts.delete().where(parts.c.id == part_id))


def append(connection: Connection, new: Sequence[tuple[int, Piece]]) -> None:
    """Add pieces, each to the part with that id."""
    now = time.time()
    if values := [{"part_id": part, "created": now, **piece._asdict()} for part, piece in new]:
        connection.execute(_APPEND, values)


def checkpoint(connection: Connection, part_id: int) -> bytes | None:
    return connection.execute(select(parts.c.checkpoint).where(parts.c.id == part_id)).scalar()


def pieces_of(connection: Connection, part_id: int) -> Iterator[tuple[int, float, bytes]]:
    """Each piece's id, work and payload, oldest first, fetched as they are used."""
    query = select(pieces.c.id, pieces.c.work, pieces.c.payload).where(pieces.c.part_id == part_id)
    with connection.execute(query.order_by(pieces.c.id)) as result:
        yield from result


def set_checkpoint(
    connection: Connection, part: Part, payload: bytes, rows: float, folded: Sequence[int] = ()
) -> bool:
    """Swap exactly the `folded` pieces for a checkpoint, unless the part has changed."""
    unchanged = parts.update().where(parts.c.id == part.id, parts.c.revision == part.revision)
    update = unchanged.values(checkpoint=payload, rows=rows, revision=part.revision + 1)
    if not connection.execute(update).rowcount:
        return False
    connection.execute(pieces.delete().where(pieces.c.id.in_(folded)))
    return True


def backlog(connection: Connection) -> list[Backlog]:
    return [Backlog(*row) for row in connection.execute(_BACKLOG)]
