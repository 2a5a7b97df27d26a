import dask.array as da
import numpy as np
import pandas as pd
import pytest

import eigenstream as es
from tests.answers import close, correlated

ROWS = correlated(300, 4) + 50
FRAME = pd.DataFrame(ROWS, columns=list("abcd")).assign(site="north", user_id=range(300))


@pytest.mark.parametrize("option", ["standardize", "whiten", "center"])
def test_reconstruct_undoes_project(option):
    model = es.fit(ROWS, **{option: option != "center"})
    close(model.reconstruct(model.project(ROWS)), ROWS, 1e-11)


def test_whitened_scores_have_unit_covariance():
    close(np.cov(es.fit(ROWS, whiten=True).project(ROWS).T), np.eye(4), 1e-11)


def test_denoising_is_the_best_low_rank_approximation():
    left, singular, axes = np.linalg.svd(ROWS - ROWS.mean(axis=0), full_matrices=False)
    best = left[:, :2] * singular[:2] @ axes[:2] + ROWS.mean(axis=0)
    model = es.fit(ROWS)
    scores = model.project(ROWS)
    close(model.denoise(ROWS, n_components=2), best, 1e-11)
    close(model.reconstruct(scores[:, :2]), best, 1e-11)
    close(model.reconstruct(scores, n_components=2), best, 1e-11)


def test_scores_keep_their_digits_under_an_offset_of_1e12():
    rows = ROWS + 1e12
    shifted = rows - 1e12  # exact
    close(es.fit(rows).project(rows), es.fit(shifted).project(shifted), 1e-10)


def test_output_options():
    model = es.fit(ROWS)
    scores = model.project(ROWS)[:, :2]
    unit = model.project(ROWS, n_components=2, normalize=True, dtype="float32")
    assert unit.dtype == np.float32
    close(unit, scores / np.linalg.norm(scores, axis=1, keepdims=True), 1e-7)
    close(model.project(ROWS[3], n_components=2), scores[3])
    assert model.project([]).shape == (0, 4)


def test_a_dask_array_stays_lazy():
    model = es.fit(ROWS, n_components=2)
    lazy = model.project(da.from_array(ROWS, chunks=(70, 3)))
    assert (type(lazy), lazy.shape) == (da.Array, (300, 2))
    close(lazy.compute(), model.project(ROWS))
    close(model.reconstruct(lazy).compute(), model.denoise(ROWS))


def test_frames_match_by_name_whatever_the_order_or_case():
    model = es.fit(FRAME)
    assert (model.columns, model.schema.labels) == (tuple("abcd"), ("site", "user_id"))
    expected = es.fit(ROWS).project(ROWS)
    close(model.project(FRAME[FRAME.columns[::-1]].rename(columns=str.upper)), expected)
    close(model.project(FRAME[list("dcba")].iloc[7]), expected[7])
    close(model.project(ROWS), expected)


def test_a_model_of_some_columns_takes_those_or_all():
    model = es.decompose(es.accumulate(ROWS), columns=["x2", "x0"])
    close(model.project(ROWS), model.project(ROWS[:, [2, 0]]), 0)


def test_unnamed_values_in_doubtful_order_are_refused():
    with pytest.raises(es.EigenstreamError, match="send their names"):
        es.fit(FRAME[["a", "b"]], columns=["b", "a"]).project([1, 2])


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        ([[1, 2, 3]], {}, "expected 4"),
        ([[1, 2, 3, 4], [1, np.nan, 3, 4]], {}, 'row 2, column "x1"'),
        ([[1, 2, "3", 4]], {}, "not a number"),
        ([[1e101, 2, 3, 4]], {}, "1e100"),
        ([[1e90, 2, 3, 4]], {"dtype": "float32"}, "float32"),
        (ROWS, {"n_components": 3}, "keeps 2"),
        (np.ma.masked_greater(ROWS, 51), {}, "missing"),
        (ROWS + 1j, {}, "real numbers"),
        (np.ones((2, 2, 4)), {}, "dimensions"),
    ],
)
def test_bad_rows_are_refused(rows, options, words):
    with pytest.raises(es.EigenstreamError, match=words):
        es.fit(ROWS, n_components=2).project(rows, **options)


def test_too_many_scores_are_refused():
    with pytest.raises(es.EigenstreamError, match="expected 2"):
        es.fit(ROWS, n_components=2).reconstruct([[1, 2, 3]])


def test_many_rows_are_shared_between_cores_and_the_first_bad_one_is_named():
    rows = correlated(700_001, 7)
    model = es.fit(rows, n_components=3)
    scores = (rows - model.mean) @ model.components.T
    rebuilt = scores @ model.components + model.mean
    close(model.project(rows), scores)
    close(model.denoise(rows), rebuilt)
    close(model.diagnose(rows).spe, ((rows - rebuilt) ** 2).sum(axis=1), 1e-10)
    rows[[400_000, 700_000], 1] = np.nan
    with pytest.raises(es.EigenstreamError, match="row 400001, "):
        model.project(rows)
