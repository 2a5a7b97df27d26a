"""What an estimator has seen, and what it has made of that."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eigenstream.api.model import Model
from eigenstream.data.rows import MAX_COUNT
from eigenstream.data.schema import Schema
from eigenstream.moments.accumulator import Accumulator
from eigenstream.moments.moments import Moments, empty_moments

#: Up to this width, Moments add little to a pickle.
_SMALL_WIDTH = 256


@dataclass(frozen=True)
class Result:
    #: None if no column varies, or no component is wanted.
    model: Model | None
    rows: int
    mean: np.ndarray
    variances: np.ndarray
    #: The model's axes, and then any that were asked for beyond its rank. A user may change them.
    components: np.ndarray
    explained: np.ndarray
    #: The variance along all the other axes.
    left_out: float

    @property
    def has_own_axes(self) -> bool:
        """Whether the components still start with the model's."""
        if self.model is None or len(self.components) < self.model.n_components:
            return False
        axes = self.model.components.astype(self.components.dtype, copy=False)
        return np.array_equal(self.components[: len(axes)], axes)


class State:
    """Reading a result changes this, and so leaves the estimator's own attributes as they were."""

    def __init__(self, schema: Schema, dtype: np.dtype) -> None:
        self.schema = schema
        #: That of its attributes.
        self.dtype = np.dtype(np.float32 if dtype == np.float32 else np.float64)
        #: With every weight as an importance. None if they were too wide to keep.
        self.moments: Moments | None = empty_moments(schema)
        self.accumulator: Accumulator | None = None
        self.result: Result | None = None
        self.has_whole_weights = True
        self.is_incremental = False

    def note_weights(self, weights: np.ndarray | None) -> None:
        self.has_whole_weights &= weights is None or are_whole(weights)

    def total(self) -> Moments:
        """Weights are repeats only if all are whole, which no single batch can tell."""
        assert self.moments is not None
        if self.accumulator is not None:
            self.moments, self.accumulator = self.moments + self.accumulator.finish(), None
        weight = self.moments.weight
        if not self.has_whole_weights:
            return self.moments
        pairs = weight * (weight - 1)
        return replace(self.moments, rows=round(weight), squared_weight=weight, pair_weight=pairs)

    def __getstate__(self) -> dict[str, Any]:
        if self.accumulator is not None:  # it may hold a few rows as they came
            self.total()
        is_kept = self.is_incremental or len(self.schema.columns) <= _SMALL_WIDTH
        return vars(self) if is_kept else vars(self) | {"moments": None}


def are_whole(weights: np.ndarray) -> bool:
    return bool((weights == np.floor(weights)).all() and weights.max(initial=0) <= MAX_COUNT)
