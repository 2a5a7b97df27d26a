"""Rolling models out: tags, and comparing two models."""

import asyncio
from typing import Annotated

from sqlalchemy import Connection
from starlette.responses import Response

from eigenstream import compare
from eigenstream.errors import quote
from eigenstream.options import about
from eigenstream.options.parsing import Options
from eigenstream_service import schemas
from eigenstream_service.http.calls import Call
from eigenstream_service.http.replies import json_response
from eigenstream_service.http.routing import STREAM, route
from eigenstream_service.models.lookup import find_model
from eigenstream_service.problems import NotFound
from eigenstream_service.store import tags
from eigenstream_service.streams.lookup import find_stream
from eigenstream_service.streams.tags import check_new_tag, checked_tag

TAG = STREAM + "/tags/{tag}"


class TagOptions(Options):
    model: Annotated[int | str, about("A version, or the tag or latest that has it now.")]


@route("GET", f"{STREAM}/tags", reply=schemas.Page[schemas.Tag])
async def list_tags(call: Call[Options]) -> Response:
    """The stream's tags, by name."""
    name = call.stream
    found = await call.context.read(lambda c: tags.of_stream(c, find_stream(c, name).id))
    items = [schemas.Tag(tag=tag, model=version) for tag, version in found.items()]
    return json_response(schemas.Page[schemas.Tag](items=items, next=None))


@route("PUT", TAG, body=TagOptions, reply=schemas.Tag)
async def put_tag(call: Call[Options]) -> Response:
    """Point a tag at a model. Requests that name no model use the tag `default`."""
    name, tag = call.stream, checked_tag(call.path_value("tag"))
    options, _ = await call.options(TagOptions)

    def put(connection: Connection) -> int:
        stream, key = (
            find_stream(connection, name),
            find_model(connection, name, str(options.model)),
        )
        check_new_tag(connection, stream, tag)
        tags.put(connection, stream.id, tag, key.id)
        return key.version

    version = await call.context.write(name, put)
    return json_response(schemas.Tag(tag=tag, model=version))


@route("DELETE", TAG, status=204)
async def delete_tag(call: Call[Options]) -> Response:
    """Delete a tag. Its model stays."""
    name, tag = call.stream, checked_tag(call.path_value("tag"))
    if not await call.context.write(name, lambda c: tags.delete(c, find_stream(c, name).id, tag)):
        raise NotFound("tag_not_found", f"stream {quote(name)} has no tag {quote(tag)}")
    return Response(status_code=204)


@route("GET", STREAM + "/models/{model}/compare/{other}", reply=schemas.Comparison)
async def compare_models(call: Call[Options]) -> Response:
    """What changes from one model to the other: their angles, means and spectra."""
    models = call.context.models
    version, model = await models.get(call.stream, call.path_value("model"))
    other_version, other = await models.get(call.stream, call.path_value("other"))
    found = vars(await asyncio.to_thread(compare, model, other))
    return json_response(
        schemas.Comparison(model=version, other=other_version, **found), model=version
    )
