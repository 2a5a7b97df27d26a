"""HDF5 files through h5py, and NetCDF files through netCDF4.

A file is opened for each read, so that nothing stays locked against its writer, and so that an
array can be sent to another process.
"""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from eigenstream.data.grids import as_text
from eigenstream.data.read_context import ReadContext
from eigenstream.errors import (
    EigenstreamError,
    Invalid,
    Unreadable,
    Unsupported,
    needs_extra,
    quote,
)
from eigenstream.io.sources.groups.trees import Node, Tree
from eigenstream.io.sources.matrices import ArrayLayout, Matrix

#: Neither library may be used by two threads at once.
LIBRARY_LOCK = threading.RLock()
_LIBRARIES = {"hdf5": ("h5py", "HDF5"), "netcdf": ("netCDF4", "NetCDF")}
_MOST_NODES = 100_000
#: Deflate, shuffle and Fletcher-32, which every build of HDF5 has.
_USUAL_FILTERS = {1, 2, 3}


@dataclass(frozen=True)
class HdfFile:
    #: It may be a temporary copy, which lasts as long as this does.
    path: os.PathLike[str] | str
    format: str

    @contextmanager
    def opened(self) -> Iterator[Any]:
        library, name = _LIBRARIES[self.format]
        try:
            module = import_module(library)
        except ImportError:
            error = needs_extra(name, self.format)
            error.message += ", or for NetCDF-4 the extra [netcdf]" * (library == "h5py")
            raise error from None
        opener = module.File if self.format == "hdf5" else module.Dataset
        try:
            with LIBRARY_LOCK, opener(os.fspath(self.path), "r") as file:
                yield file
        except EigenstreamError:
            raise
        except Exception as damage:  # their C libraries report it in many ways
            cause = str(damage).replace(os.fspath(self.path), "")[:200]
            message = f"the {name} data is damaged, cut short or being written: {cause}"
            raise Unreadable(f"unreadable_{self.format}", message) from None


@dataclass(frozen=True)
class _Array:
    file: HdfFile
    path: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None

    def __getitem__(self, box: Any) -> np.ndarray:
        with self.file.opened() as file:
            array = file[self.path]
            if self.file.format == "netcdf":
                array.set_auto_maskandscale(False)
            return np.asarray(array[box])


