"""Arrays of more than two dimensions, from Zarr, xarray, NumPy and Dask."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray
import zarr

import eigenstream as es
from tests.answers import assert_exact, close, correlated, two_pass

LATITUDES = [-60.0, 0, 30, 90]


def cube():
    values = correlated(30 * 2, 12).reshape(30, 2, 4, 3) + 280
    values[:, :, 1, 2] = np.nan
    coords = {
        "time": pd.date_range("2026-01-01", periods=30),
        "run": ["=a", "b"],
        "lat": LATITUDES,
        "lon": [5, 15, 25],
    }
    return xarray.DataArray(values, coords, name="sst").transpose("lat", "time", "lon", "run")


def flat(array):
    return array.transpose("time", "run", "lat", "lon").values.reshape(60, 12)


LAND = np.arange(12) == 5
OPTIONS = {"feature_dims": ["lat", "lon"], "missing": "drop"}


def stored(path, array, zarr_format=3, **encoding):
    options = {"zarr_format": zarr_format, "consolidated": False, "encoding": {"sst": encoding}}
    array.assign_coords(run=array["run"].astype(object)).to_dataset().to_zarr(path, **options)
    return path


@pytest.mark.parametrize(
    "make",
    [
        lambda path: cube(),
        lambda path: cube().to_dataset(),
        lambda path: cube().chunk(time=7, lat=3),
        lambda path: cube().fillna(-999).assign_attrs(_FillValue=-999),
        lambda path: stored(path, cube(), chunks=(3, 7, 2, 1)),
        lambda path: stored(path, cube(), chunks=(2, 5, 3, 1), shards=(4, 10, 3, 2)),
        lambda path: stored(path, cube(), 2, chunks=(4, 30, 3, 2), _FillValue=1e20),
        lambda path: xarray.open_zarr(stored(path, cube()), consolidated=False, chunks=None),
    ],
)
def test_a_masked_cube(tmp_path, make):
    moments = es.accumulate(make(tmp_path), **OPTIONS)
    assert (moments.rows, moments.schema.masked) == (60, ("lat=0.0 lon=25",))
    assert_exact(moments.covariance(), two_pass(flat(cube())[:, ~LAND]))


@pytest.mark.parametrize("kind", ["numpy", "dask", "zarr", "npy", "fortran npy"])
@pytest.mark.parametrize("feature_dims", [[-1], [0, 2], [2, 1]])
def test_dimensions_by_number_in_small_blocks(tmp_path, kind, feature_dims):
    values = correlated(6 * 5, 7).reshape(6, 5, 7)
    np.save(tmp_path / "a.npy", np.asarray(values, order="F" if "fortran" in kind else "C"))
    source = {
        "numpy": values,
        "dask": da.from_array(values, (4, 2, 3)),
        "zarr": zarr.create_array(tmp_path / "a.zarr", data=values, chunks=(4, 2, 3)),
    }.get(kind, tmp_path / "a.npy")
    rows = np.moveaxis(values, feature_dims, range(-len(feature_dims), 0))
    rows = rows.reshape(-1, np.prod(rows.shape[-len(feature_dims) :]))
    weights = np.arange(1, len(rows) + 1)  # so that the order of rows matters
    memory = None if kind == "dask" else 2000
    moments = es.accumulate(source, feature_dims=feature_dims, weights=weights, memory=memory)
    assert_exact(moments.covariance(), two_pass(rows, weights))


def test_unwritten_chunks_of_a_cube_skip_their_rows(tmp_path):
    values = correlated(36, 2).reshape(6, 6, 2)
    zarr.create_array(tmp_path, data=values, chunks=(3, 3, 1))
    (tmp_path / "c/1/0/1").unlink()
    kept = np.ones((6, 6), bool)
    kept[3:, :3] = False
    moments = es.accumulate(tmp_path, feature_dims=2, absent_chunks="skip")
    assert moments.dropped == 9
    assert_exact(moments.covariance(), two_pass(values[kept]))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "feature_dims"),
        ({"feature_dims": ["depth"]}, '"lat", "time"'),
        ({"feature_dims": ["lat", "lon"]}, "missing=drop"),
        ({"feature_dims": ["lon"], "missing": "drop", "column_weights": "coslat"}, "latitude"),
        (OPTIONS | {"column_weights": [1, 2]}, "2 values"),
        (OPTIONS | {"column_weights": [-1] * 12}, "column_weights"),
    ],
)
def test_what_is_left_unsaid_is_asked_for(options, words):
    with pytest.raises(es.EigenstreamError, match=words):
        es.fit(cube(), **options)


@pytest.mark.parametrize("standardize", [False, True])
def test_coslat_weights_and_maps(tmp_path, standardize):
    es.fit(cube(), column_weights="coslat", standardize=standardize, **OPTIONS).save(tmp_path / "m")
    model, rows = es.load(tmp_path / "m"), flat(cube())[:, ~LAND]
    weights = np.repeat([0.5, 1, 0.75**0.5, 0], 3)
    prepared = (rows - rows.mean(axis=0)) * np.sqrt(weights[~LAND])
    prepared /= rows.std(axis=0, ddof=1) if standardize else 1
    _, singular, axes = np.linalg.svd(prepared, full_matrices=False)
    close(model.explained_variance, singular[:8] ** 2 / 59, 1e-11)
    by_vector = es.fit(
        cube(), column_weights=weights.reshape(4, 3), standardize=standardize, **OPTIONS
    )
    close(by_vector.components, model.components, 1e-10)
    close(model.denoise(rows), np.where(weights[~LAND] > 0, rows, rows.mean(axis=0)), 1e-10)

    maps = model.to_xarray()["components"]
    assert (maps.dims, list(maps["lat"])) == (("component", "lat", "lon"), LATITUDES)
    assert np.isnan(maps.sel(lat=0, lon=25)).all()
    close(np.abs(maps.values.reshape(8, 12)[:, ~LAND]), np.abs(axes[:8]), 1e-9)


@pytest.mark.parametrize(
    "change",
    [lambda a: a, lambda a: a.isel(lat=slice(None, None, -1)).T, lambda a: a.chunk(time=9)],
)
def test_an_xarray_in_gives_an_xarray_out(change):
    model = es.fit(cube(), n_components=2, **OPTIONS)
    expected = model.project(flat(cube())).reshape(30, 2, 2)
    scores = model.project(change(cube())).transpose("time", "run", "component")
    close(scores, expected)
    assert scores["time"].equals(cube()["time"])
    close(model.project(cube().isel(time=3, run=1)), expected[3, 1])
    close(model.project(flat(cube()).reshape(30, 2, 4, 3)), expected)


def test_a_csr_group_in_blocks(tmp_path):
    dense = correlated(200_000, 6) * (correlated(200_000, 6, 1) > 2)
    sparse = scipy.sparse.csr_array(dense)
    group = zarr.create_group(
        tmp_path, attributes={"encoding-type": "csr_matrix", "shape": dense.shape}
    )
    for name in ("data", "indices", "indptr"):
        group.create_array(name, data=getattr(sparse, name), chunks=(30_000,))
    assert_exact(es.accumulate(tmp_path).covariance(), two_pass(dense))
    group["indices"][5] = 6
    with pytest.raises(es.EigenstreamError, match="damaged"):
        es.accumulate(tmp_path)
    (tmp_path / "data/c/0").unlink()
    with pytest.raises(es.EigenstreamError, match="absent_chunks"):
        es.accumulate(tmp_path)


def test_a_grid_without_coordinates_must_keep_its_shape():
    values = correlated(10, 6).reshape(10, 2, 3)
    with pytest.raises(es.EigenstreamError, match=r"expected \(2, 3\)"):
        es.accumulate([values, values.transpose(0, 2, 1)], feature_dims=[1, 2])
