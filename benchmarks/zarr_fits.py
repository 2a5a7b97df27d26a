"""Fitting zstd Zarr arrays, beside dask.array.cov and dask-ml's IncrementalPCA."""

import shutil
import warnings
from functools import partial

import dask.array as da
import numpy as np
from dask_ml.decomposition import IncrementalPCA
from threadpoolctl import threadpool_limits

import eigenstream as es
from benchmarks import data, limits, report
from benchmarks.report import Run
from benchmarks.timing import best

# rows, columns, dtype, rows in a chunk, floor against dask.array.cov
SHAPES = [
    (8_000_000, 16, "float64", 4096, 5),
    (2_000_000, 128, "float32", 32_768, 2),
    (200_000, 768, "float32", 8192, 1.8),
    (400_000, 32, "float32", 100, None),
    (2_000_000, 64, "float32", 1_000_000, None),
]
NEIGHBOURS = [
    (6_000_000, 20, "float64", 3000, 5),
    (2_500_000, 100, "float32", 25_000, 2),
    (250_000, 640, "float32", 10_000, 1.8),
]
INCREMENTAL_FLOOR = 8
NEAR_THE_LIMIT = 1.25


def run(folder, neighbours):
    for count, width, dtype, chunk_rows, floor in NEIGHBOURS if neighbours else SHAPES:
        array = data.write_zarr(path := folder / "array.zarr", count, width, dtype, chunk_rows)
        _compare(
            f"Fit Zarr, {count:,} × {width} {dtype}, chunks of {chunk_rows:,}", path, array, floor
        )
        shutil.rmtree(path)


def _compare(title, path, array, floor):
    truth = data.true_eigenvalues(array[:])

    def timed(work, runs):
        seconds, values = best(work, runs)
        return Run(seconds, data.error(values, truth))

    # One Zarr chunk, which is Dask's default, then as many as make about 8 MB and 64 MB.
    chunk_rows, chunk_bytes = array.chunks[0], np.prod(array.chunks) * array.dtype.itemsize
    heights = sorted({chunk_rows * max(1, int(size // chunk_bytes)) for size in (0, 2**23, 2**26)})
    settings = [(height, threads) for height in heights for threads in (1, None)]
    fastest = min(settings, key=lambda setting: best(partial(_covariance, path, *setting), 1)[0])
    peer = timed(partial(_covariance, path, *fastest), 3)
    ours = timed(lambda: es.fit(path).explained_variance, 6)
    limit = limits.zarr_pass(path, array)
    report.result(
        title, "library", ours, ("`dask.array.cov`", peer), floor, limit, floor and NEAR_THE_LIMIT
    )
    if floor:  # it is slow, so its settings are chosen on the first rows
        trial = partial(_incremental, path, rows=max(heights))
        fastest = min(settings, key=lambda setting: best(partial(trial, *setting), 1)[0])
        peer = timed(partial(_incremental, path, *fastest), 1)
        report.result(
            "The same", "library", ours, ("dask-ml's `IncrementalPCA`", peer), INCREMENTAL_FLOOR
        )


def _covariance(path, height, threads):
    with threadpool_limits(threads):
        matrix = da.cov(da.from_zarr(str(path), chunks=(height, -1)), rowvar=False).compute()
    return np.linalg.eigh(matrix)[0][::-1]


def _incremental(path, height, threads, rows=None):
    with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
        array = da.from_zarr(str(path), chunks=(height, -1))[:rows]
        return IncrementalPCA(svd_solver="full", batch_size=height).fit(array).explained_variance_
