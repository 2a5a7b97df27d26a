"""Rows of the models table."""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from eigenstream_service.store.tables import models, streams


class ModelKey(NamedTuple):
    id: int
    version: int


_KEYS = select(models.c.id, models.c.version).where(models.c.stream_id == bindparam("stream"))
_LATEST = _KEYS.order_by(models.c.version.desc()).limit(1)
_BY_VERSION = _KEYS.where(models.c.version == bindparam("version"))


def find(connection: Connection, stream_id: int, version: int | None) -> ModelKey | None:
    """The latest if `version` is None."""
    query = _LATEST if version is None else _BY_VERSION
    row = connection.execute(query, {"stream": stream_id, "version": version}).first()
    return None if row is None else ModelKey(*row)


def newest(connection: Connection, stream_id: int, most: int | None) -> list[ModelKey]:
    query = _KEYS.order_by(models.c.version.desc()).limit(most)
    return [ModelKey(*row) for row in connection.execute(query, {"stream": stream_id})]


def summary(connection: Connection, model_id: int) -> str | None:
    return connection.execute(select(models.c.summary).where(models.c.id == model_id)).scalar()


def payload(connection: Connection, model_id: int) -> bytes | None:
    return connection.execute(select(models.c.payload).where(models.c.id == model_id)).scalar()


def page(connection: Connection, stream_id: int, after: int, limit: int) -> list[str]:
    query = select(models.c.summary).where(
        models.c.stream_id == stream_id, models.c.version > after
    )
    return list(connection.scalars(query.order_by(models.c.version).limit(limit)))


def next_version(connection: Connection, stream_id: int) -> int | None:
    """None if the stream is gone."""
    update = streams.update().where(streams.c.id == stream_id)
    update = update.values(last_version=streams.c.last_version + 1)
    return connection.execute(update.returning(streams.c.last_version)).scalar()


def add(connection: Connection, stream_id: int, version: int, summary: str, payload: bytes) -> int:
    values = {"stream_id": stream_id, "version": version, "summary": summary, "payload": payload}
    model_id: int = connection.execute(models.insert().returning(models.c.id), values).scalar_one()
    return model_id


def delete(connection: Connection, model_id: int) -> None:
    connection.execute(models.delete().where(models.c.id == model_id))
