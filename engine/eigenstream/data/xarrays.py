"""xarray objects on their way in. xarray itself is imported only by those who have one."""

import sys
from typing import Any

import numpy as np

from eigenstream.data.cf_variables import data_variables
from eigenstream.data.grids import ArrayHeader, Axis, Coordinate
from eigenstream.data.packing import Packing, still_to_apply
from eigenstream.data.read_context import ReadContext


def is_xarray(data: Any) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(data, xarray.DataArray | xarray.Dataset)


def data_arrays(data: Any, context: ReadContext) -> list[Any]:
    """Those that are to be read."""
    if isinstance(data, sys.modules["xarray"].DataArray):
        if context.variables:
            context.chosen_variables(lambda name: name == data.name, lambda: [data.name])
        return [data]
    described = {
        str(name): (0 if name in data.coords else array.ndim, {**array.encoding, **array.attrs})
        for name, array in data.variables.items()
    }
    names = context.chosen_variables(data.variables.__contains__, lambda: data_variables(described))
    return [data[name] for name in names]


def packing_of(array: Any) -> Packing:
    """What xarray has left to do: all of it if the array was opened undecoded."""
    attributes = still_to_apply(array.attrs, array.encoding)
    if not array.encoding:  # arithmetic drops that, but keeps a range that no longer holds
        attributes = {key: value for key, value in attributes.items() if "valid_" not in str(key)}
    return Packing(attributes, array.dtype, is_cf=True)


def header_of(array: Any) -> ArrayHeader:
    def coordinate(found: Any) -> Coordinate:
        values = found.values
        is_packed = values.dtype.kind in "iu" and "scale_factor" in found.attrs
        return Coordinate(packing_of(found).unpack(values) if is_packed else values, found.attrs)

    coords = {str(name): found for name, found in array.coords.items()}
    axes = [
        Axis(str(dim), size, {n: coordinate(c) for n, c in coords.items() if c.dims == (dim,)})
        for dim, size in array.sizes.items()
    ]
    spanning = {n: (c.dims, Coordinate(c, c.attrs)) for n, c in coords.items() if c.ndim > 1}
    scalars = {name: coordinate(found) for name, found in coords.items() if not found.ndim}
    variable = None if array.name is None else str(array.name)
    return ArrayHeader(axes, variable, array.attrs, spanning, scalars=scalars)


def unpacked(array: Any) -> Any:
    """Its values, which are lazy if they were."""
    packing, values = packing_of(array), array.data
    if array.chunks is None or not packing.applies:
        return packing.unpack(values)
    return values.map_blocks(packing.unpack, dtype=packing.unpack(np.zeros(0, array.dtype)).dtype)
