"""Weights and counts that are given beside a source, as a value for each of its rows."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from eigenstream.data.frames import is_pandas_frame
from eigenstream.data.row_labels import RowLabels, plain_label
from eigenstream.data.rows import checked_counts, checked_weights
from eigenstream.data.tables import MAX_FIELDS
from eigenstream.data.xarrays import is_xarray
from eigenstream.errors import Invalid
from eigenstream.io.sources.array_objects import is_array
from eigenstream.io.sources.matrices import Matrix
from eigenstream.io.sources.opener import Opener
from eigenstream.options import TableOptions
from eigenstream.storage.locations import is_pipe

_CHECKS = {"weights": checked_weights, "counts": checked_counts}


def given_vectors(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are vectors rather than names."""
    return {n: arguments[n] for n in _CHECKS if not isinstance(arguments[n], str | None)}


def in_row_order(
    vectors: Mapping[str, Any], source: Any, options: TableOptions
) -> dict[str, np.ndarray]:
    return {n: _CHECKS[n](_aligned(vector, n, source, options)) for n, vector in vectors.items()}


def _aligned(vector: Any, name: str, source: Any, options: TableOptions) -> Any:
    """A Series or a DataArray is matched by its index, where the rows have one too."""
    series = vector.to_series() if is_xarray(vector) and vector.ndim == 1 else vector
    if not hasattr(series, "reindex") or is_xarray(series):
        return vector
    own = series.index
    if is_pandas_frame(source):
        rows = source.index
    elif _only_counts(own) or (labels := _row_labels(source, own.name, options)) is None:
        return vector
    else:
        own = own.map(plain_label)
        rows = sys.modules["pandas"].Index(labels)
    if own.equals(rows):
        return vector
    if own.is_unique and rows.isin(own).all():
        return series.to_numpy()[own.get_indexer(rows)]
    if _only_counts(own) or _only_counts(rows):
        return vector
    raise Invalid("invalid_option", f"the index of {name} does not match that of the rows")


def _only_counts(index: Any) -> bool:
    return bool(index.dtype.kind in "iu" and (index == np.arange(len(index))).all())


def _row_labels(source: Any, name: str | None, options: TableOptions) -> list[Any] | None:
    """The label of that name, or else the index, if the source is arrays that have one."""
    sources = source if isinstance(source, list | tuple) else [source]
    if not all(
        is_array(s) or (isinstance(s, str | os.PathLike) and not is_pipe(s)) for s in sources
    ):
        return None
    found = []
    for batch in Opener(options, None, MAX_FIELDS).batches(source):
        if not isinstance(batch, Matrix) or len(axes := batch.layout.row_axes) > 1:
            return None
        if (own := name if name and name in axes[0].coordinates else axes[0].name) not in axes[
            0
        ].coordinates:
            return None
        found += RowLabels(axes, range(batch.size)).cells(own)
    return found
