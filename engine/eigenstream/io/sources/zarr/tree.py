"""A Zarr store as a tree of groups and arrays."""

import os
from typing import Any

import numpy as np
import zarr

from eigenstream.errors import Invalid
from eigenstream.io.sources.groups.trees import Node, Tree
from eigenstream.io.sources.matrices import ArrayLayout, Matrix
from eigenstream.io.sources.zarr.arrays import CheckedArray, ZarrMatrix
from eigenstream.storage.zarr_nodes import refuse_pickle


class ZarrTree(Tree):
    format = "zarr"

    def __init__(self, root: Any, absent_chunks: str) -> None:
        if not isinstance(root, zarr.Array | zarr.Group):
            raise Invalid("unsupported_source", "give a Zarr array or group, not its store")
        if type(root.store) is zarr.storage.LocalStore and not root.store.root.is_absolute():
            # A cluster's workers have working folders of their own.
            reopen: Any = zarr.open_array if isinstance(root, zarr.Array) else zarr.open_group
            root = reopen(os.path.abspath(root.store.root), path=root.path, mode="r")
        self._root, self._absent_chunks = root, absent_chunks

    def node(self, path: str) -> Node | None:
        if (member := self._member(path)) is None:
            return None
        attributes = dict(member.attrs)
        if isinstance(member, zarr.Group):
            return Node(path, attributes)
        refuse_pickle(member)
        dims: Any = attributes.get("_ARRAY_DIMENSIONS")
        is_real = member.dtype.kind in "iuf"
        if dims and member.metadata.zarr_format == 2 and is_real and member.fill_value is not None:
            markers = np.atleast_1d(attributes.get("missing_value", [])).tolist()
            attributes["missing_value"] = [*markers, member.fill_value.item()]  # as xarray takes it
        dims = dims or getattr(member.metadata, "dimension_names", None)
        dims = dims or ()
        is_named = None not in dims and len(dims) == member.ndim and (dims or path)
        return Node(path, attributes, member, tuple(dims) if is_named else None)

    def members(self, group: Node) -> list[str]:
        return list(self._member(group.path).keys())

    def matrix(self, node: Node, layout: ArrayLayout) -> Matrix:
        return ZarrMatrix(node.values, layout, self._absent_chunks, self.packing(node))

    def stored_values(self, node: Node) -> Any:
        return CheckedArray(node.values, self._absent_chunks, holds_rows=False)

    def _member(self, path: str) -> Any:
        if not path:
            return self._root
        try:
            return self._root.get(path) if isinstance(self._root, zarr.Group) else None
        except ValueError:  # ".." in the name, or a type that Zarr cannot read
            return None
