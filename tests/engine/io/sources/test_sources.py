import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray

import eigenstream as es
from tests.answers import assert_exact, correlated, two_pass

ROWS = correlated(500, 3)


@pytest.mark.parametrize(
    "make",
    [
        lambda rows: rows.tolist(),
        list,
        iter,
        pd.DataFrame,
        xarray.DataArray,
        lambda rows: xarray.DataArray(rows).chunk(100),
        lambda rows: da.from_array(rows, chunks=(33, 2)),
        lambda rows: da.from_array(rows, chunks=((0, 200, 0, 300), (3,))),
        lambda rows: (lazy := da.from_array(rows, chunks=(99, 3)))[lazy[:, 0] < 1e9],
        lambda rows: [rows[:9].tolist(), [], da.from_array(rows[9:400]), rows[400:]],
        lambda rows: (dict(zip("abc", row, strict=True)) for row in rows),
    ],
)
def test_every_kind_of_source_gives_the_same_moments(make):
    assert_exact(es.accumulate(make(ROWS)).covariance(), two_pass(ROWS))


@pytest.mark.parametrize("order", "CF")
def test_an_npy_file_in_several_blocks(tmp_path, order):
    rows = np.asarray(correlated(400_000, 3), order=order)
    np.save(tmp_path / "rows.npy", rows)
    assert_exact(es.accumulate(tmp_path / "rows.npy").covariance(), two_pass(rows))


def test_columns_and_a_weight_column_of_a_matrix():
    rows = np.abs(ROWS)
    moments = es.accumulate(da.from_array(rows, chunks=100), weights="x1")
    assert moments.columns == ("x0", "x2")
    assert_exact(moments.covariance(), two_pass(rows[:, ::2], rows[:, 1]))


def test_times_and_text_in_a_frame_are_labels():
    frame = pd.DataFrame(ROWS, columns=list("abc")).assign(
        at=pd.date_range("2027-01-01", periods=500),
        zoned=pd.date_range("2027-01-01", periods=500, tz="UTC"),
        kind=pd.Categorical(["p", "q"] * 250),
    )
    assert es.accumulate(frame).schema.labels == ("at", "zoned", "kind")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (42, "is not an array"),
        (b"1,2", "is not an array"),
        ("no/such/file.csv", "does not exist"),
        ("gopher://127.0.0.1/a.zarr", "only s3"),
        ([np.ones((2, 2)), np.ones((2, 3))], "expected 2"),
        ([[1, 2], [3]], "row 2"),
        (np.ones((2, 20_000)), "limit"),
        (np.array([["a"]]), "real numbers"),
        (pd.DataFrame({"a": pd.array([1, None], "Int64")}), "missing"),
        (da.ma.masked_greater(da.from_array(ROWS), 1), "missing"),
    ],
)
def test_bad_sources_are_refused(source, words):
    with pytest.raises(es.EigenstreamError, match=words):
        es.accumulate(source)
