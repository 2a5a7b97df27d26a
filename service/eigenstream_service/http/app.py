"""The ASGI application."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from fastapi import Request, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from eigenstream import __version__
from eigenstream_service.http.auth import DOCS_ASSETS, check_request
from eigenstream_service.http.openapi import add_route, complete_document
from eigenstream_service.http.routes import ROUTES
from eigenstream_service.http.routing import ACCESS, CONTEXT, STREAM_PREFIX, refusal
from eigenstream_service.http.web import add_page
from eigenstream_service.problems import problem, problem_of
from eigenstream_service.runtime.context import Context
from eigenstream_service.settings import Settings, token_digests

_BUSIEST = {(route.method, route.path.rpartition("/")[2]): route for route in ROUTES if route.busy}


class App:
    """The service as an ASGI application. It starts with its lifespan, or at its first request."""

    def __init__(self, settings: Settings, metrics_folder: str | None = None) -> None:
        self._start_context = partial(Context, settings, metrics_folder)
        self._tokens = token_digests(settings)
        self._context: Context | None = None
        self._lock = threading.Lock()
        self._api = FastAPIOffline(
            title="Eigenstream",
            summary="Exact principal component analysis for data that never stops arriving.",
            version=__version__,
            redoc_url=None,
            static_url=DOCS_ASSETS,
            lifespan=self.lifespan,
            exception_handlers={HTTPException: _routing_problem},
        )
        for route in ROUTES:
            add_route(self._api, route)
        add_page(self._api)
        complete_document(self._api)

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Runs the service's threads and subprocesses. An app that mounts this one may take it."""
        self._start()
        try:
            yield
        finally:
            self.close()

    def close(self) -> None:
        """End the service's threads and subprocesses. Jobs that are running are handed back."""
        with self._lock:
            context, self._context = self._context, None
        if context is not None:
            context.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._api(scope, receive, send)
        scope[CONTEXT] = self._context or await asyncio.to_thread(self._start)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        try:
            scope[ACCESS] = check_request(path, scope, self._tokens)
        except Exception as error:
            return await refusal("guard", scope, problem_of(error))(scope, receive, send)
        # FastAPI's layers cost more than a one-row projection, so the busiest routes skip them.
        stream, _, action = path.removeprefix(STREAM_PREFIX).partition("/")
        if stream and (route := _BUSIEST.get((scope["method"], action))):
            scope["path_params"] = {"stream": stream}
            return await (await route.answer(scope, receive))(scope, receive, send)
        return await self._api(scope, receive, send)

    def _start(self) -> Context:
        with self._lock:
            self._context = self._context or self._start_context()
            return self._context


def create_app(settings: Settings) -> App:
    """Make the service as an ASGI application, to test, to serve, or to mount in another.

    It creates or upgrades its database when it starts. It reads no environment variable, and
    leaves signals and logging to the program that runs it.

    Examples
    --------
    >>> from fastapi import FastAPI
    >>> pca = create_app(Settings(data_dir="pca-data"))
    >>> FastAPI(lifespan=pca.lifespan).mount("/pca", pca)
    """
    return App(settings)


async def _routing_problem(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    code = "method_not_allowed" if error.status_code == 405 else "route_not_found"
    detail = f"{request.method} is not served at this path; /docs lists what is"
    response = refusal("unknown", request.scope, problem(error.status_code, code, detail))
    if error.status_code == 405:  # the router names only the first route of this path
        routes = (route for route in request.app.routes if route.matches(request.scope)[0].value)
        methods = {method for route in routes for method in getattr(route, "methods", None) or ()}
        response.headers["Allow"] = ", ".join(sorted(methods))
    return response
