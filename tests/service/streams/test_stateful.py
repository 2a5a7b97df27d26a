"""Any sequence of changes leaves the service equal to a dictionary of rows."""

import itertools
from contextlib import closing

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import eigenstream as es
from eigenstream.data.times import format_time
from eigenstream.io.zipped import to_zip
from eigenstream_service.store import open_database, parts
from eigenstream_service.streams.compaction import compact
from tests.answers import assert_exact, correlated, two_pass
from tests.servers import ok, refused

HOURS = st.integers(0, 4)
#: The smaller chunks are stored as rows, and the larger as Moments.
ROWS = st.builds(
    lambda n, seed: correlated(n, 5, seed) + 1e6, st.sampled_from([1, 2, 9]), st.integers(0, 99)
)
_names = itertools.count()


class Service(RuleBasedStateMachine):
    def __init__(self, server, database, steps):
        super().__init__()
        self.server, self.database, self.steps = server, database, steps
        self.stream = server.stream(f"s{next(_names)}")
        ok(self.stream.put(period="1h"))
        self.rows = {}
        self.sent = []
        self.versions = 0
        self.has_restarted = False

    def send(self, action, body, rows, hours, **query):
        request = (action, body, {"Idempotency-Key": str(len(self.sent))})
        self.sent.append((request, query, ok(self.stream.post(*request, **query))))
        for row, hour in zip(rows, hours, strict=True):
            self.rows.setdefault(hour, []).append(row)

    @rule(rows=ROWS, hours=st.lists(HOURS, min_size=9, max_size=9))
    def add(self, rows, hours):
        hours = hours[: len(rows)]
        names = ["x0", "x1", "x2", "x3", "x4", "t"]
        table = np.column_stack([rows, np.array(hours) * 3600 + 7]).tolist()
        self.send("chunks", {"columns": names, "rows": table}, rows, hours, time_column="t")

    @rule(rows=ROWS, hour=HOURS)
    def merge(self, rows, hour):
        self.send(
            "moments", to_zip(es.accumulate(rows)), rows, [hour] * len(rows), time=hour * 3600
        )

    @precondition(lambda self: self.sent)
    @rule(which=st.integers(0, 99))
    def retry(self, which):
        request, query, reply = self.sent[which % len(self.sent)]
        response = self.stream.post(*request, **query)
        assert (ok(response), response.headers["idempotent-replayed"]) == (reply, "true")
        self.steps.add("retry")

    @rule()
    def compact(self):
        with self.database.read() as connection:
            backlog = parts.backlog(connection)
        if any([compact(self.database, part.part_id) for part in backlog]):  # noqa: C419
            self.steps.add("compact")

    @rule(hour=HOURS)
    def delete(self, hour):
        status = self.stream.delete(f"parts/{format_time(hour * 3600)}").status_code
        assert status == (204 if self.rows.pop(hour, None) else 404)
        self.steps.add(f"delete {status}")

    @rule(last=st.integers(1, 5), half_life=st.sampled_from([None, 1, 3]))
    def fit(self, last, half_life):
        newest = max(self.rows, default=0)
        aged = [
            (newest - h, row) for h, rows in self.rows.items() for row in rows if newest - h < last
        ]
        options = {"last": f"{last}h", "half_life": half_life and f"{half_life}h"}
        response = self.stream.post("models", options)
        if len({row.tobytes() for _, row in aged}) < 2:
            refused(response, 409, "too_few_rows" if len(aged) < 2 else "no_variance")
            return
        self.versions += 1
        assert (ok(response, 201)["version"], response.json()["rows"]) == (self.versions, len(aged))
        ages, rows = map(np.array, zip(*aged, strict=True))
        truth = two_pass(rows, 0.5 ** (ages / (half_life or np.inf)))
        loadings = self.stream.table("loadings")
        assert np.abs(loadings.T @ loadings - truth).max() <= 1e-12 * truth.max()
        assert_exact(
            self.stream.moments(**{k: v for k, v in options.items() if v}).covariance(), truth
        )
        self.steps.add("fit")

    @precondition(lambda self: len(self.sent) > 2 and not self.has_restarted)
    @rule()
    def restart(self):
        self.server.kill()
        self.server.start()
        self.has_restarted = True
        self.steps.add("restart")

    @invariant()
    def holds_the_same_parts(self):
        assert self.stream.parts() == {format_time(h * 3600): len(r) for h, r in self.rows.items()}


def test_the_service_matches_a_plain_model(own_server, long):
    steps = set()
    with (
        own_server() as server,
        closing(open_database(server.database_url, server.folder)) as database,
    ):
        chosen = settings(
            max_examples=100 if long else 12,
            stateful_step_count=40,
            suppress_health_check=list(HealthCheck),
        )
        run_state_machine_as_test(lambda: Service(server, database, steps), settings=chosen)
    assert steps >= {"retry", "compact", "delete 204", "fit", "restart"}
