"""Every method gives what a dense SVD does. A small `memory` brings out the wide ones."""

from unittest.mock import Mock

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
import zarr

import eigenstream as es
from eigenstream.compute.wide import lanczos
from eigenstream.linalg import sparse_gram
from eigenstream.moments import sparse_products
from tests.answers import assert_exact, close, data_file
from tests.engine.compute.wide.rows import falling, sparse_rows, with_spectrum

K = 10
#: A shape, and a memory that leads to the method.
METHODS = {"moments": (700, 600, None), "gram": (120, 1200, None), "krylov": (700, 600, "6MB")}


def assert_matches_svd(
    model, rows, mass=None, weights=None, standardize=False, center=True, column_weights=1
):
    """Eigenvalues, shares and residuals, which hold even where the axes are not determined."""
    rows = np.asarray(rows, np.longdouble)
    mass = np.ones(len(rows)) if mass is None else mass
    divisor = mass.sum() - mass @ (np.ones(len(rows)) if weights is None else weights) / mass.sum()
    mean = mass @ rows / mass.sum() * center
    z = ((rows - mean) * np.sqrt(mass / divisor)[:, np.newaxis]).astype(float)
    scale = np.linalg.norm(z, axis=0) if standardize else np.ones(z.shape[1])
    z = z / np.where(scale > 1e-15, scale, 1) * np.sqrt(column_weights)
    values, kept, axes = np.linalg.svdvals(z) ** 2, model.n_components, model.components
    close(model.explained_variance, values[:kept], 1e-11 * values[0])
    close(model.explained_variance_ratio, values[:kept] / values.sum(), 1e-11)
    close(axes @ axes.T, np.eye(kept), 1e-12)
    residuals = np.linalg.norm(
        axes @ z.T @ z - model.explained_variance[:, np.newaxis] * axes, axis=1
    )
    assert (
        residuals.max()
        <= max(1.01 * (model.residual or 0), 1e-12) * values[0]
        < 1e-8 * values[0] * 1.02
    )
    np.testing.assert_allclose(
        model.mean, mean.astype(float), rtol=1e-13, atol=1e-14 * float(rows.std())
    )


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


@pytest.fixture
def shape(method):
    return METHODS[method][:2]


@pytest.fixture
def fit(method):
    def run(source, **options):
        model = es.fit(source, memory=METHODS[method][2], **{"n_components": K} | options)
        assert model.method == method
        return model

    return run


SPECTRA = {
    "falling": 0.9 ** np.arange(100),
    "eightfold": np.r_[[5.0] * 8, 0.95 ** np.arange(90)],
    "flat": np.linspace(1, 0.97, 110),
    "all equal": np.ones(110),
    "just enough rank": 0.5 ** np.arange(K),
    "one huge": np.r_[1e9, 0.9 ** np.arange(99)],
}


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_spectra(fit, shape, spectrum):
    rows = with_spectrum(*shape, SPECTRA[spectrum])
    assert_matches_svd(model := fit(rows), rows)
    np.testing.assert_allclose(model.explained_variance, SPECTRA[spectrum][:K], rtol=1e-5)


@pytest.mark.parametrize(
    "options", [{}, {"standardize": True}, {"center": False, "standardize": True}]
)
@pytest.mark.parametrize("offset", [0, 1e6])
def test_offsets_and_scaling(fit, shape, options, offset):
    rows = falling(*shape) * np.geomspace(1, 1e3, shape[1]) + (
        offset if "center" not in options else offset / 1e6
    )
    rows[:, 7] = 0.1 * ("center" not in options)
    assert_matches_svd(model := fit(rows, **options), rows, **options)
    assert not model.components[:, 7].any()


def test_the_model_is_the_same_with_its_signs(fit, shape):
    rows = falling(*shape) + 1e6
    model, expected = (
        fit(rows, whiten=True),
        es.decompose(es.accumulate(rows), n_components=K, whiten=True),
    )
    close(model.components, expected.components, 1e-6)
    close(model.project(rows), expected.project(rows), 1e-5)


def test_weights_counts_and_chosen_columns(fit, shape):
    rows, random = falling(*shape) + 5, np.random.default_rng(1)
    weights, counts = random.uniform(0, 2, shape[0]), random.integers(0, 3, shape[0])
    kept = np.arange(shape[1])[:2:-1]
    column_weights = random.uniform(0, 2, len(kept))
    model = fit(
        rows,
        weights=weights,
        counts=counts,
        columns=[f"x{i}" for i in kept],
        column_weights=column_weights,
    )
    assert_matches_svd(
        model, rows[:, kept], weights * counts, weights, column_weights=column_weights
    )
    assert model.rows == counts.sum()


