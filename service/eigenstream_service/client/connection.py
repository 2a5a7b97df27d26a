"""Requests to the service, repeated until they are answered."""

import csv
import io
import random
import time
from collections.abc import Callable, Mapping
from typing import Any

import httpx

from eigenstream.errors import EigenstreamError
from eigenstream.options.plain_values import plain_value

_RETRIED_STATUSES = (429, 502, 503, 504)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0


class ServiceError(EigenstreamError):
    """A refusal by the service, or no answer from it in time.

    Attributes
    ----------
    status : int or None
        The HTTP status. None if there was no answer.
    accepted : int
        Rows of the same call that earlier requests did add.
    same_body : bool
        With the code `key_reused`: whether only the path or the query differed.
    """

    status: int | None = None
    accepted: int = 0
    same_body: bool = False


class Connection:
    def __init__(
        self,
        url: str,
        token: str | None,
        retry_for: float,
        timeout: float | None,
        on_retry: Callable[[ServiceError], None] | None = None,
    ) -> None:
        self.retry_for = retry_for
        self._on_retry = on_retry
        url = url if "://" in url else f"http://{url}"
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            # Loading certificates takes a tenth of a second, and plain HTTP has no use for them.
            self._http = httpx.Client(
                base_url=url,
                headers=headers,
                timeout=httpx.Timeout(timeout, connect=10),
                verify=not url.startswith("http://"),
            )
        except httpx.InvalidURL as error:
            raise ServiceError("invalid_url", f"the service's URL is not valid: {error}") from None

    def close(self) -> None:
        self._http.close()

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> httpx.Response:
        """The request must be safe to repeat: a read, a PUT, a DELETE, or under a key."""
        params = {
            k: _query_value(plain_value(k, v))
            for k, v in sorted((query or {}).items())
            if v is not None
        }
        deadline, pause = None, _FIRST_PAUSE
        while True:
            try:
                response = self._http.request(
                    method, path, params=params or None, content=body, headers=headers
                )
            except (httpx.UnsupportedProtocol, httpx.LocalProtocolError) as error:
                message = f"the URL, the token or the key cannot be sent ({type(error).__name__})"
                raise ServiceError("invalid_url", message) from None
            except httpx.TransportError as error:
                place = self._http.base_url.netloc.decode()
                failure = ServiceError(
                    "unreachable", f"the service at {place} does not answer: {error}"
                )
                asked = 0.0
            else:
                # A first attempt may have done the deleting, and lost its reply.
                is_gone = deadline is not None and (method, response.status_code) == ("DELETE", 404)
                if response.is_success or is_gone:
                    response.extensions["retried"] = deadline is not None
                    return response
                failure = _refusal(response)
                if response.status_code not in _RETRIED_STATUSES:
                    raise failure
                header = response.headers.get("retry-after", "")
                asked = float(header) if header.isdecimal() else 0.0
            deadline = deadline or time.monotonic() + self.retry_for
            if (left := deadline - time.monotonic()) <= 0:
                raise failure
            if self._on_retry:
                self._on_retry(failure)
            time.sleep(min(left, asked + pause * random.uniform(0.5, 1)))
            pause = min(2 * pause, _LONGEST_PAUSE)


def _refusal(response: httpx.Response) -> ServiceError:
    if response.headers.get("content-type") == "application/problem+json":
        problem = response.json()
        error = ServiceError(problem["code"], "", problem.get("row"), problem.get("column"))
        # The place is kept apart, so that a row's number can be moved to the caller's own count.
        error.message = problem["detail"].removeprefix(str(error))
        error.same_body = problem.get("same_body", False)
    else:
        status = f"{response.status_code} {response.reason_phrase}"
        code = "body_too_large" if response.status_code == 413 else "unexpected_reply"
        error = ServiceError(code, f"the reply was {status}, and not from Eigenstream itself")
    error.status = response.status_code
    return error


def _query_value(value: Any) -> str:
    if isinstance(value, list | tuple):
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(value)
        return line.getvalue()
    return str(value).lower() if isinstance(value, bool) else str(value)
