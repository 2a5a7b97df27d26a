"""A runner's hold on a job."""

from sqlalchemy import Connection

from eigenstream_service.store import jobs, streams
from eigenstream_service.store.streams import Stream


class LeaseLost(Exception):
    """The job was cancelled, or another runner has it now."""


class Lease:
    def __init__(self, job: jobs.Job) -> None:
        self.job = job
        self.progress = job.progress
        self.lost = False

    def stream(self, connection: Connection) -> Stream:
        if (stream := streams.find_by_id(connection, self.job.stream_id)) is None:
            raise LeaseLost
        return stream

    def report(self, done: int, total: int) -> None:
        if self.lost:
            raise LeaseLost
        self.progress = done / max(1, total)

    def finish(self, connection: Connection, result: str) -> None:
        """Call inside the transaction that stores the result: both commit, or neither."""
        if not jobs.update_held(connection, self.job, state="done", progress=1.0, outcome=result):
            raise LeaseLost
