"""The OpenAPI document, from the routes' own declarations."""

import inspect
import re
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from eigenstream.io import zipped
from eigenstream.io.formats import CSV, FORMATS, JSON, JSON_LINES
from eigenstream.options.parsing import Option, Options, option_fields
from eigenstream_service import schemas
from eigenstream_service.http.calls import STREAM_NAME
from eigenstream_service.http.replies import MODEL_HEADER, PROBLEM_JSON
from eigenstream_service.http.routes.tags import TagOptions
from eigenstream_service.http.routing import Route
from eigenstream_service.options import (
    TAG_NAME,
    ImportOptions,
    ProjectionOptions,
    StreamFitOptions,
    StreamSettings,
)

_TEXT = {"type": "string"}
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_FILE = {zipped.MEDIA_TYPE: _BINARY}
_REFERENCE = {"schema": _TEXT, "description": "A version, a tag or latest.", "example": "latest"}
_PATH_PARAMETERS: dict[str, dict[str, Any]] = {
    "stream": {"schema": _TEXT | {"pattern": STREAM_NAME}, "example": "demo"},
    "model": _REFERENCE,
    "other": _REFERENCE,
    "tag": {"schema": _TEXT | {"pattern": TAG_NAME}, "example": "default"},
    "part": {"schema": _TEXT | {"minLength": 1}, "example": "main"},
    "id": {"schema": {"type": "integer", "minimum": 1}, "example": 1},
}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "schema": _TEXT | {"minLength": 1, "maxLength": 255},
    "description": "A request repeated with this key takes effect once, and gets its first reply.",
}
_PREFER = {"name": "Prefer", "in": "header", "schema": {"enum": ["respond-async"]}}
_OPTION_EXAMPLES: dict[type[Options], dict[str, Any]] = {
    TagOptions: {"model": "latest"},
    StreamFitOptions: {"n_components": 2},
    StreamSettings: {"header": True},
    ImportOptions: {"source": "measurements.zarr"},
    ProjectionOptions: {"source": "measurements.zarr", "target": "scores.parquet"},
}


def _list_of(items: dict[str, Any], title: str | None = None) -> dict[str, Any]:
    return {"type": "array", "items": items} | ({"title": title} if title else {})


