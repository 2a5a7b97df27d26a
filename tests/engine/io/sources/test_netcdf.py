"""NetCDF, HDF5 and the CF conventions. netCDF4's own reading is the answer."""

import shutil
import sys
import tracemalloc

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray
import zarr
from click.testing import CliRunner

import eigenstream as es
from eigenstream_service.cli import main
from tests.answers import assert_eigenvalues, assert_exact, close, correlated, two_pass

CELLS = {"feature_dims": ["lat", "lon"], "missing": "drop"}
LATITUDES = [10.1, 40.3, 70.7]


def field(name="sst", seed=0, calendar="standard"):
    values = correlated(24, 12, seed).reshape(24, 3, 4) + 280
    values[:, 1, 2] = np.nan
    times = xarray.date_range("2026-01-01", periods=24, freq="10D", calendar=calendar)
    coords = {
        "time": times,
        "lat": ("lat", LATITUDES, {"units": "degrees_north"}),
        "lon": [0.0, 5, 10, 15],
    }
    return xarray.DataArray(values, coords, ("time", "lat", "lon"), name, {"units": "K"})


def flat(*arrays):
    rows = np.hstack([array.values.reshape(24, -1) for array in arrays])
    return rows[:, ~np.isnan(rows[0])]


def in_years(folder, array, **options):
    folder.mkdir(exist_ok=True)
    for start in (0, 9, 20):
        array.isel(time=slice(start, {0: 9, 9: 20, 20: 24}[start])).to_netcdf(
            folder / f"{array.name}_{start}.nc", **options
        )
    return folder


def run(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    "options",
    [
        {"format": "NETCDF3_CLASSIC"},
        {"format": "NETCDF4", "encoding": {"sst": {"zlib": True, "chunksizes": (2, 3, 2)}}},
        pytest.param(
            {"format": "NETCDF4", "encoding": {"sst": {"compression": "zstd"}}},  # h5py lacks it
            marks=pytest.mark.skipif(not netCDF4.__has_zstandard_support__, reason="no zstd"),
        ),
    ],
)
def test_a_folder_of_files_is_one_field(tmp_path, options):
    moments = es.accumulate(in_years(tmp_path, field(), **options), **CELLS)
    assert moments.schema == es.accumulate(field(), **CELLS).schema
    assert_exact(moments.covariance(), two_pass(flat(field())))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("dtype", "attributes", "odd"),
    [
        ("i2", {"missing_value": 1e20}, 0),
        ("u1", {"missing_value": -9999}, 241),
        ("i2", {"_FillValue": -9, "scale_factor": 0.01, "add_offset": 5.0}, -9),
        ("i2", {"valid_range": np.array([0, 100], "i2"), "scale_factor": 0.5}, 101),
        ("f4", {"valid_min": np.float32(0)}, -1),
        ("f4", {"_FillValue": 1e20}, 1e20),
        ("f4", {}, 9.96921e36),
        ("i1", {"_Unsigned": "true", "_FillValue": -1}, -1),
        ("i1", {"_Unsigned": "true"}, -100),
    ],
)
def test_values_are_masked_and_unpacked_as_netcdf4_does(tmp_path, dtype, attributes, odd):
    stored = np.random.default_rng(0).integers(1, 100, (30, 3)).astype(dtype)
    stored[4, 1] = odd
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w") as file:
        file.createDimension("time", 30), file.createDimension("site", 3)
        fill = attributes.get("_FillValue")
        variable = file.createVariable("v", dtype, ("time", "site"), fill_value=fill)
        variable.set_auto_maskandscale(False)
        variable[:] = stored
        variable.setncatts({key: value for key, value in attributes.items() if key != "_FillValue"})
    with netCDF4.Dataset(path) as file:
        meant = file["v"][:].astype(float).filled(np.nan)
    described = {key: np.asarray(value).tolist() for key, value in attributes.items()}
    described["_ARRAY_DIMENSIONS"] = ["time", "site"]
    store = zarr.create_array(
        tmp_path / "z", data=stored, attributes=described, zarr_format=2, fill_value=None
    )
    expected = two_pass(meant[~np.isnan(meant).any(axis=1)])
    for source in (
        path,
        store,
        xarray.load_dataset(path),
        xarray.load_dataset(path, decode_cf=False),
    ):
        np.testing.assert_allclose(
            es.accumulate(source, missing="drop").covariance(), expected, 1e-6
        )


