"""Tables whose numbers are one column of vectors, such as embeddings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eigenstream.data.schema import choose_variable, numbered
from eigenstream.data.tables import Cells, Table, check_width
from eigenstream.options import Names


def vector_field(names: Names, candidates: Sequence[int], variable: str | None) -> int | None:
    """Which of the fields that hold lists is the data. None if there are none."""
    if not candidates:
        return None
    return names.index(choose_variable([names[index] for index in candidates], variable, "table"))


def with_vectors(vectors: Table, others: Names, read_others: Any, max_columns: int) -> Table:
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
    return Table(
        values, names if others else None, vectors.non_numeric | labels, read_cells, labels
    )
