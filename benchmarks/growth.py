"""Each feature at ten times its usual size. A job that is linear may take ten times as much."""

import json
import time
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse

import eigenstream as es
from benchmarks import data, load, report
from benchmarks.timing import best
from eigenstream.data.read_context import ReadContext
from eigenstream.io.formats import JSON
from eigenstream.options import ReadOptions
from eigenstream_service import Client


def run(folder, neighbours):
    report.heading("Growth", "Work", "Usual size", "Time at ten times that", "Memory")
    with load.serving(load.EIGENSTREAM, "serve", "--data-dir", folder / "data") as http:
        works = _local(folder) | _served(Client(str(http.base_url)))
        for name, (size, unit, prepare) in works.items():
            size = size * 3 // 4 if neighbours else size
            (seconds, peak), (more_seconds, more_peak) = (
                _measured(prepare(n)) for n in (size, 10 * size)
            )
            memory = "" if name.startswith("HTTP") else f"{more_peak / peak:.1f}×"
            report.row(
                name,
                f"{size:,} {unit}, {report.duration(seconds)}",
                f"{more_seconds / seconds:.1f}×",
                memory,
            )


def _measured(work):
    seconds, _ = best(work)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def _local(folder):
    model = es.fit(data.rows(1000, 32), n_components=4)

    def csv(count):
        pd.DataFrame(data.rows(count, 32)).add_prefix("x").to_csv(
            folder / "a.csv", float_format="%.6g"
        )
        return partial(es.fit, folder / "a.csv")

    def records(count):
        body = json.dumps(
            pd.DataFrame(data.rows(count, 32)).add_prefix("x").to_dict("records")
        ).encode()
        return partial(JSON.read, body, ReadContext(ReadOptions()))

    def gaps(count):
        rows = data.rows(count, 32)
        rows[np.random.default_rng(0).random(rows.shape) < 0.05] = np.nan
        return partial(model.project, rows, missing="estimate")

    def sparse(count):
        rows = scipy.sparse.random_array((count, 8000), density=0.005, rng=np.random.default_rng(0))
        return partial(es.fit, (rows * 0.9 ** np.arange(8000).clip(max=40)).tocsr(), n_components=5)

    return {
        "Fit an array": (500_000, "rows", lambda n: partial(es.fit, data.rows(n, 32))),
        "Fit a CSV": (30_000, "rows", csv),
        "Read JSON records": (3000, "rows", records),
        "Fit 200 wide rows": (
            20_000,
            "columns",
            lambda d: partial(es.fit, data.rows(200, d), n_components=5),
        ),
        "Fit sparse rows": (20_000, "rows", sparse),
        "Project": (300_000, "rows", lambda n: partial(model.project, data.rows(n, 32))),
        "Estimate gaps": (3000, "rows", gaps),
        "Diagnose": (300_000, "rows", lambda n: partial(model.diagnose, data.rows(n, 32))),
        "Plot": (50_000, "rows", lambda n: partial(model.plot, data.rows(n, 32))),
    }


def _served(client):
    def timed_rows(parts):
        rows = data.rows(10 * parts, 17)
        rows[:, 0] = np.arange(len(rows)) // 10 * 60
        return rows

    def adding(parts):
        client.configure(f"s{parts}", period="1m", time_column="x0")
        return partial(client.add, f"s{parts}", timed_rows(parts))

    def reading(method, **options):
        def prepare(parts):
            time.sleep(5)  # until what was added has been compacted
            return partial(method, f"s{parts}", **options)

        return prepare

    return {
        "HTTP: add rows to many parts": (200, "parts", adding),
        "HTTP: fit with a half-life": (
            200,
            "parts",
            reading(client.fit, half_life="1h", n_components=3),
        ),
        "HTTP: drift": (200, "parts", reading(client.drift)),
        "HTTP: download Moments": (200, "parts", reading(client.moments)),
    }
