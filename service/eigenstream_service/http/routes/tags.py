"""Rolling models out: tags, and comparing two models."""

import asyncio
import re
from typing import Annotated

from msgspec import Meta
from sqlalchemy import Connection
from starlette.responses import Response

from eigenstream import compare
from eigenstream.errors import Invalid, quote
from eigenstream.options import Options
from eigenstream_service import schemas
from eigenstream_service.http.calls import Call
from eigenstream_service.http.replies import MODEL_HEADER, json_response
from eigenstream_service.http.routing import STREAM, route
from eigenstream_service.models.lookup import find_model
from eigenstream_service.options import LATEST, TAG_NAME
from eigenstream_service.problems import NotFound
from eigenstream_service.store import tags
from eigenstream_service.streams.lookup import find_stream
from eigenstream_service.streams.name_cache import wait_for_name_caches
from eigenstream_service.streams.tags import check_new_tag

TAG = STREAM + "/tags/{tag}"


class TagOptions(Options, frozen=True, kw_only=True):
    model: Annotated[
        int | str, Meta(description="A version, or the tag or latest that has it now.")
    ]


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
    name, tag, (given, _) = call.stream, _tag(call), await call.options(TagOptions)

    def put(connection: Connection) -> int:
        stream, key = (
            find_stream(connection, name),
            find_model(connection, name, str(given["model"])),
        )
        check_new_tag(connection, stream, tag)
        tags.put(connection, stream.id, tag, key.id)
        return key.version

    version = await call.context.write(name, put)
    await wait_for_name_caches()
    return json_response(schemas.Tag(tag=tag, model=version))


@route("DELETE", TAG, status=204)
async def delete_tag(call: Call[Options]) -> Response:
    """Delete a tag. Its model stays."""
    name, tag = call.stream, _tag(call)
    if not await call.context.write(name, lambda c: tags.delete(c, find_stream(c, name).id, tag)):
        raise NotFound("tag_not_found", f"stream {quote(name)} has no tag {quote(tag)}")
    await wait_for_name_caches()
    return Response(status_code=204)


@route("GET", STREAM + "/models/{model}/compare/{other}", reply=schemas.Comparison)
async def compare_models(call: Call[Options]) -> Response:
    """What changes from one model to the other: their angles, means and spectra."""
    models = call.context.models
    version, model = await models.get(call.stream, call.path_value("model"))
    other_version, other = await models.get(call.stream, call.path_value("other"))
    found = vars(await asyncio.to_thread(compare, model, other))
    response = json_response(schemas.Comparison(model=version, other=other_version, **found))
    response.headers[MODEL_HEADER] = str(version)
    return response


def _tag(call: Call[Options]) -> str:
    if not re.fullmatch(TAG_NAME, tag := call.path_value("tag")) or tag == LATEST:
        rule = "up to 64 letters, digits, _ . and -, starting with a letter, other than latest"
        raise Invalid("invalid_name", f"{quote(tag)} cannot name a tag; use {rule}")
    return tag
