import dask.array as da
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import eigenstream as es
from tests.answers import F4, assert_exact, close, correlated, two_pass

TRAINING, NEW = np.split(correlated(700, 6) * [1, 2, 3, 4, 5, 60], [500])


def by_svd(training, rows, kept, standardize=False):
    """T², SPE and the left-out eigenvalues."""
    mean, scale = training.mean(axis=0), training.std(axis=0, ddof=1) if standardize else 1
    _, singular, axes = np.linalg.svd((training - mean) / scale, full_matrices=False)
    variances, scores = singular**2 / (len(training) - 1), (rows - mean) / scale @ axes.T
    t2 = (scores[:, :kept] ** 2 / variances[:kept]).sum(axis=1)
    return t2, (scores[:, kept:] ** 2).sum(axis=1), variances[kept:]


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"whiten": True}])
def test_statistics_and_limits_match_their_definitions(options):
    found = es.fit(TRAINING, n_components=3, **options).diagnose(
        NEW, alpha=0.05, contributions=True
    )
    t2, spe, left_out = by_svd(TRAINING, NEW, 3, "standardize" in options)
    np.testing.assert_allclose([found.t2, found.spe], [t2, spe], rtol=1e-9)
    assert found.t2_limit == pytest.approx(
        3 * (500**2 - 1) / (500 * 497) * stats.f.isf(0.05, 3, 497)
    )
    a, b, c = ((left_out**power).sum() for power in (1, 2, 3))
    freedom = b**3 / c**2
    assert found.spe_limit == pytest.approx(a + c / b * (stats.chi2.isf(0.05, freedom) - freedom))
    assert (found.outlier == ((t2 > found.t2_limit) | (spe > found.spe_limit))).all()
    assert 0 < found.outlier.sum() < 50
    np.testing.assert_allclose(found.t2_contributions.sum(axis=1), t2, rtol=1e-9)
    np.testing.assert_allclose(found.spe_contributions.sum(axis=1), spe, rtol=1e-9)


SPECTRA = {
    "flat": np.ones(20),
    "steep": 0.5 ** np.arange(20),
    "very steep": 0.1 ** np.arange(10),
    "one large left out": np.array([50, 40, 30, 20, 10] + [0.2] * 55),
}


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_gaussian_rows_are_flagged_at_the_nominal_rate(spectrum):
    deviations, random = np.sqrt(SPECTRA[spectrum]), np.random.default_rng(1)
    turn = np.linalg.qr(random.standard_normal((len(deviations),) * 2))[0]
    training, new = (
        random.standard_normal((n, len(turn))) * deviations @ turn for n in (20_000, 100_000)
    )
    found = es.fit(training, n_components=4).diagnose(new)
    assert 0.007 < np.mean(found.t2 > found.t2_limit) < 0.014
    assert 0.007 < np.mean(found.spe > found.spe_limit) < 0.014


def test_a_tiny_residual_of_a_far_row_keeps_its_digits():
    model = es.fit([[0, 0], [4, 0], [2, 1e-3], [2, -1e-3]], n_components=1)
    assert model.diagnose([1e9, 1e-6]).spe == pytest.approx(1e-12, rel=1e-9)


def test_a_large_offset_changes_nothing():
    rows = np.round(TRAINING * 64) / 64  # still exact at 1e12
    near, far = (es.fit(rows + o, n_components=2).diagnose(rows + o) for o in (0, 1e12))
    np.testing.assert_allclose([far.t2, far.spe], [near.t2, near.spe], rtol=1e-9)


def test_a_full_model_says_why_it_has_no_spe():
    found = es.fit(F4).diagnose(F4, contributions=True)
    assert (found.spe, found.spe_limit, found.spe_contributions) == (None, None, None)
    assert "every component is kept" in found.notes[0]
    assert es.fit(F4).diagnose(F4, n_components=1).notes == ()


def test_rows_without_a_residual_give_spe_but_no_limit():
    found = es.fit([[0, 0], [1, 1], [2, 2]]).diagnose([0, 2])
    assert (found.spe, found.spe_limit) == (pytest.approx(2), None)
    assert "no SPE limit" in found.notes[0]


