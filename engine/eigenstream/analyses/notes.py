"""Plain sentences about what may mislead the reader of a model."""

from collections.abc import Iterator

import numpy as np

from eigenstream.errors import listing, quote
from eigenstream.moments.column_statistics import ColumnStatistics

_DOMINANT_SHARE = 0.9


def notes_on(
    statistics: ColumnStatistics, variances: np.ndarray, eigenvalues: np.ndarray, kept: int
) -> Iterator[str]:
    """`variances` is the diagonal of the matrix decomposed; `eigenvalues` end at the rank."""
    columns, rows = statistics.schema.columns, statistics.group.rows
    if dropped := statistics.dropped:
        yield f"Rows left out for a gap, zero weight or an absent Zarr chunk: {dropped:,}."
    if masked := statistics.schema.masked:
        yield f"Columns left out for having no value: {len(masked):,} ({listing(masked, 3)})."
    if rows <= len(columns):
        yield (
            f"{rows:,} rows are too few for {len(columns):,} columns: "
            "the axes describe these rows, and may not hold for others."
        )
    if constant := [columns[index] for index in np.flatnonzero(variances == 0)]:
        yield f"Constant or weightless columns have zero loadings: {listing(constant)}."
    share = variances.max() / variances.sum()
    if share > _DOMINANT_SHARE and np.count_nonzero(variances) > 1:
        yield (
            f"Column {quote(columns[variances.argmax()])} holds {share:.1%} of the "
            "variance, so its units dominate; consider standardize."
        )
    # North's rule of thumb: an eigenvalue's sampling error is about λ√(2/n).
    leading = eigenvalues[: kept + 1]
    errors = leading[:-1] * np.sqrt(2 / statistics.group.effective_rows)
    close = np.flatnonzero(-np.diff(leading) < errors) + 1
    if len(close):
        pairs = ", ".join(f"{number} and {number + 1}" for number in close[:3])
        more = f" (and {len(close) - 3} more pairs)" if len(close) > 3 else ""
        yield f"Eigenvalues {pairs}{more} are too close to tell their axes apart."
