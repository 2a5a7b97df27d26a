from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
import threadpoolctl

import eigenstream as es
from eigenstream.linalg.blas import single_threaded_blas
from tests.answers import HARD_ROWS, assert_exact, close, correlated, two_pass


@pytest.mark.parametrize("kind", HARD_ROWS)
@pytest.mark.parametrize("size", [1, 7, 200, 3000])
def test_any_split_matches_a_long_double_two_pass(kind, size):
    rows = HARD_ROWS[kind]()
    batches = [rows[start : start + size] for start in range(0, len(rows), size)]
    assert_exact(es.accumulate(iter(batches)).covariance(), two_pass(rows))
    assert_exact(sum(map(es.accumulate, batches)).covariance(), two_pass(rows))


@pytest.mark.parametrize("shape", [(1_500_000, 1), (400_000, 3), (9000, 128), (1300, 300)])
@pytest.mark.parametrize("offset", [0, 1e12])
def test_many_tiles_with_an_outlier_first(shape, offset):
    rows = correlated(*shape)
    rows[0] *= 1e8 if offset else 1
    rows += offset
    assert_exact(es.accumulate(rows).covariance(), two_pass(rows))


def test_more_tiles_than_one_pool_holds():
    rows = correlated(200_000, 2) + np.linspace(0, 50, 200_000)[:, None]
    assert_exact(es.accumulate(np.split(rows, 1000)).covariance(), two_pass(rows))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.longdouble, ">i8"])
def test_values_finer_than_float64_keep_their_differences(dtype):
    if np.finfo(np.longdouble).nmant < 63:
        pytest.skip("long double is no wider than double here")
    steps = np.random.default_rng(0).integers(0, 50, (500, 2))
    rows = (steps + 2**62).astype(dtype)
    assert_exact(es.accumulate(np.split(rows, [1, 3, 300])).covariance(), np.cov(steps.T))
    close(es.fit(rows).project(rows), es.fit(steps).project(steps), 1e-9)


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda x: x[::-2, ::2], lambda x: x > 0])
def test_any_memory_layout(layout):
    rows = layout(correlated(900, 6))
    assert_exact(es.accumulate(rows).covariance(), two_pass(rows))


@pytest.mark.parametrize("constant", [0.1, 1e12 + 0.3, -7e-5])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("width", [3, 260])
def test_a_constant_column_is_exactly_zero(constant, weighted, width):
    rows = correlated(2000, width)
    rows[:, 1] = constant
    weights = np.random.default_rng(1).uniform(0.1, 3, 2000) if weighted else None
    moments = es.accumulate(np.split(rows, [3, 500]), weights=weights)
    assert not moments.cross_products[1].any()
    assert moments.mean[1] == constant


@pytest.mark.parametrize("cuts", [[], [1, 2, 400]])
@pytest.mark.parametrize("width", [4, 260])
def test_weights_and_counts_agree_with_numpy(cuts, width):
    random = np.random.default_rng(2)
    rows, weights = correlated(900, width), random.uniform(0, 2, 900)
    counts = random.integers(0, 4, 900)
    moments = es.accumulate(np.split(rows, cuts), weights=weights, counts=counts)
    assert_exact(moments.covariance(), np.cov(rows.T, aweights=weights, fweights=counts))
    assert (moments.rows, moments.dropped) == (counts.sum(), (counts == 0).sum())
    assert moments.squared_weight == pytest.approx(counts @ weights**2)


@pytest.mark.parametrize("merged", [False, True])
def test_one_dominant_weight_does_not_cancel_the_divisor(merged):
    values, weights = [1, 5, 2], [1, 10**40, 3]
    total = sum(weights)
    mean = Fraction(sum(w * x for w, x in zip(weights, values, strict=True)), total)
    scatter = sum(w * (x - mean) ** 2 for w, x in zip(weights, values, strict=True))
    expected = scatter / (total - Fraction(sum(w * w for w in weights), total))
    rows = [{"x": x, "w": w} for x, w in zip(values, weights, strict=True)]
    moments = sum(es.accumulate(part, weights="w") for part in (rows if merged else [rows]))
    assert moments.covariance()[0, 0] == pytest.approx(float(expected), rel=1e-14)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1.1e100, 1e300])
