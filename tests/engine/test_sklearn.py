import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import datasets, decomposition
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from eigenstream.sklearn import PCA
from eigenstream.sklearn import estimator as estimator_module
from tests.answers import F4, assert_eigenvalues, assert_exact, close, correlated, two_pass

ROWS = correlated(200, 6) + 10
ATTRIBUTES = [
    "components",
    "explained_variance",
    "explained_variance_ratio",
    "singular_values",
    "mean",
    "noise_variance",
    "n_components",
    "n_samples",
    "n_features_in",
]


@pytest.mark.parametrize("estimator", [PCA(), PCA(whiten=True), PCA(0.9)], ids=str)
def test_scikit_learns_own_checks_pass_with_no_exemption(estimator):
    results = estimator_checks.check_estimator(estimator, on_skip=None)
    assert len(results) > 45
    # That one skips for every estimator unless SciPy is put in its array API mode.
    assert {r["check_name"] for r in results if r["status"] != "passed"} <= {
        "check_array_api_input"
    }


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_set_output_transform_pandas",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
    ],
)
def test_feature_names_and_set_output(check):
    getattr(estimator_checks, check)("PCA", PCA())


@pytest.mark.parametrize("name", ["iris", "wine", "digits"])
@pytest.mark.parametrize("wanted", [None, 2, 0.95])
def test_scores_match_the_full_solver_with_their_signs(name, wanted):
    rows = getattr(datasets, f"load_{name}")().data
    theirs = decomposition.PCA(wanted, svd_solver="full").fit_transform(rows)
    close(PCA(wanted).fit_transform(rows), theirs, 1e-10)


@pytest.mark.parametrize("whiten", [False, True])
def test_attributes_and_methods_match(whiten):
    ours, theirs = (kind(3, whiten=whiten).fit(ROWS) for kind in (PCA, decomposition.PCA))
    for name in ATTRIBUTES:
        close(getattr(ours, f"{name}_"), getattr(theirs, f"{name}_"), 1e-10)
    close(scores := ours.transform(ROWS), theirs.transform(ROWS), 1e-10)
    close(ours.inverse_transform(scores), theirs.inverse_transform(scores), 1e-10)
    if not whiten:
        close(ours.score_samples(ROWS), theirs.score_samples(ROWS), 1e-9)
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()


def test_batches_of_any_size_are_exact_and_decomposed_only_when_read(monkeypatch):
    calls, decompose = [], estimator_module.decompose
    monkeypatch.setattr(
        estimator_module, "decompose", lambda *a, **k: calls.append(1) or decompose(*a, **k)
    )
    pca = PCA()
    for batch in np.split(ROWS, [1, 1, 2, 5, 150]):
        pca.partial_fit(scipy.sparse.csr_array(batch) if len(batch) == 145 else batch)
        with pytest.raises(ValueError, match="NaN"):
            pca.partial_fit(np.where(ROWS > 15, np.nan, ROWS))
    assert (pca.n_samples_seen_, calls) == (200, [])
    assert_exact(pickle.loads(pickle.dumps(pca)).get_covariance(), np.cov(ROWS.T))
    close(pca.var_, decomposition.IncrementalPCA().fit(ROWS).var_)
    close(pca.transform(ROWS), PCA().fit(ROWS[:9]).partial_fit(ROWS[9:]).transform(ROWS), 1e-10)
    assert len(calls) == 4


@pytest.mark.parametrize("width", [5, 128])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e101])
def test_steady_batches_stay_exact_through_a_jump_and_a_refused_batch(width, bad):
    batches = np.random.default_rng(0).normal(size=(9, 1000, width)) + 1e9
    batches[5:, :, 1] += 1e4
    batches[:, :, 2] = 0.1
    pca = PCA()
    for number, batch in enumerate(batches):
        pca.partial_fit(batch)
        if number in (2, 7):
            spoilt = batch.copy()
            spoilt[-1, 3] = bad
            with pytest.raises(ValueError, match=r"NaN|infinity|1e100"):
                pca.partial_fit(spoilt)
    rows = batches.reshape(-1, width)
    assert pca.n_samples_seen_ == len(rows)
    np.testing.assert_allclose(pca.var_, (rows - rows[0]).var(axis=0), rtol=1e-12)
    assert_eigenvalues(pca.explained_variance_, np.cov((rows - rows[0]).T))


