"""Listing, describing, configuring and deleting streams."""

import json
from functools import partial
from typing import Annotated, Any

from msgspec import Meta
from sqlalchemy import Connection
from starlette.responses import Response

from eigenstream.data.schema import Schema
from eigenstream.data.times import format_time
from eigenstream.moments.moments import group_of
from eigenstream.options.parsing import Options
from eigenstream_service import schemas
from eigenstream_service.http.calls import Call
from eigenstream_service.http.replies import Limit, json_response
from eigenstream_service.http.routing import STREAM, route
from eigenstream_service.models import fitting
from eigenstream_service.options import StreamSettings, Window
from eigenstream_service.store import jobs, schedules, streams, tags
from eigenstream_service.store.streams import Stream
from eigenstream_service.streams.configuration import configure
from eigenstream_service.streams.lookup import find_stream
from eigenstream_service.streams.parts import parts_in, window_moments
from eigenstream_service.streams.payloads import parse_schema


class StreamPaging(Options):
    after: Annotated[
        str, Meta(pattern=r"^[^\x00]*$", description="Start after the stream of this name.")
    ] = ""
    limit: Limit = 100


@route("GET", "/v1/streams", reply=schemas.Page[schemas.StreamSummary])
async def list_streams(call: Call[StreamPaging]) -> Response:
    """The streams, by name."""
    limit = call.query.limit

    def page(connection: Connection) -> schemas.Page[schemas.StreamSummary]:
        found = streams.page(connection, call.query.after, limit + 1)
        totals = streams.totals(connection, [stream.id for stream in found])
        items = [schemas.StreamSummary(**_summary(stream, totals)) for stream in found]
        return schemas.Page[schemas.StreamSummary](**call.page(items, lambda item: item.name))

    return json_response(await call.context.read(page))


@route("GET", STREAM, reply=schemas.Stream)
async def get_stream(call: Call[Options]) -> Response:
    """A stream, with every acknowledged row counted."""
    name = call.stream
    return json_response(await call.context.read(lambda connection: _describe(connection, name)))


@route("PUT", STREAM, body=StreamSettings, reply=schemas.Stream)
async def put_stream(call: Call[Options]) -> Response:
    """Replace all of a stream's settings, creating it if need be."""
    name, (new, _), context = call.stream, await call.options(StreamSettings), call.context
    change = partial(configure, settings=context.settings, name=name, new=new)
    await context.write(name, change, erases=new.retain is not None)
    return json_response(await call.context.read(lambda connection: _describe(connection, name)))


@route("DELETE", STREAM, status=204)
async def delete_stream(call: Call[Options]) -> Response:
    """Delete a stream with its rows, models and idempotency keys, and cancel its jobs."""
    name = call.stream

    def delete(connection: Connection) -> int:
        stream = find_stream(connection, name)
        jobs.abandon(connection, stream.id)
        streams.delete(connection, stream.id)
        return stream.id

    stream_id = await call.context.write(name, delete, erases=True)
    call.context.database.forget_lock(fitting.lock_name(stream_id))
    return Response(status_code=204)


def _summary(stream: Stream, totals: dict[int, streams.Totals]) -> dict[str, Any]:
    schema = parse_schema(stream.schema) or Schema()
    return totals[stream.id]._asdict() | {
        "name": stream.name,
        "columns": schema.columns,
        "labels": schema.labels,
        "settings": json.loads(stream.settings),
    }


def _describe(connection: Connection, name: str) -> schemas.Stream:
    stream = find_stream(connection, name)
    moments = window_moments(connection, stream, parts_in(connection, stream, Window()))
    schedule = schedules.find(connection, stream.id)
    summary = _summary(stream, streams.totals(connection, [stream.id]))
    summary["rows"] = moments.rows  # the stored count is rounded past 2⁵³
    return schemas.Stream(
        **summary,
        mean=moments.mean.tolist() if moments.rows else None,
        std=moments.std().tolist() if group_of(moments).has_spread else None,
        tags=tags.of_stream(connection, stream.id),
        refit=schedule
        and schemas.Schedule(
            next=format_time(schedule.due), error=json.loads(schedule.error or "null")
        ),
    )