_CELL = {"type": ["number", "string", "null"]}
_RECORD = {"type": "object", "additionalProperties": {"anyOf": [_CELL, _list_of(_CELL)]}}
_JSON_ROWS = {
    "anyOf": [
        _list_of(_list_of(_CELL), "Rows"),
        _list_of(_CELL, "One row"),
        _list_of(_RECORD, "Records"),
        _RECORD | {"title": "One record"},
        {
            "title": "Named rows",
            "type": "object",
            "properties": {"columns": _list_of(_TEXT), "rows": _list_of(_list_of(_CELL))},
            "required": ["rows"],
            "additionalProperties": False,
        },
    ]
}
_ROWS_BODY = {
    "required": True,
    "content": {
        JSON.media_types[0]: {"schema": _JSON_ROWS, "example": [[1, 1], [1, 2], [4, 4], [5, 4]]},
        CSV.media_types[0]: {"schema": _TEXT, "example": "1,1\n1,2\n4,4\n5,4\n"},
        JSON_LINES.media_types[0]: {"schema": _TEXT, "example": "[1, 1]\n[5, 4]\n"},
        **{known.media_types[0]: _BINARY for known in FORMATS if known.magic},
    },
}
_PROBLEM = {
    "description": "A refusal. It changed nothing.",
    "content": {PROBLEM_JSON: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}


def add_route(api: FastAPI, route: Route) -> None:
    async def endpoint(request: Request) -> Response:
        return await route.answer(request.scope, request.receive)

    handler = route.handler
    api.add_api_route(
        route.path.replace("{part}", "{part:path}"),  # a part's name may hold a slash
        endpoint,
        methods=[route.method],
        name=handler.__name__,
        operation_id=handler.__name__,
        description=inspect.getdoc(handler),
        tags=[handler.__module__.rpartition(".")[2]],
        status_code=route.status,
        response_model=None if isinstance(route.reply, str) else route.reply,
        response_class=Response if isinstance(route.reply, str) else JSONResponse,
        responses=_responses(route),
        openapi_extra=_request(route),
    )


def complete_document(api: FastAPI) -> None:
    """Add what FastAPI cannot see or drops: the bearer token, and the nulls in examples."""
    generate = api.openapi

    def document() -> dict[str, Any]:
        built = generate()
        built["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        built["security"] = [{"token": []}, {}]
        for name, schema in built["components"]["schemas"].items():
            if "examples" in schema:
                schema.update(getattr(schemas, name).model_config["json_schema_extra"])
        return built

    api.openapi = document  # type: ignore[method-assign]


def _request(route: Route) -> dict[str, Any]:
    parameters = [
        {"name": name, "in": "path", "required": True} | _PATH_PARAMETERS[name]
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    for name, field in option_fields(route.query).items():
        schema = _option_schema(field)
        described = {"name": name, "in": "query", "description": schema.pop("description")}
        # A query leaves an option out; it has no null.
        if kinds := [kind for kind in schema.pop("anyOf", ()) if kind.get("type") != "null"]:
            schema |= kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
        style = {"explode": False} if field.is_list else {}
        parameters.append(described | {"required": field.default is ..., "schema": schema} | style)
    if route.keyed:
        parameters.append(_KEY)
    if route.body is StreamFitOptions:
        parameters.append(_PREFER)
    request: dict[str, Any] = {"parameters": parameters}
    if isinstance(body := route.body, type):
        request["requestBody"] = _options_body(body)
    elif body == "file":
        request["requestBody"] = {"required": True, "content": _FILE}
    elif body is not None:
        request["requestBody"] = _ROWS_BODY | {"required": body == "rows"}
    return request


def _option_schema(field: Option) -> dict[str, Any]:
    has_default = field.default not in (None, (), ...)
    schema = msgspec.json.schema(field.annotation)
    for nested in schema.pop("$defs", {}).values():  # a reference would not resolve from here
        schema["anyOf"] = [nested, {"type": "null"}]
    return schema | ({"default": field.default} if has_default else {})


def _options_body(kind: type[Options]) -> dict[str, Any]:
    fields = option_fields(kind)
    schema = {
        "type": "object",
        "properties": {name: _option_schema(field) for name, field in fields.items()},
        "required": [name for name, field in fields.items() if field.default is ...],
        "additionalProperties": False,
    }
    content = {JSON.media_types[0]: {"schema": schema, "example": _OPTION_EXAMPLES[kind]}}
    files = _FILE if kind is StreamFitOptions else {}
    return {"required": bool(schema["required"]), "content": content | files}


def _responses(route: Route) -> dict[int | str, dict[str, Any]]:
    success: dict[str, Any] = {}
    with_model = (schemas.Scores, schemas.Rows, schemas.Model, schemas.Diagnosis, schemas.Drift)
    if route.reply in (*with_model, schemas.Comparison):
        success["headers"] = {MODEL_HEADER: {"schema": {"type": "integer"}}}
    if "format" in option_fields(route.query):
        tables = {
            known.media_types[0]: _BINARY if known.magic else {"schema": _TEXT}
            for known in FORMATS
            if known.write
        }
        is_file = route.reply is schemas.Model
        success["content"] = _FILE if is_file else tables
    if isinstance(route.reply, str):
        text = {"text/html" if route.reply == "page" else "text/plain": {"schema": _TEXT}}
        success["content"] = _FILE if route.reply == "file" else text
    responses: dict[int | str, dict[str, Any]] = {route.status: success}
    if route.body is StreamFitOptions:
        responses[202] = {"model": schemas.Job, "description": "With Prefer: respond-async."}
    return responses | {"4XX": _PROBLEM, "5XX": _PROBLEM}
