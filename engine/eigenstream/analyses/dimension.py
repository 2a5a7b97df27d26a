"""How many components a spectrum supports."""

import math

import numpy as np


def most_likely_dimension(eigenvalues: np.ndarray, rows: int) -> int:
    """By Laplace's approximation to the evidence for probabilistic PCA (Minka, 2000, eq. 30).

    `eigenvalues` are all of them, largest first, with zeros from the rank on.
    """
    width, rank = len(eigenvalues), int(np.count_nonzero(eigenvalues))
    if rank < width or width == 1:  # no noise is left there, so nothing is more likely
        return max(1, rank)
    return 1 + int(np.argmax([_log_evidence(eigenvalues, k, rows) for k in range(1, width)]))


def _log_evidence(eigenvalues: np.ndarray, kept: int, rows: int) -> float:
    width, noise = len(eigenvalues), eigenvalues[kept:].mean()
    halves = (width - np.arange(kept)) / 2
    prior = sum(math.lgamma(half) - half * math.log(math.pi) - math.log(2) for half in halves)
    fitted = np.append(eigenvalues[:kept], np.full(width - kept, noise))
    first, second = np.triu_indices(kept, 1, width)
    curvatures = (1 / fitted[second] - 1 / fitted[first]) * (
        eigenvalues[first] - eigenvalues[second]
    )
    if not (curvatures > 0).all():  # tied eigenvalues cannot be told apart
        return -math.inf
    return float(
        prior
        - rows / 2 * np.log(fitted).sum()
        + (len(first) + kept) / 2 * math.log(2 * math.pi)
        - np.log(rows * curvatures).sum() / 2
        - kept / 2 * math.log(rows)
    )
