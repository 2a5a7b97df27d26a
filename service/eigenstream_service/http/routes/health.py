"""Liveness, readiness and metrics."""

import asyncio

from prometheus_client import generate_latest
from starlette.responses import Response

from eigenstream.options.parsing import Options
from eigenstream_service.http.calls import Call
from eigenstream_service.http.replies import json_response
from eigenstream_service.http.routing import route
from eigenstream_service.problems import Busy
from eigenstream_service.schemas import Health
from eigenstream_service.store import streams


@route("GET", "/healthz", reply=Health)
async def check_liveness(call: Call[Options]) -> Response:
    """The process answers."""
    return json_response(Health())


@route("GET", "/readyz", reply=Health)
async def check_readiness(call: Call[Options]) -> Response:
    """The database answers too, and the process is not shutting down."""
    if call.context.stopping.is_set():
        raise Busy("stopping", "this process is shutting down")
    await call.context.read(lambda connection: streams.page(connection, "", 1))
    return json_response(Health())


@route("GET", "/metrics", reply="text")
async def get_metrics(call: Call[Options]) -> Response:
    """Prometheus metrics, summed over this replica's processes."""
    text = await asyncio.to_thread(generate_latest, call.context.metrics.registry)
    return Response(text, media_type="text/plain; version=0.0.4")
