"""The eigenvalues of a symmetric matrix, and its leading eigenvectors."""

from collections.abc import Callable

import numpy as np

from eigenstream.linalg.blas import notice_new_library

#: From this size, finding only some vectors repays importing SciPy. SciPy holds the GIL, so the
#: service must do work this wide outside its web workers.
LARGE_MATRIX = 2000

#: Gives the first so many eigenvectors, as rows.
Leading = Callable[[int], np.ndarray]


def noise_share(width: int) -> float:
    """An eigenvalue below this share of the largest is rounding noise."""
    return max(width, 1024) * 2.0**-52


def spectrum(matrix: np.ndarray, width: int, wanted: int | None) -> tuple[np.ndarray, Leading]:
    """`width` eigenvalues, largest first and filled up with zeros. `matrix` may be overwritten."""
    if len(matrix) >= LARGE_MATRIX and wanted is not None and 10 * wanted <= len(matrix):
        ascending, leading = _for_few_vectors(matrix)
    else:
        ascending, vectors = np.linalg.eigh(matrix)

        def leading(count: int) -> np.ndarray:
            return vectors.T[::-1][:count]

    eigenvalues = np.zeros(width)
    eigenvalues[: len(matrix)] = np.maximum(ascending[::-1][:width], 0)
    return eigenvalues, leading


def _for_few_vectors(matrix: np.ndarray) -> tuple[np.ndarray, Leading]:
    """LAPACK's subset drivers give only those vectors' eigenvalues, so these are their steps."""
    from scipy import linalg
    from scipy.linalg import lapack

    notice_new_library()
    size, largest = len(matrix), matrix.diagonal().max()
    scale = 2.0 ** np.frexp(largest)[1]  # the steps below square their input
    matrix /= scale
    room = int(lapack.dsytrd_lwork(size, lower=True)[0])
    reflectors, diagonal, beside, factors, _ = lapack.dsytrd(matrix.T, True, room, overwrite_a=True)

    def leading(count: int) -> np.ndarray:
        some = {
            "select": "i",
            "select_range": (size - count, size - 1),
            "tol": 2 * np.finfo(float).tiny,
        }
        vectors = linalg.eigh_tridiagonal(diagonal, beside, **some)[1][:, ::-1].copy()
        vectors[1:] = lapack.dormqr(
            "L", "N", reflectors[1:, :-1], factors, vectors[1:], 64 * (count + 65)
        )[0]
        rows: np.ndarray = vectors.T
        return rows

    return linalg.eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf") * scale, leading
