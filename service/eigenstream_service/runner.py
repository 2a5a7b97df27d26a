"""The job process. A web worker starts it when jobs wait. It ends when idle, or with it."""

import logging
import os
import signal
import sys
import threading
import time

from eigenstream_service import fits, imports, projections
from eigenstream_service.allocator import keep_freed_memory
from eigenstream_service.leases import Lease, LeaseLost
from eigenstream_service.problems import problem, problem_of
from eigenstream_service.schemas import Problem
from eigenstream_service.settings import Settings
from eigenstream_service.store import jobs
from eigenstream_service.store.database import Database

_IDLE_SECONDS = 60.0
_POLL_SECONDS = 0.05
_HEARTBEAT_SECONDS = 0.25
_MOST_CRASHES = 5

_log = logging.getLogger(__name__)


class Runner:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._database = Database(settings.data_dir)
        self._lease: Lease | None = None

    def run_until_idle(self) -> None:
        threading.Thread(target=self._heartbeat, daemon=True).start()
        last_work = time.monotonic()
        while time.monotonic() - last_work < _IDLE_SECONDS:
            if self._run_next():
                last_work = time.monotonic()
            else:
                time.sleep(_POLL_SECONDS)

    def hand_back(self) -> None:
        """Let another runner start on the job now, rather than when the lease lapses."""
        if lease := self._lease:
            with self._database.write() as connection:
                jobs.update_held(connection, lease.job, state="queued", progress=0.0)

    def _run_next(self) -> bool:
        with self._database.read() as connection:
            if jobs.claimable(connection) is None:
                return False
        with self._database.write() as connection:
            if (job := jobs.claim(connection)) is None:
                return False
        self._lease = Lease(job)
        if (failure := self._attempt(self._lease)) is not None:
            with self._database.write() as connection:
                jobs.update_held(connection, job, state="failed", outcome=failure.model_dump_json())
        self._lease = None
        return True

    def _attempt(self, lease: Lease) -> Problem | None:
        if lease.job.crashes >= _MOST_CRASHES:
            detail = f"the job's process died {_MOST_CRASHES} times; it may lack memory"
            return problem(500, "job_crashed", detail)
        try:
            if lease.job.kind == "import":
                imports.run(self._database, self._settings, lease)
            elif lease.job.kind == "projection":
                projections.run(self._database, self._settings, lease)
            else:
                fits.run(self._database, lease)
        except LeaseLost:
            pass
        except Exception as error:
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
                        lease.lost = not jobs.update_held(
                            connection, lease.job, progress=lease.progress
                        )
            except Exception:
                _log.exception("the lease was not renewed")


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the worker, which ends this
    keep_freed_memory()
    runner = Runner(Settings.handed_over())

    def end_with_worker() -> None:
        os.read(sys.stdin.fileno(), 1)  # returns when the worker closes the pipe, or dies
        try:
            runner.hand_back()
        finally:
            os._exit(0)

    threading.Thread(target=end_with_worker, daemon=True).start()
    runner.run_until_idle()


if __name__ == "__main__":
    main()
