"""Arrays that the caller holds, as a Matrix."""

import sys
from functools import partial
from typing import Any

import numpy as np

from eigenstream.data.frames import as_table, is_dask_array
from eigenstream.data.grids import ArrayHeader, plain_header
from eigenstream.data.packing import Packing
from eigenstream.data.read_context import ReadContext
from eigenstream.data.xarrays import data_arrays, header_of, is_xarray, packing_of, unpacked
from eigenstream.io.sources.array_layouts import as_one_row, lay_out
from eigenstream.io.sources.frames import is_frame
from eigenstream.io.sources.groups.anndata_objects import (
    chosen_arrays,
    is_anndata,
    is_backed_sparse,
)
from eigenstream.io.sources.groups.variables import matrices_in
from eigenstream.io.sources.matrices import ArrayLayout, DaskMatrix, Matrix, SlicedMatrix
from eigenstream.io.sources.side_by_side import as_one
from eigenstream.io.sources.sparse_matrices import CsrInMemory, stored_sparse
from eigenstream.linalg.sparse_rows import is_sparse


def is_zarr(source: Any) -> bool:
    return type(source).__module__.startswith("zarr.")


def is_array(source: Any) -> bool:
    """Or a group of them."""
    if isinstance(source, np.ndarray) or is_zarr(source) or is_xarray(source) or is_anndata(source):
        return True
    # A lazy frame would run its query to tell its shape.
    return not is_frame(source) and hasattr(source, "shape") and hasattr(source, "dtype")


def matrix_of(source: Any, context: ReadContext) -> Matrix:
    laying = partial(lay_out, context, {})
    if is_zarr(source):
        from eigenstream.io.sources.zarr.tree import ZarrTree

        tree = ZarrTree(source, getattr(context.options, "absent_chunks", "error"))
        return as_one(matrices_in(tree, context, laying))
    found: list[tuple[Any, ArrayHeader]]
    packings: list[Packing | None] = []
    if is_xarray(source):
        arrays, kind = (
            [_with_rows(array, context) for array in data_arrays(source, context)],
            "xarray",
        )
        found = [(unpacked(a) if a.chunks else a.variable, header_of(a)) for a in arrays]
        packings = [None if array.chunks else packing_of(array) for array in arrays]
    elif is_anndata(source):
        found, kind = chosen_arrays(source, context), "anndata"
    else:
        if is_dask_array(source) and np.isnan(source.shape).any():
            source = source.copy().compute_chunk_sizes()
        source = as_table(source).values if is_sparse(source) else source
        found, kind, packings = [(source, plain_header(source.shape))], "array", [_packing(source)]
    layouts = laying([header for _, header in found], kind, kind != "array")
    placed = zip(found, layouts, packings or [None] * len(found), strict=True)
    return as_one([_matrix(array, layout, packing) for (array, _), layout, packing in placed])


def _with_rows(array: Any, context: ReadContext) -> Any:
    header = as_one_row(header_of(array), context)
    return array if header is None else array.expand_dims(header.axes[0].name)


def _packing(array: Any) -> Packing | None:
    """An HDF5 array's attributes hold whether its file is given, or the array itself."""
    h5py = sys.modules.get("h5py")
    is_hdf = h5py is not None and isinstance(array, h5py.Dataset)
    return Packing(dict(array.attrs), array.dtype, is_cf=False) if is_hdf else None


def _matrix(array: Any, layout: ArrayLayout, packing: Packing | None) -> Matrix:
    if is_backed_sparse(array):
        stored = [array.group[name] for name in ("indptr", "indices", "data")]
        matrix = stored_sparse(stored, array.format, layout)
        matrix.is_private = True
        return matrix
    if is_sparse(array):
        return CsrInMemory(as_table(array if layout.order == [0, 1] else array.T).values, layout)
    if is_dask_array(array):
        return DaskMatrix(array, layout)
    sliced = SlicedMatrix(array, layout, packing)
    sliced.is_private |= type(array).__module__.startswith(("h5py", "netCDF4"))  # open files
    return sliced
