"""The ASGI application."""

import signal
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from types import FrameType
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from eigenstream.compute.allocator import keep_freed_memory
from eigenstream_service.http.auth import DOCS_ASSETS, check_request
from eigenstream_service.http.openapi import add_route, complete_document
from eigenstream_service.http.replies import problem_response
from eigenstream_service.http.routes import ROUTES
from eigenstream_service.http.routing import STREAM_PREFIX, observe
from eigenstream_service.http.web import add_page
from eigenstream_service.problems import problem, problem_of
from eigenstream_service.runtime.context import Context
from eigenstream_service.runtime.offloading import end_with_parent
from eigenstream_service.schemas import Problem
from eigenstream_service.settings import Settings

_BUSIEST = {(route.method, route.path.rpartition("/")[2]): route for route in ROUTES if route.busy}


def create_app(settings: Settings) -> ASGIApp:
    """The database must have been migrated."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Any]]:
        with Context(settings) as context:
            _notice_signals(context)
            yield {"context": context}

    api = FastAPIOffline(
        title="Eigenstream",
        summary="Exact principal component analysis for data that never stops arriving.",
        version=version("eigenstream"),
        redoc_url=None,
        static_url=DOCS_ASSETS,
        lifespan=lifespan,
        exception_handlers={HTTPException: _routing_problem},
    )
    for route in ROUTES:
        add_route(api, route)
    add_page(api)
    complete_document(api)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            path = scope["path"]
            try:
                scope["access"] = check_request(path, dict(scope["headers"]), settings.tokens)
            except Exception as error:
                return await _refusal("guard", scope, problem_of(error))(scope, receive, send)
            # FastAPI's layers cost more than a one-row projection, so the busiest routes skip them.
            stream, _, action = path.removeprefix(STREAM_PREFIX).partition("/")
            if stream and (route := _BUSIEST.get((scope["method"], action))):
                scope["path_params"] = {"stream": stream}
                return await (await route.answer(scope, receive))(scope, receive, send)
        return await api(scope, receive, send)

    return app


def create_worker_app() -> ASGIApp:
    """For the processes that `serve` starts."""
    end_with_parent()
    keep_freed_memory()
    return create_app(Settings.handed_over())


def _notice_signals(context: Context) -> None:
    """uvicorn waits for requests before it tells the app, and some of them would wait for jobs."""

    def handle(number: int, frame: FrameType | None) -> None:
        context.stopping.set()
        handlers[number](number, frame)

    handlers: dict[int, Any] = {
        n: signal.signal(n, handle) for n in (signal.SIGINT, signal.SIGTERM)
    }


def _refusal(route: str, scope: Scope, failure: Problem) -> Response:
    observe(route, scope, failure.status, failure.code, time.perf_counter(), is_routine=False)
    return problem_response(failure)


async def _routing_problem(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    code = "method_not_allowed" if error.status_code == 405 else "route_not_found"
    detail = f"{request.method} is not served at this path; /docs lists what is"
    response = _refusal("unknown", request.scope, problem(error.status_code, code, detail))
    if error.status_code == 405:  # the router names only the first route of this path
        routes = (route for route in request.app.routes if route.matches(request.scope)[0].value)
        methods = {method for route in routes for method in getattr(route, "methods", None) or ()}
        response.headers["Allow"] = ", ".join(sorted(methods))
    return response
