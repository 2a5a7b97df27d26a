"""Which axes of an array make its columns: as the options say, or as a model remembers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from eigenstream.data.grids import ArrayHeader, Axis, Box, Coordinate, feature_dims_like, split_axes
from eigenstream.data.read_context import ReadContext
from eigenstream.data.reading import Reading
from eigenstream.data.row_labels import is_cf_time
from eigenstream.data.transposition import is_transposed_again
from eigenstream.errors import Invalid, quote
from eigenstream.io.sources.matrices import ArrayLayout


def lay_out(
    context: ReadContext,
    labels: Mapping[str, Any],
    headers: list[ArrayHeader],
    format_name: str,
    are_chosen: bool,
) -> list[ArrayLayout]:
    """`labels` hold for every row. `are_chosen` says whether `variable` could pick the arrays."""
    wanted = context.wanted_variables if are_chosen else ()
    names = {axis.name for header in headers for axis in header.axes}
    if len(headers) == len(wanted) > 1:
        for dim in context.options.feature_dims or ():
            if str(dim) not in names and not str(dim).lstrip("-").isdigit():
                raise Invalid("invalid_option", f"no variable has the dimension {quote(dim)}")
    layouts = []
    for header in headers:
        features = feature_axes(header, context, format_name, is_one_of_several=len(wanted) > 1)
        reading = Reading(
            format_name,
            variable=wanted,
            feature_dims=tuple(header.axes[position].name for position in features) or ("",),
            transpose=len(header.axes) == 2 and features == [0],
            repeated=header.repeated,
        )
        header = _labelled(header, features, labels) if labels or header.scalars else header
        layouts.append(ArrayLayout(header, features, context.max_columns, reading))
    return layouts


def as_one_row(header: ArrayHeader, context: ReadContext) -> ArrayHeader | None:
    """With a first axis of one step, named for its time, if the array is a single map."""
    dims = context.options.feature_dims or feature_dims_like(header.axes, context.schema.grid) or ()
    if len(header.axes) < 2 or not {axis.name for axis in header.axes} <= set(dims):
        return None
    times = (n for n, c in header.scalars.items() if is_cf_time(c) or n.lower() == "time")
    return replace(header, axes=[Axis(next(times, "row"), 1), *header.axes])


class OneRow:
    """An array, with a first axis of one step."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape, self.dtype = array, (1, *array.shape), array.dtype

    def __getitem__(self, box: Box) -> np.ndarray:
        return np.asarray(self._array[box[1:]])[np.newaxis][box[0]]


def feature_axes(
    header: ArrayHeader, context: ReadContext, format_name: str, is_one_of_several: bool
) -> list[int]:
    axes, options = header.axes, context.options
    names, dims = [axis.name for axis in axes], options.feature_dims
    for part in context.schema.grid.parts if context.schema.grid and not dims else ():
        if part.variable == header.variable and set(part.dims) <= set(names):
            return list(map(names.index, part.dims))
    if dims and is_one_of_several:  # each variable has some of them, or none
        dims = tuple(dim for dim in dims if dim in names or str(dim).lstrip("-").isdigit())
        if not dims:
            return []
    if len(axes) == 1 and is_one_of_several:
        return []
    if len(axes) == 2 and options.transpose is not None and not dims:
        return [0 if options.transpose else 1]
    dims = dims or feature_dims_like(axes, context.schema.grid)
    if not dims and len(axes) == 2 and context.remembered.transpose:
        shape = [axis.size for axis in axes]
        return [0 if is_transposed_again(None, shape, format_name, context) else 1]
    return split_axes(axes, dims)[1]


def _labelled(header: ArrayHeader, features: list[int], labels: Mapping[str, Any]) -> ArrayHeader:
    axes = list(header.axes)
    first = axes[place := min(set(range(len(axes))).difference(features))]
    given = {name: Coordinate(np.array(value, object)) for name, value in labels.items()}
    constant = {
        name: replace(coordinate, values=np.broadcast_to(coordinate.values, first.size))
        for name, coordinate in (given | dict(header.scalars)).items()
    }
    axes[place] = replace(first, coordinates=constant | dict(first.coordinates))
    return replace(header, axes=axes)
