"""Plain sentences about what was done to a model's rows, and what may mislead its reader."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TypeVar

import numpy as np

from eigenstream.data.findings import Findings
from eigenstream.data.labels import is_named_as_label
from eigenstream.data.schema import Schema
from eigenstream.errors import listing, quote
from eigenstream.moments.column_statistics import ColumnStatistics
from eigenstream.options import Names

LABELS_NOTE = "Left out as labels:"

_DOMINANT_SHARE = 0.9
_MOST_MARKERS = 3

Value = TypeVar("Value")


def notes_on(
    statistics: ColumnStatistics, variances: np.ndarray, eigenvalues: np.ndarray, kept: int
) -> Iterator[str]:
    """`variances` is the diagonal of the matrix decomposed; `eigenvalues` end at the rank."""
    schema, rows, findings = statistics.schema, statistics.group.rows, statistics.findings
    columns = schema.columns
    if dropped := statistics.dropped:
        worst = f" The most gaps are in {most_gaps(findings.gaps)}." if findings.gaps else ""
        yield f"Rows left out for a gap, zero weight or an absent Zarr chunk: {dropped:,}.{worst}"
    if filled := _of(findings.filled, columns):
        count = sum(filled.values())
        yield f"Cells filled with their column's mean: {count:,}, most in {most_gaps(filled)}."
    yield from notes_on_reading(schema, findings, rows)
    if rows <= len(columns):
        yield (
            f"{rows:,} rows are too few for {len(columns):,} columns: "
            "the axes describe these rows, and may not hold for others."
        )
    if constant := [columns[index] for index in np.flatnonzero(variances == 0)]:
        yield f"Constant or weightless columns have zero loadings: {listing(constant)}."
    share, largest = variances.max() / variances.sum(), columns[variances.argmax()]
    is_suspect = largest in findings.counters or largest in findings.markers  # scaling hides that
    if share > _DOMINANT_SHARE and np.count_nonzero(variances) > 1:
        advice = "" if is_suspect else ", so its units dominate; consider standardize"
        yield f"Column {quote(largest)} holds {share:.1%} of the variance{advice}."
    # North's rule of thumb: an eigenvalue's sampling error is about λ√(2/n).
    leading = eigenvalues[: kept + 1]
    errors = leading[:-1] * np.sqrt(2 / statistics.group.effective_rows)
    close = np.flatnonzero(-np.diff(leading) < errors) + 1
    if len(close):
        pairs = ", ".join(f"{number} and {number + 1}" for number in close[:3])
        more = f" (and {len(close) - 3} more pairs)" if len(close) > 3 else ""
        yield f"Eigenvalues {pairs}{more} are too close to tell their axes apart."


def notes_on_reading(schema: Schema, findings: Findings, rows: int) -> Iterator[str]:
    columns, reading = schema.columns, schema.reading
    if masked := schema.masked:
        yield f"Columns left out for having no value: {len(masked):,} ({listing(masked, 3)})."
    # Those that may hold numbers come first, so that a long list cannot hide them.
    if labels := sorted(schema.labels, key=lambda name: not is_named_as_label(name)):
        yield f"{LABELS_NOTE} {listing(labels, 20)}."
    if reading.repeated:
        yield (
            f"Names that repeat are told apart only by their order: {listing(reading.repeated)}. "
            "Make them distinct before reordering or taking a subset."
        )
    if reading.skip_rows:
        yield f"Lines passed over above the table: {reading.skip_rows:,}."
    if reading.max_rows:
        yield f"Only the first {reading.max_rows:,} rows of a table were read."
    if booleans := list(_of(dict.fromkeys(reading.booleans, 0), columns)):
        yield f"True and false count as 1 and 0 in {listing(booleans)}; exclude leaves one out."
    markers = _of(findings.markers, columns)
    for value, _ in Counter(markers.values()).most_common(_MOST_MARKERS):
        where = listing([name for name, own in markers.items() if own == value], 3)
        yield (
            f"The value {repr(value).removesuffix('.0')} lies far from all others in {where}. "
            "If it means missing, name it in missing_values."
        )
    if counters := list(_of(dict.fromkeys(findings.counters, 0), columns)):
        yield (
            f"Only rising or only falling, as a counter or an axis is: {listing(counters)}. "
            "Name any that is no measurement in exclude."
        )
        if rows <= len(columns) and not (reading.transpose or schema.grid):
            yield "If each column is one sample, such as a spectrum, say transpose."


def most_gaps(counts: Mapping[str, int]) -> str:
    return listing([name for name, _ in Counter(counts).most_common(3)])


def _of(by_column: Mapping[str, Value], columns: Names) -> dict[str, Value]:
    known = set(columns) if by_column else ()
    return {name: value for name, value in by_column.items() if name in known}
