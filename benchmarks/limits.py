"""What the machine can do, measured with nothing of Eigenstream's."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache

import numcodecs
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import best

CORES = os.cpu_count()


def _on_all_cores(work, shares):
    with threadpool_limits(1), ThreadPoolExecutor(CORES) as threads:
        return best(lambda: list(threads.map(work, shares)), 5)[0]


@cache
def _syrk_seconds_a_row(width):
    """In float64, on rows that stay in cache, at the best of several heights."""
    rates = []
    for height in {
        max(375, 50_000 // width),
        max(1500, 100_000 // width),
        3000 if width > 500 else 750,
    }:
        block = np.random.default_rng(0).standard_normal((height, width))
        repeats = max(1, 10**9 // (height * max(width, 32) ** 2))

        def work(_, block=block, repeats=repeats):
            for _ in range(repeats):
                np.dot(block.T, block)

        rates.append(_on_all_cores(work, range(CORES)) / (CORES * repeats * height))
    return min(rates)


@cache
def _seconds_a_byte():
    return _on_all_cores(np.max, np.array_split(np.ones(10**8), CORES)) / 8e8


def syrk(count, width):
    return "syrk", count * _syrk_seconds_a_row(width)


def reading(size):
    return "memory bandwidth", size * _seconds_a_byte()


def arithmetic(values):
    """Whichever of the two takes longer."""
    return max(syrk(*values.shape), reading(values.nbytes), key=lambda limit: limit[1])


def zarr_pass(path, array):
    """Reading and decompressing each chunk's file, plus syrk."""
    files = sorted(file for file in (path / "c").rglob("*") if file.is_file())

    def decode(share):
        codec, out = numcodecs.Zstd(), np.empty(array.chunks, array.dtype)
        stored = memoryview(bytearray(2 * out.nbytes + 1000))
        for file in share:
            with open(file, "rb", buffering=0) as opened:
                codec.decode(stored[: opened.readinto(stored)], out)

    decoding = _on_all_cores(decode, [files[core::CORES] for core in range(CORES)])
    return "zstd + syrk", decoding + syrk(*array.shape)[1]


def commit(folder, size):
    """One durable SQLite transaction that adds this many bytes."""
    with closing(sqlite3.connect(folder / "bare.db", isolation_level=None)) as connection:
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE IF NOT EXISTS t (b)"
        )
        payload = os.urandom(size)
        seconds, _ = best(
            lambda: [connection.execute("INSERT INTO t VALUES (?)", (payload,)) for _ in range(100)]
        )
    return "bare commit", seconds / 100
