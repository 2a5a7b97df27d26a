"""How much of each source a stream's imports have read."""

from sqlalchemy import Connection, select

from eigenstream_service.store.tables import extents


def of_source(connection: Connection, stream_id: int, source: str) -> dict[str, str]:
    """By part."""
    query = select(extents.c.part, extents.c.extent)
    query = query.where(extents.c.stream_id == stream_id, extents.c.source == source)
    return {row.part: row.extent for row in connection.execute(query)}


def put(connection: Connection, stream_id: int, source: str, part: str, positions: str) -> None:
    delete(connection, stream_id, source, part)
    values = {"stream_id": stream_id, "source": source, "part": part, "extent": positions}
    connection.execute(extents.insert(), values)


def delete(connection: Connection, stream_id: int, source: str, part: str) -> None:
    which = (extents.c.stream_id == stream_id, extents.c.source == source, extents.c.part == part)
    connection.execute(extents.delete().where(*which))
