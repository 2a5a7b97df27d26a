"""Rotating loadings so that each has a few large entries."""

import numpy as np

from eigenstream.errors import NotPossible, TooLarge

_MOST_STEPS = 5000
_SETTLED = 1e-10
_MOST_PRODUCTS = 10**7


def varimax(loadings: np.ndarray) -> np.ndarray:
    """(k, d) → (k, d), with Kaiser's normalization: largest first, each with a positive sum."""
    if loadings.size * len(loadings) > _MOST_PRODUCTS:
        raise TooLarge("too_many_components", "varimax is for a few components; keep fewer")
    lengths = np.linalg.norm(loadings, axis=0)
    unit = (loadings[:, lengths > 0] / lengths[lengths > 0]).T
    rotation = np.eye(len(loadings))
    for _ in range(_MOST_STEPS):
        turned = unit @ rotation
        gradient = unit.T @ (turned**3 - turned * (turned**2).mean(axis=0))
        # A damped step cannot alternate between two rotations for ever.
        left, _, right = np.linalg.svd(gradient + np.linalg.norm(gradient, 2) * rotation)
        previous, rotation = rotation, left @ right
        if np.abs(rotation - previous).max() < _SETTLED or np.abs(gradient).max() < _SETTLED:
            break
    else:
        raise NotPossible("no_convergence", "varimax does not settle; keep fewer components")
    rotated = rotation.T @ loadings
    rotated *= np.where(rotated.sum(axis=1, keepdims=True) < 0, -1, 1)
    ordered: np.ndarray = rotated[np.argsort(-(rotated**2).sum(axis=1), kind="stable")]
    return ordered
