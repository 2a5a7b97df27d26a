"""Bulk jobs: a model's operation on a source on the service's side, written to a file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection

from eigenstream.compute.applying import apply_to_source
from eigenstream.io.writers.targets import check_target, provenance, save_results
from eigenstream.model.operations import OPERATIONS
from eigenstream.model.records import record_of
from eigenstream.options.parsing import only, parse_options
from eigenstream_service.jobs.leases import Lease
from eigenstream_service.jobs.roots import checked_source, resolve_source, resolve_target
from eigenstream_service.models.lookup import find_model
from eigenstream_service.options import BulkJob, ProjectionOptions
from eigenstream_service.schemas import ProjectionResult
from eigenstream_service.settings import Settings
from eigenstream_service.store import models
from eigenstream_service.store.database import Database
from eigenstream_service.store.streams import Stream
from eigenstream_service.streams.payloads import unpack


def request_for(
    options: BulkJob, settings: Settings, connection: Connection, stream: Stream
) -> dict[str, Any]:
    source = resolve_source(options.source, settings.allow_source)
    check_target(target := resolve_target(options.target, settings.allow_target), options)
    # A name means the model of this moment, however long the job waits.
    reference = None if options.model is None else str(options.model)
    version = find_model(connection, stream.name, reference).version
    return vars(options) | {"source": source, "target": str(target), "model": version}


def run(database: Database, settings: Settings, lease: Lease) -> None:
    options = parse_options(ProjectionOptions, json.loads(lease.job.request))
    source = checked_source(options.source, settings.allow_source)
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

    operation = OPERATIONS[options.operation]
    applying = only(operation.bulk_options, options)
    batches = apply_to_source(operation, model, source, applying, lease.report)
    described = provenance(record_of(model), stream=name, version=key.version)
    save_results(operation, applying, batches, target, described, publishing)
