"""Whatever was left out, filled or looked amiss is in a model's notes, whatever the method."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import eigenstream as es
from tests.answers import F4, assert_eigenvalues, close, correlated, two_pass


def notes(source, **options):
    return " ".join(es.fit(source, **options).notes)


@pytest.fixture(params=["moments", "gram", "krylov"])
def wide(request):
    """Rows, and the options under which they get that method."""
    shape, memory = {
        "moments": ((300, 20), None),
        "gram": ((60, 1200), None),
        "krylov": ((700, 700), "9MB"),
    }[request.param]
    rows = np.random.default_rng(0).normal(size=shape) * 0.9 ** np.arange(shape[1]).clip(0, 30) + 20
    assert es.fit(rows, n_components=2, memory=memory).method == request.param
    return rows, {"n_components": 2, "memory": memory}


@pytest.mark.parametrize("marker", [65535, -999, -999.25, 1e20])
@pytest.mark.parametrize("where", [np.s_[41], np.s_[::3, 2]])
def test_a_marker_for_gaps_is_named(wide, marker, where):
    rows, options = wide
    assert "missing_values" not in notes(rows, **options)
    rows[where] = marker
    said = notes(rows, **options | {"n_components": 1})
    assert f"The value {str(float(marker)).removesuffix('.0')} lies far" in said
    assert "standardize" not in said
    assert "missing_values" not in notes(rows, missing="drop", missing_values=[marker], **options)


def test_one_marker_late_in_many_rows_survives_merging_and_saving(tmp_path):
    rows = correlated(600_000, 4) + 500
    rows[555_555] = 65535
    (es.accumulate(rows[:9]) + es.accumulate(rows[9:])).save(tmp_path / "m")
    assert "65535" in " ".join(es.decompose(es.load(tmp_path / "m"), standardize=True).notes)


def test_a_counter_draws_the_offer_of_exclude(wide):
    rows, options = wide
    rows[:, 3] = np.arange(len(rows)) * 1000
    said = notes(rows, **options)
    assert 'an axis is: "x3". Name any that is no measurement in exclude' in said
    assert "standardize" not in said


def test_a_time_that_falls_is_measured_and_columns_overrules_the_name():
    frame = pd.DataFrame(F4, columns=["time", "b"])
    assert (
        es.fit(frame[::-1]).columns == es.fit(frame, columns=["time", "b"]).columns == ("time", "b")
    )
    assert 'labels: "time"' in notes(frame)


def test_land_is_left_out_and_other_gaps_are_filled(wide):
    rows, options = wide
    rows[:, 5] = rows[3, 0] = rows[7:9, 2] = np.nan
    model = es.fit(rows, missing="mean", **options)
    sea = np.delete(rows, 5, axis=1)
    truth = two_pass(np.where(np.isnan(sea), np.nanmean(sea, axis=0), sea))
    close(model.explained_variance, np.linalg.eigvalsh(truth)[:-3:-1], 1e-9)
    assert 'mean: 3, most in "x2", "x0"' in model.notes[0]
    assert 'no value: 1 ("x5")' in model.notes[1]


def test_a_gap_in_every_row_names_the_worst_columns(wide):
    rows, options = wide
    rows[1:, 4] = rows[0, 2] = np.nan
    with pytest.raises(
        es.NotPossible, match=f'all {len(rows)} rows had gaps, most of all in "x4", "x2"'
    ):
        es.fit(rows, missing="drop", **options)


@pytest.mark.parametrize("dtype", ["f8", "i8"])
def test_only_the_value_that_is_named_is_a_gap(dtype):
    rows = np.array([[99999999, 1], [100000000, 2], [3, 4], [5, 9]], dtype)
    assert es.accumulate(rows, missing="drop", missing_values=[99999999]).dropped == 1
    frame = pd.DataFrame({"single": np.array([1e20, 1, 2, 3], "f4"), "double": rows[:, 0]})
    assert es.accumulate(frame, missing="drop", missing_values=[1e20]).dropped == 1


def test_a_model_remembers_what_means_missing():
    model = es.fit(np.r_[F4, [[-999, 1]]], missing="drop", missing_values=[-999])
    close(
        model.project([-999, 1], missing="estimate"), model.project([None, 1], missing="estimate")
    )
    with pytest.raises(es.Invalid, match="missing=estimate"):
        model.project([-999, 1])


@pytest.mark.parametrize("scales", [[1e7, 1, 1, 0.5], [1e-7, 1e8, 1, 3]])
def test_small_eigenvalues_keep_their_digits_beside_a_huge_one(tmp_path, scales):
    rows = correlated(200, 4) * scales
    es.fit(rows, whiten=True).save(tmp_path / "m")
    model = es.load(tmp_path / "m")
    assert_eigenvalues(model.explained_variance, truth := two_pass(rows))
    # Their product is the determinant, which elimination in exact fractions gives.
    matrix, determinant = np.vectorize(Fraction)(truth), Fraction(1)
    for step in range(4):
        determinant *= (pivot := matrix[step, step])
        matrix = matrix - np.outer(matrix[:, step], matrix[step]) / pivot
    close(model.explained_variance.prod() / float(determinant), 1, 1e-11)
    close(np.cov(model.project(rows).T), np.eye(4), 1e-10)
    assert es.fit(np.c_[rows, 3 * rows[:, 1]]).rank == 4


def test_decompose_says_that_it_takes_no_rows():
    with pytest.raises(es.Invalid, match="for rows, use fit"):
        es.decompose(F4)