@pytest.mark.parametrize("shape", [(3, 2), (400_000, 3), (900, 300)])
@pytest.mark.parametrize("row", [0, -1])
def test_a_bad_value_is_named(value, shape, row):
    rows = np.ones(shape)
    rows[row, 1] = value
    with pytest.raises(es.EigenstreamError) as caught:
        es.accumulate([np.ones((5, shape[1])), rows])
    assert (caught.value.row, caught.value.column) == (5 + row % shape[0] + 1, "x1")


def test_the_largest_values_and_weights_stay_finite():
    rows = np.array([[1e100], [-1e100]] * 100)
    moments = es.accumulate(rows, weights=np.full(200, 1e50), counts=np.full(200, 1e15))
    assert es.decompose(moments).explained_variance == pytest.approx([1e200])
    assert moments.rows == 200 * 10**15


@pytest.mark.parametrize(
    ("option", "values"),
    [("weights", v) for v in ([1, -1], [1, np.nan], [1, 1e51], [1, 1e-51], [1], [1, 1, 1], 3)]
    + [("counts", v) for v in ([1, 0.5], [1, -1], [1, np.inf])],
)
def test_bad_weights_and_counts_are_refused(option, values):
    with pytest.raises(es.EigenstreamError, match=option[:-1]):
        es.accumulate([[1], [2]], **{option: values})


def test_a_batch_may_reuse_its_buffer():
    rows, buffer = correlated(40, 2), np.empty((4, 2))

    def batches():
        for batch in np.split(rows, 10):
            buffer[:] = batch
            yield buffer

    assert_exact(es.accumulate(batches()).covariance(), two_pass(rows))


def test_the_blas_limit_is_restored_by_whichever_thread_leaves_last():
    def threads():
        pools = threadpoolctl.threadpool_info()
        return [pool["num_threads"] for pool in pools if pool["user_api"] == "blas"]

    es.accumulate(np.ones((2, 300)))  # loads SciPy's BLAS
    before = threads()
    first, second = single_threaded_blas(), single_threaded_blas()
    with ThreadPoolExecutor(1) as other:
        other.submit(first.__enter__).result()
        with second:
            other.submit(first.__exit__, None, None, None).result()
            assert set(threads()) == {1}
        assert threads() == before


@pytest.mark.parametrize("dtype", ["u1", "i1", "?"])
def test_bytes_are_exact_even_at_their_extremes(dtype):
    values = np.random.default_rng(0).integers(0, 256, (66_001, 32), "u1")
    values = values.view("i1") if dtype == "i1" else values
    values[:, 0], values[:, 1], values[7, 1] = values.min(), values.max(), values.max() - 1
    values = values > 100 if dtype == "?" else values
    moments = es.accumulate(values)
    assert_exact(moments.covariance(), two_pass(values))
    assert np.abs(moments.mean - values.mean(axis=0)).max() < 1e-13


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("width", [3, 10])
def test_a_guessed_mean_survives_jumps_spikes_and_a_column_that_falls_quiet(order, width):
    rows = np.array(correlated(150_000, width) + 1e9, order=order)
    rows[70_000:, 0] += 1e7
    rows[110_000, 1] = 1e15
    rows[40_000:, 2] = 1e9 + 0.1
    assert_exact(es.accumulate(iter(np.array_split(rows, 3))).covariance(), two_pass(rows))
    rows[120_000, 2] = np.inf
    with pytest.raises(es.EigenstreamError, match="row 120001, "):
        es.accumulate(iter(np.array_split(rows, 3)))
