"""The HTTP API from Python, with retries that never count a chunk twice."""

import io
import os
import secrets
from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
import msgspec
import numpy as np
from pydantic import BaseModel

from eigenstream import Model, Moments
from eigenstream.data.frames import as_table, is_one_row
from eigenstream.io import zipped
from eigenstream.model.diagnostics import Diagnosis
from eigenstream_service import schemas
from eigenstream_service.client.batches import RequestBatch, batches_of
from eigenstream_service.client.connection import Connection, ServiceError
from eigenstream_service.client.sending import each_reply, key_of, post_rows

__all__ = ["DEFAULT_URL", "Client", "ServiceError", "stream_path", "token_from_environment"]

DEFAULT_URL = "http://localhost:8000"

#: A version, a tag or "latest".
Reference = int | str
Reply = TypeVar("Reply", bound=BaseModel)


def token_from_environment() -> str | None:
    """The first of the strongest kind, from the variables that the service itself reads."""
    names = ("EIGENSTREAM_TOKEN", "EIGENSTREAM_INGEST_TOKEN", "EIGENSTREAM_READ_TOKEN")
    listed = ",".join(os.environ.get(name, "") for name in names)
    return next(filter(None, map(str.strip, listed.split(","))), None)


def stream_path(stream: str, *segments: object) -> str:
    # A name of dots would otherwise climb the path.
    escaped = (quote(str(s), safe="").replace(".", "%2E") for s in (stream, *segments))
    return "/v1/streams/" + "/".join(escaped)


