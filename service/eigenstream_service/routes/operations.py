"""One declaration of a route serves both its handling and its OpenAPI entry."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args, get_type_hints

from pydantic import BaseModel
from starlette.responses import Response
from starlette.types import Receive, Scope

from eigenstream.options import Options
from eigenstream_service.problems import problem_of
from eigenstream_service.routes.calls import Call, parse_query
from eigenstream_service.routes.replies import problem_response

STREAM_PREFIX = "/v1/streams/"
STREAM = STREAM_PREFIX + "{stream}"

Handler = Callable[[Call[Any]], Awaitable[Response]]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Handler
    #: The options of its query: the handler's `Call[…]`.
    query: type[Options]
    reply: type[BaseModel] | None = None
    status: int = 200
    body: type[Options] | Literal["rows"] | None = None
    #: Takes an Idempotency-Key.
    keyed: bool = False
    #: Is called often enough to be served ahead of FastAPI's router.
    busy: bool = False

    async def answer(self, scope: Scope, receive: Receive) -> Response:
        try:
            query, given = parse_query(self.query, scope["query_string"])
            context, headers = scope["state"]["context"], dict(scope["headers"])
            return await self.handler(Call(scope, receive, context, headers, query, given))
        except Exception as error:
            failure = problem_of(error)
            if failure.status in (500, 507):
                _log.exception("%s %s failed", self.method, self.path)
            return problem_response(failure)


def operation(method: str, path: str, **details: Any) -> Callable[[Handler], Operation]:
    return partial(_declare, method, path, details)


def _declare(method: str, path: str, details: dict[str, Any], handler: Handler) -> Operation:
    (query,) = get_args(get_type_hints(handler)["call"])
    return Operation(method, path, handler, query, **details)
