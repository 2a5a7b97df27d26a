"""The HTTP API from Python, with retries that never count a chunk twice."""

from __future__ import annotations

import io
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self, TypeVar
from urllib.parse import quote

import httpx
import msgspec
import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from eigenstream import Model
from eigenstream.api.model import Rowset
from eigenstream.data.frames import as_table, is_one_row
from eigenstream.data.reading import insisted_on, without_input_options
from eigenstream.data.schema import by_name, numbered
from eigenstream.data.tables import MAX_FIELDS, Table
from eigenstream.io import zipped
from eigenstream.io.sources.opener import Opener, is_rows
from eigenstream.model.diagnostics import Diagnosis
from eigenstream.model.records import model_from
from eigenstream.moments.moments import Moments, moments_from
from eigenstream.options import ApplyOptions
from eigenstream.options.parsing import only, option_fields, parse_options, takes_options
from eigenstream.options.plain_values import plain_value
from eigenstream_service import schemas
from eigenstream_service.client.batches import RequestBatch, batches_of
from eigenstream_service.client.connection import Connection, ServiceError
from eigenstream_service.client.opening import has_variables, tables_of
from eigenstream_service.client.sending import each_reply, key_of, post_rows
from eigenstream_service.options import DEFAULT_TAG, LATEST, StreamSettings

DEFAULT_URL = "http://localhost:8000"

