"""Independent answers, and the real data that has published ones."""

import io
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"

F4 = np.array([[1.0, 1], [1, 2], [4, 4], [5, 4]])
F4_EIGENVALUES = [19 / 3, 1 / 6]
F4_AXIS = [0.813733, 0.581238]
F4_SCORES = [-2.441200, -1.859962, 1.743715, 2.557448]


def data_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"the reference data ../shared/data/{name} is absent")
    return DATA / name


def two_pass(values, weights=None, counts=None):
    """The covariance in long double, after an exact shift by a middling row."""
    x = np.asarray(values).astype(np.longdouble)
    a = np.ones(len(x), np.longdouble) if weights is None else np.asarray(weights, np.longdouble)
    w = a if counts is None else a * counts
    x = x - np.sort(x[w > 0], axis=0)[np.count_nonzero(w) // 2]
    x = x - (w @ x) / w.sum()
    return ((x.T * w) @ x / (w.sum() - (w @ a) / w.sum())).astype(np.float64)


def assert_exact(covariance, truth):
    """Each covariance within 1e-12·σᵢσⱼ, and each eigenvalue within 1e-13 of the largest."""
    sigma = np.sqrt(truth.diagonal())
    assert (np.abs(covariance - truth) <= 1e-12 * np.outer(sigma, sigma)).all()
    assert_eigenvalues(np.linalg.eigvalsh(covariance)[::-1], truth)


def assert_eigenvalues(found, truth):
    expected = np.linalg.eigvalsh(truth)[::-1]
    assert np.abs(found - expected[: len(found)]).max() <= 1e-13 * expected[0]


def correlated(count, width, seed=0):
    random = np.random.default_rng(seed)
    return random.standard_normal((count, width)) @ random.standard_normal((width, width))


def _with_outliers(values):
    values[[0, 1500, -1]] *= [[1e9], [-1e7], [1e8]]
    return values


#: Rows that cost other tools digits.
HARD_ROWS = {
    **{f"offset 1e{p}": lambda p=p: correlated(3000, 5) + 10.0**p for p in (3, 6, 9, 12)},
    "no offset": lambda: correlated(3000, 5),
    "float32": lambda: (correlated(3000, 5) + 1e4).astype(np.float32),
    "float16": lambda: (correlated(3000, 5) + 100).astype(np.float16),
    "uint8": lambda: (correlated(3000, 5) * 20 + 128).clip(0, 255).astype(np.uint8),
    "int32": lambda: (correlated(3000, 5) * 100).astype(np.int32) + (2**31 - 10_000),
    "int64": lambda: (correlated(3000, 5) * 100).astype(np.int64) + 10**12,
    "drift": lambda: correlated(3000, 5) + np.linspace(1e9, 1e9 + 1e5, 3000)[:, None],
    "jump": lambda: correlated(3000, 5) + 1e10 * (np.arange(3000) > 1700)[:, None],
    "outliers": lambda: _with_outliers(correlated(3000, 5)) + 1e6,
    "mixed units": lambda: correlated(3000, 5) * [1e-9, 1e-3, 1, 1e5, 1e11] + [1, 0, 1e12, 0, 0],
}


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


def close(found, expected, tolerance=1e-12):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
