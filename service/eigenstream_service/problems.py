"""Refusals of the service, and every refusal as problem details."""

from http import HTTPStatus

from eigenstream.errors import (
    EigenstreamError,
    Invalid,
    NotPossible,
    TooLarge,
    Unreadable,
    Unsupported,
    quote,
)
from eigenstream_service.schemas import Problem
from eigenstream_service.store.faults import is_disk_full, is_unavailable


class Unauthorized(EigenstreamError):
    pass


class Forbidden(EigenstreamError):
    pass


class NotFound(EigenstreamError):
    pass


class NotAcceptable(EigenstreamError):
    pass


class Busy(EigenstreamError):
    pass


class KeyReused(Invalid):
    same_body = False


_STATUSES: dict[type[EigenstreamError], int] = {
    Unreadable: 400,
    Unauthorized: 401,
    Forbidden: 403,
    NotFound: 404,
    NotAcceptable: 406,
    NotPossible: 409,
    TooLarge: 413,
    Unsupported: 415,
    Invalid: 422,
    KeyReused: 422,
    Busy: 503,
}


def no_stream(name: str) -> NotFound:
    return NotFound("stream_not_found", f"there is no stream {quote(name)}; send it a chunk first")


def problem(status: int, code: str, detail: str) -> Problem:
    return Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)


def problem_of(error: BaseException) -> Problem:
    if isinstance(error, EigenstreamError):
        found = problem(_STATUSES[type(error)], error.code, str(error))
        members = {name: getattr(error, name, None) for name in ("row", "column", "same_body")}
        return found.model_copy(update=members)
    if is_disk_full(error):
        return problem(507, "disk_full", "the disk is full; nothing was changed")
    if is_unavailable(error):
        detail = "the database does not answer; retry, with the same Idempotency-Key for a change"
        return problem(503, "database_unavailable", detail)
    return problem(500, "internal_error", "the service failed; its log has the cause")
