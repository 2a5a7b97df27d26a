"""PostgreSQL beside SQLite, Dask workers beside threads, and latency under heavy work."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from distributed import Client as DaskClient
from distributed import LocalCluster

import eigenstream as es
from benchmarks import data, load, report
from benchmarks.report import Run
from benchmarks.timing import best
from eigenstream.compute.memory_plan import runs_of
from eigenstream.io.sources.opener import Opener
from eigenstream.options import SourceOptions
from eigenstream_service import Client
from tests.postgres import Postgres

NPY = "application/x-npy"
REQUESTS_A_SECOND = 200


def run(folder, neighbours):
    width = 100 if neighbours else 128
    data.write_zarr(source := folder / "rows.zarr", 8_000_000, width, "float32", 32_768)
    folder.chmod(0o711)  # under root, PostgreSQL runs as another user
    with Postgres(folder) as postgres:
        _ingest(folder, postgres, width)
        _workers(source, width)
        report.heading(
            f"{REQUESTS_A_SECOND} one-row projections a second, during imports and a wide fit",
            *("Database", "Requests", "Median", "99th percentile (under 50 ms)", "Longest"),
        )
        for name, flags in (
            ("SQLite", ()),
            ("PostgreSQL", ("--database-url", postgres.new_database())),
        ):
            _latency(name, folder, source, width, flags)


def _ingest(folder, postgres, width):
    serve = partial(load.serving, load.EIGENSTREAM, "serve", "--data-dir", folder / "ingest")
    with serve() as sqlite, serve("--database-url", postgres.new_database()) as remote:
        for count in (1, 50, 1000):
            body, rates = load.npy(data.rows(count, width)), {sqlite: 0, remote: 0}
            for server in (*rates, *rates):
                rate = load.rate(server, "/v1/streams/s/chunks", body, NPY, folder, 4, keyed=True)
                rates[server] = max(rates[server], rate)
            ours, peer = Run(1 / rates[remote]), ("on SQLite", Run(1 / rates[sqlite]))
            report.result(f"Add {count:,} × {width}, npy, on PostgreSQL", "HTTP", ours, peer, 0.5)


def _latency(name, folder, source, width, flags):
    command = (
        load.EIGENSTREAM,
        "serve",
        "--data-dir",
        folder / "latency",
        "--allow-source",
        folder,
    )
    with load.serving(*command, *flags) as server, Client(str(server.base_url)) as client:
        client.add("wide", data.rows(5000, 4096, "float32"))
        client.add("small", rows := data.rows(1000, width))
        client.fit("small", n_components=16)
        connection = http.client.HTTPConnection("127.0.0.1", server.base_url.port)
        body, latencies = json.dumps(rows[0].tolist()).encode(), []

        def keep_importing():
            while not fitting.done():
                client.wait(client.start_import("imported", source))

        with ThreadPoolExecutor(2) as threads:
            fitting = threads.submit(client.fit, "wide")
            importing, due = threads.submit(keep_importing), time.perf_counter()
            while not fitting.done():
                time.sleep(max(0, due - time.perf_counter()))
                connection.request("POST", "/v1/streams/small/project", body)
                assert b"scores" in connection.getresponse().read()
                # From when it was due, so that one stall counts against all that it delays.
                latencies.append(time.perf_counter() - due)
                due += 1 / REQUESTS_A_SECOND
            assert fitting.result().rank == 4096
            importing.result()
    figures = (f"{1000 * value:.1f} ms" for value in np.percentile(latencies, [50, 99, 100]))
    report.row(name, f"{len(latencies):,}", *figures)


def _workers(source, width):
    work = partial(es.accumulate, source)
    threads, expected = best(work, 3)
    seconds = {}
    for count in (1, 2):
        settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with LocalCluster(n_workers=count, **settings) as cluster, DaskClient(cluster):
            seconds[count], moments = best(work, 3)
            assert np.array_equal(moments.cross_products, expected.cross_products)
    work, peer = f"Fit Zarr, 8M × {width}, on two Dask workers", ("one worker", Run(seconds[1]))
    report.result(work, "library", Run(seconds[2]), peer, 1.7, ("local threads", threads), 1.25)

    (matrix,) = Opener(SourceOptions()).batches(source)
    tasks = len(runs_of(matrix, width))
    with LocalCluster(n_workers=2, **settings) as cluster, DaskClient(cluster) as client:
        idle, _ = best(lambda: client.gather(client.map(abs, range(2000), pure=False)))
    merge, _ = best(lambda: expected + expected, 100)
    rate = matrix.size * matrix.unit_bytes / seconds[1] / 1e9
    print(
        f"\nOne worker reads {rate:.2f} GB/s in {tasks} tasks. "
        f"An empty task costs {idle / 2:.2f} ms, and a merge {merge * 1000:.2f} ms."
    )
