"""A whole file's bytes as one Table: a request's body, or what came through a pipe."""

import io
from dataclasses import replace
from zipfile import is_zipfile

import numpy as np

from eigenstream.data.grids import Coordinate
from eigenstream.data.read_context import ReadContext
from eigenstream.data.row_labels import RowLabels
from eigenstream.data.tables import Table
from eigenstream.data.transposition import oriented
from eigenstream.errors import Unsupported
from eigenstream.io.formats import NPY, WORKBOOK, ZIP_MAGIC, Format, npy_tables, sniff
from eigenstream.io.formats.workbooks.workbook_tables import is_workbook
from eigenstream.io.sources.array_files import matrix_at
from eigenstream.io.sources.side_by_side import paired
from eigenstream.storage.locations import Entry, TemporaryCopy


def read_body(data: bytes, stated: Format | None, context: ReadContext) -> Table:
    """`data` is not compressed."""
    found = stated or sniff(data)
    is_whole_zip = found is WORKBOOK and data.startswith(ZIP_MAGIC) and is_zipfile(io.BytesIO(data))
    if is_whole_zip and not is_workbook(io.BytesIO(data)):
        message = "this zip file is no workbook; send a file from it, or import a zipped store"
        raise Unsupported("unsupported_format", message)
    is_cube = found is NPY and (context.options.feature_dims or not npy_tables.is_matrix(data))
    if found.read is not None and not is_cube:
        return oriented(found.read(data, context), context)
    copy = TemporaryCopy(io.BytesIO(data))
    opened = matrix_at(Entry(copy.path, len(data)), data[:8], context, None)
    (matrix,) = paired([opened], context.wanted_variables)
    layout = matrix.layout
    context.check_decoded_size(4 * matrix.size * layout.width)
    values = matrix.tile(0, matrix.size, layout.feature_box) if matrix.size else None
    axes = [
        replace(axis, coordinates={n: _held(c) for n, c in axis.coordinates.items()})
        for axis in layout.row_axes
    ]
    table = replace(layout.template, row_labels=RowLabels(axes, range(matrix.size)))
    return table if values is None else replace(table, values=values)


def _held(coordinate: Coordinate) -> Coordinate:
    return replace(coordinate, values=np.asarray(coordinate.values[:]))