class Client:
    """Options are those of the HTTP API. A refusal raises `ServiceError`.

    A request that gets no answer, or a busy one, is repeated with back-off for `retry_for` seconds.
    A method that takes `key` makes one up. Pass your own to make the whole call safe to repeat.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        token: str | None = None,
        *,
        retry_for: float = 60,
        timeout: float | None = 600,
    ) -> None:
        self._connection = Connection(url, token or token_from_environment(), retry_for, timeout)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(
        self, stream: str, rows: Any, *, key: str | None = None, **options: Any
    ) -> schemas.ChunkReply:
        """Add an array, a frame, rows or records, as chunks of about 4 MB, in order.

        If one is refused, those before it stay, and the error's `accepted` counts their rows.
        """
        path, key = stream_path(stream, "chunks"), key or secrets.token_hex(16)
        total = schemas.ChunkReply(stream=stream, accepted=0, dropped=0, labels=[])

        def send(batch: RequestBatch) -> httpx.Response:
            return post_rows(self._connection, path, batch, options, key_of(key, batch.first))

        try:
            for response in each_reply(_batches(rows, options), send):
                reply = schemas.ChunkReply.model_validate_json(response.content, extra="ignore")
                total.accepted += reply.accepted
                total.dropped += reply.dropped
                total.labels = reply.labels
        except ServiceError as error:
            error.accepted = total.accepted
            raise
        return total

    def add_moments(
        self, stream: str, moments: Moments, *, key: str | None = None, **options: Any
    ) -> schemas.ChunkReply:
        """Merge in Moments that were accumulated here. Options: `part` or `time`."""
        path = stream_path(stream, "moments")
        return self._post(schemas.ChunkReply, path, zipped.to_zip(moments), key, options)

    def moments(self, stream: str, **window: Any) -> Moments:
        """The merged Moments of the parts that the options choose."""
        response = self._connection.request("GET", stream_path(stream, "moments"), window)
        return Moments.from_record(zipped.from_zip(response.content))

    def fit(self, stream: str, *, key: str | None = None, **options: Any) -> schemas.Model:
        return self._post(schemas.Model, stream_path(stream, "models"), _json(options), key)

    def publish(self, stream: str, model: Model, *, key: str | None = None) -> schemas.Model:
        """Make a model that was fitted here the stream's next version."""
        return self._post(schemas.Model, stream_path(stream, "models"), zipped.to_zip(model), key)

    def model(self, stream: str, model: Reference = "latest") -> Model:
        """Download a model, to apply it here."""
        path = stream_path(stream, "models", model)
        response = self._connection.request("GET", path, {"format": "zarr"})
        return Model.from_record(zipped.from_zip(response.content))

    def project(self, stream: str, rows: Any, **options: Any) -> np.ndarray:
        """(n, d) rows → (n, k) scores. One row gives (k,)."""
        return self._numbers(stream, "project", rows, options)

    def reconstruct(self, stream: str, scores: Any, **options: Any) -> np.ndarray:
        return self._numbers(stream, "reconstruct", scores, options)

    def denoise(self, stream: str, rows: Any, **options: Any) -> np.ndarray:
        return self._numbers(stream, "denoise", rows, options)

    def diagnose(self, stream: str, rows: Any, **options: Any) -> Diagnosis:
        """As `Model.diagnose`, with a value for each row."""
        replies = [reply.json() for reply in self._apply(stream, "diagnose", rows, options, "json")]
        first = replies[0]

        def joined(name: str, blank: Any) -> Any:
            if first.get(name) is None:
                return None
            return np.array([blank if v is None else v for reply in replies for v in reply[name]])

        dropped = [np.nan] * len(first.get("columns", ()))
        return Diagnosis(
            joined("t2", np.nan),
            joined("spe", np.nan),
            first["t2_limit"],
            first["spe_limit"],
            joined("outlier", False),
            joined("t2_contributions", dropped),
            joined("spe_contributions", dropped),
            tuple(first["notes"]),
        )

    def drift(self, stream: str, **options: Any) -> list[schemas.PartDrift]:
        return self._all(schemas.PartDrift, stream_path(stream, "drift"), options)

    def compare(self, stream: str, model: Reference, other: Reference) -> schemas.Comparison:
        return self._ask(
            schemas.Comparison, "GET", stream_path(stream, "models", model, "compare", other)
        )

    def tag(self, stream: str, tag: str, model: Reference) -> schemas.Tag:
        return self._ask(
            schemas.Tag, "PUT", stream_path(stream, "tags", tag), _json({"model": model})
        )

    def configure(self, stream: str, **settings: Any) -> schemas.Stream:
        """Replace all of the stream's settings, creating it if need be."""
        return self._ask(schemas.Stream, "PUT", stream_path(stream), _json(settings))

    def describe(self, stream: str) -> schemas.Stream:
        return self._ask(schemas.Stream, "GET", stream_path(stream))

    def streams(self) -> list[schemas.StreamSummary]:
        return self._all(schemas.StreamSummary, "/v1/streams")

    def parts(self, stream: str, **options: Any) -> list[schemas.Part]:
        return self._all(schemas.Part, stream_path(stream, "parts"), options)

    def models(self, stream: str) -> list[schemas.Model]:
        return self._all(schemas.Model, stream_path(stream, "models"))

    def delete_stream(self, stream: str) -> None:
        self._connection.request("DELETE", stream_path(stream))

    def delete_part(self, stream: str, part: str) -> None:
        self._connection.request("DELETE", stream_path(stream, "parts", part))

    def delete_tag(self, stream: str, tag: str) -> None:
        self._connection.request("DELETE", stream_path(stream, "tags", tag))

    def delete_model(self, stream: str, version: int) -> None:
        """By version only: were "latest" deleted twice by a retry, two models would go."""
        self._connection.request("DELETE", stream_path(stream, "models", int(version)))

    def start_import(
        self, stream: str, source: str | os.PathLike[str], *, key: str | None = None, **options: Any
    ) -> schemas.Job:
        body = _json({"source": source, **options})
        return self._post(schemas.Job, stream_path(stream, "imports"), body, key)

    def start_projection(
        self,
        stream: str,
        source: str | os.PathLike[str],
        target: str | os.PathLike[str],
        *,
        key: str | None = None,
        **options: Any,
    ) -> schemas.Job:
        body = _json({"source": source, "target": target, **options})
        return self._post(schemas.Job, stream_path(stream, "projections"), body, key)

    def job(self, job_id: int, wait: float = 0) -> schemas.Job:
        return self._ask(schemas.Job, "GET", f"/v1/jobs/{int(job_id)}", query={"wait": wait})

    def wait(self, job: schemas.Job) -> schemas.Job:
        """The job, once it is done. Raises if it fails or is cancelled."""
        while job.state in ("queued", "running"):
            job = self.job(job.id, wait=30)
        if job.state != "done":
            code, detail = (job.error.code, job.error.detail) if job.error else (job.state, "")
            error = ServiceError(code, detail or f"job {job.id} is {job.state}")
            error.status = job.error.status if job.error else None
            raise error
        return job

    def cancel(self, job_id: int) -> schemas.Job:
        return self._ask(schemas.Job, "DELETE", f"/v1/jobs/{int(job_id)}")

    def _ask(
        self,
        kind: type[Reply],
        method: str,
        path: str,
        body: bytes | None = None,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        response = self._connection.request(method, path, query, body, headers)
        return kind.model_validate_json(response.content, extra="ignore")  # a later release adds

    def _post(
        self,
        kind: type[Reply],
        path: str,
        body: bytes,
        key: str | None,
        query: Mapping[str, Any] | None = None,
    ) -> Reply:
        return self._ask(
            kind, "POST", path, body, query, {"Idempotency-Key": key or secrets.token_hex(16)}
        )

    def _all(
        self, kind: type[Reply], path: str, query: Mapping[str, Any] | None = None
    ) -> list[Reply]:
        page = self._connection.request("GET", path, query).json()
        items = page["items"]
        while page["next"]:
            page = self._connection.request("GET", page["next"]).json()
            items += page["items"]
        return [kind.model_validate(item, extra="ignore") for item in items]

    def _apply(
        self, stream: str, action: str, rows: Any, options: dict[str, Any], reply_format: str
    ) -> Iterator[httpx.Response]:
        query = options | {"format": reply_format, "labels": ()}

        def send(batch: RequestBatch) -> httpx.Response:
            response = post_rows(self._connection, stream_path(stream, action), batch, query, {})
            query["model"] = response.headers["eigenstream-model"]  # one model for all the rows
            return response

        return each_reply(_batches(rows, options), send)

    def _numbers(self, stream: str, action: str, rows: Any, options: dict[str, Any]) -> np.ndarray:
        replies = self._apply(stream, action, rows, options, "npy")
        values: np.ndarray = np.concatenate([np.load(io.BytesIO(r.content)) for r in replies])
        return values[0] if is_one_row(rows) else values


def _batches(rows: Any, options: Mapping[str, Any]) -> Iterator[RequestBatch]:
    table = as_table(rows, options.get("variable"))
    if not table.values.shape[0]:
        return iter([RequestBatch(0, np.empty(table.values.shape), None, {})])
    return batches_of(table, 0, options.get("part_by"), options.get("variable"))


def _json(options: Mapping[str, Any]) -> bytes:
    return msgspec.json.encode(
        options, enc_hook=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)
    )
