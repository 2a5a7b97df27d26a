"""Options that were given as NumPy, pandas or xarray values, in JSON's types. Names are kept."""

from collections import Counter
from collections.abc import KeysView, Mapping, Sequence
from itertools import compress, product
from typing import Any

import numpy as np


def plain_value(option: str, value: Any) -> Any:
    if isinstance(value, type | np.dtype):
        return np.dtype(value).name
    if option == "column_weights" and not isinstance(value, str | None):
        return _weights(value)
    if option in ("columns", "exclude") and (names := _names_in_mask(value)) is not None:
        return names
    if option == "sheet" and isinstance(value, int):  # such as a year
        return str(value)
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


def _names_in_mask(value: Any) -> list[str] | None:
    if not (getattr(value, "coords", None) if hasattr(value, "dims") else _has_names(value)):
        return None
    flags = _as_list(value)
    if not all(isinstance(flag, bool | np.bool_) for flag in flags):
        return None
    is_cells = hasattr(value, "dims") and (value.ndim > 1 or value.dims[0] not in value.coords)
    steps = value.index if _has_names(value) else value[value.dims[0]].values
    names = _cell_names(value) if is_cells else made_distinct(list(map(str, steps.tolist())))
    return list(compress(names, flags))


def made_distinct(names: Sequence[str]) -> tuple[str, ...]:
    """As AnnData does it.

    >>> made_distinct(["a", "b", "a", "a"])
    ('a', 'b', 'a-1', 'a-2')
    """
    taken, repeats = set(names), Counter[str]()
    if len(taken) == len(names):
        return tuple(names)
    distinct = []
    for name in names:
        new = name
        while repeats[name] and (new := f"{name}-{repeats[name]}") in taken:
            repeats[name] += 1
        repeats[name] += 1
        taken.add(new)
        distinct.append(new)
    return tuple(distinct)


def _weights(value: Any) -> Any:
    if isinstance(value, Mapping) and hasattr(value, "data_vars"):
        if len(value) == 1:
            return _weights(*value.values())
        return {
            f"{variable} {name}".rstrip(): weight
            for variable, array in value.items()
            for name, weight in _weights(array).items()
        }
    if hasattr(value, "dims"):
        return _by_name(_cell_names(value), value.values.ravel().tolist())
    if _has_names(value):
        dims = value.index.names
        cells = value.index if len(dims) > 1 else ((key,) for key in value.index)
        names = [
            " ".join(f"{d}={step}" if d else str(step) for d, step in zip(dims, cell, strict=True))
            for cell in cells
        ]
        return _by_name(names, _as_list(value))
    if isinstance(value, Mapping):
        return _by_name(list(map(str, value)), _as_list(list(value.values())))
    weights = _as_list(value)
    return [None if w != w else w for w in weights] if isinstance(weights, list) else weights


def _cell_names(array: Any) -> list[str]:
    """As in "lat=30 lon=15". Where a dimension only counts, other coordinates place its cells."""
    steps = {dim: _steps(array, dim, size) for dim, size in array.sizes.items()}
    cells = product(*([f"{dim}={step}" for step in own] for dim, own in steps.items()))
    counting = {dim for dim, own in steps.items() if own[:2] in (["#0", "#1"], [0, 1])}
    others = (
        [f"{name}={step}" for step in _plain_steps(found.broadcast_like(array).values.ravel())]
        for name, found in array.coords.items()
        if name not in steps and counting.intersection(found.dims)
    )
    return [" ".join((*cell, *more)) for cell, *more in zip(cells, *others, strict=True)]


def _steps(array: Any, dim: str, size: int) -> list[Any]:
    if dim not in array.coords:
        return [f"#{step}" for step in range(size)]
    return _plain_steps(array[dim].values)


def _plain_steps(values: np.ndarray) -> list[Any]:
    steps: list[Any] = values.tolist()
    return steps if values.dtype.kind in "iuf" else list(map(str, values))


def _by_name(names: list[str], weights: list[Any]) -> Any:
    """NaN gives no weight. Names that repeat cannot say which is which, so the order does."""
    if len(set(names)) < len(names):
        return _weights(weights)
    return {name: w for name, w in zip(names, weights, strict=True) if w == w}
