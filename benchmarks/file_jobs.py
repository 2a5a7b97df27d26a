"""Fitting table files and projecting Zarr to Zarr, as whole processes."""

import json
import shutil
import sys

import numpy as np
import pyarrow as pa
import zarr
from pyarrow import csv, parquet

import eigenstream as es
from benchmarks import data, load, processes, report

# columns of the CSV, columns of the Parquet files, and the array's rows, columns and components
SHAPES = (50, 64, (4_000_000, 128, 16))
NEIGHBOURS = (12, 200, (6_000_000, 80, 10))
CSV_BYTES, PARQUET_BYTES, PARQUET_FILES = 10**9, 2 * 10**9, 16
REPEATS = 3

_FIT = """
import json, sys, pandas
from sklearn.decomposition import PCA
frame = pandas.{reader}
variances = PCA(svd_solver="covariance_eigh", copy=False).fit(frame).explained_variance_
print(json.dumps({{"explained_variance": variances.tolist()}}))
"""
_CSV_READERS = {
    "C parser": "read_csv(sys.argv[1], dtype=float)",
    "pyarrow parser": "read_csv(sys.argv[1], engine='pyarrow')",
}
_PROJECT = """
import sys, dask.array as da, threadpoolctl, zarr
model, source, target, threads = sys.argv[1:]
threadpoolctl.threadpool_limits(int(threads) or None)
model = zarr.open_group(model, mode="r")
((da.from_zarr(source) - model["mean"][:]) @ model["components"][:].T).to_zarr(target)
"""


def run(folder, neighbours):
    csv_width, parquet_width, array_shape = NEIGHBOURS if neighbours else SHAPES
    report.heading(
        "Files, as whole processes",
        *(
            "Work",
            "Eigenstream",
            "Memory",
            "Error",
            "Peer",
            "Time",
            "Memory",
            "Error",
            "Ratio",
            "Floor",
        ),
    )
    rows = data.rows(CSV_BYTES // (19 * csv_width), csv_width)
    csv.write_csv(_table(rows), folder / "rows.csv")
    _fit("CSV", folder / "rows.csv", rows, _CSV_READERS)
    (folder / "rows.csv").unlink()

    rows = data.rows(PARQUET_BYTES // (8 * parquet_width), parquet_width)
    (folder / "parts").mkdir()
    for number, part in enumerate(np.array_split(rows, PARQUET_FILES)):
        parquet.write_table(_table(part), folder / f"parts/{number}.parquet", use_dictionary=False)
    _fit("Parquet", folder / "parts", rows, {"pyarrow": "read_parquet(sys.argv[1])"})
    shutil.rmtree(folder / "parts")
    del rows
    _project(folder, *array_shape)


def _table(rows):
    return pa.table({f"c{index}": column for index, column in enumerate(rows.T)})


def _fastest(*command, clear=None):
    runs = []
    for _ in range(REPEATS):
        if clear:
            shutil.rmtree(clear, ignore_errors=True)
        runs.append(processes.measure(*command))
    return min(runs)._replace(megabytes=max(run.megabytes for run in runs))


def _fit(kind, path, rows, readers):
    truth = data.true_eigenvalues(rows)
    ours = _fastest(load.EIGENSTREAM, "fit", path, "--json")
    peers = {
        name: _fastest(sys.executable, "-c", _FIT.format(reader=reader), path)
        for name, reader in readers.items()
    }
    name = min(peers, key=peers.get)
    errors = [
        data.error(json.loads(run.output)["explained_variance"], truth)
        for run in (ours, peers[name])
    ]
    size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
    work = f"Fit {size / 1e9:.1f} GB of {kind}, {len(rows):,} × {rows.shape[1]}"
    _print(work, ours, f"pandas ({name}) + `PCA`", peers[name], errors, 2)


def _project(folder, count, width, kept):
    source, model, target = (folder / f"{name}.zarr" for name in ("rows", "model", "scores"))
    sample = data.write_zarr(source, count, width, "float32", 32_768)[-10_000:]
    fitted = es.fit(sample, n_components=kept)
    fitted.save(model)
    truth = (sample.astype(np.longdouble) - fitted.mean) @ fitted.components.T
    ours = _fastest(load.EIGENSTREAM, "project", model, source, "-o", target, clear=target)
    errors = [data.error(zarr.open_array(target / "scores")[-10_000:], truth)]
    script = (sys.executable, "-c", _PROJECT, model, source, target)
    peer = min(_fastest(*script, threads, clear=target) for threads in "01")
    errors.append(data.error(zarr.open_array(target)[-10_000:], truth))
    work = f"Project Zarr to Zarr, {count:,} × {width} → {kept}"
    _print(work, ours, "Dask with `to_zarr`", peer, errors, 1.5)


def _print(work, ours, name, peer, errors, floor):
    ratio = report.ratio(peer.seconds / ours.seconds, floor)
    ours, peer = ((f"{run.seconds:.2f} s", f"{run.megabytes:,.0f} MB") for run in (ours, peer))
    report.row(work, *ours, errors[0], name, *peer, errors[1], ratio, f"{floor}×")