def test_weights_widen_the_limit_and_are_remembered(tmp_path):
    weights = 0.9 ** np.arange(500)
    es.fit(TRAINING, weights=weights, n_components=2).save(tmp_path / "model.zarr")
    n = weights.sum() ** 2 / (weights**2).sum()
    limit = es.load(tmp_path / "model.zarr").diagnose(NEW).t2_limit
    assert limit == pytest.approx(2 * (n**2 - 1) / (n * (n - 2)) * stats.f.isf(0.01, 2, n - 2))


def test_gaps():
    model, rows = es.fit(TRAINING, n_components=2), NEW[:3].copy()
    rows[1, 2] = np.nan
    with pytest.raises(es.EigenstreamError, match='row 2, column "x2"'):
        model.diagnose(rows)
    dropped = model.diagnose(rows, missing="drop")
    assert np.isnan(dropped.t2).tolist() == np.isnan(dropped.spe).tolist() == [False, True, False]
    assert np.isfinite(model.diagnose(rows, missing="estimate").spe).all()


def test_results_take_the_shape_of_their_input():
    model = es.fit(TRAINING, n_components=2)
    expected = model.diagnose(NEW, contributions=True)
    lazy = model.diagnose(da.from_array(NEW, chunks=64))
    close(lazy.t2.compute(), expected.t2)
    assert (lazy.outlier.compute() == expected.outlier).all()
    labelled = xr.DataArray(NEW, {"time": np.arange(200)}, ("time", "sensor"))
    found = model.diagnose(labelled, contributions=True)
    assert (found.spe.dims, found.spe_contributions.dims) == (("time",), ("time", "column"))
    close(found.spe_contributions.sel(column="x3"), expected.spe_contributions[:, 3])
    assert model.diagnose(NEW[0]).t2 == pytest.approx(expected.t2[0])


@pytest.mark.parametrize("options", [{}, {"standardize": True, "columns": ["x4", "x1", "x2"]}])
def test_drift_is_the_mean_of_the_rows_statistics(options):
    model, rows = es.fit(TRAINING + 1e9, n_components=2, **options), NEW * 2 + 1e9 + 3
    weights = np.linspace(1, 2, len(rows))
    drift, each = model.drift(es.accumulate(rows, weights=weights)), model.diagnose(rows)
    means = [np.average(values, weights=weights) for values in (each.t2, each.spe)]
    np.testing.assert_allclose([drift.t2, drift.spe], means, rtol=1e-10)
    own = model.drift(es.accumulate(TRAINING + 1e9))
    expected = np.array([own.expected_t2, own.expected_spe]) * 499 / 500
    np.testing.assert_allclose([own.t2, own.spe], expected, rtol=1e-10)


def test_scaling_moments_weighs_their_rows():
    rows = TRAINING + 1e9
    total = es.accumulate(rows[:100]).scale(0.25) + np.float64(0.5) * es.accumulate(rows[100:300])
    weights = np.repeat([0.25, 0.5, 1], [100, 200, 200])
    assert_exact((total + es.accumulate(rows[300:])).covariance(), two_pass(rows, weights))
    assert (total.scale(0).rows, total.scale(0).dropped) == (0, 300)
    for factor in (-1, np.nan, np.inf):
        with pytest.raises(es.EigenstreamError, match="factor"):
            total.scale(factor)
    with pytest.raises(es.EigenstreamError, match="scaled to nothing"):
        total.scale(1e-200).covariance()


def test_comparing_models():
    from scipy.linalg import subspace_angles

    first, second = es.fit(TRAINING, n_components=2), es.fit(NEW + 5, n_components=3)
    found = es.compare(first, second)
    angles = subspace_angles(first.components.T, second.components.T)[::-1]
    close(found.principal_angles, np.degrees(angles), 1e-8)
    close(found.mean_shift, NEW.mean(axis=0) + 5 - TRAINING.mean(axis=0))
    close(found.variance_change, second.eigenvalues[:2] / first.eigenvalues[:2] - 1)
    reordered = es.fit(TRAINING, n_components=2, columns=first.columns[::-1])
    close(es.compare(first, reordered).principal_angles, 0, 1e-10)
    with pytest.raises(es.EigenstreamError, match="only one of the models"):
        es.compare(first, es.fit(F4))
