"""Tables whose numbers are one column of vectors, such as embeddings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenstream.data.reading import Reading
from eigenstream.data.schema import numbered
from eigenstream.data.tables import Cells, Table, check_width
from eigenstream.options import Names


def with_vectors(
    vectors: Table, name: str, others: Names, read_others: Any, max_columns: int
) -> Table:
    """The vectors' entries are the columns `x0`, `x1`, …, and every other field is a label."""
    count, width = vectors.values.shape
    check_width(width, max_columns)
    values = vectors.values
    if others:
        values = np.zeros((count, width + len(others)), values.dtype)
        values[:, :width] = vectors.values

    def read_cells(fields: Sequence[int]) -> list[Cells]:
        return [(vectors.cells([i]) if i < width else read_others([i - width]))[0] for i in fields]

    labels = frozenset(range(width, width + len(others)))
    names = numbered("x", width) + others
    non_numeric, reading = vectors.non_numeric | labels, Reading(variable=(name,))
    return Table(
        values, names if others else None, non_numeric, read_cells, labels, reading=reading
    )
