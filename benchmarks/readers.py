"""Each field's own files and lazy frames, against its own library and scikit-learn."""

import bz2
import gzip
import json
import lzma
import sys
import zipfile
from functools import partial

import anndata
import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
import xarray
from pyarrow import csv, parquet

import eigenstream as es
from benchmarks import data, load, report, timing
from benchmarks.processes import fastest
from benchmarks.report import Run

KEPT = 10
# a workbook; compressed text; Parquet; NetCDF files, days in each and the grid; cells and genes
SHAPES = ((30_000, 20), (200_000, 25), (2_000_000, 32), (20, 3650, (20, 30)), (200_000, 2000))
NEIGHBOURS = ((8000, 60), (400_000, 12), (800_000, 90), (10, 100, (180, 360)), (400_000, 800))

_FIT = """
import json, sys, {library}
from sklearn.decomposition import PCA
path = sys.argv[1]
rows = {reader}
solver = "covariance_eigh" if rows.shape[0] > rows.shape[1] else "auto"
variances = PCA({kept}, svd_solver=solver, copy=False).fit(rows).explained_variance_
print(json.dumps({{"explained_variance": variances.tolist()}}))
"""
_FIELD = "xarray.open_mfdataset(path + '/*.nc')['t'].stack(cell=('lat', 'lon')).values"


def run(folder, neighbours):
    workbook, text, table, field, cells = NEIGHBOURS if neighbours else SHAPES
    _workbook(folder / "rows.xlsx", data.rows(*workbook))
    _compressed(folder, data.rows(*text))
    _tables(folder, data.rows(*table))
    _netcdf(folder / "field", *field)
    _h5ad(folder / "cells.h5ad", data.counts(*cells, 0.07, 0))
    _refusals(folder)


def _frame(rows):
    return pd.DataFrame(rows).add_prefix("c")


def _workbook(path, rows):
    _frame(rows).to_excel(path, index=False)
    readers = {"Polars": "polars.read_excel(path)"}
    _race(
        "a workbook", path, rows, readers | {"pandas": "pandas.read_excel(path, engine='calamine')"}
    )


def _compressed(folder, rows):
    csv.write_csv(pa.table(_frame(rows)), plain := folder / "rows.csv")
    pandas = {"pandas": "pandas.read_csv(path, engine='pyarrow')"}
    for suffix, compress, readers in (
        ("zst", lambda text: pa.compress(text, "zstd"), {"Polars": "polars.read_csv(path)"}),
        ("xz", lambda text: lzma.compress(text, preset=1), pandas),
        ("bz2", bz2.compress, pandas),
    ):
        (path := folder / f"rows.csv.{suffix}").write_bytes(compress(plain.read_bytes()))
        _race(f"`.csv.{suffix}`", path, rows, readers)


def _tables(folder, rows):
    import dask.dataframe as dd
    import duckdb
    import polars as pl
    from pyarrow import dataset
    from sklearn.decomposition import PCA

    (parts := folder / "parts").mkdir()
    for number, part in enumerate(np.array_split(rows, 8)):
        deltalake.write_deltalake(folder / "delta", table := pa.table(_frame(part)), mode="append")
        parquet.write_table(table, parts / f"{number}.parquet", use_dictionary=False)
    _race("a Delta table", folder / "delta", rows, {"Polars": "polars.read_delta(path)"})

    truth, files = data.true_eigenvalues(rows), f"{parts}/*.parquet"
    lazy = {
        "a Polars LazyFrame": (lambda: pl.scan_parquet(files), lambda frame: frame.collect()),
        "a Dask DataFrame": (lambda: dd.read_parquet(parts), lambda frame: frame.compute()),
        "a DuckDB relation": (lambda: duckdb.read_parquet(files), lambda frame: frame.df()),
        "a PyArrow Dataset": (lambda: dataset.dataset(parts), lambda d: d.to_table().to_pandas()),
    }
    for name, (scan, collect) in lazy.items():
        fits = (
            lambda scan=scan: es.fit(scan(), n_components=KEPT).explained_variance,
            lambda scan=scan, collect=collect: (
                PCA(KEPT, svd_solver="covariance_eigh").fit(collect(scan())).explained_variance_
            ),
        )
        ours, peer = (Run(s, data.error(found, truth)) for s, found in map(timing.best, fits))
        report.result(_work(name, rows), "library", ours, ("collected + `PCA`", peer))


def _netcdf(path, *shape):
    data.write_netcdf(path, *shape)
    values = xarray.open_mfdataset(f"{path}/*.nc")["t"].values
    _race(
        f"{shape[0]} NetCDF files",
        path,
        values.reshape(len(values), -1),
        {"xarray": _FIELD},
        *data.GRID,
    )


def _h5ad(path, counts):
    anndata.AnnData(scipy.sparse.csr_matrix(counts)).write_h5ad(path)
    _race("`.h5ad`, CSR at 7%", path, counts.toarray(), {"anndata": "anndata.read_h5ad(path).X"})


def _refusals(folder):
    """Each body stands for 2 GB, and the limit is the default 256 MB."""
    text = b"1,2\n" * 2_500_000
    with (
        zipfile.ZipFile(
            path := folder / "rows.xlsx", "a", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as book,
        book.open("xl/worksheets/sheet2.xml", "w") as sheet,
    ):
        for _ in range(200):
            sheet.write(text)
    bodies = {
        "a workbook": path.read_bytes(),
        "gzip": gzip.compress(text) * 200,
        "bzip2": bz2.compress(text) * 200,
        "xz": lzma.compress(text) * 200,
        "zstd": pa.compress(text, "zstd", asbytes=True) * 200,
    }
    with load.serving(load.EIGENSTREAM, "serve", "--data-dir", folder / "data") as http:
        for name, body in bodies.items():
            seconds, reply = timing.best(partial(http.post, "/v1/streams/s/chunks", content=body))
            assert reply.status_code == 413, reply.text
            report.result(f"Refuse {name} that decodes to 2 GB", "HTTP", Run(seconds))


def _work(name, rows):
    return f"Fit {name}, {len(rows):,} × {rows.shape[1]:,}"


def _race(name, path, rows, readers, *options):
    truth = data.true_eigenvalues(rows)

    def timed(*command):
        run = fastest(*command)
        found = json.loads(run.output)["explained_variance"]
        return Run(run.seconds, data.error(found, truth), run.megabytes)

    ours = timed(load.EIGENSTREAM, "fit", path, "--json", "--n-components", str(KEPT), *options)
    peers = {
        f"{library} + `PCA`": timed(
            sys.executable,
            "-c",
            _FIT.format(library=library.lower(), reader=reader, kept=KEPT),
            path,
        )
        for library, reader in readers.items()
    }
    report.result(_work(name, rows), "command", ours, min(peers.items(), key=lambda peer: peer[1]))
