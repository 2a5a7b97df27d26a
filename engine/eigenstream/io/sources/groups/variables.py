"""Which arrays of a tree to read, and their axes as the CF conventions give them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eigenstream.data.cf_variables import data_variables
from eigenstream.data.grids import ArrayHeader, Axis, Coordinate, plain_header
from eigenstream.data.packing import Unpacked
from eigenstream.data.read_context import ReadContext
from eigenstream.errors import Unreadable
from eigenstream.io.sources.array_layouts import OneRow, as_one_row
from eigenstream.io.sources.groups import anndata_files
from eigenstream.io.sources.groups.trees import Node, Tree, shape_of, sparse_format
from eigenstream.io.sources.matrices import ArrayLayout, Matrix, SlicedMatrix
from eigenstream.io.sources.sparse_matrices import stored_sparse

#: Gets the headers of the arrays, and whether they were chosen from a group.
LayOut = Callable[[list[ArrayHeader], str, bool], list[ArrayLayout]]


def matrices_in(tree: Tree, context: ReadContext, lay_out: LayOut) -> list[Matrix]:
    root = tree.node("")
    assert root is not None
    is_group = shape_of(root) is None
    is_anndata = is_group and anndata_files.is_anndata(tree)
    nodes = _chosen(tree, root, context, is_anndata) if is_group else [root]
    headers = [
        anndata_files.header_of(tree, node) if is_anndata else _header(tree, node) for node in nodes
    ]
    headers = [as_one_row(header, context) or header for header in headers]
    layouts = lay_out(headers, tree.format, is_group)
    return [_matrix(tree, *pair) for pair in zip(nodes, layouts, strict=True)]


def _chosen(tree: Tree, root: Node, context: ReadContext, is_anndata: bool) -> list[Node]:
    def has(name: str) -> bool:
        return (node := tree.node(name.strip("/"))) is not None and shape_of(node) is not None

    def candidates() -> list[str]:
        if is_anndata:
            return anndata_files.matrix_names(tree)
        found = {n.path: (len(shape_of(n) or ()), n.attributes) for n in tree.matrices_under(root)}
        return data_variables(found, str(root.attributes.get("coordinates", "")))

    if "eigenstream_model" in root.attributes and not all(map(has, context.remembered.variable)):
        context = context.forgetting()  # a file of results names its array for what it holds
    names = context.chosen_variables(has, candidates, "X" if is_anndata and has("X") else None)
    return [node for name in names if (node := tree.node(name.strip("/")))]


def _matrix(tree: Tree, node: Node, layout: ArrayLayout) -> Matrix:
    if (kind := sparse_format(node)) is None:
        if len(layout.order) > len(node.values.shape):
            return SlicedMatrix(OneRow(tree.stored_values(node)), layout, tree.packing(node))
        return tree.matrix(node, layout)
    parts = [tree.child(node, name) for name in ("indptr", "indices", "data")]
    arrays = [tree.stored_values(part) for part in parts if part and part.values is not None]
    if len(arrays) < 3:
        raise Unreadable("unreadable_zarr", "the sparse matrix lacks indptr, indices or data")
    return stored_sparse(arrays, kind, layout)


def _header(tree: Tree, node: Node) -> ArrayHeader:
    shape, dims, variable = shape_of(node) or (), node.dims, node.path or None
    if dims is None:
        return replace(plain_header(shape), variable=variable)
    sizes, folder = dict(zip(dims, shape, strict=True)), node.path.rpartition("/")[0]
    found = {}
    for name in dict.fromkeys([*dims, *str(node.attributes.get("coordinates", "")).split()]):
        # A NetCDF group may use the coordinates of the root.
        other = tree.node(f"{folder}/{name}".lstrip("/")) or tree.node(name)
        over = other.dims if other and other.path != node.path else None
        if other and over is not None and other.values.shape == tuple(map(sizes.get, over)):
            is_real = other.values.dtype.kind in "iuf"
            values = Unpacked(other.values, tree.packing(other)) if is_real else other.values
            found[name] = over, Coordinate(values, other.attributes)
    axes = [
        Axis(dim, size, {name: c for name, (over, c) in found.items() if over == (dim,)})
        for dim, size in zip(dims, shape, strict=True)
    ]
    spanning = {name: pair for name, pair in found.items() if len(pair[0]) > 1}
    scalars = {
        name: replace(coordinate, values=np.asarray(coordinate.values[...]))
        for name, (over, coordinate) in found.items()
        if not over
    }
    return ArrayHeader(axes, variable, node.attributes, spanning, scalars=scalars)
