"""Rows of the streams table."""

from collections.abc import Collection
from typing import NamedTuple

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


def totals(connection: Connection, stream_id: int) -> Totals:
    rows = size = 0
    for table, payload in ((parts, parts.c.checkpoint), (pieces, pieces.c.payload)):
        sums = select(func.sum(table.c.rows), func.sum(func.length(payload)))
        sums = sums.select_from(parts if table is parts else pieces.join(parts))
        found = connection.execute(sums.where(parts.c.stream_id == stream_id)).one()
        rows, size = rows + int(found[0] or 0), size + (found[1] or 0)
    of_models = select(func.max(models.c.version), func.sum(func.length(models.c.payload)))
    latest, model_bytes = connection.execute(of_models.where(models.c.stream_id == stream_id)).one()
    return Totals(rows, size + (model_bytes or 0), latest)
