"""The values of T² and SPE that a share `alpha` of new, independent Gaussian rows exceed."""

import numpy as np


def t2_limit(kept: int, rows: float, alpha: float) -> float | None:
    """k(n² − 1) / (n(n − k)) · F₁₋α(k, n − k). None if the rows are too few.

    >>> round(t2_limit(2, 1000, 0.01), 3)
    9.272
    """
    from scipy.special import betainccinv, betaincinv

    if rows < kept + 1:
        return None
    # F is a ratio of two Beta quantiles that sum to 1. Finding each by itself avoids 1 − x.
    a, b = kept / 2, (rows - kept) / 2
    with np.errstate(over="ignore", divide="ignore"):
        limit = (rows - 1 / rows) * betainccinv(a, b, alpha) / betaincinv(b, a, alpha)
    return float(limit) if np.isfinite(limit) else None


def spe_limit(left_out: np.ndarray, alpha: float) -> float | None:
    """A chi-square with SPE's first three cumulants. None if no variance is left out.

    Unlike Jackson and Mudholkar's formula, it holds for any spectrum.
    """
    from scipy.special import chdtri

    if not len(left_out):
        return None
    largest = left_out[0]  # cubes of the eigenvalues themselves could overflow
    first, second, third = (((left_out / largest) ** power).sum() for power in (1, 2, 3))
    freedom = second**3 / third**2
    return float(largest * (first + third / second * (chdtri(freedom, alpha) - freedom)))
