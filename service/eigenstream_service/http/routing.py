"""One declaration of a route serves both its handling and its OpenAPI entry."""

import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_type_hints

from pydantic import BaseModel
from starlette.responses import Response
from starlette.types import Receive, Scope

from eigenstream.errors import EigenstreamError
from eigenstream.options.parsing import Options
from eigenstream_service.http.auth import check_access
from eigenstream_service.http.calls import Call, parse_query
from eigenstream_service.http.replies import problem_response
from eigenstream_service.problems import problem_of
from eigenstream_service.schemas import Problem
from eigenstream_service.settings import Access

STREAM_PREFIX = "/v1/streams/"
STREAM = STREAM_PREFIX + "{stream}"
#: The keys of a request's scope that hold the Context, and what its token allows.
CONTEXT, ACCESS = "eigenstream.context", "eigenstream.access"

Handler = Callable[[Call[Any]], Awaitable[Response]]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Handler
    #: The options of its query: the handler's `Call[…]`.
    query: Any
    reply: type[BaseModel] | Literal["file", "page", "text"] | None = None
    status: int = 200
    body: type[Options] | Literal["rows", "optional rows", "file"] | None = None
    #: Takes an Idempotency-Key.
    keyed: bool = False
    #: Is called often enough to be served ahead of FastAPI's router.
    busy: bool = False
    needs: Access = Access.ALL

    async def answer(self, scope: Scope, receive: Receive) -> Response:
        start, call, code = time.perf_counter(), None, None
        try:
            check_access(scope[ACCESS], self.needs)
            query = parse_query(self.query, scope["query_string"])
            call = Call(scope, receive, scope[CONTEXT], dict(scope["headers"]), query)
            with call.context.blas_limit:
                response = await self.handler(call)
        except Exception as error:
            failure = problem_of(error)
            if failure.status >= 500 and not isinstance(error, EigenstreamError):
                _log.exception("%s %s failed", self.method, self.path)
            response, code = problem_response(failure), failure.code
        finally:
            if call is not None:
                call.release()
        is_routine = code is None and (self.busy or self.method == "GET")
        _observe(self.handler.__name__, scope, response.status_code, code, start, is_routine)
        return response


DECLARED: list[Route] = []


def _observe(
    route: str, scope: Scope, status: int, code: str | None, start: float, is_routine: bool
) -> None:
    """A query may hold a row and an error's detail may quote one, so neither is logged."""
    seconds = time.perf_counter() - start
    scope[CONTEXT].metrics.requests(route, status).observe(seconds)
    if _log.isEnabledFor(level := logging.DEBUG if is_routine else logging.INFO):
        stream = scope.get("path_params", {}).get("stream")
        facts = {"route": route, "stream": stream and stream[:128], "status": status, "code": code}
        _log.log(level, "request", extra={"facts": facts | {"seconds": round(seconds, 6)}})


def refusal(name: str, scope: Scope, failure: Problem) -> Response:
    """For a request that reaches no route."""
    _observe(name, scope, failure.status, failure.code, time.perf_counter(), is_routine=False)
    return problem_response(failure)


def route(method: str, path: str, **details: Any) -> Callable[[Handler], Handler]:
    """A GET needs any token, and the rest need the highest unless they say otherwise."""
    details.setdefault("needs", Access.READ if method == "GET" else Access.ALL)

    def declare(handler: Handler) -> Handler:
        details.setdefault("query", get_args(get_type_hints(handler)["call"])[0])
        DECLARED.append(Route(method, path, handler, **details))
        return handler

    return declare