def test_weights():
    weights = np.linspace(0.1, 2, 200)
    assert_exact(
        PCA().fit(ROWS, sample_weight=weights).get_covariance(), np.cov(ROWS.T, aweights=weights)
    )
    counts = np.arange(200) % 3
    assert_exact(
        PCA().partial_fit(ROWS, sample_weight=counts).get_covariance(),
        np.cov(ROWS.T, fweights=counts),
    )


def test_components_beyond_the_rank_have_no_variance():
    rows = np.column_stack([F4, F4.sum(axis=1), np.ones(4)])
    pca = PCA(4, whiten=True).fit(rows)
    assert pca.explained_variance_[2:].tolist() == [0, 0]
    close(pca.components_ @ pca.components_.T, np.eye(4))
    assert not pca.transform(rows)[:, 2:].any()
    close(pca.inverse_transform(pca.transform(rows)), rows)
    assert not PCA().fit_transform(np.ones((3, 2))).any()
    with pytest.raises(ValueError, match="n_features=4"):
        PCA(5).fit(rows)


def test_wide_rows():
    rows = np.random.default_rng(0).normal(size=(30, 20_000))
    pca = PCA(5).fit(rows)
    close(pca.transform(rows), decomposition.PCA(5, svd_solver="full").fit_transform(rows), 1e-9)
    with pytest.raises(ValueError, match="too wide"):
        pca.partial_fit(rows)


def test_a_pipeline_is_tuned_as_with_the_original():
    rows, kinds = datasets.load_wine(return_X_y=True, as_frame=True)
    searches = [
        GridSearchCV(
            make_pipeline(StandardScaler(), kind(), LogisticRegression()).set_output(
                transform="pandas"
            ),
            {"pca__n_components": [1, 3]},
            cv=3,
        ).fit(rows, kinds)
        for kind in (PCA, decomposition.PCA)
    ]
    close(*(search.cv_results_["mean_test_score"] for search in searches))


def test_weights_are_judged_over_all_batches():
    rows, weights = correlated(8, 3), np.array([5, 5, 5, 5, 0.5, 1.5, 0.5, 1.5])
    for own, truth in (
        (weights, two_pass(rows, weights)),
        (2 * weights, two_pass(rows, None, 2 * weights)),
    ):
        batched = PCA().partial_fit(rows[:4], None, own[:4]).partial_fit(rows[4:], None, own[4:])
        for pca in (batched, PCA().fit(rows, None, own)):
            assert_eigenvalues(pca.explained_variance_, truth)


def test_small_variances_beside_a_huge_one_are_scikit_learns():
    rows = np.random.default_rng(0).normal(size=(500, 4)) * [1e7, 1, 1, 0.5]
    ours, theirs = (
        PCA(whiten=True).fit(rows),
        decomposition.PCA(whiten=True, svd_solver="full").fit(rows),
    )
    close(ours.explained_variance_ / theirs.explained_variance_, 1, 1e-8)
    close(ours.transform(rows), theirs.transform(rows), 1e-6)


def test_components_may_be_flipped_or_assigned():
    pca = PCA(2).fit(rows := correlated(30, 3))
    scores = pca.transform(rows)
    pca.components_[0] *= -1
    close(pca.transform(rows), scores * [-1, 1])
    pca.components_ = -pca.components_
    close(pca.transform(rows), scores * [1, -1])


@pytest.mark.parametrize("seed", range(6))
def test_minkas_estimate_is_scikit_learns(seed):
    rows = correlated(200, 10, seed)[:, : seed + 1] @ correlated(
        seed + 1, 10
    ) + np.random.default_rng(9).normal(size=(200, 10))
    assert PCA("mle").fit(rows).n_components_ == decomposition.PCA("mle").fit(rows).n_components_
    assert PCA(0, iterated_power=3).fit_transform(rows).shape == (200, 0)


def test_float32_stays_so_and_a_pickle_holds_no_moments():
    pca = PCA(2).fit(rows := correlated(400, 300).astype("f4"))
    assert {a.dtype for a in (pca.components_, pca.mean_, pca.explained_variance_)} == {rows.dtype}
    stored = pickle.dumps(pca)
    assert len(stored) < 8 * 300**2 / 10
    close(pickle.loads(stored).transform(rows), pca.transform(rows))


def test_its_model_knows_a_frames_names():
    pca = PCA().fit(frame := pd.DataFrame(correlated(9, 3), columns=list("abc")))
    close(pca.model_.project(frame[list("cab")]), pca.transform(frame))
