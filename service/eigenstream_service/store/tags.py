"""Tags: names for models, which can be moved."""

from sqlalchemy import Connection, bindparam, select

from eigenstream_service.store.models import ModelKey
from eigenstream_service.store.tables import models, tags

_OF_STREAM = tags.c.stream_id == bindparam("stream")
_FIND = select(models.c.id, models.c.version).join(tags, tags.c.model_id == models.c.id)
_FIND = _FIND.where(_OF_STREAM, tags.c.name == bindparam("name"))
_VERSIONS = select(tags.c.name, models.c.version).join(models, tags.c.model_id == models.c.id)
_VERSIONS = _VERSIONS.where(_OF_STREAM).order_by(tags.c.name)


def find(connection: Connection, stream_id: int, name: str) -> ModelKey | None:
    row = connection.execute(_FIND, {"stream": stream_id, "name": name}).first()
    return None if row is None else ModelKey(*row)


def of_stream(connection: Connection, stream_id: int) -> dict[str, int]:
    """Each tag's version."""
    return {row.name: row.version for row in connection.execute(_VERSIONS, {"stream": stream_id})}


def put(connection: Connection, stream_id: int, name: str, model_id: int) -> None:
    delete(connection, stream_id, name)
    connection.execute(tags.insert(), {"stream_id": stream_id, "name": name, "model_id": model_id})


def delete(connection: Connection, stream_id: int, name: str) -> bool:
    which = (tags.c.stream_id == stream_id, tags.c.name == name)
    return bool(connection.execute(tags.delete().where(*which)).rowcount)
