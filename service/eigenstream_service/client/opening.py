"""What a caller gives the client, read here into tables. The service then gets plain rows."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from eigenstream.compute.memory_plan import block_bytes_for
from eigenstream.data.frames import as_table, is_dask_array
from eigenstream.data.tables import Table
from eigenstream.errors import Invalid
from eigenstream.io.sources.array_objects import is_array
from eigenstream.io.sources.opener import Opener
from eigenstream.linalg.sparse_rows import is_sparse


def has_variables(rows: Any) -> bool:
    """Whether it may be a group or a grid, which a stream's settings or a model say how to read."""
    if isinstance(rows, list | tuple):
        return bool(rows) and has_variables(rows[0])
    is_plain = isinstance(rows, np.ndarray | np.generic) or is_sparse(rows) or is_dask_array(rows)
    return isinstance(rows, Iterator) or (not is_plain and is_array(rows))


def tables_of(rows: Any, opener: Opener) -> Iterator[tuple[int, Table]]:
    """Each with the number of rows before it."""
    if isinstance(rows, str | os.PathLike):
        advice = "load it first, or use `eigenstream push`, start_import or start_projection"
        raise Invalid("unsupported_source", f"the client sends rows, not a path; {advice}")
    first = 0
    # An array in memory is one table, so that its requests are cut as evenly as they can be.
    is_whole = isinstance(rows, np.ndarray) or is_sparse(rows)
    for batch in opener.batches(rows):
        tables: Any = [batch]
        if not isinstance(batch, Table):
            tables = (block.table for block in batch.blocks(0, batch.size, block_bytes_for(None)))
            if is_whole and (head := batch.head()) and not head.grid and not head.reading.transpose:
                tables = [replace(head, values=as_table(rows).values)]
        for table in tables:
            yield first, table
            first += table.values.shape[0]
