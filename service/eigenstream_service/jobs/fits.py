"""Fits that run as jobs."""

import json
from typing import Any

import msgspec

from eigenstream.options import parse_options
from eigenstream_service.jobs import queue
from eigenstream_service.jobs.leases import Lease
from eigenstream_service.models.fitting import fit, lock_name
from eigenstream_service.options import StreamFitOptions
from eigenstream_service.settings import Settings
from eigenstream_service.store.database import Database
from eigenstream_service.streams.idempotency import Reply, Retry


def submit(
    database: Database,
    settings: Settings,
    name: str,
    options: StreamFitOptions,
    retry: Retry | None,
) -> Reply:
    request: dict[str, Any] = msgspec.to_builtins(options)
    return queue.submit(database, settings, "fit", name, retry, lambda *_: request)


def run(database: Database, settings: Settings, lease: Lease) -> None:
    options = parse_options(StreamFitOptions, json.loads(lease.job.request))
    with database.read() as connection:
        stream = lease.stream(connection)
    with database.exclusive(lock_name(stream.id)):
        draft = fit(database, stream, options)
        with database.write(stream.name) as connection:
            lease.finish(connection, draft.store(connection, stream))
