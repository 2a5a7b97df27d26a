"""Liveness and readiness."""

from starlette.responses import Response

from eigenstream.options import Options
from eigenstream_service.routes.calls import Call
from eigenstream_service.routes.operations import operation
from eigenstream_service.routes.replies import json_response
from eigenstream_service.schemas import Health
from eigenstream_service.store import streams


@operation("GET", "/healthz", reply=Health)
async def check_liveness(call: Call[Options]) -> Response:
    """The process answers."""
    return json_response(Health())


@operation("GET", "/readyz", reply=Health)
async def check_readiness(call: Call[Options]) -> Response:
    """The database answers too."""
    await call.context.read(lambda connection: streams.page(connection, "", 1))
    return json_response(Health())