#: ISO 8601, Unix seconds or a datetime.
Time = str | float | datetime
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
    """A running service. Most methods take a stream's name first. A refusal is a `ServiceError`.

    An option that is None is not sent, so the stream's setting or the service's default holds.
    A change is made once however often it is retried; give `key`, and the whole call is too.

    Parameters
    ----------
    url, token : str
        The token defaults to EIGENSTREAM_TOKEN, or else the ingest or the read token's variable.
    retry_for, timeout : float
        Seconds to repeat a request that gets no answer, or a busy one; and to wait for one reply.

    Examples
    --------
    >>> with Client("localhost:8000") as client:  # doctest: +SKIP
    ...     client.add("demo", [[1, 1], [1, 2], [4, 4], [5, 4]], key="batch-1")
    ...     client.fit("demo", n_components=1)
    ...     scores = client.project("demo", [5, 4])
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
        """Close the connections, as leaving a `with` block does."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @takes_options
    def add(
        self,
        stream: str,
        rows: Rowset,
        *,
        key: str | None = None,
        columns: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
        missing: Literal["error", "drop"] | None = None,
        missing_values: Sequence[str | float] | None = None,
        required: Sequence[str] | None = None,
        weights: str | None = None,
        counts: str | None = None,
        variable: str | Sequence[str] | None = None,
        feature_dims: Sequence[str | int] | None = None,
        transpose: bool | None = None,
        part: str | None = None,
        part_by: str | None = None,
        time: Time | None = None,
        time_column: str | None = None,
    ) -> schemas.ChunkReply:
        """Add rows as chunks of about 4 MB, in order. If one is refused, those before it stay.

        Parameters
        ----------
        rows : array of shape (n, d), frame, list of rows or records, or iterable of these
            For a file, use `eigenstream push` or `start_import`.
        columns, exclude, missing, missing_values, required, weights, counts
        variable, feature_dims, transpose
            As in `eigenstream.accumulate`. `weights` and `counts` name columns.
        part, part_by, time, time_column
            One of: the rows' part; the column that names it; their time; the column of times.
        """
        options = _given(locals())
        path, key = stream_path(stream, "chunks"), key or secrets.token_hex(16)
        total = schemas.ChunkReply(stream=stream, accepted=0, dropped=0, labels=[])

        query = without_input_options(options)
        reading = _reading(options, self._settings(stream) if has_variables(rows) else {})

        def batches() -> Iterator[RequestBatch]:
            for first, table in tables_of(rows, reading):
                for name in ("columns", "exclude"):  # a query holds only names
                    if name in query and not isinstance(query[name], str):
                        fields = table.names or numbered("x", table.values.shape[1])
                        query[name] = by_name(plain_value(name, query[name]), fields)
                yield from _batches(table, first, vars(reading.options) | query)

        def send(batch: RequestBatch) -> httpx.Response:
            return post_rows(self._connection, path, batch, query, key_of(key, batch.first))

        try:
            for response in each_reply(batches(), send):
                reply = schemas.ChunkReply.model_validate_json(response.content, extra="ignore")
                total.accepted += reply.accepted
                total.dropped += reply.dropped
                total.labels = reply.labels
        except ServiceError as error:
            error.accepted = total.accepted
            raise
        return total

    @takes_options
    def inspect(
        self,
        path: str | os.PathLike[str],
        *,
        columns: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
        missing: Literal["error", "drop"] | None = None,
        missing_values: Sequence[str | float] | None = None,
        required: Sequence[str] | None = None,
        weights: str | None = None,
        counts: str | None = None,
        variable: str | Sequence[str] | None = None,
        feature_dims: Sequence[str | int] | None = None,
        transpose: bool | None = None,
        sheet: str | None = None,
        separator: str | None = None,
        decimal: Literal["point", "comma"] | None = None,
        header: bool | None = None,
        skip_rows: int | None = None,
        header_rows: int | None = None,
        max_rows: int | None = None,
    ) -> schemas.Inspection:
        """Send a file to see how the service would read it, as `eigenstream.inspect` shows."""
        options = _given(locals())
        body = Path(options.pop("path")).read_bytes()
        return self._ask(schemas.Inspection, "POST", "/v1/inspect", body, options)

    @takes_options
    def add_moments(
        self,
        stream: str,
        moments: Moments,
        *,
        key: str | None = None,
        part: str | None = None,
        time: Time | None = None,
    ) -> schemas.ChunkReply:
        """Merge in Moments from here, as if their rows were added to `part` or at `time`."""
        options, path = _given(locals()), stream_path(stream, "moments")
        return self._post(schemas.ChunkReply, path, zipped.to_zip(moments), key, options)

    @takes_options
    def moments(
        self,
        stream: str,
        *,
        parts: Sequence[str] | None = None,
        exclude_parts: Sequence[str] | None = None,
        since: Time | None = None,
        until: Time | None = None,
        last: str | None = None,
        half_life: str | None = None,
    ) -> Moments:
        """Download the merged Moments of a stream's parts. The options are those of `fit`."""
        response = self._connection.request("GET", stream_path(stream, "moments"), _given(locals()))
        return moments_from(zipped.from_zip(response.content))

    @takes_options
    def fit(
        self,
        stream: str,
        *,
        key: str | None = None,
        n_components: int | None = None,
        variance: float | None = None,
        standardize: bool | None = None,
        center: bool | None = None,
        whiten: bool | None = None,
        column_weights: ArrayLike | Mapping[str, float] | Literal["coslat"] | None = None,
        columns: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
        parts: Sequence[str] | None = None,
        exclude_parts: Sequence[str] | None = None,
        since: Time | None = None,
        until: Time | None = None,
        last: str | None = None,
        half_life: str | None = None,
    ) -> schemas.Model:
        """Decompose a stream's rows into its next model, and give that model's summary.

        Parameters
        ----------
        n_components, variance, standardize, center, whiten, column_weights, columns, exclude
            As in `eigenstream.decompose`.
        parts, exclude_parts, since, until
            The parts that count: by name, and by when they start.
        last, half_life : str
            Such as "24h": only parts that near the newest; and the age at which one weighs half.
        """
        return self._post(schemas.Model, stream_path(stream, "models"), _json(locals()), key)

    def publish(self, stream: str, model: Model, *, key: str | None = None) -> schemas.Model:
        """Make a model that was fitted here the stream's next version."""
        return self._post(schemas.Model, stream_path(stream, "models"), zipped.to_zip(model), key)

    def model(self, stream: str, model: int | str = "latest") -> Model:
        """Download the model of a version or a tag, to apply it here."""
        path = stream_path(stream, "models", model)
        response = self._connection.request("GET", path, {"format": "zarr"})
        return Model(**vars(model_from(zipped.from_zip(response.content))))

    @takes_options
    def project(
        self,
        stream: str,
        rows: Rowset,
        *,
        model: int | str | None = None,
        n_components: int | None = None,
        missing: Literal["error", "drop", "estimate"] | None = None,
        missing_values: Sequence[str | float] | None = None,
        dtype: Literal["float64", "float32"] | None = None,
        variable: str | Sequence[str] | None = None,
        feature_dims: Sequence[str | int] | None = None,
        transpose: bool | None = None,
        normalize: bool | None = None,
    ) -> np.ndarray:
        """Turn rows of shape (n, d) into scores of shape (n, k). One row gives (k,).

        Parameters
        ----------
        model : int or str
            A version, a tag or "latest". By default the tag "default", or else the latest.
        rows, n_components, missing, missing_values, dtype, variable, feature_dims, transpose
        normalize
            As in `Model.project`, for any source but a path.
        """
        return self._numbers(stream, "project", rows, _given(locals()))

    @takes_options
    def reconstruct(
        self,
        stream: str,
        scores: Rowset,
        *,
        model: int | str | None = None,
        n_components: int | None = None,
        missing: Literal["error", "drop", "estimate"] | None = None,
        missing_values: Sequence[str | float] | None = None,
        dtype: Literal["float64", "float32"] | None = None,
        variable: str | Sequence[str] | None = None,
        feature_dims: Sequence[str | int] | None = None,
        transpose: bool | None = None,
    ) -> np.ndarray:
        """Turn scores of shape (n, k) into rows of shape (n, d). Options are as in `project`."""
        return self._numbers(stream, "reconstruct", scores, _given(locals()))

    @takes_options
    def denoise(
        self,
        stream: str,
        rows: Rowset,
        *,
        model: int | str | None = None,
        n_components: int | None = None,
        missing: Literal["error", "drop", "estimate"] | None = None,
        missing_values: Sequence[str | float] | None = None,
        dtype: Literal["float64", "float32"] | None = None,
        variable: str | Sequence[str] | None = None,
        feature_dims: Sequence[str | int] | None = None,
        transpose: bool | None = None,
    ) -> np.ndarray:
        """Keep what the components explain of rows of shape (n, d). Options are as in `project`."""
        return self._numbers(stream, "denoise", rows, _given(locals()))

    @takes_options
    def diagnose(
        self,
        stream: str,
        rows: Rowset,
        *,
        model: int | str | None = None,
        n_components: int | None = None,
        missing: Literal["error", "drop", "estimate"] | None = None,
        missing_values: Sequence[str | float] | None = None,
        dtype: Literal["float64", "float32"] | None = None,
        variable: str | Sequence[str] | None = None,
        feature_dims: Sequence[str | int] | None = None,
        transpose: bool | None = None,
        alpha: float | None = None,
        contributions: bool | None = None,
    ) -> Diagnosis:
        """Give T² and SPE, of shape (n,). Options are as in `project` and `Model.diagnose`."""
        responses = self._apply(stream, "diagnose", rows, _given(locals()), "json")
        replies = [response.json() for response in responses]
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

    @takes_options
    def drift(
        self,
        stream: str,
        *,
        model: int | str | None = None,
        n_components: int | None = None,
        parts: Sequence[str] | None = None,
        exclude_parts: Sequence[str] | None = None,
        since: Time | None = None,
        until: Time | None = None,
        last: str | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> list[schemas.PartDrift]:
        """Give each part's mean T² and SPE under a model. See `project` and `parts`."""
        return self._all(schemas.PartDrift, stream_path(stream, "drift"), _given(locals()))

    def compare(self, stream: str, model: int | str, other: int | str) -> schemas.Comparison:
        """Say what changes from one version or tag to another."""
        path = stream_path(stream, "models", model, "compare", other)
        return self._ask(schemas.Comparison, "GET", path)

    def tag(self, stream: str, tag: str, model: int | str) -> schemas.Tag:
        """Point a tag at a model. Requests that name no model use the tag "default"."""
        path = stream_path(stream, "tags", tag)
        return self._ask(schemas.Tag, "PUT", path, _json({"model": model}))

    @takes_options
    def configure(
        self,
        stream: str,
        *,
        period: str | None = None,
        retain: str | None = None,
        keep_models: int | None = None,
        refit: Mapping[str, Any] | None = None,
        columns: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
        missing: Literal["error", "drop", "mean"] | None = None,
        missing_values: Sequence[str | float] | None = None,
        required: Sequence[str] | None = None,
        weights: str | None = None,
        counts: str | None = None,
        variable: str | Sequence[str] | None = None,
        feature_dims: Sequence[str | int] | None = None,
        transpose: bool | None = None,
        absent_chunks: Literal["error", "fill", "skip"] | None = None,
        sheet: str | None = None,
        separator: str | None = None,
        decimal: Literal["point", "comma"] | None = None,
        header: bool | None = None,
        skip_rows: int | None = None,
        header_rows: int | None = None,
        max_rows: int | None = None,
        part: str | None = None,
        part_by: str | None = None,
        time: Time | None = None,
        time_column: str | None = None,
    ) -> schemas.Stream:
        """Replace all of a stream's settings, creating it if need be.

        Parameters
        ----------
        period, retain : str
            Such as "1h": how long a timed part is, and how long it is kept after it ends.
        keep_models : int
            How many of the newest models to keep, besides tagged ones.
        refit : dict
            A schedule of fits, such as {"every": "1h", "options": {}, "tag": "candidate"}.
        columns, exclude, missing, missing_values, required, weights, counts, variable
        feature_dims, transpose, absent_chunks, part, part_by, time, time_column
        sheet, separator, decimal, header, skip_rows, header_rows, max_rows
            The defaults of `add` and `start_import`.
        """
        return self._ask(schemas.Stream, "PUT", stream_path(stream), _json(locals()))

    def describe(self, stream: str) -> schemas.Stream:
        """Give a stream's columns, rows, mean, settings and tags."""
        return self._ask(schemas.Stream, "GET", stream_path(stream))

    def streams(self) -> list[schemas.StreamSummary]:
        """List every stream, by name."""
        return self._all(schemas.StreamSummary, "/v1/streams")

    @takes_options
    def parts(
        self,
        stream: str,
        *,
        parts: Sequence[str] | None = None,
        exclude_parts: Sequence[str] | None = None,
        since: Time | None = None,
        until: Time | None = None,
        last: str | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> list[schemas.Part]:
        """List the parts that `fit` would choose, from the name `after`, `limit` to a request."""
        return self._all(schemas.Part, stream_path(stream, "parts"), _given(locals()))

    def models(self, stream: str) -> list[schemas.Model]:
        """List the summaries of a stream's models, oldest first."""
        return self._all(schemas.Model, stream_path(stream, "models"))

    def delete_stream(self, stream: str) -> None:
        """Delete a stream with its rows and models, and cancel its jobs."""
        self._connection.request("DELETE", stream_path(stream))

    def delete_part(self, stream: str, part: str) -> None:
        """Delete a part's rows. Models that were fitted on them stay."""
        self._connection.request("DELETE", stream_path(stream, "parts", part))

    def delete_tag(self, stream: str, tag: str) -> None:
        """Delete a tag. Its model stays."""
        self._connection.request("DELETE", stream_path(stream, "tags", tag))

    def delete_model(self, stream: str, version: int) -> None:
        """Delete a model by its version. A retried delete of "latest" would take two."""
        self._connection.request("DELETE", stream_path(stream, "models", int(version)))

    @takes_options
    def start_import(
        self,
        stream: str,
        source: str | os.PathLike[str],
        *,
        key: str | None = None,
        mode: Literal["replace", "append"] | None = None,
        columns: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
        missing: Literal["error", "drop", "mean"] | None = None,
        missing_values: Sequence[str | float] | None = None,
        required: Sequence[str] | None = None,
        weights: str | None = None,
        counts: str | None = None,
        variable: str | Sequence[str] | None = None,
        feature_dims: Sequence[str | int] | None = None,
        transpose: bool | None = None,
        absent_chunks: Literal["error", "fill", "skip"] | None = None,
        sheet: str | None = None,
        separator: str | None = None,
        decimal: Literal["point", "comma"] | None = None,
        header: bool | None = None,
        skip_rows: int | None = None,
        header_rows: int | None = None,
        max_rows: int | None = None,
        part: str | None = None,
        part_by: str | None = None,
        time: Time | None = None,
        time_column: str | None = None,
    ) -> schemas.Job:
        """Start a job in which the service reads a path, glob or URL into a stream. See `wait`.

        Parameters
        ----------
        mode : {"replace", "append"}
            Replace the rows that this source gave before, or add only what it has gained.
        columns, exclude, missing, missing_values, required, weights, counts, variable
        feature_dims, transpose, absent_chunks, part, part_by, time, time_column
        sheet, separator, decimal, header, skip_rows, header_rows, max_rows
            As in `eigenstream.accumulate` and `add`.
        """
        return self._post(schemas.Job, stream_path(stream, "imports"), _json(locals()), key)

    @takes_options
    def start_projection(
        self,
        stream: str,
        source: str | os.PathLike[str],
        target: str | os.PathLike[str],
        *,
        key: str | None = None,
        operation: Literal["project", "reconstruct", "denoise", "diagnose"] | None = None,
        labels: Sequence[str] | None = None,
        model: int | str | None = None,
        n_components: int | None = None,
        missing: Literal["error", "drop", "estimate"] | None = None,
        missing_values: Sequence[str | float] | None = None,
        dtype: Literal["float64", "float32"] | None = None,
        variable: str | Sequence[str] | None = None,
        normalize: bool | None = None,
        vector_column: str | None = None,
        alpha: float | None = None,
        contributions: bool | None = None,
        feature_dims: Sequence[str | int] | None = None,
        transpose: bool | None = None,
        absent_chunks: Literal["error", "fill"] | None = None,
        sheet: str | None = None,
        separator: str | None = None,
        decimal: Literal["point", "comma"] | None = None,
        header: bool | None = None,
        skip_rows: int | None = None,
        header_rows: int | None = None,
        max_rows: int | None = None,
    ) -> schemas.Job:
        """Start a job that applies a model to a source, and writes a new file. See `wait`.

        Parameters
        ----------
        source, target : path
            On the service's side. The target ends in .zarr, .nc, .parquet, .csv or .npy.
        operation : {"project", "reconstruct", "denoise", "diagnose"}
            What to do to the rows. The default is "project".
        labels : sequence of str
            The labels to copy to the target. By default, all.
        vector_column : str
            Write the scores as one column of this name, in Parquet or CSV.
        model : int or str
            As in `project`.
        n_components, missing, missing_values, dtype, variable, normalize, alpha, contributions
        feature_dims, transpose, absent_chunks
        sheet, separator, decimal, header, skip_rows, header_rows, max_rows
            As in the `Model` method of that name.
        """
        return self._post(schemas.Job, stream_path(stream, "projections"), _json(locals()), key)

    def job(self, job_id: int, wait: float = 0) -> schemas.Job:
        """Give a job's state, after waiting up to `wait` seconds for it to end."""
        return self._ask(schemas.Job, "GET", f"/v1/jobs/{int(job_id)}", query={"wait": wait})

    def wait(self, job: schemas.Job) -> schemas.Job:
        """Give the job once it is done. It is a `ServiceError` if it fails or is cancelled."""
        while job.state in ("queued", "running"):
            job = self.job(job.id, wait=30)
        if job.state != "done":
            code, detail = (job.error.code, job.error.detail) if job.error else (job.state, "")
            error = ServiceError(code, detail or f"job {job.id} is {job.state}")
            error.status = job.error.status if job.error else None
            raise error
        return job

    def cancel(self, job_id: int) -> schemas.Job:
        """Cancel a job that has not ended. It leaves nothing behind."""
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
        return kind.model_validate_json(response.content, extra="ignore")  # a newer service may add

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
            # Only its query is taken: its path repeats any prefix that the URL has already.
            page = self._connection.request(
                "GET", f"{path}?{page['next'].partition('?')[2]}"
            ).json()
            items += page["items"]
        return [kind.model_validate(item, extra="ignore") for item in items]

    def _apply(
        self, stream: str, action: str, rows: Any, options: dict[str, Any], reply_format: str
    ) -> Iterator[httpx.Response]:
        query = without_input_options(options) | {"format": reply_format, "labels": ()}
        opener, model = _reading(options, {}), None
        if action != "reconstruct" and has_variables(rows):
            query["model"] = version = self._version(stream, options.get("model"))
            model = self.model(stream, version)
            opener = replace(
                opener, options=only(ApplyOptions, opener.options), schema=model.schema
            )

        def batches() -> Iterator[RequestBatch]:
            is_empty = True
            for first, table in tables_of(rows, opener):
                is_empty = False
                yield from _batches(table, first, {})
            yield from _batches(as_table([]), 0, {}) if is_empty else ()

        def send(batch: RequestBatch) -> httpx.Response:
            response = post_rows(self._connection, stream_path(stream, action), batch, query, {})
            query["model"] = response.headers["eigenstream-model"]  # one model for all the rows
            return response

        return each_reply(batches(), send)

    def _settings(self, stream: str) -> dict[str, Any]:
        try:
            return self.describe(stream).settings
        except ServiceError as error:
            if error.code not in ("stream_not_found", "token_not_allowed"):
                raise
            return {}

    def _version(self, stream: str, model: int | str | None) -> int:
        """That which a request would use, if it names this model or none."""
        if model is None:
            model = DEFAULT_TAG if DEFAULT_TAG in self.describe(stream).tags else LATEST
        return self._ask(schemas.Model, "GET", stream_path(stream, "models", model)).version

    def _numbers(self, stream: str, action: str, rows: Any, options: dict[str, Any]) -> np.ndarray:
        replies = self._apply(stream, action, rows, options, "npy")
        values: np.ndarray = np.concatenate([np.load(io.BytesIO(r.content)) for r in replies])
        return values[0] if is_rows(rows) and is_one_row(rows) and len(values) == 1 else values


def _given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The options among a method's `locals()`."""
    others = ("self", "stream", "rows", "scores", "moments", "key")
    return {n: value for n, value in arguments.items() if value is not None and n not in others}


def _reading(options: Mapping[str, Any], settings: Mapping[str, Any]) -> Opener:
    """The caller's options over a stream's settings, as far as they bear on what is sent."""
    known = {name: v for name, v in settings.items() if name in option_fields(StreamSettings)}
    own = {name: options[name] for name in options.keys() - without_input_options(options)}
    return Opener(
        parse_options(StreamSettings, known | own), None, MAX_FIELDS, None, insisted_on(own)
    )


def _batches(table: Table, first: int, options: Mapping[str, Any]) -> Iterator[RequestBatch]:
    if not table.values.shape[0]:
        return iter([RequestBatch(first, np.empty(table.values.shape), None, {})] * (not first))
    return batches_of(table, first, options)


def _json(arguments: Mapping[str, Any]) -> bytes:
    options = {name: plain_value(name, value) for name, value in _given(arguments).items()}
    return msgspec.json.encode(
        options, enc_hook=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)
    )
