"""What was done to rows, and what looked amiss in them. A model's notes report it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import msgspec
import numpy as np

from eigenstream.options import Names

#: Fewer rows than this may well rise by chance.
_COUNTER_ROWS, _AXIS_ROWS = 8, 20
_SAMPLE_ROWS = 32
_MOST_SUSPECTS = 32
#: A marker lies this many times as far from the other values as those do from each other.
_ISOLATION = 2


class Findings(msgspec.Struct, frozen=True, omit_defaults=True):
    #: By column: the gaps for which rows were dropped, and those that were filled.
    gaps: Mapping[str, int] = {}
    filled: Mapping[str, int] = {}
    #: By column: a value such as -999, far from all others, that may stand for a gap.
    markers: Mapping[str, float] = {}
    #: Columns that only rise, or only fall.
    counters: Names = ()
    #: Ways to write a gap that these rows were read with, and the first rows were not.
    missing_values: tuple[str | float, ...] = ()


NO_FINDINGS = Findings()


def stored_findings(findings: Findings) -> dict[str, Any]:
    """A record's attributes. With none, older releases can read it."""
    return {} if findings == NO_FINDINGS else {"findings": msgspec.to_builtins(findings)}


def findings_from(attributes: Mapping[str, Any]) -> Findings:
    stored = attributes.get("findings")
    return msgspec.convert(stored, Findings) if stored else NO_FINDINGS


def by_column(counts: np.ndarray, columns: Names) -> dict[str, int]:
    return {columns[index]: int(counts[index]) for index in np.flatnonzero(counts)}


def joined(*parts: Findings) -> Findings:
    """Of other columns of the same rows, or of other things about them."""
    some = [part for part in parts if part is not NO_FINDINGS]
    if len(some) < 2:
        return some[0] if some else NO_FINDINGS
    return Findings(
        _total(part.gaps for part in some),
        _total(part.filled for part in some),
        {name: value for part in some for name, value in part.markers.items()},
        tuple(dict.fromkeys(name for part in some for name in part.counters)),
        tuple(dict.fromkeys(marker for part in some for marker in part.missing_values)),
    )


def stacked(parts: Sequence[tuple[int, Findings]]) -> Findings:
    """Of so many rows each. A counter must be one in every part that is long enough to tell."""
    total = joined(*(findings for _, findings in parts))
    if not total.counters:
        return total
    telling = [findings.counters for rows, findings in parts if rows >= _COUNTER_ROWS]
    counters = tuple(name for name in total.counters if all(name in some for some in telling))
    return msgspec.structs.replace(total, counters=counters)


def _total(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for some in counts:
        total.update(some)
    return dict(total)


def survey(
    values: np.ndarray,
    squares: np.ndarray,
    columns: Names | np.ndarray,
    finds_counters: bool = True,
) -> Findings:
    """`squares` are each column's centred sum of squares, which the caller has anyway."""
    if len(values) < 4:
        return NO_FINDINGS
    counters = tuple(columns[index] for index in (counters_in(values) if finds_counters else ()))
    markers = {columns[index]: value for index, value in _markers(values, squares).items()}
    return Findings(markers=markers, counters=counters) if markers or counters else NO_FINDINGS


def counters_in(values: np.ndarray) -> list[int]:
    """The places of the columns that count, or that are an axis such as a wavelength."""
    first = values[:_AXIS_ROWS]
    rising = np.count_nonzero(first[1:] > first[:-1], axis=0)
    found = []
    for index in np.flatnonzero(rising % max(1, len(first) - 1) == 0)[:_MOST_SUSPECTS].tolist():
        column = values[:10_000, index].astype(np.float64)
        if not (np.abs(column) < 1e300).all():
            continue
        steps = np.diff(column) * (1 if rising[index] else -1)
        least = 4 if (steps == 1).all() else _AXIS_ROWS if (column % 1).any() else _COUNTER_ROWS
        if len(column) >= least and (steps > 0).all():
            found.append(index)
    return found


def _markers(values: np.ndarray, squares: np.ndarray) -> dict[int, float]:
    """A common marker shows in a small sample, and a rare one as a variance that the sample lacks.
    Only such columns are read whole."""
    sample = values[:: max(1, len(values) // _SAMPLE_ROWS)]
    ends = np.array([sample.min(axis=0), sample.max(axis=0)], np.float64)
    spread = ends[1] - ends[0]
    is_common = _are_markers(ends).any(axis=0) & (squares > 0)
    is_rare = (4 * squares > len(values) * spread**2) & (spread > 0)
    if not (is_common | is_rare).any():
        return {}
    found = {}
    for index in np.append(np.flatnonzero(is_common), np.flatnonzero(is_rare))[:_MOST_SUSPECTS]:
        column = values[:, index].astype(np.float64)
        extremes = np.array([column.min(), column.max()])
        if len(suspects := extremes[_are_markers(extremes)]):
            rest = column[(column != suspects[0]) & (column != suspects[-1])]
            low, high = (rest.min(), rest.max()) if len(rest) >= 4 else (0, 0)
            for value in suspects.tolist():
                if max(low - value, value - high) > _ISOLATION * (high - low) > 0:
                    found[int(index)] = value
    return found


def _are_markers(values: np.ndarray) -> np.ndarray:
    known, narrow = _known_markers(), np.clip(values, -1e15, 1e15).astype(np.float32)
    return np.asarray(known[known.searchsorted(narrow)] == narrow)


@cache
def _known_markers() -> np.ndarray:
    """Repeated digits, the ends of integer types, round numbers, and whatever is huge."""
    sizes = [float(digit * length) for digit in "789" for length in range(2, 11)]
    sizes += [10**power - less for power in range(2, 6) for less in (0.1, 0.01, 0.75)]
    sizes += [2**bits - less for bits in (15, 16, 31, 32) for less in (0, 1)] + [255, 1e15]
    rounded = [digit * 10**power for digit in range(1, 10) for power in range(10)]
    positive = sizes + [size for size in rounded if size >= 10_000]
    return np.unique(np.array(positive + [-size for size in sizes + rounded], np.float32))
