"""Applying a model: project, reconstruct, denoise and diagnose."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from msgspec import Meta
from starlette.responses import Response

from eigenstream.data.frames import as_table
from eigenstream.data.tables import ResultTable, Table
from eigenstream.errors import Invalid, TooLarge
from eigenstream.io.formats.csv.cells import is_number
from eigenstream.model.fitted import Model
from eigenstream.options import ApplyOptions, DiagnoseOptions, Options, ProjectOptions
from eigenstream_service import schemas
from eigenstream_service.http.calls import Call
from eigenstream_service.http.replies import (
    JsonWriter,
    ReplyFormat,
    diagnosis_json,
    negotiate,
    rows_json,
    scores_json,
    table_response,
)
from eigenstream_service.http.routes.jobs import start_job
from eigenstream_service.http.routing import STREAM, route
from eigenstream_service.jobs import projections
from eigenstream_service.jobs.projections import ProjectionOptions
from eigenstream_service.options import Reference
from eigenstream_service.settings import Access

Method = Callable[[Model, Table, Any], ResultTable]

# Work up to about a millisecond runs on the event loop: a thread hop would cost more than it saves.
_INLINE_PRODUCTS = 2**23
_INLINE_NUMBERS_IN = 2**18
_INLINE_NUMBERS_OUT = 2**14
_APPLYING = {"busy": True, "needs": Access.READ}


class RowsQuery(ApplyOptions, frozen=True):
    model: Reference = None
    format: ReplyFormat = None


class ScoresQuery(ProjectOptions, frozen=True):
    model: Reference = None
    format: ReplyFormat = None


class DiagnoseQuery(DiagnoseOptions, frozen=True):
    model: Reference = None
    format: ReplyFormat = None


class OneRowQuery(ScoresQuery, frozen=True, kw_only=True):
    x: Annotated[str, Meta(description="The row's values, separated by commas.", examples=["1,2"])]


@route("POST", f"{STREAM}/project", body="rows", reply=schemas.Scores, **_APPLYING)
async def project(call: Call[ScoresQuery]) -> Response:
    """Rows to scores, one for one and in order."""
    return await _apply(call, Model.project_table)


@route("GET", f"{STREAM}/project", reply=schemas.Scores, **_APPLYING)
async def project_one_row(call: Call[OneRowQuery]) -> Response:
    """One row to its scores."""
    cells = [cell.strip() for cell in call.query.x.split(",")]
    if not any(cells):
        raise Invalid("invalid_option", "x is empty; give the row's values, as in x=1,2,3")
    row = as_table([float(cell) if is_number(cell) else cell for cell in cells])
    return await _apply(call, Model.project_table, row)


@route("POST", f"{STREAM}/reconstruct", body="rows", reply=schemas.Rows, **_APPLYING)
async def reconstruct(call: Call[RowsQuery]) -> Response:
    """Scores, or their first few columns, to rows in the original units."""
    return await _apply(call, Model.reconstruct_table)


@route("POST", f"{STREAM}/denoise", body="rows", reply=schemas.Rows, **_APPLYING)
async def denoise(call: Call[RowsQuery]) -> Response:
    """Rows to their reconstruction from the model's components."""
    return await _apply(call, Model.denoise_table)


@route("POST", f"{STREAM}/diagnose", body="rows", reply=schemas.Diagnosis, **_APPLYING)
async def diagnose(call: Call[DiagnoseQuery]) -> Response:
    """Each row's T² and SPE, their limits, and whether it is over either."""
    return await _apply(call, Model.diagnose_table)


@route(
    "POST",
    f"{STREAM}/projections",
    body=ProjectionOptions,
    reply=schemas.Job,
    status=202,
    keyed=True,
)
async def start_projection(call: Call[Options]) -> Response:
    """Start a job that writes the scores of a whole source to a new file."""
    return await start_job(call, ProjectionOptions, projections.submit)


async def _apply(
    call: Call[RowsQuery | ScoresQuery | DiagnoseQuery],
    method: Method,
    table: Table | None = None,
) -> Response:
    query = call.query
    reply_format = negotiate(query.format, call.headers.get(b"accept"))
    version, model = await call.context.models.get(call.stream, query.model)
    if table is None:
        upload = await call.upload(len(model.schema.fields))
        takes_scores = method is Model.reconstruct_table
        expected = (model.score_schema, ()) if takes_scores else (model.schema, model.columns)
        table = await upload.read(query, *expected)

    count, width = table.values.shape
    write_json: JsonWriter = rows_json
    width_out, is_quick = len(model.columns), query.missing != "estimate"
    if isinstance(query, ScoresQuery):
        write_json = scores_json
        width_out = min(model.n_components, query.n_components or model.n_components)
    elif isinstance(query, DiagnoseQuery):
        write_json = partial(diagnosis_json, model, query)
        width_out = 3 + 2 * width_out * query.contributions
        # A first limit loads SciPy.
        is_quick = is_quick and model.has_limits(query.n_components, query.alpha)
    numbers_out = count * width_out
    # A few scores can stand for very many numbers.
    if numbers_out > (most := call.context.settings.max_body // 2):
        message = f"the reply would hold {numbers_out:,} numbers, and the limit is {most:,}"
        raise TooLarge("reply_too_large", f"{message}; send fewer rows at a time")

    def answer(table: Table) -> Response:
        return table_response(method(model, table, query), version, reply_format, write_json)

    if (
        is_quick
        and count * width <= _INLINE_NUMBERS_IN
        and numbers_out + count * abs(width - len(model.columns)) <= _INLINE_NUMBERS_OUT
        and count * model.components.size <= _INLINE_PRODUCTS
    ):
        return answer(table)
    return await asyncio.to_thread(answer, table)
