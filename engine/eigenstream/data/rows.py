"""Numbers ready to accumulate, with their weights and counts."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eigenstream.data.findings import NO_FINDINGS, Findings, by_column
from eigenstream.data.gaps import filled
from eigenstream.data.tables import check_values
from eigenstream.errors import Invalid
from eigenstream.options import Names

MAX_WEIGHT = 1e50
MAX_COUNT = 1e15


@dataclass(frozen=True)
class Rows:
    values: np.ndarray
    weights: np.ndarray | None = None
    counts: np.ndarray | None = None
    #: Rows that were already left out, for their gaps.
    dropped: int = 0
    findings: Findings = NO_FINDINGS

    @property
    def is_plain(self) -> bool:
        return self.weights is None and self.counts is None

    def weights_and_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Ones, if the rows have no weights."""
        ones, weights, counts = np.ones(self.values.shape[0]), self.weights, self.counts
        return ones if weights is None else weights, ones if counts is None else counts

    def tally(self) -> tuple[int, int]:
        """How many rows these stand for, and how many are left out."""
        if self.is_plain:
            return self.values.shape[0], self.dropped
        weights, counts = self.weights_and_counts()
        counts = counts * (weights > 0)
        total = counts.sum()
        exact = int(total) if total < 2**53 else sum(map(int, counts))
        return exact, self.dropped + len(counts) - int(np.count_nonzero(counts))

    def complete(self, columns: Names) -> "Rows":
        """Without the rows that have a gap."""
        gaps = np.isnan(self.values)
        if not gaps.any():
            return self
        # Checked now, while an error can still give the row's number.
        check_values(filled(self.values), columns)
        kept = ~gaps.any(axis=1)
        dropped = self.dropped + len(kept) - int(kept.sum())
        # A row with no value at all, or that lacks a required label, tells of no one column.
        telling = (lacking := gaps[~kept])[~lacking.all(axis=1)]
        findings = Findings(gaps=by_column(telling.sum(axis=0), columns))
        return replace(self.take(kept), dropped=dropped, findings=findings)

    def filled_with(self, means: np.ndarray, columns: Names) -> "Rows":
        gaps = np.isnan(self.values)
        if not gaps.any():
            return self
        findings = Findings(filled=by_column(gaps.sum(axis=0), columns))
        return replace(self, values=np.where(gaps, means, self.values), findings=findings)

    def take(self, which: slice | np.ndarray) -> "Rows":
        return self.beside(which, self.values[which])

    def beside(self, which: slice | np.ndarray, values: np.ndarray) -> "Rows":
        """`values`, with the weights and counts of those rows."""
        weights, counts = (None if v is None else v[which] for v in (self.weights, self.counts))
        return Rows(values, weights, counts)


def join_rows(blocks: Sequence[Rows]) -> Rows:
    values = np.concatenate([block.values for block in blocks])
    if all(block.is_plain for block in blocks):
        return Rows(values)
    weights, counts = np.concatenate([block.weights_and_counts() for block in blocks], axis=1)
    return Rows(values, weights, counts)


def checked_weights(given: Any) -> np.ndarray:
    weights = _vector(given, "weights")
    usable = (weights == 0) | ((weights >= 1 / MAX_WEIGHT) & (weights <= MAX_WEIGHT))
    _require(usable, weights, "weight", "0, or between 1e-50 and 1e50")
    return weights


def checked_counts(given: Any) -> np.ndarray:
    counts = _vector(given, "counts")
    usable = (counts >= 0) & (counts <= MAX_COUNT) & (counts == np.floor(counts))
    _require(usable, counts, "count", "a whole number from 0 to 1e15")
    return counts


def check_one_for_each_row(name: str, vector: Sized, rows: int) -> None:
    if len(vector) != rows:
        message = f"{name} has {len(vector):,} values; give one for each row"
        raise Invalid("invalid_option", message)


def _vector(given: Any, name: str) -> np.ndarray:
    vector = np.asarray(given)
    if vector.ndim != 1 or vector.dtype.kind not in "biuf":
        raise Invalid("invalid_option", f"{name} must be a column's name or a number for each row")
    return vector.astype(np.float64, copy=False)


def _require(usable: np.ndarray, values: np.ndarray, what: str, rule: str) -> None:
    if not usable.all():
        row = int(np.argmin(usable))
        message = f"the {what} is {values[row]:g}; it must be {rule}"
        raise Invalid(f"invalid_{what}", message, row + 1)
