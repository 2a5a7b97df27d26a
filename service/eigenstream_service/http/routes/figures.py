"""Figures as Plotly's JSON, and as a report."""

import asyncio

from sqlalchemy import Connection
from starlette.responses import HTMLResponse, Response

from eigenstream.model.diagnostics import monitor_of
from eigenstream.model.fitted import FittedModel
from eigenstream.options import FigureOptions
from eigenstream.plots.figures import Figure
from eigenstream.plots.model_figures import model_figures
from eigenstream.plots.reports import report_html
from eigenstream.plots.row_figures import colouring, drift_figure, row_figures
from eigenstream.plots.samples import Sample
from eigenstream_service import schemas
from eigenstream_service.http.calls import Call
from eigenstream_service.http.replies import json_response, model_header
from eigenstream_service.http.routing import STREAM, route
from eigenstream_service.options import ModelChoice, Window
from eigenstream_service.settings import Access
from eigenstream_service.streams.lookup import find_stream
from eigenstream_service.streams.parts import parts_in, width_of, window_moments

#: The drift figure reads at most this many parts, and this many numbers in all.
_DRIFT_PARTS, _DRIFT_NUMBERS = 500, 2**26


class FigureQuery(ModelChoice, FigureOptions):
    pass


@route("GET", f"{STREAM}/figures", reply=schemas.Figures)
async def get_figures(call: Call[ModelChoice]) -> Response:
    """The figures of a model, and of the stream's drift under it."""
    version, model = await call.context.models.get(call.stream, call.query.model)

    def drift(connection: Connection) -> list[Figure]:
        stream, monitor = find_stream(connection, call.stream), monitor_of(model)
        found = [part for part, _ in parts_in(connection, stream, Window()) if part.rows]
        if len(found) < 2:
            return []
        most = max(2, min(_DRIFT_PARTS, _DRIFT_NUMBERS // width_of(stream) ** 2))
        drifts = {
            part.name: monitor.drift(window_moments(connection, stream, [(part, 1)]))
            for part in found[-most:]
        }
        return [drift_figure(drifts, monitor.notes_on_spe, len(found))]

    return _reply(
        version, await asyncio.to_thread(model_figures, model) + await call.context.read(drift)
    )


@route("POST", f"{STREAM}/figures", body="rows", reply=schemas.Figures, needs=Access.READ)
async def draw_rows(call: Call[FigureQuery]) -> Response:
    """The figures of some rows under a model: their scores and their outlier statistics."""
    version, model = await call.context.models.get(call.stream, call.query.model)
    sample = await _sample(call, model, is_optional=False)
    assert sample is not None
    return await asyncio.to_thread(lambda: _reply(version, row_figures(model, sample), sample))


@route("POST", f"{STREAM}/report", body="optional rows", reply="page", needs=Access.READ)
async def make_report(call: Call[FigureQuery]) -> Response:
    """A model's figures, with those of any rows in the body, as one self-contained page."""
    version, model = await call.context.models.get(call.stream, call.query.model)
    sample = await _sample(call, model, is_optional=True)

    def page() -> Response:
        figures = model_figures(model) + (row_figures(model, sample) if sample else [])
        text = report_html(f"{call.stream}, model {version}", model, figures)
        return HTMLResponse(text, headers=model_header(version))

    return await asyncio.to_thread(page)


async def _sample(call: Call[FigureQuery], model: FittedModel, is_optional: bool) -> Sample | None:
    upload = await call.upload(len(model.schema.fields))
    if is_optional and not upload.data:
        return None
    table = await upload.read(call.query, vars(call.query), model.schema, model.columns)
    sample = Sample(model, call.query)
    await asyncio.to_thread(sample.add, table)
    return sample


def _reply(version: int, figures: list[Figure], sample: Sample | None = None) -> Response:
    body = schemas.Figures(
        model=version,
        figures=[schemas.Figure(**vars(figure)) for figure in figures],
        labels=list(sample.labels) if sample else [],
        color=colouring(sample) if sample else None,
    )
    return json_response(body, model=version)