@pytest.mark.parametrize(
    ("attributes", "meant"), [({"_Unsigned": "false"}, -56), ({"_FillValue": "NaN"}, 200)]
)
def test_attributes_that_only_zarr_has(tmp_path, attributes, meant):
    stored = np.array([[200, 1], [3, 2], [5, 9]], "u1" if meant < 0 else "f4")
    array = zarr.create_array(tmp_path, data=stored, attributes=attributes, dimension_names="ts")
    close(es.accumulate(array).covariance(), two_pass([[meant, 1], [3, 2], [5, 9]]), 1e-10)


def test_coslat_takes_the_degrees_wherever_they_are(tmp_path):
    weights = np.repeat(np.cos(np.radians(LATITUDES)), 4)[np.arange(12) != 6]
    degrees = ("lat", "lon"), np.repeat(LATITUDES, 4).reshape(3, 4)
    curvilinear = field().assign_coords(lat=[0, 1, 2], latitude=degrees)
    packed = {"lat": {"dtype": "i2", "scale_factor": 0.1, "_FillValue": -1}}
    curvilinear.to_netcdf(tmp_path / "a.nc")
    curvilinear.to_zarr(tmp_path / "a.zarr", consolidated=False)
    field().to_zarr(tmp_path / "b.zarr", encoding=packed, consolidated=False)
    for source in (curvilinear, *tmp_path.iterdir()):
        close(es.fit(source, column_weights="coslat", **CELLS).column_weights, weights)


def test_results_come_back_on_the_grid(tmp_path):
    area = ("lat", "lon"), np.arange(12.0).reshape(3, 4), {"units": "m2"}
    cube = field().assign_coords(area=area)
    cube.to_netcdf(tmp_path / "a.nc")
    es.fit(tmp_path / "a.nc", **CELLS).save(tmp_path / "m.zarr")
    model = es.load(tmp_path / "m.zarr")
    turned = cube.isel(lat=[2, 0, 1]).transpose("lon", "time", "lat")
    turned = turned.assign_coords(lat=turned["lat"].astype("f4"))
    found = {
        "denoised": (model.denoise(cube), cube),
        "turned": (model.denoise(turned.chunk(time=5)).compute(), turned),
        "reconstructed": (model.reconstruct(model.project(cube)), cube),
    }
    for target in ("out.nc", "out.zarr"):
        run("denoise", tmp_path / "m.zarr", tmp_path / "a.nc", "-o", tmp_path / target)
        found[target] = xarray.load_dataset(tmp_path / target)["sst"], cube
    for way, (result, expected) in found.items():
        xarray.testing.assert_allclose(result, expected)
        assert (result.name, result.attrs, result["area"].attrs) == (
            "sst",
            {"units": "K"},
            area[2],
        ), way
    maps = model.to_xarray()
    xarray.testing.assert_allclose(maps["mean"], cube.mean("time"))
    assert (maps["mean"].attrs, maps["lat"].attrs) == (cube.attrs, cube["lat"].attrs)
    assert "scores" in model.plot(cube)
    second = model.reconstruct(model.project(cube).sel(component="PC2"))
    close(
        flat(second), np.outer(model.project(cube)[:, 1], model.components[1]) + model.mean, 1e-10
    )


def test_a_folders_scores_keep_their_times_in_any_calendar(tmp_path):
    cube = field(calendar="noleap")
    (model := es.fit(in_years(tmp_path / "in", cube), **CELLS)).save(tmp_path / "m.zarr")
    run("project", tmp_path / "m.zarr", tmp_path / "in", "-o", tmp_path / "scores.nc")
    xarray.testing.assert_allclose(
        xarray.load_dataset(tmp_path / "scores.nc")["scores"], model.project(cube)
    )
    lines = run("project", tmp_path / "m.zarr", tmp_path / "in").splitlines()
    assert [line.split(",")[0] for line in lines] == [
        "time",
        *(t.isoformat() for t in cube["time"].values),
    ]


@pytest.mark.parametrize("memory", [None, 30_000])
def test_several_variables_are_one_field_wherever_they_lie(tmp_path, memory):
    u, v = field("u"), field("v", 1)
    coarse = field("w", 2).isel(lat=[0, 2]).rename(lat="y").assign_coords(y=[1, 2])
    index = field("index", 3).isel(lat=0, lon=0, drop=True)
    dataset = xarray.merge([u, v, coarse, index], combine_attrs="drop_conflicts")
    dataset.to_netcdf(tmp_path / "all.nc")
    dataset.to_zarr(tmp_path / "all.zarr", consolidated=False)
    for array in (u, v, coarse, index):
        in_years(tmp_path / "apart", array)
    options = {"variable": ["u", "w", "index", "v"], "feature_dims": ["lat", "y", "lon"]}
    rows = flat(u, coarse, index, v)
    for source in (dataset.chunk(time=7), [v, u, index, coarse], *tmp_path.iterdir()):
        model = es.fit(source, missing="drop", n_components=3, memory=memory, **options)
        assert model.method == ("gram" if memory else "moments")
        assert_eigenvalues(model.explained_variance, two_pass(rows))
        assert model.columns[::10] == (
            "u lat=10.1 lon=0.0",
            "u lat=70.7 lon=15.0",
            "v lat=10.1 lon=0.0",
            "v lat=70.7 lon=15.0",
        )
        close(model.project(source), (rows - rows.mean(axis=0)) @ model.components.T, 1e-10)
    xarray.testing.assert_allclose(
        es.fit(dataset, missing="drop", **options).denoise(dataset), dataset
    )
    assert model.to_xarray()["w_components"].dims == ("component", "y", "lon")


