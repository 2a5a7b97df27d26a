"""An import's progress, saved as it goes, so that another runner can resume it."""

import json
import time
from collections.abc import Callable
from typing import Any

from eigenstream.compute.walks import Parts
from eigenstream.io.sources.read_positions import ReadPositions
from eigenstream_service.jobs.leases import Lease, LeaseLost
from eigenstream_service.store import jobs
from eigenstream_service.store.database import Database
from eigenstream_service.streams.payloads import pack, unpack

_INTERVAL_SECONDS = 1.0
#: Between saves, a job works this many times as long as a save takes.
_COST_SHARE = 20


class Savepoints:
    def __init__(self, database: Database, lease: Lease, premises: list[Any]) -> None:
        """What was saved under other `premises` is of no use."""
        self._database = database
        self._lease = lease
        self._premises = premises
        self._due = 0.0

    def load(self) -> tuple[ReadPositions, Parts] | None:
        with self._database.read() as connection:
            state, payloads = jobs.savepoint(connection, self._lease.job.id)
        if state is None or (saved := json.loads(state))["premises"] != self._premises:
            return None
        return saved["extent"], {name: unpack(payload) for name, payload in payloads.items()}

    def offer(self, progress: Callable[[], tuple[ReadPositions, Parts]]) -> None:
        if (start := time.monotonic()) < self._due:
            return
        positions, parts = progress()
        state = json.dumps({"premises": self._premises, "extent": positions})
        payloads = {name: pack(moments) for name, moments in parts.items()}
        with self._database.write() as connection:
            # Progress resets the count of crashes, since the job is then not their cause.
            if not jobs.update_held(connection, self._lease.job, crashes=0):
                raise LeaseLost
            jobs.save(connection, self._lease.job.id, state, payloads)
        end = time.monotonic()
        self._due = end + max(_INTERVAL_SECONDS, _COST_SHARE * (end - start))
