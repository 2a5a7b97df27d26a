from dataclasses import replace

import numpy as np
import pytest

import eigenstream as es
from eigenstream.analyses.signs import follow_signs
from eigenstream.linalg import spectra
from tests.answers import F4, close, correlated

ROWS = correlated(200, 5) + np.arange(5)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("center", [False, True])
def test_options_match_an_svd(standardize, center):
    prepared = ROWS - ROWS.mean(axis=0) * center
    if standardize:
        prepared /= np.sqrt((prepared**2).sum(axis=0) / 199)
    _, singular, axes = np.linalg.svd(prepared, full_matrices=False)
    model = es.fit(ROWS, standardize=standardize, center=center)
    close(model.explained_variance, singular**2 / 199)
    close(np.abs(model.components), np.abs(axes), 1e-10)
    close(model.project(ROWS), prepared @ model.components.T)
    assert model.total_variance == pytest.approx((singular**2).sum() / 199)


@pytest.mark.parametrize(("variance", "kept"), [(0.5, 1), (38 / 39, 1), (0.975, 2), (1, 2)])
def test_variance_keeps_the_fewest_that_reach_it(variance, kept):
    assert es.fit(F4, variance=variance).n_components == kept


def test_choosing_columns_equals_reading_only_those():
    moments = es.accumulate(ROWS)
    close(
        es.decompose(moments, columns=["x3", "x0"]).components, es.fit(ROWS[:, [3, 0]]).components
    )
    close(es.decompose(moments, exclude="x0").components, es.fit(ROWS[:, 1:]).components)


def test_rank_is_bounded_by_rows_and_by_noise():
    assert es.fit(correlated(4, 9)).rank == 3
    assert es.fit(correlated(4, 9), center=False).rank == 4
    model = es.fit(np.c_[ROWS, ROWS[:, 0] + ROWS[:, 1]])
    assert (model.rank, model.n_components, len(model.eigenvalues)) == (5, 5, 6)


def test_the_largest_entry_is_positive_and_the_first_wins_a_tie():
    assert all(axis[np.abs(axis).argmax()] > 0 for axis in es.fit(ROWS).components)
    assert es.fit([[1, -1 - 1e-12], [-1, 1 + 1e-12]]).components[0, 0] > 0


def test_signs_follow_a_previous_model_only_if_it_is_comparable():
    model = es.fit(ROWS)
    flipped = replace(model, components=-model.components[:2])
    close(
        follow_signs(model, [flipped]).components, model.components * [[-1], [-1], [1], [1], [1]], 0
    )
    unlike = replace(flipped, options=es.fit(ROWS, standardize=True).options)
    close(follow_signs(model, [unlike]).components, model.components, 0)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (correlated(3, 8), "too few"),
        (ROWS * [1, 1000, 1, 1, 1], '"x1" holds'),
        (np.vstack([np.eye(2), -np.eye(2)] * 50), "1 and 2 are too close"),
    ],
)
def test_notes(rows, words):
    assert any(words in note for note in es.fit(rows).notes)
    assert es.fit(F4).notes == ()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"n_components": 0}, "whole number"),
        ({"n_components": 0.95}, "use variance"),
        ({"n_components": 3}, "rank is 2"),
        ({"variance": 95}, "variance"),
        ({"variance": 0.9, "n_components": 1}, "not both"),
        ({"standardize": "false"}, "standardize"),
        ({"standardise": True}, "unknown option"),
        ({"columns": ["nope"]}, "nope"),
        ({"columns": ["x0", "x0"]}, "twice"),
        ({"exclude": ["x0", "x1"]}, "no column"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(es.EigenstreamError, match=words):
        es.decompose(es.accumulate(F4), **options)


def test_numpy_values_serve_as_options():
    assert es.fit(F4, n_components=np.int64(1), whiten=np.True_).n_components == 1


def test_constant_data_has_no_axes():
    with pytest.raises(es.EigenstreamError, match="constant"):
        es.fit(np.ones((5, 2)))


def test_a_column_too_small_to_square_is_not_taken_for_constant():
    with pytest.raises(es.EigenstreamError, match="too small to square"):
        es.fit(F4 * [1, 1e-170], standardize=True)


@pytest.mark.parametrize("scale", [1e-100, 1, 1e90])
def test_a_few_axes_of_a_large_matrix_match_all_of_them(monkeypatch, scale):
    random = np.random.default_rng(0)
    turn, left = (np.linalg.qr(random.normal(size=(n, 200)))[0] for n in (200, 400))
    deviations = np.r_[[3.0] * 8, 0.97 ** np.arange(192)]
    moments = es.accumulate(left * deviations @ turn * scale)
    whole = es.decompose(moments, center=False)
    monkeypatch.setattr(spectra, "LARGE_MATRIX", 100)
    few = es.decompose(moments, center=False, n_components=12)
    close(few.eigenvalues / whole.eigenvalues[0], whole.eigenvalues / whole.eigenvalues[0], 1e-14)
    close(few.components @ few.components.T, np.eye(12), 1e-13)
    close(few.components[8:], whole.components[8:12], 1e-11)
    close(few.components[:8].T @ few.components[:8], turn[:8].T @ turn[:8], 1e-12)
