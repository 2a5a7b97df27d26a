"""Arrays in memory: whole, in batches, in odd shapes, and through a model."""

from functools import partial

import numpy as np
from sklearn.decomposition import PCA, IncrementalPCA
from sklearnex.preview.decomposition import IncrementalPCA as OneDalPCA
from threadpoolctl import threadpool_limits

import eigenstream as es
from benchmarks import data, limits, report
from benchmarks.report import Run
from benchmarks.timing import best
from eigenstream.sklearn import PCA as ExactPCA

BATCH = 1000
# columns, rows in memory, and batches
SHAPES = [(16, 8_000_000, 500), (128, 2_000_000, 200), (768, 300_000, 100)]
NEIGHBOURS = [(20, 6_000_000, 400), (100, 2_500_000, 250), (640, 350_000, 100)]


def run(folder, neighbours):
    for width, count, batches in NEIGHBOURS if neighbours else SHAPES:
        rows = data.rows(count, width)
        _batches(rows[: batches * BATCH])
        _whole(rows, "float64", *((1, 1 / 0.85) if width > 500 else (1.3, None)))
    _whole(data.rows(150, 4), "float64")
    _whole(data.rows(30_000_000, 3), "float64")
    _whole(data.rows(20_000, 4000), "float64")
    _whole((data.rows(200_000, 784, "float32") * 12).clip(0, 255).astype("u1"), "uint8")
    rows = data.rows(1_000_000, 128)
    _whole(rows.astype("f2"), "float16")
    _whole(np.asfortranarray(rows), "float64 in Fortran order")
    for count in (1, len(rows)):
        _applying(rows[:5000], rows[:count])


def _tuned(work, runs=3):
    """With one BLAS thread or all, whichever is faster."""
    with threadpool_limits(1):
        alone = best(work, runs)
    return min(alone, best(work, runs), key=lambda timed: timed[0])


def _whole(rows, kind, floor=None, ceiling=None):
    kept, truth = min(10, rows.shape[1]), data.true_eigenvalues(rows)
    runs = 200 if rows.size < 10**4 else 2 if rows.shape[1] > 1000 else 4
    ours, model = best(partial(es.fit, rows, n_components=kept), runs)
    peer, fitted = best(partial(PCA(kept, svd_solver="covariance_eigh").fit, rows), runs)
    report.result(
        f"Fit {len(rows):,} × {rows.shape[1]:,} {kind}",
        "library",
        Run(ours, data.error(model.explained_variance, truth)),
        ("`PCA`", Run(peer, data.error(fitted.explained_variance_, truth))),
        floor,
        limits.arithmetic(rows),
        ceiling,
    )


def _batches(rows):
    """Every contender keeps all components, so that each is exact."""

    def loop(kind, some):
        estimator = kind()
        for start in range(0, len(some), BATCH):
            estimator.partial_fit(some[start : start + BATCH])
        return estimator.explained_variance_

    def per_batch(kind, some, runs, timer=_tuned):
        seconds, values = timer(partial(loop, kind, some), runs)
        return Run(seconds * BATCH / len(some), data.error(values, data.true_eigenvalues(some)))

    width = rows.shape[1]
    ours, limit = per_batch(ExactPCA, rows, 5, best), limits.syrk(BATCH, width)
    peers = (
        ("`IncrementalPCA`", per_batch(IncrementalPCA, rows[: len(rows) // 10], 1), 15),
        ("oneDAL's", per_batch(OneDalPCA, rows, 3, best), 2),
    )
    for name, peer, floor in peers:
        report.result(
            f"`partial_fit`, each {BATCH:,} × {width}", "library", ours, (name, peer), floor, limit
        )


def _applying(training, rows):
    model, fitted = es.fit(training, n_components=16), PCA(16, svd_solver="full").fit(training)
    truth = (
        (rows[:1000] - training.mean(axis=0, dtype=np.longdouble)) @ fitted.components_.T
    ).astype(float)
    rebuilt = truth @ fitted.components_ + fitted.mean_

    def by_hand():
        scores = fitted.transform(rows)
        residuals = rows - fitted.inverse_transform(scores)
        return np.einsum("ij,ij->i", residuals, residuals), scores**2 @ (
            1 / fitted.explained_variance_
        )

    scores = fitted.transform(rows)
    races = {
        "Project": (partial(model.project, rows), partial(fitted.transform, rows), truth),
        "Reconstruct": (
            partial(model.reconstruct, scores),
            partial(fitted.inverse_transform, scores),
            rebuilt,
        ),
        "Denoise": (
            partial(model.denoise, rows),
            lambda: fitted.inverse_transform(fitted.transform(rows)),
            rebuilt,
        ),
        "Diagnose": (
            lambda: model.diagnose(rows).spe,
            lambda: by_hand()[0],
            ((rows[:1000] - rebuilt) ** 2).sum(axis=1),
        ),
    }
    for name, (*contenders, answer) in races.items():
        timed = (best(work, 300 if len(rows) == 1 else 4) for work in contenders)
        ours, peer = (Run(seconds, data.error(found[:1000], answer)) for seconds, found in timed)
        limit = limits.reading(rows.nbytes) if len(rows) > 1 else None
        report.result(
            f"{name} {len(rows):,} × 128, 16 components",
            "library",
            ours,
            ("`PCA`", peer),
            None,
            limit,
        )
