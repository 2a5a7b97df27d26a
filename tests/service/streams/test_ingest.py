"""Pieces, compaction and back-pressure, on a real database without a server around it."""

import asyncio
import threading
import time
from contextlib import closing
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest

from eigenstream.io.formats import NPY
from eigenstream_service.http.replies import problem_response
from eigenstream_service.problems import Busy, problem_of
from eigenstream_service.settings import Settings
from eigenstream_service.store import open_database, parts, streams
from eigenstream_service.store.sqlite import SQLite
from eigenstream_service.streams import compaction
from eigenstream_service.streams.chunks import reduce_rows
from eigenstream_service.streams.ingest import BUSY_SECONDS, SLOW_SECONDS, Ingest
from eigenstream_service.streams.name_cache import NameCache
from eigenstream_service.streams.parts import window_moments
from eigenstream_service.streams.uploads import Upload
from tests.answers import F4, assert_exact, correlated, npy, two_pass
from tests.servers import eventually, ok

ROWS = correlated(60, 8) + 1e9


def add(database, *chunks, backlog=0.0):
    async def send():
        with closing(Ingest(Settings(), database, NameCache(database), Mock())) as ingest:
            ingest.backlog = backlog
            uploads = (Upload(npy(rows), NPY, 1000, 10**9) for rows in chunks)
            await asyncio.gather(
                *(ingest.add("s", partial(reduce_rows, upload, {}, 1), None) for upload in uploads)
            )

    asyncio.run(send())


def state(database):
    """The stream's Moments, its part's id, and how many pieces wait."""
    with database.read() as connection:
        stream = streams.find(connection, "s")
        (part,) = parts.of_stream(connection, stream.id)
        return window_moments(connection, stream, [(part, 1)]), part.id, part.pieces


def during_fold(monkeypatch, interruption):
    """Run `interruption` once, after a compaction has read its pieces and before it writes."""
    pack = compaction.pack

    def interrupted(moments):
        monkeypatch.setattr(compaction, "pack", pack)
        interruption()
        return pack(moments)

    monkeypatch.setattr(compaction, "pack", interrupted)


def test_rounds_are_bounded_and_lose_nothing(database, monkeypatch):
    monkeypatch.setattr(compaction, "_ROUND_PIECES", 3)
    add(database, *np.split(ROWS, [1, 2, 4, 30, 31, 33]))
    for waiting in (4, 1, 0):
        assert compaction.compact(database, state(database)[1])
        moments, _, left = state(database)
        assert (moments.rows, left) == (60, waiting)
        assert_exact(moments.covariance(), two_pass(ROWS))


def test_a_chunk_that_arrives_during_compaction_stays(database, monkeypatch):
    add(database, ROWS[:30])
    during_fold(monkeypatch, lambda: add(database, ROWS[30:]))
    assert compaction.compact(database, state(database)[1])
    moments, _, waiting = state(database)
    assert (moments.rows, waiting) == (60, 1)


def test_the_slower_of_two_compactions_is_discarded(database, monkeypatch):
    add(database, ROWS[:30])
    part_id = state(database)[1]
    during_fold(
        monkeypatch, lambda: (add(database, ROWS[30:]), compaction.compact(database, part_id))
    )
    assert not compaction.compact(database, part_id)
    assert state(database)[0].rows == 60


def test_a_compaction_never_lands_in_a_recreated_stream(database, monkeypatch):
    def recreate():
        with database.write() as connection:
            streams.delete(connection, streams.find(connection, "s").id)
        add(database, ROWS[:2])

    add(database, ROWS)
    during_fold(monkeypatch, recreate)
    assert not compaction.compact(database, state(database)[1])
    assert state(database)[0].rows == 2


def test_a_backlog_slows_senders_and_then_turns_them_away(database):
    start = time.monotonic()
    add(database, ROWS, backlog=SLOW_SECONDS + 1)
    assert time.monotonic() - start > 0.2
    with pytest.raises(Busy) as caught:
        add(database, ROWS, backlog=BUSY_SECONDS + 1)
    response = problem_response(problem_of(caught.value))
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert state(database)[0].rows == 60


def test_steady_ingest_stops_growing_the_files(tmp_path):
    database = SQLite(tmp_path)
    database.migrate()
    chunks = [correlated(200, 200)] * 20  # 3 MB of pieces a round
    done = threading.Event()

    def keep_reading():  # snapshots that overlap would let the log grow for ever
        while not done.is_set():
            with database.read() as connection:
                streams.find(connection, "s")
                time.sleep(0.02)

    readers = [threading.Thread(target=keep_reading) for _ in range(2)]
    for reader in readers:
        reader.start()
    sizes = []
    try:
        for _ in range(40):
            add(database, *chunks)
            compaction.compact(database, state(database)[1])
            database.tidy(True)
            sizes.append([(tmp_path / f"eigenstream.db{s}").stat().st_size for s in ("", "-wal")])
    finally:
        done.set()
        for reader in readers:
            reader.join()
    largest_database, largest_log = np.max(sizes, axis=0)
    assert largest_database < 5e6
    assert largest_log < 80e6  # of 260 MB written


def test_keys_expire(own_server):
    def receipts():
        with (
            closing(open_database(server.database_url, server.folder)) as opened,
            opened.read() as reader,
        ):
            return reader.exec_driver_sql("SELECT count(*) FROM receipts").scalar()

    with own_server("--key-lifetime", "2s") as server:
        stream = server.stream("s")
        ok(stream.post("chunks", F4, {"Idempotency-Key": "k"}))
        assert receipts() == 1
        eventually(lambda: receipts() == 0)
        ok(stream.post("chunks", F4, {"Idempotency-Key": "k"}))
        assert stream.describe()["rows"] == 8
