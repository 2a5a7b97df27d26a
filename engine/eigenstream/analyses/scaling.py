"""How each column is moved and stretched before the decomposition."""

from dataclasses import dataclass

import numpy as np

from eigenstream.analyses.column_weights import weights_for
from eigenstream.data.schema import Schema
from eigenstream.errors import Invalid, NotPossible
from eigenstream.moments.column_statistics import ColumnStatistics
from eigenstream.options import FitOptions

#: Squares below this have lost digits to underflow.
_SMALLEST_VARIANCE = 1e-250


@dataclass(frozen=True)
class Scaling:
    """Each array has a value for each column."""

    mean: np.ndarray
    remainder: np.ndarray
    scale: np.ndarray
    column_weights: np.ndarray
    stretch: np.ndarray
    #: The diagonal of the matrix that is decomposed.
    variances: np.ndarray
    #: The places of the columns whose mean is far above their spread.
    far_columns: np.ndarray

    @classmethod
    def of(cls, statistics: ColumnStatistics, options: FitOptions, schema: Schema) -> "Scaling":
        """`schema` is that of all the accumulated columns, of which `statistics` may have some."""
        group, variances = statistics.group, statistics.variances
        mean, remainder = group.origin, group.offset
        if not options.center:
            variances = variances + mean * mean * (group.weight / group.divisor)
            mean = remainder = np.zeros(len(mean))
        _check_underflow(statistics, variances, options.standardize)
        weights = weights_for(options, schema, statistics.schema.columns)
        far = np.flatnonzero(mean * mean > 100 * variances)
        scale, stretch = _scale_of(variances, options), stretch_of(variances, weights, options)
        variances = (variances > 0 if options.standardize else variances) * weights
        if not variances.any():
            message = "every column is constant or has no weight, so the rank is 0; add rows"
            raise NotPossible("no_variance", message)
        return cls(mean, remainder, scale, weights, stretch, variances, far)


def stretch_of(variances: np.ndarray, weights: np.ndarray, options: FitOptions) -> np.ndarray:
    stretch: np.ndarray = np.sqrt(weights) / _scale_of(variances, options)
    return stretch


def _scale_of(variances: np.ndarray, options: FitOptions) -> np.ndarray:
    """A zero scale becomes 1."""
    return np.where((variances > 0) & options.standardize, np.sqrt(variances), 1.0)


def _check_underflow(
    statistics: ColumnStatistics, variances: np.ndarray, standardize: bool
) -> None:
    """Such a column is harmless beside larger ones, unless it is to be scaled up."""
    mean, columns = statistics.group.origin, statistics.schema.columns
    tiny_mean = (mean != 0) & (np.abs(mean) < _SMALLEST_VARIANCE**0.5)
    lost = (variances < _SMALLEST_VARIANCE) & ((variances > 0) | tiny_mean)
    if lost.any() and (standardize or variances.max() < _SMALLEST_VARIANCE):
        message = "its spread is under 1e-125, too small to square; rescale it or use exclude"
        raise Invalid("value_out_of_range", message, column=columns[lost.argmax()])
