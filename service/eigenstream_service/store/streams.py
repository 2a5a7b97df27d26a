"""Rows of the streams table."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from eigenstream_service.store.tables import models, parts, pieces, streams


class Stream(NamedTuple):
    id: int
    name: str
    settings: str
    schema: str | None


class Totals(NamedTuple):
    rows: int
    bytes: int
    latest_model: int | None


NO_SETTINGS = "{}"

_ALL = select(streams.c.id, streams.c.name, streams.c.settings, streams.c.schema)
_BY_NAME = _ALL.where(streams.c.name == bindparam("name"))
_BY_NAMES = _ALL.where(streams.c.name.in_(bindparam("names")))


def _sum(value: Any, within: Any, owner: Any) -> Any:
    total = select(func.coalesce(func.sum(value), 0)).select_from(within)
    return total.where(owner == streams.c.id).scalar_subquery()


_IN_PARTS, _IN_PIECES = (parts, parts.c.stream_id), (pieces.join(parts), parts.c.stream_id)
_TOTALS = select(
    streams.c.id,
    _sum(parts.c.rows, *_IN_PARTS) + _sum(pieces.c.rows, *_IN_PIECES),
    _sum(func.length(parts.c.checkpoint), *_IN_PARTS)
    + _sum(func.length(pieces.c.payload), *_IN_PIECES)
    + _sum(func.length(models.c.payload), models, models.c.stream_id),
    select(func.max(models.c.version)).where(models.c.stream_id == streams.c.id).scalar_subquery(),
).where(streams.c.id.in_(bindparam("ids")))


def find(connection: Connection, name: str) -> Stream | None:
    row = connection.execute(_BY_NAME, {"name": name}).first()
    return None if row is None else Stream(*row)


def find_by_id(connection: Connection, stream_id: int | None) -> Stream | None:
    row = connection.execute(_ALL.where(streams.c.id == stream_id)).first()
    return None if row is None else Stream(*row)


def find_many(connection: Connection, names: Collection[str]) -> dict[str, Stream]:
    return {row.name: Stream(*row) for row in connection.execute(_BY_NAMES, {"names": list(names)})}


def with_setting(connection: Connection, name: str) -> list[Stream]:
    """Those that have the setting, and perhaps a few whose settings only mention it."""
    query = _ALL.where(streams.c.settings.contains(f'"{name}"'))
    return [Stream(*row) for row in connection.execute(query)]


def count(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(streams)).scalar_one()


def create(connection: Connection, name: str) -> Stream:
    insert = streams.insert().values(name=name, settings=NO_SETTINGS, last_version=0)
    stream_id = connection.execute(insert.returning(streams.c.id)).scalar_one()
    return Stream(stream_id, name, NO_SETTINGS, None)


def change(connection: Connection, stream: Stream, **values: str) -> Stream:
    connection.execute(streams.update().where(streams.c.id == stream.id).values(**values))
    return stream._replace(**values)  # type: ignore[arg-type]


def page(connection: Connection, after: str, limit: int) -> list[Stream]:
    query = _ALL.where(streams.c.name > after).order_by(streams.c.name).limit(limit)
    return [Stream(*row) for row in connection.execute(query)]


def delete(connection: Connection, stream_id: int) -> None:
    connection.execute(streams.delete().where(streams.c.id == stream_id))


def totals(connection: Connection, stream_ids: Collection[int]) -> dict[int, Totals]:
    found = connection.execute(_TOTALS, {"ids": list(stream_ids)})
    return {row[0]: Totals(int(row[1]), int(row[2]), row[3]) for row in found}