class HdfTree(Tree):
    """All of a file's metadata, which is read at once."""

    def __init__(
        self, path: os.PathLike[str] | str, is_classic: bool, context: ReadContext
    ) -> None:
        self._nodes: dict[str, Node] = {}
        self._unwritten: set[str] = set()
        #: Whole arrays that h5py can read in netCDF4's place. It opens files ten times as fast.
        self._ordinary: dict[str, _Array] = {}
        self._context = context
        self.format = "netcdf" if is_classic else "hdf5"
        if not is_classic:
            with (file := HdfFile(path, "hdf5")).opened() as root:
                self._walk_hdf(file, root, "", set())
            marks = {key for node in self._nodes.values() for key in node.attributes}
            if marks.isdisjoint(("_NCProperties", "_Netcdf4Dimid", "_Netcdf4Coordinates")):
                return
        self.format, self._nodes, self._unwritten = "netcdf", {}, set()
        with (file := HdfFile(path, "netcdf")).opened() as root:
            self._walk_netcdf(file, root, "")
            if is_classic and os.path.getsize(path) < _least_classic_size(root):
                # netCDF4 would read zeros past the end.
                raise Unreadable("unreadable_netcdf", "the NetCDF file is cut short")

    def node(self, path: str) -> Node | None:
        return self._nodes.get(path)

    def members(self, group: Node) -> list[str]:
        parts = (path.rpartition("/") for path in self._nodes if path)
        return [name for parent, _, name in parts if parent == group.path]

    def matrix(self, node: Node, layout: ArrayLayout) -> Matrix:
        self.stored_values(node)
        return super().matrix(node, layout)

    def stored_values(self, node: Node) -> Any:
        policy = getattr(self._context.options, "absent_chunks", "error")
        if node.path in self._unwritten and policy != "fill":
            message = f"part of {quote(node.path)} was never written; say absent_chunks=fill"
            raise Invalid("absent_chunk", f"{message} to read it as its fill value")
        return node.values

    def _walk_hdf(self, file: HdfFile, member: Any, path: str, above: set[Any]) -> None:
        """It comes first for NetCDF too, so that no file leads the service to read another."""
        import h5py

        attributes = {key: _attribute(member.attrs, key) for key in member.attrs}
        if isinstance(member, h5py.Dataset) and member.shape is not None:
            if member.external or member.is_virtual:
                raise _reaches_outside(path)
            array = _Array(file, path, member.shape, member.dtype, member.chunks)
            self._keep(Node(path, attributes, array))
            if member.size and not _is_written(member):
                self._unwritten.add(path)
            elif member.size and member.dtype.kind in "iuf" and _filters(member) <= _USUAL_FILTERS:
                self._ordinary[path] = array
        elif isinstance(member, h5py.Group) and member not in above:
            self._keep(Node(path, attributes))
            links = {name: member.get(name, getlink=True) for name in member}
            for name, link in links.items():
                if isinstance(link, h5py.ExternalLink):
                    raise _reaches_outside(name)
                if isinstance(link, h5py.HardLink):
                    self._walk_hdf(
                        file, member[name], f"{path}/{name}".lstrip("/"), above | {member}
                    )

    def _walk_netcdf(self, file: HdfFile, group: Any, path: str) -> None:
        self._keep(Node(path, vars(group)))
        for name, variable in group.variables.items():
            own, chunks = f"{path}/{name}".lstrip("/"), variable.chunking()
            dtype = np.dtype(object if variable.dtype is str else variable.dtype)
            chunks = tuple(chunks) if isinstance(chunks, list) else None
            array = self._ordinary.get(own)
            if array is None or (array.shape, array.dtype) != (variable.shape, dtype):
                array = _Array(file, own, variable.shape, dtype, chunks)
            self._keep(Node(own, vars(variable), array, variable.dimensions))
        for name, inner in group.groups.items():
            self._walk_netcdf(file, inner, f"{path}/{name}".lstrip("/"))

    def _keep(self, node: Node) -> None:
        if len(self._nodes) == _MOST_NODES:
            raise Unsupported("unsupported_source", f"the file has over {_MOST_NODES:,} members")
        if (array := node.values) is not None:
            cells = max(math.prod(array.shape), math.prod(array.chunks or ()))
            self._context.check_decoded_size(cells * max(4, array.dtype.itemsize))
        self._nodes[node.path] = node


def _attribute(attributes: Any, key: str) -> Any:
    try:
        value = attributes[key]
    except (OSError, TypeError):  # a type that NumPy lacks
        return None
    return as_text(np.array([value]))[0] if isinstance(value, bytes) else value


def _filters(dataset: Any) -> set[int]:
    properties = dataset.id.get_create_plist()
    return {properties.get_filter(place)[0] for place in range(properties.get_nfilters())}


def _is_written(dataset: Any) -> bool:
    if dataset.chunks is None:
        return bool(dataset.id.get_storage_size())
    counts = (-(-size // step) for size, step in zip(dataset.shape, dataset.chunks, strict=True))
    return bool(dataset.id.get_num_chunks() >= math.prod(counts))


def _reaches_outside(name: str) -> Unsupported:
    message = f"{quote(name)} lies in another file, which is not followed; give that file itself"
    return Unsupported("unsupported_source", message)


def _least_classic_size(root: Any) -> int:
    """The header, field by field as the classic formats lay it out, and then the data."""
    count = 8 if root.data_model == "NETCDF3_64BIT_DATA" else 4
    offset = 4 if root.data_model == "NETCDF3_CLASSIC" else 8

    def counted(value: Any) -> int:
        size = len(value) if isinstance(value, str) else np.asarray(value).nbytes
        return count + size + -size % 4

    def attributes(owner: Any) -> int:
        return 4 + count + sum(counted(key) + 4 + counted(v) for key, v in vars(owner).items())

    size = 12 + 3 * count + attributes(root) + sum(counted(dim) + count for dim in root.dimensions)
    for name, variable in root.variables.items():
        size += counted(name) + count * (2 + variable.ndim) + attributes(variable) + 4 + offset
        size += math.prod(variable.shape) * variable.dtype.itemsize
    return int(size)
