"""An axis may point either way. These rules choose which."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from eigenstream.model.fitted import FittedModel

_SIGN_TIE = 1e-9
_SAME_AXIS_COSINE = 0.5


def follow_signs(model: FittedModel, predecessors: Iterable[FittedModel]) -> FittedModel:
    """Point each axis like the first predecessor that has it, so a refit does not flip scores."""
    components = model.components.copy()
    undecided = np.ones(len(components), bool)
    for previous in predecessors:
        if not _is_scaled_alike(model, previous):
            continue
        shared = min(len(components), previous.n_components)
        cosines = np.zeros(len(components))
        cosines[:shared] = np.einsum("ij,ij->i", components[:shared], previous.components[:shared])
        flipped = undecided & (cosines <= -_SAME_AXIS_COSINE)
        components[flipped] = 0.0 - components[flipped]
        undecided &= np.abs(cosines) < _SAME_AXIS_COSINE
        if not undecided.any():
            break
    return replace(model, components=components)


def _is_scaled_alike(model: FittedModel, other: FittedModel) -> bool:
    ours, theirs = ((m.columns, m.options.standardize, m.options.center) for m in (model, other))
    return ours == theirs and np.array_equal(model.column_weights, other.column_weights)


def fix_signs(axes: np.ndarray) -> None:
    """Make each axis's largest entry positive; of entries that nearly tie, the first."""
    step = max(1, 2**20 // axes.shape[1])
    for start in range(0, len(axes), step):
        some = axes[start : start + step]
        sizes = np.abs(some)
        leading = (sizes >= sizes.max(axis=1, keepdims=True) - _SIGN_TIE).argmax(axis=1)
        some *= np.sign(some[np.arange(len(some)), leading])[:, np.newaxis]
        some += 0.0  # no −0
