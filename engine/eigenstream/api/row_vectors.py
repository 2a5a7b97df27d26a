"""Weights and counts that are given beside a source, as a value for each of its rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eigenstream.data.frames import is_pandas_frame
from eigenstream.data.rows import checked_counts, checked_weights
from eigenstream.data.xarrays import is_xarray
from eigenstream.errors import Invalid
from eigenstream.io.sources.groups.anndata_objects import is_anndata


def row_vectors(source: Any, arguments: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Those that are vectors rather than names."""
    return {
        name: check(_in_order_of(source, arguments[name], name))
        for name, check in (("weights", checked_weights), ("counts", checked_counts))
        if not isinstance(arguments[name], str | None)
    }


def _in_order_of(source: Any, vector: Any, name: str) -> Any:
    """A Series or a DataArray is matched by its index, where the rows have one too."""
    series = vector.to_series() if is_xarray(vector) and vector.ndim == 1 else vector
    if not hasattr(series, "reindex") or is_xarray(series):
        return vector
    if is_xarray(source):
        rows = source.indexes.get(series.index.name)
    elif is_anndata(source):
        rows = source.obs_names
    else:
        rows = source.index if is_pandas_frame(source) else None
    own = series.index
    if rows is None or own.equals(rows):
        return vector
    if own.is_unique and rows.isin(own).all():
        return series.reindex(rows)
    if any(index.tolist() == list(range(len(index))) for index in (own, rows)):  # it only counts
        return vector
    raise Invalid("invalid_option", f"the index of {name} does not match that of the rows")
