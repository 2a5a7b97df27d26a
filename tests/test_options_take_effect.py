"""Every option against every kind of input: it changes the result, or it is an error."""

import anndata
import dask.array as da
import dask.dataframe as dd
import duckdb
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import xarray
import zarr

import eigenstream as es
from eigenstream.options import BulkOptions, SourceOptions
from eigenstream.options.parsing import option_fields
from tests.answers import correlated, npy
from tests.servers import as_query
from tests.writers import ALL_WRITERS

ROWS = np.abs(correlated(12, 4)).round(3) + 1
FRAME = pd.DataFrame(ROWS, columns=["x0", "x1", "x2", "x3"])
ARRAY = xarray.DataArray(ROWS, dims=("time", "site"), name="v")

#: Each differs from what would be found without it.
READING = {
    "sheet": "absent",
    "separator": ";",
    "decimal": "comma",
    "skip_rows": 2,
    "header": False,
    "header_rows": 2,
    "max_rows": 5,
    "variable": "absent",
    "feature_dims": [0],
    "transpose": True,
    "missing_values": [float(ROWS[0, 0])],
    "absent_chunks": "fill",
}
CHOOSING = {
    "columns": ["x1"],
    "exclude": ["x1"],
    "required": ["absent"],
    "weights": "x1",
    "counts": "x1",
}
APPLYING = {"n_components": 1, "dtype": "float32"}


def unwritten_zarr(path):
    zarr.create_array(path, shape=(24, 4), chunks=(12, 4), dtype="f8")[:12] = ROWS


def unwritten_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("rows", (24, 4), "f8", chunks=(12, 4))[:12] = ROWS


FILES = {
    **{
        name: lambda path, name=name: path.write_bytes(ALL_WRITERS[name](FRAME))
        for name in ("csv", "csv.gz", "json", "jsonl", "arrow", "parquet", "xlsx")
    },
    "npy": lambda path: path.write_bytes(npy(ROWS)),
    "netcdf": lambda path: ARRAY.to_netcdf(path),
}
STORES = {"zarr": unwritten_zarr, "hdf5": unwritten_hdf5}
OBJECTS = {
    "numpy": lambda: ROWS,
    "lists": ROWS.tolist,
    "records": lambda: FRAME.to_dict("records"),
    "sparse": lambda: scipy.sparse.csr_array(ROWS),
    "pandas": lambda: FRAME,
    "polars": lambda: pl.from_pandas(FRAME),
    "lazy polars": lambda: pl.from_pandas(FRAME).lazy(),
    "duckdb": lambda: duckdb.from_df(FRAME),
    "dask array": lambda: da.from_array(ROWS, 5),
    "dask frame": lambda: dd.from_pandas(FRAME, 2),
    "xarray": lambda: ARRAY,
    "dataset": ARRAY.to_dataset,
    "anndata": lambda: anndata.AnnData(FRAME.rename(index=str)),
    "generator": lambda: (rows for rows in (ROWS[:6], FRAME[6:])),
}


def outcome(compute, **options):
    try:
        found = compute(**options)
        found = np.asarray(getattr(found, "cross_products", found))
    except es.EigenstreamError as error:
        return error.code
    return found.dtype, found.shape, found.tobytes()


def test_the_table_has_every_option():
    # `missing` acts on gaps, which any input may lack. `labels` is for files and replies.
    assert {*READING, *CHOOSING, "missing"} == set(option_fields(SourceOptions))
    assert {*READING, *APPLYING, "missing", "labels"} == set(option_fields(BulkOptions))


@pytest.mark.parametrize("kind", FILES | STORES | OBJECTS)
def test_in_the_library(tmp_path, kind):
    source = OBJECTS.get(kind, lambda: tmp_path / "a")
    if kind not in OBJECTS:
        (FILES | STORES)[kind](source())
    model = es.fit(ROWS)
    for function, own in ((es.accumulate, CHOOSING), (model.project, APPLYING)):

        def compute(function=function, **options):
            return function(
                source(), **({"absent_chunks": "fill"} if kind in STORES else {}) | options
            )

        usual = outcome(compute)
        assert not isinstance(usual, str)
        options = READING | own | ({"absent_chunks": "error"} if kind in STORES else {})
        assert [
            name for name, value in options.items() if outcome(compute, **{name: value}) == usual
        ] == []


@pytest.mark.parametrize("kind", FILES)
def test_over_http(server, stream, tmp_path, kind):
    FILES[kind](tmp_path / "a")
    body = (tmp_path / "a").read_bytes()
    stream.add(ROWS), stream.fit()
    for path, own in (
        ("/v1/inspect", CHOOSING),
        (f"{stream.path}/project", APPLYING | {"labels": ["absent"], "vector_column": "v"}),
    ):
        usual = server.client.post(path, content=body)
        assert usual.status_code == 200
        for name, value in as_query(READING | own).items():
            reply = server.client.post(path, content=body, params={name: value})
            assert reply.status_code < 500
            assert reply.content != usual.content, name


def test_an_option_need_only_apply_to_some_of_a_source(tmp_path):
    FILES["npy"](tmp_path / "a"), FILES["parquet"](tmp_path / "b")
    with pytest.raises(es.Invalid, match="header is for a CSV or a workbook"):
        es.accumulate(tmp_path, header=True, progress=lambda *_: pytest.fail("it was read first"))
    FILES["csv"](tmp_path / "c")
    assert es.accumulate(tmp_path, header=True).rows == 36


def test_a_streams_settings_hold_only_where_they_can(stream):
    assert stream.put(header=True, variable="v", feature_dims=["site"]).status_code == 200
    assert stream.add(ROWS)["accepted"] == stream.add(FRAME.to_dict("records"))["accepted"] == 12
