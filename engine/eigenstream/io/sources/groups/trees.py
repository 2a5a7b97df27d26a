"""What Zarr, HDF5 and NetCDF have in common: a tree of groups and arrays, with attributes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from eigenstream.data.packing import Packing
from eigenstream.io.sources.matrices import ArrayLayout, Matrix, SlicedMatrix
from eigenstream.options import Names

_DEEPEST = 8


class Node(NamedTuple):
    path: str
    attributes: Mapping[str, Any]
    #: None for a group. Otherwise it has a shape and a dtype, and is read when it is sliced.
    values: Any = None
    dims: Names | None = None


class Tree(ABC):
    format: str

    @abstractmethod
    def node(self, path: str) -> Node | None:
        """The root's path is empty."""

    @abstractmethod
    def members(self, group: Node) -> list[str]: ...

    def matrix(self, node: Node, layout: ArrayLayout) -> Matrix:
        return SlicedMatrix(node.values, layout, self.packing(node))

    def stored_values(self, node: Node) -> Any:
        """One of the arrays of a sparse matrix."""
        return node.values

    def packing(self, node: Node) -> Packing:
        is_cf, is_netcdf = node.dims is not None, self.format == "netcdf"
        return Packing(node.attributes, node.values.dtype, is_cf, is_netcdf)

    def child(self, group: Node, name: str) -> Node | None:
        return self.node(f"{group.path}/{name}".lstrip("/"))

    def matrices_under(self, group: Node, depth: int = 0) -> Iterator[Node]:
        """A group's arrays; and if none has two dimensions, those of the groups in it."""
        found = [node for name in self.members(group) if (node := self.child(group, name))]
        yield from (arrays := [node for node in found if shape_of(node) is not None])
        if depth < _DEEPEST and not any(len(shape_of(node) or ()) > 1 for node in arrays):
            for node in found:
                if shape_of(node) is None:
                    yield from self.matrices_under(node, depth + 1)


def sparse_format(node: Node) -> str | None:
    """ "csr" or "csc", for a group that holds a sparse matrix as AnnData writes it."""
    kind = str(node.attributes.get("encoding-type") or node.attributes.get("h5sparse_format"))
    return kind[:3] if node.values is None and kind[:3] in ("csr", "csc") else None


def shape_of(node: Node) -> tuple[int, ...] | None:
    if sparse_format(node):
        return tuple(map(int, node.attributes.get("shape", node.attributes.get("h5sparse_shape"))))
    return None if node.values is None else tuple(node.values.shape)
