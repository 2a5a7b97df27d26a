"""Wide and sparse rows with known structure."""

import numpy as np
import scipy.sparse


def with_spectrum(count, width, variances, seed=0):
    """Rows whose covariance matrix has exactly these eigenvalues."""
    random, rank = np.random.default_rng(seed), len(variances)
    left = np.linalg.qr(np.column_stack([np.ones(count), random.normal(size=(count, rank))]))[0]
    right = np.linalg.qr(random.normal(size=(width, rank)))[0]
    return left[:, 1:] * np.sqrt(np.asarray(variances) * (count - 1)) @ right.T


def falling(count, width):
    return with_spectrum(count, width, 0.9 ** np.arange(100))


def sparse_rows(count, width, density=0.05, seed=0):
    random = np.random.default_rng(seed)
    rows = scipy.sparse.random_array((count, width), density=density, rng=random, format="csr")
    return (rows * np.linspace(3, 1, width) ** 3).tocsr()
