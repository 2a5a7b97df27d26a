"""Whatever holds rows, as Matrices (any rows can be read, in parallel) and Tables."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from eigenstream.errors import Invalid, Unsupported, quote
from eigenstream.formats import Hints, npy_tables, sniff
from eigenstream.frames import as_table, is_dask_array, is_frame
from eigenstream.options import Names, SourceOptions
from eigenstream.sources.matrices import DaskMatrix, Matrix, NpyMatrix, SlicedMatrix
from eigenstream.tables import MAX_COLUMNS, Table
from eigenstream.zarr_nodes import open_node, require_existing

__all__ = ["Matrix", "open_batches"]


_ZIP_MAGIC = b"PK\x03\x04"


def open_batches(
    source: Any, options: SourceOptions, fields: Names = (), max_columns: int = MAX_COLUMNS
) -> Iterator[Matrix | Table]:
    """The batches of a source, in order. `fields` are the names that earlier rows had."""
    if isinstance(source, str | os.PathLike):
        yield from _open_path(source, options, Hints(options.header, fields, max_columns))
    elif type(source).__module__.startswith("zarr."):
        from eigenstream.sources.zarr_arrays import ZarrMatrix

        yield ZarrMatrix(source, options)
    elif is_dask_array(source) or is_dask_array(getattr(source, "data", None)):
        yield DaskMatrix(source if is_dask_array(source) else source.data)
    elif _is_one_table(source):
        yield as_table(source)
    elif hasattr(source, "shape") and hasattr(source, "dtype"):
        yield SlicedMatrix(source)
    elif isinstance(source, Iterable) and not isinstance(source, bytes):
        for batch in source:
            yield from open_batches(batch, options, fields, max_columns)
    else:
        kinds = "an array, a data frame, a path, rows or an iterable of these"
        raise Invalid("unsupported_source", f"{quote(type(source).__name__)} is not {kinds}")


def _is_one_table(source: Any) -> bool:
    if isinstance(source, list | tuple):
        return not source or _depth(source[0]) < 2
    return (
        is_frame(source)
        or isinstance(source, Mapping | np.ndarray)
        or hasattr(source, "toarray")
        or getattr(source, "ndim", None) == 1
    )


def _depth(item: Any) -> int:
    """0 for a value, 1 for a row, and 2 for a batch."""
    if isinstance(item, str | os.PathLike):
        return 2
    if isinstance(item, list | tuple):
        return 1 if item and not isinstance(item[0], list | tuple | Mapping | np.ndarray) else 2
    return 1 if isinstance(item, Mapping) else len(getattr(item, "shape", ()))


def _open_path(
    source: str | os.PathLike[str], options: SourceOptions, hints: Hints
) -> Iterator[Matrix | Table]:
    if "://" in os.fspath(source):
        raise Unsupported("unsupported_source", "URLs are not read; give a local path")
    path = Path(source)
    require_existing(path)
    magic = b""
    if path.is_file():
        with path.open("rb") as file:
            magic = file.read(len(npy_tables.MAGIC))
    if path.is_dir() or magic.startswith(_ZIP_MAGIC):
        from eigenstream.sources.zarr_arrays import ZarrMatrix

        node = open_node(path)
        with node.store:
            yield ZarrMatrix(node, options)
    elif magic == npy_tables.MAGIC:
        yield NpyMatrix(path)
    else:
        data = path.read_bytes()
        yield sniff(data).read(data, hints)
