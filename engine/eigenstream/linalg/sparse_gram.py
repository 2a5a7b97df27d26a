"""Adding the Gram matrix of sparse rows to a dense sum.

SciPy's product builds both triangles as a sparse matrix, and takes several times as long. Importing
this module loads Numba and compiles, which takes about a second.
"""

from typing import Any

import numba
import numpy as np

#: The rows that are walked together stay in cache with about this many values.
_GROUP_VALUES = 2**18


def add_sparse_gram(total: np.ndarray, rows: Any) -> None:
    """`total += rows.T @ rows` in the lower triangle, for float64 CSR rows."""
    rows = rows if rows.has_sorted_indices else rows.sorted_indices()
    bounds, columns = rows.indptr.astype(np.uint64), rows.indices.astype(np.uint32)
    data = np.require(rows.data, requirements=["C", "W"])
    step = max(1, _GROUP_VALUES * rows.shape[0] // max(1, rows.nnz))
    for start in range(0, rows.shape[0], step):
        own = bounds[start : start + step + 1]
        ends = np.cumsum(np.bincount(columns[own[0] : own[-1]], minlength=len(total)))
        spans = np.empty((ends[-1], 2), np.uint64)
        _add_group(total, own, columns, data, ends, spans, np.zeros(len(total)))


# Unsigned indexes spare each access a test for being negative.
@numba.njit("void(f8[:, ::1], u8[::1], u4[::1], f8[::1], i8[::1], u8[:, ::1], f8[::1])", nogil=True)  # type: ignore[untyped-decorator]
def _add_group(
    total: np.ndarray,
    bounds: np.ndarray,
    columns: np.ndarray,
    data: np.ndarray,
    ends: np.ndarray,
    spans: np.ndarray,
    line: np.ndarray,
) -> None:
    """Sorts the values by column, so that one line of the sum is made at a time, in cache."""
    for row in range(len(bounds) - 1):
        for place in range(bounds[row], bounds[row + 1]):
            ends[columns[place]] -= 1  # each column's end moves down to its start
            spans[ends[columns[place]], 0] = bounds[row]
            spans[ends[columns[place]], 1] = place
    for column in range(len(total)):
        stop = ends[column + 1] if column + 1 < len(total) else len(spans)
        for entry in range(ends[column], stop):
            value = data[spans[entry, 1]]
            for place in range(spans[entry, 0], spans[entry, 1]):
                line[columns[place]] += value * data[place]
            line[column] += value * value
        if stop > ends[column]:
            for other in range(column + 1):
                total[column, other] += line[other]
                line[other] = 0
