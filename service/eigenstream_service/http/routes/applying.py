"""Applying a model: a route for each of its operations, and one for bulk jobs."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from msgspec import Meta
from starlette.responses import Response

from eigenstream.data.frames import as_table
from eigenstream.data.reading import check_taken, insisted_on
from eigenstream.data.tables import Table
from eigenstream.errors import Invalid, TooLarge
from eigenstream.io.formats.csv.cells import is_number
from eigenstream.io.writers.results import check_can_hold
from eigenstream.model.operations import OPERATIONS, PROJECT, Operation
from eigenstream.options import ProjectOptions
from eigenstream.options.parsing import Options, compose
from eigenstream_service import schemas
from eigenstream_service.http.calls import Call
from eigenstream_service.http.replies import (
    ReplyFormat,
    diagnosis_json,
    negotiate,
    rows_json,
    scores_json,
    table_response,
)
from eigenstream_service.http.routes.jobs import STARTS_JOB, start_job
from eigenstream_service.http.routing import STREAM, route
from eigenstream_service.options import ModelChoice, ProjectionOptions
from eigenstream_service.settings import Access

# Work up to about a millisecond runs on the event loop: a thread hop would cost more than it saves.
_INLINE_PRODUCTS = 2**23
_INLINE_NUMBERS_IN = 2**18
_INLINE_NUMBERS_OUT = 2**14
#: The schema and the JSON of each kind of result.
_REPLIES: dict[str, tuple[Any, Callable[..., bytes]]] = {
    "scores": (schemas.Scores, scores_json),
    "rows": (schemas.Rows, rows_json),
    "statistics": (schemas.Diagnosis, diagnosis_json),
}


class OneRowQuery(ReplyFormat, ModelChoice, ProjectOptions):
    x: Annotated[str, Meta(description="The row's values, separated by commas.", examples=["1,2"])]


def _declare(operation: Operation) -> None:
    async def handler(call: Call[Any]) -> Response:
        return await _apply(call, operation)

    handler.__name__, handler.__doc__ = operation.name, operation.summary
    query, reply = (
        compose(ReplyFormat, ModelChoice, operation.options),
        _REPLIES[operation.result][0],
    )
    details = {"query": query, "reply": reply, "body": "rows", "busy": True, "needs": Access.READ}
    route("POST", f"{STREAM}/{operation.name}", **details)(handler)


for _operation in OPERATIONS.values():
    _declare(_operation)


@route("GET", f"{STREAM}/project", reply=schemas.Scores, busy=True)
async def project_one_row(call: Call[OneRowQuery]) -> Response:
    """Turn one row into its scores."""
    cells = [cell.strip() for cell in call.query.x.split(",")]
    if not any(cells):
        raise Invalid("invalid_option", "x is empty; give the row's values, as in x=1,2,3")
    return await _apply(call, PROJECT, as_table([float(c) if is_number(c) else c for c in cells]))


@route("POST", f"{STREAM}/projections", body=ProjectionOptions, **STARTS_JOB)
async def start_projection(call: Call[Options]) -> Response:
    """Start a job that applies a model to a whole source, and writes the result to a new file."""
    return await start_job(call, "projection", *await call.options(ProjectionOptions))


async def _apply(call: Call[Any], operation: Operation, table: Table | None = None) -> Response:
    query = call.query
    reply_format = negotiate(query.format, call.headers.get(b"accept"))
    check_can_hold(reply_format.name, query)
    version, model = await call.context.models.get(call.stream, query.model)
    if table is None:
        upload = await call.upload(len(model.schema.fields))
        table = await upload.read(query, vars(query), *operation.inputs(model, None))
    else:
        check_taken(insisted_on(vars(query)))
    count, width = table.values.shape
    numbers_out = count * len(operation.outputs(model, query))
    # A reconstruction can be far larger than its request.
    if numbers_out > (most := call.context.settings.max_body // 2):
        message = f"the reply would hold {numbers_out:,} numbers, and the limit is {most:,}"
        raise TooLarge("reply_too_large", f"{message}; send fewer rows at a time")

    def answer(table: Table) -> Response:
        as_json = partial(_REPLIES[operation.result][1], model=model, options=query)
        return table_response(operation.apply(model, table, query), version, reply_format, as_json)

    if (
        query.missing != "estimate"
        and operation.is_ready(model, query)
        and count * width <= _INLINE_NUMBERS_IN
        and numbers_out + count * abs(width - len(model.columns)) <= _INLINE_NUMBERS_OUT
        and count * model.components.size <= _INLINE_PRODUCTS
    ):
        return answer(table)
    return await asyncio.to_thread(answer, table)
