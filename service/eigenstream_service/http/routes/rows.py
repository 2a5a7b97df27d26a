"""Getting rows into a stream."""

import asyncio
from functools import partial

from starlette.responses import Response

from eigenstream.compute.inspecting import inspect_table
from eigenstream.options import ReadOptions
from eigenstream.options.parsing import Options
from eigenstream_service import schemas
from eigenstream_service.http.calls import Call
from eigenstream_service.http.replies import json_response, keyed_response
from eigenstream_service.http.routes.jobs import STARTS_JOB, start_job
from eigenstream_service.http.routing import STREAM, route
from eigenstream_service.options import ChunkOptions, ImportOptions
from eigenstream_service.settings import Access
from eigenstream_service.streams.chunks import reduce_rows


@route(
    "POST",
    f"{STREAM}/chunks",
    body="rows",
    reply=schemas.ChunkReply,
    keyed=True,
    busy=True,
    needs=Access.INGEST,
)
async def add_chunk(call: Call[ChunkOptions]) -> Response:
    """Add rows, creating the stream if need be. The reply comes once they are on disk."""
    name, upload = call.stream, await call.upload()
    reduce = partial(reduce_rows, upload, vars(call.query), call.context.settings.max_parts)
    return keyed_response(await call.context.ingest.add(name, reduce, call.retry(upload.data)))


@route("POST", "/v1/inspect", body="rows", reply=schemas.Inspection, needs=Access.READ)
async def inspect_rows(call: Call[ReadOptions]) -> Response:
    """Show how a body would be read as a stream's first chunk. Nothing is stored."""
    upload = await call.upload()
    table = await upload.read(call.query, vars(call.query), None)

    def reply() -> Response:
        found = inspect_table(table, call.query, upload.format_name())
        return json_response(schemas.Inspection(**vars(found)))

    return await asyncio.to_thread(reply)


@route("POST", f"{STREAM}/imports", body=ImportOptions, **STARTS_JOB)
async def start_import(call: Call[Options]) -> Response:
    """Start a job that reads a Zarr array or files into a part of the stream."""
    return await start_job(call, "import", *await call.options(ImportOptions))
