"""Parts and their pieces."""

import time
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from eigenstream_service.store.lookups import Lookup
from eigenstream_service.store.tables import parts, pieces

#: Pieces are fetched a few tens of megabytes at a time.
_FETCH_SECONDS = 0.02


class Part(NamedTuple):
    id: int
    stream_id: int
    name: str
    source: str | None
    revision: int
    #: These three are filled only by `of_stream`, and take in the pieces.
    rows: float = 0
    pieces: int = 0
    bytes: int = 0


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
_OF_STREAM = parts.c.stream_id == bindparam("stream")
_BY_NAMES = Lookup(_ALL, parts.c.name)
_TOTALS = (
    _ALL.add_columns(
        parts.c.rows + func.coalesce(func.sum(pieces.c.rows), 0),
        func.count(pieces.c.id),
        func.coalesce(func.length(parts.c.checkpoint), 0)
        + func.coalesce(func.sum(func.length(pieces.c.payload)), 0),
    )
    .select_from(parts.outerjoin(pieces))
    .where(_OF_STREAM)
    .group_by(parts.c.name, parts.c.id)
    .order_by(parts.c.name)
)
_APPEND = pieces.insert()
_CHECKPOINT = select(parts.c.checkpoint).where(parts.c.id == bindparam("part"))
_PENDING = select(pieces.c.id, pieces.c.work).where(pieces.c.part_id == bindparam("part"))
_PENDING = _PENDING.order_by(pieces.c.id)
_PAYLOADS = select(pieces.c.payload).order_by(pieces.c.id)
_PAYLOADS = _PAYLOADS.where(
    pieces.c.part_id == bindparam("part"), pieces.c.id.between(bindparam("low"), bindparam("high"))
)
_BACKLOG = (
    select(pieces.c.part_id, parts.c.width, func.sum(pieces.c.work), func.min(pieces.c.created))
    .select_from(pieces.join(parts))
    .group_by(pieces.c.part_id, parts.c.width)
)


def find(connection: Connection, stream_id: int, name: str) -> Part | None:
    return find_many(connection, [(stream_id, name)]).get((stream_id, name))


def find_many(
    connection: Connection, wanted: Collection[tuple[int, str]]
) -> dict[tuple[int, str], Part]:
    """By stream id and name."""
    found = (Part(*row) for row in _BY_NAMES.rows(connection, wanted))
    return {(part.stream_id, part.name): part for part in found}


def find_by_id(connection: Connection, part_id: int) -> Part | None:
    row = connection.execute(_ALL.where(parts.c.id == part_id)).first()
    return None if row is None else Part(*row)


def of_stream(connection: Connection, stream_id: int) -> list[Part]:
    return [Part(*row) for row in connection.execute(_TOTALS, {"stream": stream_id})]


def of_source(connection: Connection, stream_id: int, source: str) -> list[Part]:
    query = _ALL.where(_OF_STREAM, parts.c.source == source)
    return [Part(*row) for row in connection.execute(query, {"stream": stream_id})]


def count(connection: Connection, stream_id: int) -> int:
    query = select(func.count()).where(_OF_STREAM)
    return connection.execute(query, {"stream": stream_id}).scalar_one()


def named_up_to(connection: Connection, stream_id: int, name: str) -> list[tuple[int, str]]:
    query = select(parts.c.id, parts.c.name).where(_OF_STREAM, parts.c.name <= name)
    return [(row.id, row.name) for row in connection.execute(query, {"stream": stream_id})]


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
    return connection.execute(_CHECKPOINT, {"part": part_id}).scalar()


def pending(
    connection: Connection, part_id: int, most: int | None = None
) -> list[tuple[int, float]]:
    """Each piece's id and work, oldest first."""
    return [
        (row.id, row.work) for row in connection.execute(_PENDING.limit(most), {"part": part_id})
    ]


def payloads(
    connection: Connection, part_id: int, listed: Sequence[tuple[int, float]]
) -> Iterator[bytes]:
    """Those of the pieces that `pending` listed, in the same snapshot."""
    first, work = 0, 0.0
    for index, (piece_id, more) in enumerate(listed):
        if (work := work + more) >= _FETCH_SECONDS or index == len(listed) - 1:
            span = {"part": part_id, "low": listed[first][0], "high": piece_id}
            yield from connection.scalars(_PAYLOADS, span).all()
            first, work = index + 1, 0.0


def set_checkpoint(
    connection: Connection, part: Part, payload: bytes, rows: float, folded: Sequence[int] = ()
) -> bool:
    """Swap exactly the `folded` pieces for a checkpoint, unless the part has changed."""
    unchanged = parts.update().where(parts.c.id == part.id, parts.c.revision == part.revision)
    update = unchanged.values(checkpoint=payload, rows=float(rows), revision=part.revision + 1)
    if not connection.execute(update).rowcount:
        return False
    if folded:
        connection.execute(pieces.delete().where(pieces.c.id.in_(folded)))
    return True


def backlog(connection: Connection) -> list[Backlog]:
    return [Backlog(*row) for row in connection.execute(_BACKLOG)]
