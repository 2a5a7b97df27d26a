"""AnnData's layout on disk, which is the same in Zarr and in HDF5."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eigenstream.data.grids import ArrayHeader, Axis, Coordinate, as_text, plain_header
from eigenstream.data.schema import repeated_in
from eigenstream.io.sources.groups.trees import Node, Tree, shape_of
from eigenstream.options.plain_values import made_distinct

#: Gives a frame's columns, which can be sliced, with its index under the frame's own name.
Frame = Callable[[str], Mapping[str, Any]]


def is_anndata(tree: Tree) -> bool:
    frames = [tree.node(name) for name in ("obs", "var")]
    return all(node is not None and node.dims is None for node in frames)


def matrix_names(tree: Tree) -> list[str]:
    groups = filter(None, map(tree.node, ("layers", "obsm")))
    paths = [f"{g.path}/{name}" for g in groups if g.values is None for name in tree.members(g)]
    return [p for p in ("X", "raw/X", *paths) if (node := tree.node(p)) and shape_of(node)]


def header_of(tree: Tree, node: Node) -> ArrayHeader:
    return anndata_header(node.path, shape_of(node) or (), lambda path: _frame(tree, path))


def anndata_header(
    variable: str, shape: tuple[int, ...], frame: Frame, names: Sequence[str] = ()
) -> ArrayHeader:
    """Rows are labelled by all of `obs`. Columns are named by `var`, or else by `names`."""
    header = replace(plain_header(shape), variable=variable)
    has_genes = variable in ("X", "raw/X") or variable.startswith("layers/")
    if len(shape) != 2 or not (has_genes or variable.startswith("obsm/")):
        return header
    labels = {name: Coordinate(c) for name, c in frame("obs").items() if c.shape == shape[:1]}
    axes = [Axis("obs", shape[0], labels), header.axes[1]]
    if has_genes:
        genes = frame("raw/var" if variable == "raw/X" else "var").get("var")
        names = [] if genes is None else as_text(np.asarray(genes[:]))
    if has_genes or names:
        named = {"var": Coordinate(np.array(made_distinct(names), object))}
        axes[1] = Axis("var", shape[1], named if len(names) == shape[1] else {})
    return ArrayHeader(axes, variable, repeated=repeated_in(names))


def _frame(tree: Tree, path: str) -> dict[str, Any]:
    if (node := tree.node(path)) is None:
        return {}
    own_name = path.rpartition("/")[2]
    if node.values is not None:  # before AnnData 0.7, a frame was one array of records
        fields = list(node.values.dtype.names or ())
        return {own_name if f == fields[0] else f: _Field(node.values, f) for f in fields}
    index = str(node.attributes.get("_index"))
    others = as_text(np.atleast_1d(node.attributes.get("column-order", [])))
    columns = {name: _column(tree, node, name) for name in (index, *others)}
    found = {name: column for name, column in columns.items() if column is not None}
    return {own_name if name == index else name: column for name, column in found.items()}


def _column(tree: Tree, frame: Node, name: str) -> Any:
    if (node := tree.child(frame, name)) is None:
        return None
    if node.values is not None:
        categories = tree.child(frame, f"__categories/{name}")  # as AnnData 0.7 stored them
        return _Categorical(node.values, categories.values) if categories else node.values
    categories = _column(tree, node, "categories")
    if categories is not None and (codes := tree.child(node, "codes")):
        return _Categorical(codes.values, categories)
    values, mask = tree.child(node, "values"), tree.child(node, "mask")
    return _Nullable(values.values, mask.values) if values and mask else None


class _Categorical:
    def __init__(self, codes: Any, categories: Any) -> None:
        self._codes, self._categories, self.shape = codes, categories, codes.shape

    def __getitem__(self, rows: slice) -> np.ndarray:
        known = np.array([*np.asarray(self._categories[:]).tolist(), None], object)
        return np.asarray(known[np.asarray(self._codes[rows])])  # −1 is no category


class _Nullable:
    def __init__(self, values: Any, mask: Any) -> None:
        self._values, self._mask, self.shape = values, mask, values.shape

    def __getitem__(self, rows: slice) -> np.ndarray:
        values = np.asarray(self._values[rows]).astype(object)
        values[np.asarray(self._mask[rows], bool)] = None
        return values


class _Field:
    def __init__(self, records: Any, name: str) -> None:
        self._records, self._name, self.shape = records, name, records.shape

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.asarray(self._records[rows][self._name])
