import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import eigenstream as es
from tests.answers import assert_exact, close, correlated, two_pass

ROWS = correlated(200, 5) + 1e6


@given(
    arrays(bool, (12, 3)),
    st.lists(st.booleans(), min_size=3, max_size=3),
    st.integers(1, 12),
    st.booleans(),
)
def test_dropping_equals_pandas_for_any_gaps_and_any_split(gaps, empty, size, in_parallel):
    rows = np.where(gaps | empty, np.nan, ROWS[:12, :3])
    expected = pd.DataFrame(rows).dropna(axis=1, how="all").dropna()
    source = (
        da.from_array(rows, (size, 3)) if in_parallel else np.split(rows, range(size, 12, size))
    )
    moments = es.accumulate(source, missing="drop")
    assert moments.columns == tuple(f"x{column}" for column in expected)
    assert (moments.rows, moments.dropped) == (
        len(expected) * bool(expected.size),
        12 - moments.rows,
    )
    if moments.rows > 1:
        assert_exact(moments.covariance(), two_pass(expected))


def test_a_column_that_starts_late_is_not_taken_for_empty():
    rows = correlated(400_000, 4)
    rows[:, 0], rows[:390_000, 2] = np.nan, np.nan
    model = es.fit(rows, missing="drop")
    assert (model.rows, model.columns) == (10_000, ("x1", "x2", "x3"))
    assert "390,000" in model.notes[0]
    assert '"x0"' in model.notes[1]
    assert_exact(model.loadings.T @ model.loadings, two_pass(rows[390_000:, 1:]))
    filled = pd.DataFrame(rows[:, 1:]).fillna(pd.DataFrame(rows[:, 1:]).mean())
    assert_exact(es.accumulate(rows[:, 1:], missing="mean").covariance(), two_pass(filled))


def test_sentinels_and_spellings(tmp_path):
    (tmp_path / "a.csv").write_text("a,b,w\n1,2,1\n-200,3,1\n4,?,1\n5,6,NA\n7,1,1\n")
    options = {"missing": "drop", "weights": "w"}
    with pytest.raises(es.EigenstreamError, match="missing_values"):
        es.accumulate(tmp_path / "a.csv", **options)
    moments = es.accumulate(tmp_path / "a.csv", missing_values=[-200, "?"], **options)
    assert (moments.dropped, list(moments.mean)) == (3, [4, 1.5])
    widened = pd.DataFrame({"a": np.float32([1, -999.9])})
    for rows, marker in ((widened, -999.9), (np.uint8([[1], [255]]), "255")):
        assert es.accumulate(rows, missing="drop", missing_values=marker).rows == 1


def test_infinity_is_not_a_gap():
    with pytest.raises(es.EigenstreamError, match=r"row 3.*infinite"):
        es.accumulate([[1, None], [1, 2], [np.inf, 1]], missing="drop")


def test_a_dropped_row_keeps_its_place():
    model = es.fit(ROWS)
    rows = ROWS[:3].copy()
    rows[1, 2] = np.nan
    for apply in (model.project, model.denoise):
        found = apply(rows, missing="drop")
        assert np.isnan(found[1]).all()
        close(found[::2], apply(ROWS[:3:2]), 1e-9)


@pytest.mark.parametrize("kept", [2, 5])
@pytest.mark.parametrize("options", [{}, {"standardize": True, "whiten": True}])
def test_an_estimate_is_the_gaussian_conditional_mean(kept, options):
    model = es.fit(ROWS, n_components=kept, **options)
    values, vectors = np.linalg.eigh(np.cov((ROWS / model.scale - ROWS[0] / model.scale).T))
    values[: 5 - kept] = values[: 5 - kept].mean() if kept < 5 else 0
    covariance = (vectors * values) @ vectors.T * np.outer(model.scale, model.scale)
    gaps = np.random.default_rng(0).random((60, 5)) < 0.4
    filled = ROWS[:60].copy()
    for row, absent in zip(filled, gaps, strict=True):
        known = np.linalg.solve(covariance[~absent][:, ~absent], (row - model.mean)[~absent])
        row[absent] = model.mean[absent] + covariance[absent][:, ~absent] @ known
    found = model.project(np.where(gaps, np.nan, ROWS[:60]), missing="estimate")
    close(found, model.project(filled), 1e-7)


def test_an_absent_column_of_low_rank_data_is_recovered():
    frame = pd.DataFrame(ROWS[:, :2] - 1e6, columns=["a", "b"]).eval("c = a - 2 * b")
    close(es.fit(frame).denoise(frame[["c", "a"]], missing="estimate"), frame, 1e-10)
