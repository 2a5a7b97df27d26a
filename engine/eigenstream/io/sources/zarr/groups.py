"""Which array of a Zarr store to read, and its axes as xarray or AnnData wrote them."""

from collections.abc import Callable
from typing import Any, cast

import zarr

from eigenstream.data.grids import Axis, Coordinate
from eigenstream.data.schema import choose_variable
from eigenstream.errors import Invalid, Unsupported
from eigenstream.io.sources.matrices import ArrayLayout, Matrix, unnamed_axes
from eigenstream.io.sources.sparse_matrices import CsrInZarr
from eigenstream.io.sources.zarr.arrays import ZarrMatrix
from eigenstream.options import ArrayOptions
from eigenstream.storage.zarr_nodes import refuse_pickle


def open_matrix(
    node: Any, options: ArrayOptions, lay_out: Callable[[list[Axis]], ArrayLayout]
) -> Matrix:
    if not isinstance(node, zarr.Array | zarr.Group):
        raise Invalid("unsupported_source", "give a Zarr array or group, not its store")
    root: Any = None
    variable = options.variable
    if not _is_matrix(node):
        root = cast(Any, node)
        variable = variable or ("X" if "X" in root and "obs" in root else None)
        node = _member(root, variable)
        if not _is_matrix(node):
            names = sorted(name for name, member in root.members() if _is_matrix(member, 2))
            node = root[choose_variable(names, variable, "group")]
    is_sparse = isinstance(node, zarr.Group)
    shape = node.attrs["shape"] if is_sparse else node.shape
    if root is not None and "obs" in root and "var" in root and len(shape) == 2:
        axes = _anndata_axes(root, variable or "X", shape)
    else:
        axes = unnamed_axes(shape) if is_sparse else _xarray_axes(node, root)
    layout = lay_out(axes)
    if not is_sparse:
        return ZarrMatrix(node, layout, options.absent_chunks)
    if node.attrs["encoding-type"] != "csr_matrix" or layout.order != [0, 1]:
        message = "a sparse matrix is read by rows only; convert it with tocsr()"
        raise Unsupported("unsupported_source", message)
    return CsrInZarr(node, layout, options.absent_chunks)


def _is_matrix(node: Any, dimensions: int = 0) -> bool:
    if isinstance(node, zarr.Group):
        return node.attrs.get("encoding-type") in ("csr_matrix", "csc_matrix")
    return node is not None and node.ndim >= dimensions


def _member(group: Any, name: str | None) -> Any:
    try:
        return group.get(name) if name and isinstance(group, zarr.Group) else None
    except ValueError:  # ".." in the name, or a type that Zarr cannot read
        return None


def _dimensions(array: Any) -> Any:
    return array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)


def _coordinate(array: Any, size: int) -> Coordinate | None:
    if not isinstance(array, zarr.Array) or array.shape != (size,):
        return None
    refuse_pickle(array)
    attributes = {key: value for key, value in array.attrs.items() if not key.startswith("_")}
    return Coordinate(array, attributes)


def _xarray_axes(array: Any, root: Any) -> list[Axis]:
    dims = _dimensions(array)
    if not dims or None in dims or len(dims) != array.ndim:
        return unnamed_axes(array.shape)
    folder = (
        array.path.removeprefix(root.path).strip("/").rpartition("/")[0] if root is not None else ""
    )
    group = _member(root, folder) if folder else root
    names = [*dims, *str(array.attrs.get("coordinates", "")).split()]
    members = {name: _member(group, name) for name in names}
    return [
        Axis(
            dim,
            size,
            {
                name: coordinate
                for name, member in members.items()
                if (coordinate := _coordinate(member, size))
                and list(_dimensions(member) or ()) == [dim]
            },
        )
        for dim, size in zip(dims, array.shape, strict=True)
    ]


def _anndata_axes(root: Any, variable: str, shape: list[int]) -> list[Axis]:
    frames = ("obs", "var") if variable == "X" or variable.startswith("layers/") else ("obs",)
    if len(frames) == 1 and not variable.startswith("obsm/"):
        return unnamed_axes(shape)
    axes = unnamed_axes(shape)
    for position, name in enumerate(frames):
        frame = _member(root, name)
        index = _member(frame, frame.attrs.get("_index")) if frame is not None else None
        coordinate = _coordinate(
            _member(index, "values") if isinstance(index, zarr.Group) else index, shape[position]
        )
        axes[position] = Axis(
            name, shape[position], {name: Coordinate(coordinate.values)} if coordinate else {}
        )
    return axes