@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_gaps(fit, shape, missing):
    rows = falling(*shape)
    rows[[3, 50], [9, 400]] = np.nan, -999
    with pytest.raises(es.EigenstreamError, match='row 4, column "x9"'):
        fit(rows)
    truth = np.where(rows == -999, np.nan, rows)
    if missing == "drop":
        rows[:, 20] = np.nan
        truth = np.delete(np.delete(truth, [3, 50], axis=0), 20, axis=1)
    model = fit(rows, missing=missing, missing_values=[-999])
    assert_matches_svd(model, np.where(np.isnan(truth), np.nanmean(truth, axis=0), truth))
    assert (model.rows, model.schema.masked) == (len(truth), ("x20",) * (missing == "drop"))


def sources(rows, folder):
    count, width = rows.shape
    for name, chunks in {"rows": (16, width), "columns": (count, 70), "both": (50, 130)}.items():
        yield zarr.create_array(folder / f"{name}.zarr", data=rows, chunks=chunks)
    yield np.asfortranarray(rows)
    yield da.from_array(rows, chunks=(64, 250))
    (folder / "parts").mkdir()
    for number, some in enumerate(np.array_split(rows, 3)):
        np.save(folder / f"parts/{number}.npy", some)
    yield folder / "parts"
    yield pd.DataFrame(rows).add_prefix("g").assign(kind="text")


def test_sources_and_layouts(fit, shape, tmp_path):
    rows = (falling(*shape) + 3).astype("f4")
    for source in sources(rows, tmp_path):
        assert_matches_svd(fit(source), rows)


@pytest.mark.parametrize("count", [60, 700])
def test_what_can_be_read_only_once_or_only_by_rows(tmp_path, count):
    rows = with_spectrum(count, 600, 0.8 ** np.arange(50))
    frame = pd.DataFrame(rows).add_prefix("g").assign(w=np.arange(count) % 3)
    frame.to_csv(tmp_path / "a.csv", index=False, float_format="%.17g")
    for source in (tmp_path / "a.csv", (frame[i : i + 25] for i in range(0, count, 25))):
        model = es.fit(source, memory="6MB", n_components=K, counts="w")
        assert model.method == ("gram" if count == 60 else "krylov")
        assert_matches_svd(model, rows, frame["w"].to_numpy(float))


def test_a_masked_cube_gives_maps_and_its_published_spectrum():
    model = es.fit(
        data_file("zarr/bcsd_obs_1999.zarr.zip"),
        variable="tas",
        feature_dims=["latitude", "longitude"],
        missing="drop",
    )
    assert (model.method, model.rank, len(model.columns)) == ("gram", 11, 2080)
    np.testing.assert_allclose(
        model.explained_variance[:3], [112018.4864, 177.9344511, 94.01433475], rtol=1e-8
    )
    assert np.isnan(model.to_xarray()["components"][0]).sum() == 593


def test_a_grid_cut_into_tiles_in_any_order_of_dimensions(tmp_path):
    rows = falling(110, 40 * 50)
    cube = xr.DataArray(
        rows.reshape(110, 40, 50),
        dims=("time", "lat", "lon"),
        coords={"lat": np.linspace(-80, 80, 40)},
    )
    cube.transpose("lon", "time", "lat").chunk(lon=7, time=30, lat=16).to_dataset(name="t").to_zarr(
        tmp_path, consolidated=False
    )
    model = es.fit(
        tmp_path, feature_dims=["lat", "lon"], n_components=K, column_weights="coslat", memory="1MB"
    )
    assert_matches_svd(
        model, rows, column_weights=np.repeat(np.cos(np.radians(cube.lat.values)), 50)
    )


@pytest.mark.parametrize("density", [0.01, 0.1, 0.5])
@pytest.mark.parametrize("standardize", [False, True])
def test_sparse_rows(fit, shape, density, standardize):
    rows = sparse_rows(*shape, density).tolil()
    rows[:, 3] = 1e6 + np.random.default_rng(0).normal(size=(shape[0], 1))
    rows[:, 4], rows[:, 5] = 0.1, 0
    model = fit(rows, standardize=standardize)
    assert_matches_svd(model, rows.toarray(), standardize=standardize)
    assert not model.components[:, 4:6].any()
    close(model.project(rows.tocsc()), model.project(rows.toarray()), 1e-11)
    close(model.diagnose(rows).t2, model.diagnose(rows.toarray()).t2, 1e-9)


