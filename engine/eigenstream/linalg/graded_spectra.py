"""Eigenvalues of a covariance matrix whose columns' scales lie far apart, each to its own digits.

The usual methods are accurate only beside the largest eigenvalue. Here the correlation matrix is
factored, which tells the rank whatever the units, and the factor's singular values are found by
one-sided Jacobi, which no scaling disturbs (Demmel and Veselić, 1992).
"""

import numpy as np

from eigenstream.linalg.blas import notice_new_library
from eigenstream.linalg.spectra import Leading, noise_share

#: Jacobi takes seconds beyond this, holding the GIL. The usual SVD still has twice eigh's range.
_MOST_FOR_JACOBI = 400


def graded_spectrum(matrix: np.ndarray, width: int) -> tuple[np.ndarray, Leading]:
    """As `spectrum`, with zeros from the rank on. No entry of the diagonal may be zero."""
    from scipy.linalg import lapack

    notice_new_library()
    scale = np.sqrt(matrix.diagonal())
    correlations = matrix / scale / scale[:, np.newaxis]
    np.fill_diagonal(correlations, 1)
    values, axes = np.linalg.eigh(correlations)
    rank = int(np.count_nonzero(values > noise_share(width) * values[-1]))
    factor = axes[:, -rank:] * np.sqrt(values[-rank:]) * scale[:, np.newaxis]
    failed = True
    if len(matrix) <= _MOST_FOR_JACOBI:
        # As right singular vectors, the axes have even their smallest entries right.
        square = np.pad(factor.T, ((0, len(matrix) - rank), (0, 0)))
        singular, _, vectors, work, _, failed = lapack.dgejsv(square, joba=2, jobp=0)
        singular = singular[:rank] * (work[0] / work[1])
    if failed:
        vectors, singular, _ = np.linalg.svd(factor, full_matrices=False)
        singular[singular < noise_share(width) * singular[0]] = 0
    eigenvalues = np.zeros(width)
    eigenvalues[:rank] = np.where(singular > 1e-150, singular, 0) ** 2
    return eigenvalues, lambda count: vectors.T[:count]
