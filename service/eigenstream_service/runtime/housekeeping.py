"""What each web worker does in the background: compact, expire, refit and start jobs."""

import logging
import threading
import time
from collections.abc import Callable

from eigenstream.data.times import seconds_in
from eigenstream_service.models.refits import refit_due
from eigenstream_service.runtime.offloading import Offload
from eigenstream_service.runtime.subprocesses import Child
from eigenstream_service.settings import Settings
from eigenstream_service.store import jobs, parts, receipts
from eigenstream_service.store.database import Database
from eigenstream_service.streams.compaction import compact_due
from eigenstream_service.streams.ingest import Ingest
from eigenstream_service.streams.retention import expire_all_parts

_TICK_SECONDS = 0.1
_EXPIRY_SECONDS = 1.0
_REFIT_SECONDS = 0.25
_PARTING_SECONDS = 2.0
_EXPIRY_BATCH = 2000
_JOB_SECONDS = 7 * 86_400
_AFTER_FAILURE_SECONDS = 1.0

_log = logging.getLogger(__name__)


class Housekeeping:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        ingest: Ingest,
        offload: Offload,
        stopping: threading.Event,
    ) -> None:
        self._settings = settings
        self._database = database
        self._ingest = ingest
        self._offload = offload
        self._runner: Child | None = None
        self._stopping = stopping
        chores = (
            (self._watch, _TICK_SECONDS),
            (self._compact, _TICK_SECONDS),
            (self._expire, _EXPIRY_SECONDS),
            (self._refit, _REFIT_SECONDS),
        )
        self._threads = [
            threading.Thread(target=self._repeat, args=chore, daemon=True) for chore in chores
        ]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._threads[0].join()  # the one that starts runners
        if self._runner is not None:
            self._runner.close()
        for thread in self._threads:
            thread.join(_PARTING_SECONDS)  # a refit that takes longer is made again later

    def _repeat(self, chore: Callable[[], bool], pause: float) -> None:
        """A chore says whether it has more to do at once."""
        wait = 0.0
        while not self._stopping.wait(wait):
            try:
                start = time.thread_time()
                has_more = chore()
                # With thousands of streams, even looking for work must stay a small share.
                rest = min(max(pause, 10 * (time.thread_time() - start)), 10 * pause)
                wait = 0.0 if has_more else rest
            except Exception:
                _log.exception("housekeeping failed; it will be tried again")
                wait = _AFTER_FAILURE_SECONDS

    def _watch(self) -> bool:
        with self._database.read() as connection:
            self._ingest.backlog = sum(part.work for part in parts.backlog(connection))
            waiting = jobs.claimable(connection)
        if self._runner is not None:
            try:
                while self._runner.pipe.poll():
                    self._ingest.count_rows(self._runner.pipe.recv())
            except (EOFError, OSError):  # it has ended
                self._runner.close()
                self._runner = None
        if waiting and self._runner is None:
            self._runner = Child(f"{__package__}.job_process", self._settings)
        return False

    def _compact(self) -> bool:
        more = compact_due(self._database, self._offload.run)
        self._database.tidy(more)
        return more

    def _refit(self) -> bool:
        refit_due(self._database, self._offload.run, self._stopping.is_set)
        return False

    def _expire(self) -> bool:
        expire_all_parts(self._database)
        now = time.time()
        with self._database.write() as connection:
            jobs.expire(connection, now - _JOB_SECONDS)
            oldest = now - seconds_in(self._settings.key_lifetime)
            expired = receipts.expire(connection, oldest, _EXPIRY_BATCH)
        return expired == _EXPIRY_BATCH