def test_sparse_rows_with_options_gaps_and_repeated_entries(fit, shape):
    rows, weights = sparse_rows(*shape), np.arange(shape[0]) % 4
    halves = (np.repeat(rows.data / 2, 2), np.repeat(rows.indices, 2), 2 * rows.indptr)
    model = fit(scipy.sparse.csr_matrix(halves, shape), weights=weights, exclude=["x1"])
    assert_matches_svd(model, np.delete(rows.toarray(), 1, axis=1), weights * 1.0, weights)
    rows.data[rows.indptr[70]] = np.nan
    for verb in (fit, model.project):
        with pytest.raises(es.EigenstreamError, match="row 71, "):
            verb(rows)
    assert_matches_svd(
        fit([rows[:50], rows[50:]], missing="drop"), np.delete(rows.toarray(), 70, axis=0)
    )
    assert np.isnan(model.project(rows, missing="drop")).any(axis=1).nonzero()[0].tolist() == [70]


@pytest.mark.parametrize("height", [1000, 20_000])
def test_many_sparse_rows_are_multiplied_as_they_are(height, monkeypatch):
    spy = Mock(wraps=sparse_gram.add_sparse_gram)
    monkeypatch.setattr(sparse_gram, "add_sparse_gram", spy)
    monkeypatch.setattr(sparse_products, "_WORTH_COMPILING", 2**30)  # more than 1,000 rows need
    rows = sparse_rows(20_000, 700, 0.03).tolil()
    rows[:, 3], rows[:, 4] = 1e9 + np.random.default_rng(0).normal(size=(20_000, 1)), 0.1
    rows, order = rows.tocsr(), np.arange(700)[::-1]
    batches = [rows[start : start + height] for start in range(0, 20_000, height)]
    moments = es.accumulate(batches, columns=[f"x{place}" for place in order])
    assert spy.called
    dense = rows.toarray()[:, order]
    assert_exact(moments.covariance(), np.cov((dense - dense[0]).T))


def test_more_copies_of_an_eigenvalue_than_a_block_has_vectors():
    blocks = [
        scipy.sparse.csr_array(np.full((2, 1), scale) * [[1], [-1]])
        for scale in [3] * 25 + [2] * 25 + [1] * 900
    ]
    rows = scipy.sparse.block_diag(blocks, format="csr")
    model = es.fit(rows, n_components=30, memory="10MB")
    assert model.method == "krylov"
    assert_matches_svd(model, rows.toarray())


def test_more_components_than_the_rank_are_refused(fit, shape):
    with pytest.raises(es.EigenstreamError, match="the rank is 4"):
        fit(with_spectrum(*shape, [4, 3, 2, 1]))


def test_iteration_says_what_it_needs_and_when_it_fails(monkeypatch):
    rows = with_spectrum(700, 600, SPECTRA["flat"]) + falling(700, 600)[::-1]
    for options in ({}, {"variance": 0.9}):
        with pytest.raises(es.EigenstreamError, match="give n_components"):
            es.fit(rows, memory="6MB", **options)
    monkeypatch.setattr(lanczos, "MOST_PASSES", 2)
    with pytest.raises(es.EigenstreamError, match="after 2 passes a residual is"):
        es.fit(rows, memory="6MB", n_components=K)


def test_an_iterated_model_knows_what_it_does_not_know(tmp_path):
    rows = falling(700, 600)
    es.fit(rows, memory="6MB", n_components=K).save(tmp_path / "model.zarr")
    model, full = es.load(tmp_path / "model.zarr"), es.fit(rows, n_components=K)
    assert (model.method, model.rank, len(model.eigenvalues)) == ("krylov", None, K)
    assert model.passes > 2
    found, expected = model.diagnose(rows), full.diagnose(rows)
    assert (found.spe_limit, found.t2_limit) == (None, expected.t2_limit)
    assert "iterated" in found.notes[0]
    close(found.spe, expected.spe, 1e-6)
    assert model.drift(es.accumulate(rows)).expected_spe == pytest.approx(
        full.eigenvalues[K:].sum()
    )
    rows[:, :50] = np.nan
    close(model.project(rows, missing="estimate"), full.project(rows, missing="estimate"), 1e-6)
