"""Rendering replies, in the format that the request asks for."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
import orjson
from msgspec import Meta
from pydantic import BaseModel
from starlette.responses import Response

from eigenstream import Moments
from eigenstream.data.tables import ResultTable
from eigenstream.errors import listing
from eigenstream.io import zipped
from eigenstream.io.formats import FORMATS, JSON, Format, named
from eigenstream.io.formats.json import json_tables
from eigenstream.model.diagnostics import monitor_of
from eigenstream.model.fitted import FittedModel
from eigenstream.options import DiagnoseOptions, about
from eigenstream.options.parsing import Options
from eigenstream_service.problems import NotAcceptable
from eigenstream_service.schemas import Problem
from eigenstream_service.streams.idempotency import Reply

REPLY_FORMATS = [known for known in FORMATS if known is JSON or known.write]
PROBLEM_JSON = "application/problem+json"
MODEL_HEADER = "Eigenstream-Model"


class ReplyFormat(Options):
    format: Annotated[
        Literal["json", "csv", "npy", "arrow"] | None,
        about("The reply's format. Overrides Accept."),
    ] = None


Limit = Annotated[int, Meta(ge=1, le=1000, description="The most items on a page.")]

_PROBLEM_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def model_header(version: int | None) -> dict[str, str]:
    return {} if version is None else {MODEL_HEADER: str(version)}


def problem_response(problem: Problem) -> Response:
    body = problem.model_dump_json(exclude_none=True)
    return Response(body, problem.status, _PROBLEM_HEADERS.get(problem.status), PROBLEM_JSON)


def json_response(body: BaseModel | str, status: int = 200, model: int | None = None) -> Response:
    text = body if isinstance(body, str) else body.model_dump_json()
    return Response(text, status, model_header(model), JSON.media_types[0])


def keyed_response(reply: Reply) -> Response:
    response = json_response(reply.body, reply.status)
    if reply.replayed:
        response.headers["Idempotent-Replayed"] = "true"
    return response


def file_response(value: FittedModel | Moments, stem: str, model: int | None = None) -> Response:
    disposition = {"Content-Disposition": f'attachment; filename="{stem}.zarr.zip"'}
    return Response(zipped.to_zip(value), 200, disposition | model_header(model), zipped.MEDIA_TYPE)


def table_response(
    result: ResultTable, version: int, reply_format: Format, as_json: Callable[..., bytes]
) -> Response:
    """JSON has room for the model and more, so each kind of result is written in its own way."""
    body = reply_format.write(result) if reply_format.write else as_json(result, version)
    return Response(body, 200, model_header(version), reply_format.media_types[0])


def scores_json(result: ResultTable, version: int, **_: Any) -> bytes:
    return json_tables.write(result, {"model": version}, "scores")


def rows_json(result: ResultTable, version: int, **_: Any) -> bytes:
    return json_tables.write(result, {"model": version, "columns": result.columns}, "rows")


def diagnosis_json(
    result: ResultTable, version: int, model: FittedModel, options: DiagnoseOptions
) -> bytes:
    found = monitor_of(model, options.n_components).diagnosis(result.values, options.alpha)
    members: dict[str, Any] = {"model": version}
    for name, value in vars(found).items():
        if not name.endswith("_contributions"):
            members[name] = np.ascontiguousarray(value) if isinstance(value, np.ndarray) else value
        elif options.contributions:
            members["columns"] = model.columns
            members[name] = None if value is None else orjson.Fragment(json_tables.matrix(value))
    if options.missing == "drop":
        verdicts = zip(members["outlier"].tolist(), np.isnan(found.t2).tolist(), strict=True)
        members["outlier"] = [None if is_dropped else flag for flag, is_dropped in verdicts]
    return json_tables.with_labels(members, result)


@lru_cache(maxsize=64)
def negotiate(name: str | None, accept: bytes | None) -> Format:
    if name is not None:
        return named(name)
    offers = []
    for offer in (accept or b"*/*").decode(errors="replace").lower().split(","):
        media_type, *parameters = (item.strip() for item in offer.split(";"))
        quality = next((item[2:] for item in parameters if item.startswith("q=")), "1")
        if quality.strip("0."):  # q runs from 0 to 1, so its text sorts as its value does
            offers.append((quality.rstrip("0").rstrip("."), "*" not in media_type, media_type))
    for _, _, media_type in sorted(offers, key=lambda offer: offer[:2], reverse=True):
        for known in REPLY_FORMATS:
            served = known.media_types[0]
            if media_type in (served, "*/*", served.partition("/")[0] + "/*"):
                return known
    served_types = listing([known.media_types[0] for known in REPLY_FORMATS])
    raise NotAcceptable("not_acceptable", f"Accept must allow one of {served_types}")
