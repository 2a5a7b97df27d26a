"""Bulk projections: a source on the service's side becomes a file of scores."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

from msgspec import Meta
from sqlalchemy import Connection

from eigenstream.compute.applying import project_source
from eigenstream.io.writers.targets import check_target, provenance, save_scores
from eigenstream.options import BulkProjectOptions, parse_options
from eigenstream_service.jobs import queue
from eigenstream_service.jobs.leases import Lease
from eigenstream_service.jobs.roots import check_links, resolve_source, resolve_target
from eigenstream_service.models.lookup import find_model
from eigenstream_service.schemas import ProjectionResult
from eigenstream_service.settings import Settings
from eigenstream_service.store import models
from eigenstream_service.store.database import Database
from eigenstream_service.store.streams import Stream
from eigenstream_service.streams.idempotency import Reply, Retry
from eigenstream_service.streams.payloads import unpack


class ProjectionOptions(BulkProjectOptions, frozen=True, kw_only=True):
    """What to project, and where to."""

    source: Annotated[
        str, Meta(max_length=4096, description="A path, glob or s3:// URL under an allowed root.")
    ]
    target: Annotated[
        str,
        Meta(
            max_length=4096,
            description="A new .zarr, .parquet, .csv or .npy under an allowed root.",
        ),
    ]
    model: Annotated[
        str | int | None,
        Meta(description="A version, a tag or latest. Default: the tag default, or else latest."),
    ] = None


def submit(
    database: Database, settings: Settings, name: str, given: Mapping[str, Any], retry: Retry | None
) -> Reply:
    def make_request(connection: Connection, stream: Stream) -> dict[str, Any]:
        source = resolve_source(given["source"], settings.allow_source)
        check_target(target := resolve_target(given["target"], settings.allow_target))
        # A name means the model of this moment, however long the job waits.
        reference = None if given.get("model") is None else str(given["model"])
        version = find_model(connection, name, reference).version
        return {**given, "source": source, "target": str(target), "model": version}

    return queue.submit(database, settings, "projection", name, retry, make_request)


def run(database: Database, settings: Settings, lease: Lease) -> None:
    options = parse_options(ProjectionOptions, json.loads(lease.job.request))
    # The roots, or the links, may have changed while the job waited.
    source = resolve_source(options.source, settings.allow_source)
    check_links(source, settings.allow_source)
    target = resolve_target(options.target, settings.allow_target)
    with database.read() as connection:
        name = lease.stream(connection).name
        key = find_model(connection, name, str(options.model))
        model = unpack(models.payload(connection, key.id) or b"")

    @contextmanager
    def publishing(rows: int) -> Iterator[None]:
        """The target appears only if the job can still be marked done."""
        result = ProjectionResult(model=key.version, target=str(target), rows=rows)
        with database.write(name) as connection:
            lease.finish(connection, result.model_dump_json())
            yield

    batches = project_source(model, source, options, lease.report)
    save_scores(batches, target, provenance(model, stream=name, version=key.version), publishing)
