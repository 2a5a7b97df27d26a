"""Claiming jobs and running them, one at a time."""

import logging
import threading
import time
from collections.abc import Callable

from eigenstream.compute.clusters import connected
from eigenstream_service.jobs.leases import Lease, LeaseLost
from eigenstream_service.jobs.queue import KINDS
from eigenstream_service.problems import problem, problem_of
from eigenstream_service.schemas import Problem
from eigenstream_service.settings import Settings
from eigenstream_service.store import jobs, open_database
from eigenstream_service.store.faults import is_disk_full, is_unavailable

_IDLE_SECONDS = 60.0
_POLL_SECONDS = 0.05
_HEARTBEAT_SECONDS = 0.25
_RETRY_SECONDS = 0.5
_STOP_SECONDS = 15.0
_MOST_CRASHES = 5

_log = logging.getLogger(__name__)


class Runner:
    def __init__(self, settings: Settings, count_rows: Callable[[int], None]) -> None:
        """`count_rows` is told how many rows each import added."""
        self._count_rows = count_rows
        self._settings = settings
        self._database = open_database(settings.database_url, settings.data_dir)
        self._lease: Lease | None = None
        self._is_stopping = False
        self._working = threading.Lock()

    def run_until_idle(self) -> None:
        threading.Thread(target=self._heartbeat, daemon=True).start()
        last_work = time.monotonic()
        while time.monotonic() - last_work < _IDLE_SECONDS and not self._is_stopping:
            try:
                self._hand_back()  # a job is still held if the database failed during it
                if self._run_next():
                    last_work = time.monotonic()
                else:
                    time.sleep(_POLL_SECONDS)
            except Exception as error:
                if not (is_unavailable(error) or is_disk_full(error)):
                    raise
                _log.exception("the database cannot be used; jobs wait for it")
                time.sleep(_RETRY_SECONDS)

    def stop(self) -> None:
        """Hand any job back, and give a bulk job time to delete the file that it was writing."""
        self._is_stopping, lease = True, self._lease
        self._hand_back()
        if lease and lease.job.kind == "projection":
            lease.lost = True
            self._working.acquire(timeout=_STOP_SECONDS)

    def _hand_back(self) -> None:
        """Let another runner start on the job now, rather than when the lease lapses."""
        if lease := self._lease:
            with self._database.write() as connection:
                jobs.update_held(connection, lease.job, state="queued")
            self._lease = None

    def _run_next(self) -> bool:
        with self._database.read() as connection:
            if jobs.claimable(connection) is None:
                return False
        with self._database.write() as connection:
            if (job := jobs.claim(connection)) is None:
                return False
        self._lease = lease = Lease(job)
        with self._working:
            failure = self._attempt(lease)
        if failure is not None:
            with self._database.write() as connection:
                jobs.update_held(connection, job, state="failed", outcome=failure.model_dump_json())
        self._lease = None
        facts = {"job": job.id, "kind": job.kind, "code": failure and failure.code}
        _log.info("job ended", extra={"facts": facts})
        return True

    def _attempt(self, lease: Lease) -> Problem | None:
        if lease.job.crashes >= _MOST_CRASHES:
            detail = f"the job's process died {_MOST_CRASHES} times; it may lack memory"
            return problem(500, "job_crashed", detail)
        try:
            with connected(None if lease.job.kind == "fit" else self._settings.scheduler):
                if added := KINDS[lease.job.kind].run(self._database, self._settings, lease):
                    self._count_rows(added)
        except LeaseLost:
            pass
        except Exception as error:
            if is_unavailable(error):
                raise
            failure = problem_of(error)
            if failure.status == 500 and isinstance(error, OSError):
                return problem(400, "unreadable_source", f"a file cannot be used: {error}")
            if failure.status >= 500:
                _log.exception("job %d failed", lease.job.id)
            return failure
        return None

    def _heartbeat(self) -> None:
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            try:
                if lease := self._lease:
                    with self._database.write() as connection:
                        if not jobs.update_held(connection, lease.job, progress=lease.progress):
                            lease.lost = True
            except Exception:
                _log.exception("the lease was not renewed")
