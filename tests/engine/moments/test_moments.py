"""The laws of merging."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eigenstream as es
from tests.answers import F4, close, correlated

offsets = st.sampled_from([0, 10**6, 10**12])
#: Two values, a weight and a count.
row = st.tuples(
    st.integers(-1000, 1000),
    st.integers(-3, 3),
    st.sampled_from([1, 0.25, 7, 1e9]),
    st.integers(1, 3),
)
batch = st.lists(row, max_size=8)


def moments(rows, offset):
    values = np.array(rows, float).reshape(-1, 4)
    return es.accumulate(values[:, :2] + offset, weights=values[:, 2], counts=values[:, 3])


def assert_same(left, right):
    assert left.rows == right.rows
    for name in ("weight", "squared_weight", "pair_weight"):
        assert getattr(left, name) == pytest.approx(getattr(right, name), rel=1e-14)
    if left.rows:
        root = np.sqrt(right.cross_products.diagonal())
        difference = np.abs(left.cross_products - right.cross_products)
        assert (difference <= 1e-12 * np.outer(root, root)).all()
        close((left.mean - right.mean) + (left.mean_remainder - right.mean_remainder), 0, 1e-11)


@given(batch, batch, offsets)
def test_merging_is_commutative(a, b, offset):
    a, b = moments(a, offset), moments(b, offset)
    assert_same(a + b, b + a)


@given(batch, batch, batch, offsets)
def test_merging_is_associative(a, b, c, offset):
    a, b, c = (moments(rows, offset) for rows in (a, b, c))
    assert_same((a + b) + c, a + (b + c))


@given(batch, offsets)
def test_empty_is_neutral(a, offset):
    a, empty = moments(a, offset), es.accumulate([])
    for merged in (a + empty, empty + a):
        assert_same(merged, a)
        assert np.array_equal(merged.cross_products, a.cross_products)


@given(st.lists(batch, min_size=1, max_size=6), offsets)
def test_any_split_equals_the_whole_in_exact_fractions(batches, offset):
    rows = [row for rows in batches for row in rows]
    merged = sum(moments(rows, offset) for rows in batches)
    assert_same(merged, moments(rows, offset))
    if rows:
        mass = [Fraction(weight) * count for _, _, weight, count in rows]
        mean = sum(w * row[0] for w, row in zip(mass, rows, strict=True)) / sum(mass)
        scatter = sum(w * (row[0] - mean) ** 2 for w, row in zip(mass, rows, strict=True))
        assert merged.cross_products[0, 0] == pytest.approx(float(scatter), rel=1e-12, abs=0)


def test_merging_changes_neither_side():
    a = es.accumulate(F4)
    before = a.cross_products.copy()
    assert (a + a).rows == 8
    assert np.array_equal(a.cross_products, before)
    with pytest.raises(ValueError, match="read-only"):
        a.mean[0] = 0


def test_different_columns_do_not_merge():
    with pytest.raises(es.EigenstreamError, match='"b", "c"'):
        es.accumulate({"a": 1, "b": 2}) + es.accumulate({"a": 1, "c": 2})


def test_correlation_and_std():
    rows = correlated(50, 3)
    close(es.accumulate(rows).correlation(), np.corrcoef(rows.T))
    close(es.accumulate(rows).std(), rows.std(axis=0, ddof=1))


@pytest.mark.parametrize("rows", [[], [[1, 2]]])
def test_a_covariance_needs_two_rows(rows):
    with pytest.raises(es.EigenstreamError, match="at least 2 rows"):
        es.fit(rows)
