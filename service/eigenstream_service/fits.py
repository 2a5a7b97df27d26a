"""A stream → its next model."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from sqlalchemy import Connection

from eigenstream.decomposition import follow_signs, model_of
from eigenstream.options import FitOptions, parse_options
from eigenstream_service import leases, schemas
from eigenstream_service.leases import Lease
from eigenstream_service.names import find_stream
from eigenstream_service.parts import stream_moments
from eigenstream_service.payloads import pack, unpack
from eigenstream_service.problems import no_stream
from eigenstream_service.retries import Reply, Retry, earlier_reply, remember
from eigenstream_service.store import models, streams
from eigenstream_service.store.database import Database
from eigenstream_service.store.streams import Stream


class _Answered(Exception):
    """Another request with the same key finished first."""


def fit_now(database: Database, name: str, options: FitOptions, retry: Retry | None) -> Reply:
    with database.read() as connection:
        stream = find_stream(connection, name)
        reply = earlier_reply(connection, stream.id, retry)
    try:
        if reply is None:
            with _fitted(database, stream, options) as (connection, summary):
                if reply := earlier_reply(connection, stream.id, retry):
                    raise _Answered
                reply = remember(connection, stream.id, retry, Reply(201, summary))
    except _Answered:
        assert reply is not None
    return reply


def submit(database: Database, name: str, options: FitOptions, retry: Retry | None) -> Reply:
    request: dict[str, Any] = msgspec.to_builtins(options)
    return leases.submit(
        database, "fit", retry, lambda connection: find_stream(connection, name), lambda *_: request
    )


def run(database: Database, lease: Lease) -> None:
    options = parse_options(FitOptions, json.loads(lease.job.request))
    with database.read() as connection:
        stream = lease.stream(connection)
    with _fitted(database, stream, options) as (connection, summary):
        lease.finish(connection, summary)


def lock_name(stream_id: int) -> str:
    return f"fit-{stream_id}"


@contextmanager
def _fitted(
    database: Database, stream: Stream, options: FitOptions
) -> Iterator[tuple[Connection, str]]:
    """Yields inside the transaction that adds the model, with the model's summary.

    A stream's fits run one at a time, so the latest model is never the staler one.
    """
    with database.exclusive(lock_name(stream.id)):
        with database.read() as connection:
            if (current := streams.find_by_id(connection, stream.id)) is None:
                raise no_stream(stream.name)
            moments, part_names = stream_moments(connection, current)
            latest = models.find(connection, stream.id, None)
            previous = latest and models.payload(connection, latest.id)
        model = model_of(moments, options)
        if previous:
            model = follow_signs(model, unpack(previous))
        payload, summary = pack(model), model.summary()
        with database.write() as connection:
            if (version := models.next_version(connection, stream.id)) is None:
                raise no_stream(stream.name)
            text = schemas.Model(version=version, parts=part_names, **summary).model_dump_json()
            models.add(connection, stream.id, version, text, payload)
            yield connection, text
