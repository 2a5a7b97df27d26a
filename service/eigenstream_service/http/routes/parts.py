"""A stream's parts, their Moments, and their drift."""

import asyncio
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

from sqlalchemy import Connection
from starlette.responses import Response

from eigenstream.data.tables import check_width
from eigenstream.data.times import start_of
from eigenstream.errors import NotPossible, quote
from eigenstream.model.diagnostics import monitor_of
from eigenstream.model.validation import sound_moments
from eigenstream.options import ComponentOptions, about
from eigenstream.options.parsing import Options, only
from eigenstream_service import schemas
from eigenstream_service.http.calls import Call
from eigenstream_service.http.replies import Limit, file_response, json_response, keyed_response
from eigenstream_service.http.routing import STREAM, route
from eigenstream_service.options import ModelChoice, PartChoice, PartOptions, Window
from eigenstream_service.problems import NotFound
from eigenstream_service.settings import Access
from eigenstream_service.store import parts
from eigenstream_service.store.parts import Part
from eigenstream_service.streams.chunks import reduce_moments
from eigenstream_service.streams.lookup import find_stream
from eigenstream_service.streams.parts import parts_in, window_moments


class PartPaging(PartChoice):
    after: Annotated[str, about("Start after the part of this name.")] = ""
    limit: Limit = 1000


class DriftQuery(ComponentOptions, ModelChoice, PartPaging):
    pass


@route("GET", f"{STREAM}/parts", reply=schemas.Page[schemas.Part])
async def list_parts(call: Call[PartPaging]) -> Response:
    """The stream's parts by name, which for timed parts is oldest first."""

    def page(connection: Connection) -> Response:
        found, following = _page(connection, call)
        items = [
            schemas.Part(**_described(part), name=part.name, bytes=part.bytes, source=part.source)
            for part in found
        ]
        return json_response(schemas.Page[schemas.Part](items=items, next=following))

    return await call.context.read(page)


@route("DELETE", STREAM + "/parts/{part}", status=204)
async def delete_part(call: Call[Options]) -> Response:
    """Delete a part's rows. Models that were fitted on them stay."""
    name, part_name = call.stream, call.path_value("part")

    def delete(connection: Connection) -> None:
        stream = find_stream(connection, name)
        if "\0" in part_name or not (part := parts.find(connection, stream.id, part_name)):
            raise NotFound("part_not_found", f"stream {quote(name)} has no part {quote(part_name)}")
        parts.delete(connection, part.id)

    await call.context.write(name, delete, erases=True)
    return Response(status_code=204)


@route("GET", f"{STREAM}/drift", reply=schemas.Drift)
async def get_drift(call: Call[DriftQuery]) -> Response:
    """Each part's mean T² and SPE under a model, beside what the model expects."""
    version, model = await call.context.models.get(call.stream, call.query.model)

    def page(connection: Connection) -> Response:
        monitor = monitor_of(model, call.query.n_components)
        stream = find_stream(connection, call.stream)
        found, following = _page(connection, call)
        items = [
            schemas.PartDrift(
                part=part.name,
                **_described(part),
                **asdict(monitor.drift(window_moments(connection, stream, [(part, 1)]))),
            )
            for part in found
            if part.rows
        ]
        notes = list(monitor.notes_on_spe)
        drift = schemas.Drift(model=version, items=items, next=following, notes=notes)
        return json_response(drift, model=version)

    return await call.context.read(page)


@route("GET", f"{STREAM}/moments", reply="file")
async def get_moments(call: Call[Window]) -> Response:
    """The merged Moments of the stream's parts, as a zipped file."""
    name = call.stream

    def merged(connection: Connection) -> Response:
        stream = find_stream(connection, name)
        moments = window_moments(connection, stream, parts_in(connection, stream, call.query))
        if not moments.columns:
            raise NotPossible("too_few_rows", f"stream {quote(name)} has had no rows; add some")
        return file_response(moments, f"{name}-moments")

    return await call.context.read(merged)


@route(
    "POST",
    f"{STREAM}/moments",
    body="file",
    reply=schemas.ChunkReply,
    keyed=True,
    needs=Access.INGEST,
)
async def add_moments(call: Call[PartOptions]) -> Response:
    """Merge in Moments that were accumulated elsewhere, as if their rows had been sent."""
    name, (record, retry) = call.stream, await call.file()
    check_width(len(record.arrays.get("mean", ())), call.context.settings.max_columns)
    moments = await asyncio.to_thread(sound_moments, record)
    reduce = partial(reduce_moments, moments, vars(call.query))
    return keyed_response(await call.context.ingest.add(name, reduce, retry))


def _page(connection: Connection, call: Call[PartPaging]) -> tuple[Sequence[Part], str | None]:
    query, stream = call.query, find_stream(connection, call.stream)
    chosen = parts_in(connection, stream, only(Window, query))
    page = call.page([part for part, _ in chosen if part.name > query.after], lambda p: p.name)
    return page["items"], page["next"]


def _described(part: Part) -> dict[str, Any]:
    return {"rows": int(part.rows), "start": None if start_of(part.name) is None else part.name}
