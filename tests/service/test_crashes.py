"""Nothing acknowledged is lost or doubled."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np

from tests.answers import F4, assert_exact, close, correlated, two_pass
from tests.servers import Server, eventually, ok

SENDERS = 6
KILLS = 12
WIDTH = 12


def test_every_acknowledged_chunk_counts_once_across_kills(tmp_path):
    acknowledged, interruptions = [], []
    stop = threading.Event()

    def send(sender):
        deadline = time.monotonic() + 300
        for number in range(10**6):
            # Chunks of one row are stored as rows, and the larger ones as Moments.
            rows = correlated((1, 3, 40)[number % 3], WIDTH, seed=sender * 10**6 + number)
            while True:
                assert time.monotonic() < deadline
                try:
                    reply = stream.post("chunks", rows, {"Idempotency-Key": f"{sender}-{number}"})
                    break
                except httpx.TransportError as error:
                    interruptions.append(type(error))
                    time.sleep(0.1)
            assert ok(reply)["accepted"] == len(rows)
            acknowledged.append(rows)
            if stop.is_set():
                return

    chance = random.Random(0)
    with Server(tmp_path, "--workers", 2) as server, ThreadPoolExecutor(SENDERS) as threads:
        stream = server.stream("s")
        senders = [threads.submit(send, sender) for sender in range(SENDERS)]
        try:
            for kill in range(KILLS):
                target = len(acknowledged) + chance.randrange(50, 400)
                eventually(lambda target=target: len(acknowledged) >= target)
                if kill % 3 == 0:
                    chance.choice(server.children("spawn_main")).kill()
                else:
                    server.kill()
                    server.start()
        finally:
            stop.set()
        for sender in senders:
            sender.result()
        model, loadings = stream.fit(), stream.table("loadings")

    assert set(interruptions) - {httpx.ConnectError}, "no kill met a request in flight"
    rows = np.concatenate(acknowledged)
    assert model["rows"] == len(rows)
    assert_exact(loadings.T @ loadings, two_pass(rows))


def test_projections_survive_a_kill_of_the_first_process_alone(tmp_path):
    with Server(tmp_path, "--workers", 2) as server:
        stream = server.stream("s")
        stream.add(F4 + 1e12)
        stream.fit(whiten=True)
        before = stream.scores(F4 + 1e12)
        server.process.kill()
        server.process.wait()
        server.wait_for_port()  # the workers end by themselves
        server.start()
        close(stream.scores(F4 + 1e12), before, 0)
