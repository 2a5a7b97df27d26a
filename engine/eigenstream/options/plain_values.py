"""Options that were given as NumPy, pandas or xarray values, in JSON's types. Names are kept."""

from collections.abc import KeysView, Sequence
from itertools import product
from typing import Any

import numpy as np


def plain_value(option: str, value: Any) -> Any:
    if isinstance(value, type | np.dtype):
        return np.dtype(value).name
    if option == "column_weights" and not isinstance(value, str | None):
        return _weights(value)
    if option in ("columns", "exclude") and _is_named_mask(value):
        return [str(name) for name, is_chosen in value.items() if is_chosen]
    return _as_list(value)


def _as_list(value: Any) -> Any:
    value = value.values if hasattr(value, "dims") else value
    if hasattr(value, "tolist"):
        return value.ravel().tolist() if getattr(value, "ndim", 0) > 1 else value.tolist()
    if isinstance(value, list | tuple | range | KeysView):
        return [item.item() if isinstance(item, np.generic) else item for item in value]
    return value


def _has_names(series: Any) -> bool:
    """A pandas Series has, unless its index only counts from 0."""
    index: Any = getattr(series, "index", None)
    return hasattr(index, "names") and bool(index.name or list(index) != list(range(len(index))))


def _is_named_mask(value: Any) -> bool:
    return getattr(value, "dtype", None) == "bool" and _has_names(value)


def _weights(value: Any) -> Any:
    """A cell of a grid is named as in "lat=30 lon=15", and a step with no coordinate as "#0"."""
    if hasattr(value, "dims") and value.dims:
        steps = (
            [f"{dim}={step}" for step in _steps(value, dim, size)]
            for dim, size in value.sizes.items()
        )
        return _by_name([" ".join(cell) for cell in product(*steps)], _as_list(value))
    if _has_names(value):
        dims = value.index.names
        cells = value.index if len(dims) > 1 else ((key,) for key in value.index)
        names = [
            " ".join(f"{d}={step}" if d else str(step) for d, step in zip(dims, cell, strict=True))
            for cell in cells
        ]
        return _by_name(names, _as_list(value))
    if isinstance(value, dict):
        return _by_name(list(map(str, value)), _as_list(list(value.values())))
    weights = _as_list(value)
    return [None if w != w else w for w in weights] if isinstance(weights, list) else weights


def _steps(array: Any, dim: str, size: int) -> Sequence[Any]:
    if dim not in array.coords:
        return [f"#{step}" for step in range(size)]
    values = array[dim].values
    return values.tolist() if values.dtype.kind in "iuf" else list(map(str, values))


def _by_name(names: list[str], weights: list[Any]) -> Any:
    """NaN gives no weight. Names that repeat cannot say which is which, so the order does."""
    if len(set(names)) < len(names):
        return _weights(weights)
    return {name: w for name, w in zip(names, weights, strict=True) if w == w}
