"""Fitting table files and projecting Zarr to Zarr, as whole processes."""

import json
import shutil
import sys

import numpy as np
import pyarrow as pa
import zarr
from pyarrow import csv, parquet

import eigenstream as es
from benchmarks import data, load, report
from benchmarks.processes import fastest
from benchmarks.report import Run

# columns of the CSV, columns of the Parquet files, and the array's rows, columns and components
SHAPES = (50, 64, (4_000_000, 128, 16))
NEIGHBOURS = (12, 200, (6_000_000, 80, 10))
CSV_BYTES, PARQUET_BYTES, PARQUET_FILES = 10**9, 2 * 10**9, 16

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
_SCORES = """
import sys, pandas
from sklearn.decomposition import PCA
pandas.DataFrame(PCA().fit_transform(pandas.read_csv(sys.argv[1]))).to_csv(sys.stdout)
"""
_PROJECT = """
import sys, dask.array as da, threadpoolctl, zarr
model, source, target, threads = sys.argv[1:]
threadpoolctl.threadpool_limits(int(threads) or None)
model = zarr.open_group(model, mode="r")
((da.from_zarr(source) - model["mean"][:]) @ model["components"][:].T).to_zarr(target)
"""


def run(folder, neighbours):
    csv_width, parquet_width, array_shape = NEIGHBOURS if neighbours else SHAPES
    _small(folder)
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


def _fit(kind, path, rows, readers):
    truth = data.true_eigenvalues(rows)
    ours = fastest(load.EIGENSTREAM, "fit", path, "--json")
    peers = {
        name: fastest(sys.executable, "-c", _FIT.format(reader=reader), path)
        for name, reader in readers.items()
    }
    name = min(peers, key=peers.get)
    errors = [
        data.error(json.loads(run.output)["explained_variance"], truth)
        for run in (ours, peers[name])
    ]
    size = data.size_on_disk(path)
    work = f"Fit {kind}, {len(rows):,} × {rows.shape[1]}" + f", {size / 1e9:.1f} GB" * (size > 1e8)
    _print(work, ours, "pandas + `PCA`", peers[name], errors, 2)


def _project(folder, count, width, kept):
    source, model, target = (folder / f"{name}.zarr" for name in ("rows", "model", "scores"))
    sample = data.write_zarr(source, count, width, "float32", 32_768)[-10_000:]
    fitted = es.fit(sample, n_components=kept)
    fitted.save(model)
    truth = (sample.astype(np.longdouble) - fitted.mean) @ fitted.components.T
    ours = fastest(load.EIGENSTREAM, "project", model, source, "-o", target, clear=target)
    errors = [data.error(zarr.open_array(target / "scores")[-10_000:], truth)]
    script = (sys.executable, "-c", _PROJECT, model, source, target)
    peer = min(fastest(*script, threads, clear=target) for threads in "01")
    errors.append(data.error(zarr.open_array(target)[-10_000:], truth))
    _print(f"Project Zarr to Zarr, {count:,} × {width}", ours, "Dask", peer, errors, 1.5)
    reporting = fastest(load.EIGENSTREAM, "report", model, source, "-o", folder / "large.html")
    report.result(
        f"Report on Zarr, {count:,} × {width}",
        "command",
        _run(reporting),
        limit=("project", ours.seconds),
    )


def _small(folder):
    """Here the time is nearly all that of starting."""
    csv.write_csv(_table(rows := data.rows(150, 4)), path := folder / "small.csv")
    _fit("CSV", path, rows, {"C parser": _CSV_READERS["C parser"]})
    es.fit(path).save(model := folder / "small.zarr")
    starting = "importing NumPy", fastest(sys.executable, "-c", "import numpy").seconds
    with load.serving(load.EIGENSTREAM, "serve", "--data-dir", folder / "data") as http:
        commands = {
            "Project": ("project", model, path),
            "Report on": ("report", model, path, "-o", folder / "report.html"),
            "Push": ("push", path, "--stream", "s", "--url", str(http.base_url), "--again"),
        }
        for name, arguments in commands.items():
            ours = fastest(load.EIGENSTREAM, *arguments)
            peer = (
                ("pandas + `PCA`", _run(fastest(sys.executable, "-c", _SCORES, path)))
                if name == "Project"
                else None
            )
            report.result(f"{name} CSV, 150 × 4", "command", _run(ours), peer, None, starting)


def _run(measured, error=None):
    return Run(measured.seconds, error, measured.megabytes)


def _print(work, ours, name, peer, errors, floor):
    report.result(work, "command", _run(ours, errors[0]), (name, _run(peer, errors[1])), floor)
