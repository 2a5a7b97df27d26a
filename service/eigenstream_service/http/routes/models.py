"""Fitting, listing, reading and deleting models."""

import asyncio
import json
from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta
from sqlalchemy import Connection
from starlette.responses import Response

from eigenstream.analyses.rotation import varimax
from eigenstream.data.tables import ResultTable
from eigenstream.errors import NotPossible, listing
from eigenstream.io import zipped
from eigenstream.model.fitted import FittedModel, variance_table
from eigenstream.model.validation import sound_model
from eigenstream.options import about
from eigenstream.options.parsing import Options
from eigenstream_service import schemas
from eigenstream_service.http.calls import Call
from eigenstream_service.http.replies import (
    MODEL_HEADER,
    Limit,
    ReplyFormat,
    file_response,
    json_response,
    keyed_response,
    negotiate,
    rows_json,
    table_response,
)
from eigenstream_service.http.routes.jobs import job_response
from eigenstream_service.http.routing import STREAM, route
from eigenstream_service.jobs.queue import submit
from eigenstream_service.models import fitting
from eigenstream_service.models.lookup import find_model
from eigenstream_service.options import StreamFitOptions
from eigenstream_service.store import models, tags
from eigenstream_service.streams.lookup import find_stream
from eigenstream_service.streams.parts import width_of

MODEL = STREAM + "/models/{model}"


class ModelPaging(Options):
    after: Annotated[int, Meta(ge=0, lt=2**31, description="Start after this version.")] = 0
    limit: Limit = 100


class ModelFormat(Options):
    format: Annotated[Literal["json", "zarr"], about("zarr gives the model's file, zipped.")] = (
        "json"
    )


class LoadingsQuery(ReplyFormat):
    rotation: Annotated[Literal["varimax"] | None, about("Rotate the loadings.")] = None


@route(
    "POST", f"{STREAM}/models", body=StreamFitOptions, reply=schemas.Model, status=201, keyed=True
)
async def fit_model(call: Call[Options]) -> Response:
    """Decompose the acknowledged rows into a new model. `Prefer: respond-async` makes it a job.

    A model's zipped file as the body publishes that model instead.
    """
    name, context = call.stream, call.context
    if await call.starts_with(zipped.MAGIC):
        record, retry = await call.file()
        model = await asyncio.to_thread(sound_model, record)
        reply = await context.change(
            partial(fitting.publish, context.database, context.settings, name, model, retry)
        )
    else:
        options, retry = await call.options(StreamFitOptions)
        if b"respond-async" in call.headers.get(b"prefer", b"").lower():
            arguments = (context.database, context.settings, name, options, retry, "fit")
            reply = await asyncio.to_thread(submit, *arguments)
        else:
            width = width_of(await context.names.stream(name))
            fit = partial(context.offload.run, width, fitting.fit_now, name, options, retry)
            reply = await context.change(fit, context.fit_threads)
    if reply.status == 202:  # a replay is what the first reply was, whatever is preferred now
        return job_response(call, reply)
    response, version = keyed_response(reply), str(json.loads(reply.body)["version"])
    response.headers.update({MODEL_HEADER: version, "Location": f"{call.scope['path']}/{version}"})
    return response


@route("GET", f"{STREAM}/models", reply=schemas.Page[schemas.Model])
async def list_models(call: Call[ModelPaging]) -> Response:
    """The stream's models, oldest first."""
    name, limit = call.stream, call.query.limit

    def page(connection: Connection) -> str:
        stream = find_stream(connection, name)
        found = models.page(connection, stream.id, call.query.after, limit + 1)
        items = list(map(schemas.Model.model_validate_json, found))
        return schemas.Page[schemas.Model](
            **call.page(items, lambda m: m.version)
        ).model_dump_json()

    return json_response(await call.context.read(page))


@route("GET", MODEL, reply=schemas.Model)
async def get_model(call: Call[ModelFormat]) -> Response:
    """A model's summary, or its file."""
    name, reference = call.stream, call.path_value("model")

    def summary(connection: Connection) -> Response:
        key = find_model(connection, name, reference)
        return json_response(models.summary(connection, key.id) or "", model=key.version)

    if call.query.format == "json":
        return await call.context.read(summary)
    version, model = await call.context.models.get(name, reference)
    return await asyncio.to_thread(file_response, model, f"{name}-{version}", version)


@route("DELETE", MODEL, status=204)
async def delete_model(call: Call[Options]) -> Response:
    """Delete a model that has no tag. Its version is never used again."""
    name, reference = call.stream, call.path_value("model")

    def delete(connection: Connection) -> None:
        key = find_model(connection, name, reference)
        tagged = tags.of_stream(connection, find_stream(connection, name).id)
        if held := [tag for tag, version in tagged.items() if version == key.version]:
            message = f"model {key.version} is tagged {listing(held)}; move or delete that first"
            raise NotPossible("model_tagged", message)
        models.delete(connection, key.id)

    await call.context.write(name, delete)
    return Response(status_code=204)


@route("GET", f"{MODEL}/components", reply=schemas.Rows)
async def get_components(call: Call[ReplyFormat]) -> Response:
    """The axes, of unit length: a row for each component."""
    return await _table(call, lambda model: ResultTable(model.columns, model.components))


@route("GET", f"{MODEL}/loadings", reply=schemas.Rows)
async def get_loadings(call: Call[LoadingsQuery]) -> Response:
    """Each axis times the root of its eigenvalue: a row for each component."""
    rotated = call.query.rotation is not None
    return await _table(
        call, lambda m: ResultTable(m.columns, varimax(m.loadings) if rotated else m.loadings)
    )


@route("GET", f"{MODEL}/variance", reply=schemas.Rows)
async def get_variance(call: Call[ReplyFormat]) -> Response:
    """Each component's variance, its share, and the share so far."""
    return await _table(call, variance_table)


async def _table(
    call: Call[ReplyFormat], table_of: Callable[[FittedModel], ResultTable]
) -> Response:
    reply_format = negotiate(call.query.format, call.headers.get(b"accept"))
    version, model = await call.context.models.get(call.stream, call.path_value("model"))
    return await asyncio.to_thread(
        lambda: table_response(table_of(model), version, reply_format, rows_json)
    )
