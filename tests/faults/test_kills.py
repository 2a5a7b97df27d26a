"""Nothing acknowledged is lost or doubled."""

import contextlib
import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import zarr

from eigenstream_service import Client, ServiceError
from tests.answers import F4, assert_exact, close, correlated, two_pass
from tests.servers import eventually

SENDERS = 4
WIDTH = 12
#: Rows that the imported array gains at a time. Its ends fall inside Zarr chunks.
GROWTH = 100_003


class Traffic:
    """Keyed chunks into three parts, and an array that grows and is imported, until stopped."""

    def __init__(self, url, path):
        self._url, self._path = url, path
        self.stop = threading.Event()
        self.acknowledged, self.imports = [], 0
        self.array = zarr.create_array(path, shape=(0, WIDTH), chunks=(4096, WIDTH), dtype="f4")

    def send(self, sender):
        with Client(self._url, retry_for=300) as client:
            for number in itertools.count():
                # Chunks of a few rows are stored as rows, and the larger ones as Moments.
                rows = correlated((1, 3, 40)[number % 3], WIDTH, seed=sender * 10**7 + number)
                assert client.add("s", rows, part=f"p{sender % 3}").accepted == len(rows)
                self.acknowledged.append(rows)
                if self.stop.wait(0.005):
                    return

    def keep_importing(self):
        with Client(self._url, retry_for=300) as client:
            while not self.stop.is_set():
                if self.array.shape[0] < 40 * GROWTH:
                    self.array.append(correlated(GROWTH, WIDTH, seed=self.imports).astype("f4"))
                mode = "replace" if self.imports % 3 == 2 else "append"
                while not self._imported(client, mode):
                    pass
                self.imports += 1
                assert sum(p.rows for p in client.parts("s") if p.source) == self.array.shape[0]

    def _imported(self, client, mode):
        try:
            return client.wait(client.start_import("s", self._path, mode=mode))
        except ServiceError as error:
            if error.code != "job_crashed":
                raise
            return False


def test_every_acknowledged_row_counts_once_across_kills(own_server, request, tmp_path, long):
    chance, kills = random.Random(0), Counter()
    with (
        own_server("--workers", 2, "--log-level", "warning") as server,
        ThreadPoolExecutor(SENDERS + 1) as threads,
    ):

        def kill_one(marker):
            with contextlib.suppress(psutil.Error):
                chance.choice(eventually(lambda: server.children(marker), 120)).kill()
                return True

        def restart(victim):
            victim.kill()
            victim.start()
            return True

        victims = {
            "worker": lambda: kill_one("spawn_main"),
            "runner": lambda: kill_one("eigenstream_service.runtime.job_process"),
            "service": lambda: restart(server),
        }
        if server.database_url:
            victims["postgres"] = lambda: restart(request.getfixturevalue("postgres"))
        traffic = Traffic(server.url, tmp_path / "a.zarr")
        running = [threads.submit(traffic.send, sender) for sender in range(SENDERS)]
        running.append(threads.submit(traffic.keep_importing))
        try:
            eventually(lambda: traffic.imports)
            # A killed runner's job waits ten seconds for its lease, and so does the next such kill.
            order = [*victims, *(name for name in victims if name != "runner")]
            for name in itertools.cycle(order):
                if kills.total() >= (200 if long else len(order)):
                    break
                target = len(traffic.acknowledged) + chance.randrange(50, 300)
                eventually(
                    lambda target=target: (
                        len(traffic.acknowledged) >= target or any(f.done() for f in running)
                    )
                )
                assert not any(future.done() and future.result() is None for future in running)
                if name == "runner":  # let it get to work
                    imports = traffic.imports
                    eventually(lambda imports=imports: traffic.imports > imports, 120)
                time.sleep(chance.random() / 3)
                kills[name] += bool(victims[name]())
        finally:
            traffic.stop.set()
        for future in running:
            future.result()
        stream = server.stream("s")
        chunks, imported = stream.moments(exclude_parts="a.zarr"), stream.moments(parts="a.zarr")

    rows = np.concatenate(traffic.acknowledged)
    print(f"{dict(kills)}: {len(traffic.acknowledged):,} chunks, {traffic.imports} imports")
    assert (chunks.rows, imported.rows) == (len(rows), traffic.array.shape[0])
    assert_exact(chunks.covariance(), two_pass(rows))
    assert_exact(imported.covariance(), np.cov(traffic.array[:].T, dtype=float))


def test_projections_survive_a_kill_of_the_first_process_alone(own_server):
    with own_server("--workers", 2) as server:
        stream = server.stream("s")
        stream.add(F4 + 1e12)
        stream.fit(whiten=True)
        before = stream.scores(F4 + 1e12)
        server.process.kill()
        server.process.wait()
        server.wait_for_port()  # the workers end by themselves
        server.start()
        close(stream.scores(F4 + 1e12), before, 0)
