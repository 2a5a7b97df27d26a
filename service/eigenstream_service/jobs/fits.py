"""Fits that run as jobs."""

import json
from typing import Any

from eigenstream.options.parsing import parse_options
from eigenstream_service.jobs.leases import Lease
from eigenstream_service.models.fitting import fit, lock_name
from eigenstream_service.options import StreamFitOptions
from eigenstream_service.settings import Settings
from eigenstream_service.store.database import Database


def request_for(options: StreamFitOptions, *_: object) -> dict[str, Any]:
    return vars(options)


def run(database: Database, settings: Settings, lease: Lease) -> None:
    options = parse_options(StreamFitOptions, json.loads(lease.job.request))
    with database.read() as connection:
        stream = lease.stream(connection)
    with database.exclusive(lock_name(stream.id)):
        draft = fit(database, stream, options)
        with database.write(stream.name) as connection:
            lease.finish(connection, draft.store(connection, stream))
