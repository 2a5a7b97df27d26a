"""Fitting zstd Zarr arrays, beside dask.array.cov and dask-ml's IncrementalPCA."""

import shutil
import time
import warnings
from functools import partial

import dask.array as da
import numpy as np
from dask_ml.decomposition import IncrementalPCA
from threadpoolctl import threadpool_limits

import eigenstream as es
from benchmarks import data, report

# rows, columns, dtype, rows in a chunk, floor against dask.array.cov
SHAPES = [
    (8_000_000, 16, "float64", 4096, 5),
    (2_000_000, 128, "float32", 32_768, 2),
    (200_000, 768, "float32", 8192, 1.8),
]
NEIGHBOURS = [
    (6_000_000, 20, "float64", 3000, 5),
    (2_500_000, 100, "float32", 25_000, 2),
    (250_000, 640, "float32", 10_000, 1.8),
]
INCREMENTAL_FLOOR = 8
ROUNDS = 2
# Memory that a virtual machine has not touched lately is slow, so each turn runs several times.
REPEATS = 3


def run(folder, neighbours):
    report.heading(
        "Fit a zstd Zarr array",
        *("Array", "Eigenstream", "Error", "Peer", "Time", "Error", "Ratio", "Floor"),
    )
    for count, width, dtype, chunk_rows, floor in NEIGHBOURS if neighbours else SHAPES:
        path = folder / "array.zarr"
        truth = data.true_eigenvalues(data.write_zarr(path, count, width, dtype, chunk_rows)[:])
        title = f"{count:,} × {width} {dtype}, chunks of {chunk_rows:,}"
        _compare(title, path, _block_heights(chunk_rows, width, dtype), truth, floor)
        shutil.rmtree(path)


def _compare(title, path, heights, truth, floor):
    settings = [(height, threads) for height in heights for threads in (1, None)]
    trials = {setting: partial(_covariance, path, *setting) for setting in settings}
    fastest = min(trials, key=lambda setting: _timed(trials[setting])[0])
    contenders = {
        "ours": lambda: es.fit(path).explained_variance,
        "`dask.array.cov`, defaults": trials[heights[0], None],
        f"`dask.array.cov`, tuned ({_describe(fastest)})": trials[fastest],
    }
    # In turns, so that a slow spell of the machine falls on all of them.
    rounds = [{name: _timed(fit) for name, fit in contenders.items()} for _ in range(ROUNDS)]
    best = {name: min((r[name] for r in rounds), key=lambda t: t[0]) for name in contenders}
    floors = dict.fromkeys(best, floor)

    # It is slow, so its settings are chosen on the first rows.
    trial = partial(_incremental, path, rows=max(heights))
    fastest = min(settings, key=lambda setting: _timed(partial(trial, *setting), 1)[0])
    name = f"dask-ml `IncrementalPCA`, tuned ({_describe(fastest)})"
    best[name], floors[name] = _timed(partial(_incremental, path, *fastest), 2), INCREMENTAL_FLOOR

    our_seconds, our_values = best.pop("ours")
    ours = (title, f"{our_seconds:.2f} s", data.error(our_values, truth))
    for name, (seconds, values) in best.items():
        ratio = report.ratio(seconds / our_seconds, floors[name])
        peer = (name, f"{seconds:.2f} s", data.error(values, truth))
        report.row(*ours, *peer, ratio, f"{floors[name]}×")
        ours = ("", "", "")


def _block_heights(chunk_rows, width, dtype):
    """One Zarr chunk, which is Dask's default, then as many as make about 8 MB and 64 MB."""
    chunk_bytes = chunk_rows * width * np.dtype(dtype).itemsize
    return sorted({chunk_rows * max(1, size // chunk_bytes) for size in (0, 2**23, 2**26)})


def _describe(setting):
    return f"blocks of {setting[0]:,}, {'1 BLAS thread' if setting[1] else 'threaded BLAS'}"


def _covariance(path, height, threads):
    with threadpool_limits(threads):
        matrix = da.cov(da.from_zarr(str(path), chunks=(height, -1)), rowvar=False).compute()
    return np.linalg.eigh(matrix)[0][::-1]


def _incremental(path, height, threads, rows=None):
    with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
        array = da.from_zarr(str(path), chunks=(height, -1))[:rows]
        return IncrementalPCA(svd_solver="full", batch_size=height).fit(array).explained_variance_


def _timed(fit, repeats=REPEATS):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        values = fit()
        seconds.append(time.perf_counter() - start)
    return min(seconds), values
