"""A file or a store of arrays, as a Matrix."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from eigenstream.data.grids import plain_header
from eigenstream.data.read_context import ReadContext
from eigenstream.errors import Unreadable
from eigenstream.io.formats import HDF, NPY, ZIP_MAGIC
from eigenstream.io.formats.workbooks.workbook_tables import is_workbook
from eigenstream.io.sources.array_layouts import lay_out
from eigenstream.io.sources.groups.hdf_files import HdfTree
from eigenstream.io.sources.groups.trees import Tree
from eigenstream.io.sources.groups.variables import matrices_in
from eigenstream.io.sources.matrices import Matrix, SlicedMatrix
from eigenstream.io.sources.npy_files import NpyFile
from eigenstream.io.sources.side_by_side import as_one, parts_of
from eigenstream.storage.locations import S3, Entry, TemporaryCopy
from eigenstream.storage.zarr_nodes import open_node


def holds_arrays(entry: Entry, head: bytes) -> bool:
    if head.startswith(ZIP_MAGIC):
        with entry.open() as file:
            return not is_workbook(file)
    return entry.is_store or head.startswith((*NPY.magic, *HDF.magic))


def matrix_at(entry: Entry, head: bytes, context: ReadContext, stack: ExitStack | None) -> Matrix:
    """`stack` closes a Zarr store. Without one, the file cannot be Zarr."""
    labels = dict(entry.labels)
    if head.startswith(NPY.magic):
        array = NpyFile(entry)
        (layout,) = lay_out(context, labels, [plain_header(array.shape)], "npy", False)
        return SlicedMatrix(array, layout)
    path: Any = entry.location
    if is_copied := entry.location.startswith(S3) and not entry.is_store:
        with entry.open() as file:  # these libraries read only from a disk
            path = TemporaryCopy(file)
    tree: Tree
    if head.startswith(HDF.magic):
        tree = HdfTree(path, head.startswith(b"CDF"), context)
    elif stack is None:
        raise Unreadable("unreadable_hdf5", "this is not NetCDF or HDF5")
    else:
        from eigenstream.io.sources.zarr.tree import ZarrTree

        node = open_node(path)
        stack.callback(lambda: (node.store.close(), path))  # a copy lasts until then
        tree = ZarrTree(node, getattr(context.options, "absent_chunks", "error"))
    matrix = as_one(matrices_in(tree, context, partial(lay_out, context, labels)))
    for each in (matrix, *parts_of(matrix)):
        each.is_private |= is_copied
    return matrix
