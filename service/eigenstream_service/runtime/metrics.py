"""Prometheus metrics."""

from collections.abc import Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from sqlalchemy.exc import DBAPIError

from eigenstream_service.store import jobs, parts, streams
from eigenstream_service.store.database import Database

_BUCKETS = (0.001, 0.005, 0.01, 0.05, 0.25, 1, 5, 30)


class Metrics:
    def __init__(self, database: Database, folder: str | None) -> None:
        """With a `folder`, each worker counts in a file of its own there, and scrapes sum them."""
        self.registry = CollectorRegistry()
        self.registry.register(_Stored(database))
        if folder:
            MultiProcessCollector(self.registry, folder)
        own = None if folder else self.registry
        meaning = "Rows added by chunks, Moments and imports."
        self.count_rows = Counter("eigenstream_rows_accepted", meaning, registry=own).inc
        name, meaning = "eigenstream_request_seconds", "From a request's headers to its reply."
        seconds = Histogram(name, meaning, ("route", "status"), registry=own, buckets=_BUCKETS)
        self.requests = cache(seconds.labels)


class _Stored(Collector):
    """What the database holds, which is the same on every replica."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("eigenstream_database_up", "Whether the database answers.")
        try:
            with self._database.read() as connection:
                count, by_state = streams.count(connection), jobs.count_by_state(connection)
                backlog = sum(part.work for part in parts.backlog(connection))
        except DBAPIError:
            up.add_metric([], 0)
            yield up
            return
        up.add_metric([], 1)
        yield up
        yield GaugeMetricFamily("eigenstream_streams", "Streams.", count)
        yield GaugeMetricFamily("eigenstream_backlog_seconds", "Compaction that is due.", backlog)
        gauge = GaugeMetricFamily("eigenstream_jobs", "Jobs that are kept.", labels=["state"])
        for state in (*jobs.UNFINISHED, "done", "failed", "cancelled"):
            gauge.add_metric([state], by_state.get(state, 0))
        yield gauge