def test_a_file_for_each_day_takes_no_more_memory_than_one_file(tmp_path):
    values = np.random.default_rng(0).normal(size=(40, 100, 200)).astype("f4")
    coords = {"time": np.arange(40), "y": np.arange(100.0), "x": np.arange(200.0)}
    array = xarray.DataArray(values, coords, name="v").assign_coords(lat=(("y", "x"), values[0]))
    array.to_netcdf(tmp_path / "all.nc")
    (tmp_path / "days").mkdir()
    for day in range(40):
        own = array[day : day + 1].astype("f8" if day % 2 else "f4").assign_attrs(day=day)
        own.to_netcdf(tmp_path / f"days/{day:02}.nc")
    peaks, rows = [], values.reshape(40, -1).astype(float)
    for source in ("all.nc", "days"):
        tracemalloc.start()
        model = es.fit(tmp_path / source, feature_dims=["y", "x"], n_components=2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        close(model.explained_variance, np.linalg.svdvals(rows - rows.mean(0))[:2] ** 2 / 39)
    assert peaks[1] < 1.5 * peaks[0]


def test_coordinates_that_are_equal_keep_their_own_spelling():
    for x, name in (([1, 2], "1"), ([1.0, 2.0], "1.0"), ([1, 2], "1")):
        array = xarray.DataArray(correlated(5, 2), {"x": x}, ("time", "x"))
        assert es.fit(array).columns[0] == name


def test_different_variables_are_never_stacked_as_rows(tmp_path):
    u, v = field("u"), field("v", 1)
    for source in ([u, v], in_years(in_years(tmp_path, u), v)):
        with pytest.raises(es.Invalid, match="say variable=u,v"):
            es.fit(source, **CELLS)
    assert es.fit([u[:12], v[12:]], **CELLS).rows == 24
    later = v.assign_coords(time=v["time"] + pd.Timedelta("1D"))
    with pytest.raises(es.Invalid, match="same rows"):
        es.fit([u, later], variable=["u", "v"], **CELLS)
    with pytest.raises(es.Invalid, match='has no "u"'):
        es.fit(xarray.merge([u, v]), variable="u", **CELLS).project(tmp_path / "v_0.nc")


def test_a_file_for_each_time_and_level_gives_one_labelled_row(tmp_path):
    maps = [field().assign_coords(plev=500).isel(time=step) for step in range(24)]
    for step, one in enumerate(maps):
        one.to_netcdf(tmp_path / f"{step}.nc") if step % 2 else one.to_zarr(
            tmp_path / f"{step}.zarr", consolidated=False
        )
    for source in (maps, tmp_path):
        model = es.fit(source, feature_dims="lat,lon", missing="drop")
        assert_eigenvalues(model.explained_variance, two_pass(flat(field())))
        assert set(model.schema.labels) == {"time", "plev"}
        close(model.project(source), model.project(field()))


def test_latitudes_that_are_repeated_for_each_time_place_the_grid(tmp_path):
    cube = field().drop_vars(["lat", "lon"])
    places = [(cube.dims, np.broadcast_to(a, cube.shape)) for a in (np.c_[LATITUDES], [0, 5, 6, 9])]
    (cube := cube.assign_coords(XLAT=places[0], XLONG=places[1])).to_netcdf(tmp_path / "a.nc")
    model = es.fit(tmp_path / "a.nc", column_weights="coslat", **CELLS)
    close(model.eigenvalues, es.fit(field(), column_weights="coslat", **CELLS).eigenvalues)
    close(model.project(cube[:, ::-1]), model.project(cube))
    with pytest.raises(es.Invalid, match="not found"):
        model.project(cube.assign_coords(XLONG=cube["XLONG"] + 70))


def test_other_units_are_refused_and_other_spellings_are_not():
    model = es.fit(field(), **CELLS)
    close(model.project(field().assign_attrs(units="Kelvin")), model.project(field()))
    with pytest.raises(es.Invalid, match='"degC", and earlier rows had "K"'):
        es.fit([field(), field().assign_attrs(units="degC")], **CELLS)


def test_a_valid_range_does_not_outlive_arithmetic(tmp_path):
    field().assign_attrs(valid_range=[150.0, 400]).to_netcdf(tmp_path / "a.nc")
    cube = xarray.load_dataarray(tmp_path / "a.nc")
    anomalies = (cube - cube.mean("time")).assign_attrs(cube.attrs)
    assert_exact(es.accumulate(anomalies, **CELLS).covariance(), two_pass(flat(cube)))


def test_weights_and_masks_go_by_coordinates_in_a_file_too(tmp_path):
    (both := xarray.merge([field("u"), field("v", 1)])).to_netcdf(path := tmp_path / "a.nc")
    counts = both["time"].copy(data=np.arange(24) % 5)
    north = (both["u"][0] * 0 + both["lat"] > 20)[::-1].T
    moments = es.accumulate(path, variable="u", counts=counts[::-1], columns=north, **CELLS)
    assert_exact(moments.covariance(), two_pass(flat(both["u"][:, 1:]), None, counts.values))
    for weights in (
        {"u": 1, "v": 9},
        xarray.ones_like(both.isel(time=0)) * xarray.Dataset({"u": 1, "v": 9}),
    ):
        model = es.fit(path, variable="u,v", column_weights=weights, **CELLS)
        close(model.column_weights, np.repeat([1, 9], 11))


def test_stations_are_known_by_their_names_and_places():
    places = {"name": ("station", list("pqr")), "lat": ("station", LATITUDES)}
    rain = xarray.DataArray(correlated(9, 3), places, ("time", "station"))
    for weights in (rain["lat"][::-1], dict(zip("rqp", LATITUDES[::-1], strict=True))):
        close(es.fit(rain, column_weights=weights).column_weights, LATITUDES)


def test_an_hdf5_array(tmp_path):
    rows = correlated(500, 3)
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("run/rows", data=rows, chunks=(64, 2), compression="gzip")
        file["run/times"] = np.arange(500)
        assert_exact(es.accumulate(file["run/rows"]).covariance(), two_pass(rows))
    assert_exact(es.accumulate(path).covariance(), two_pass(rows))
    with h5py.File(path, "a") as file:
        file.create_dataset("run/later", (1000, 3), "f8", chunks=(100, 3))[:500] = rows
    with pytest.raises(es.Invalid, match='"run/later", "run/rows"'):
        es.fit(path)
    with pytest.raises(es.Invalid, match="absent_chunks=fill"):
        es.fit(path, variable="run/later")
    assert es.fit(path, variable="/run/later", absent_chunks="fill").rows == 1000


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
def test_an_hdf5_file_never_leads_to_another(tmp_path, kind):
    with h5py.File(other := tmp_path / "other.h5", "w") as file:
        file["rows"] = correlated(10, 2)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if kind == "link":
            file["rows"] = h5py.ExternalLink(other, "rows")
        elif kind == "storage":
            file.create_dataset("rows", (10, 2), "u1", external=[(other, 0, 20)])
        else:
            (layout := h5py.VirtualLayout((10, 2), "f8"))[:] = h5py.VirtualSource(
                other, "rows", (10, 2)
            )
            file.create_virtual_dataset("rows", layout)
    with pytest.raises(es.Unsupported, match="another file"):
        es.fit(tmp_path / "a.h5")


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, kind):
    field().to_netcdf(path := tmp_path / "a.nc", format=kind)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(es.Unreadable, match="cut short"):
        es.fit(path, **CELLS)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    field().to_netcdf(tmp_path / "a.nc")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["rows"] = correlated(10, 2)
    (tmp_path / "table/_delta_log").mkdir(parents=True)
    for library in ("h5py", "netCDF4", "deltalake"):
        monkeypatch.setitem(sys.modules, library, None)
    for name, extra in (("a.nc", "netcdf"), ("a.h5", "hdf5"), ("table", "delta")):
        with pytest.raises(es.Unsupported, match=rf"\[{extra}\]"):
            es.fit(tmp_path / name)


def test_a_zip_may_hold_its_store_in_a_folder(tmp_path):
    field().to_zarr(tmp_path / "in/a.zarr", consolidated=False)
    moments = es.accumulate(shutil.make_archive(tmp_path / "a", "zip", tmp_path / "in"), **CELLS)
    assert_exact(moments.covariance(), two_pass(flat(field())))
