"""Memory stays flat under a long mixed load. `--long` runs it for ten minutes."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import zarr

from eigenstream_service import Client
from tests.answers import correlated

ROWS = correlated(2000, 64)


def chores(client, source):
    """Each takes a running number."""

    def churn(number):
        name = f"brief-{number}"
        client.add(name, ROWS[:50, : 2 + number % 60])
        client.fit(name)
        client.project(name, ROWS[:5, : 2 + number % 60])
        client.delete_stream(name)

    def look(number):
        client.fit("live", n_components=8, half_life="5s")
        client.drift("live")
        client.moments("live", last="3s")

    return [
        lambda number: client.add("live", ROWS[: (1, 20, 2000)[number % 3]]),
        lambda number: client.project("live", ROWS[: (1, 1000)[number % 2]]),
        lambda number: client.diagnose(
            "live", ROWS[:100], alpha=1 / (2 + number), contributions=True
        ),
        lambda number: client.wait(client.start_import("imported", source)),
        churn,
        look,
    ]


def test_memory_stays_flat(own_server, tmp_path, long):
    seconds, stop = 600 if long else 12, threading.Event()
    zarr.create_array(tmp_path / "a.zarr", data=correlated(50_000, 64), chunks=(2000, 64))

    def repeat(chore):
        number = 0
        while not stop.wait(0.002):
            chore(number := number + 1)
        return number

    with own_server("--log-level", "warning") as server, Client(server.url) as client:
        refit = {"every": "1s", "options": {"n_components": 8}}
        client.configure("live", period="1s", retain="5s", keep_models=3, refit=refit)
        client.add("live", ROWS)
        client.fit("live", n_components=8)
        client.wait(client.start_import("imported", tmp_path / "a.zarr"))
        processes = [psutil.Process(server.process.pid), *server.children("runner")]
        samples = []
        with ThreadPoolExecutor(6) as threads:
            running = [
                threads.submit(repeat, chore) for chore in chores(client, tmp_path / "a.zarr")
            ]
            for _ in range(100):
                time.sleep(seconds / 100)
                samples.append(sum(process.memory_info().rss for process in processes) / 1e6)
            stop.set()
            rounds = [future.result() for future in running]
    fifths = np.median(np.reshape(samples, (5, -1)), axis=1)
    print(
        f"megabytes in each fifth of {seconds} s: {fifths.round()}; rounds of each chore: {rounds}"
    )
    assert min(rounds) > 0
    # The first fifth is for warming up, and a short run is little else.
    assert fifths[-1] < fifths[1] * (1.05 if long else 1.3)
