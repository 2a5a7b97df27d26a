"""Moments: all that PCA needs to know about any number of rows."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from eigenstream.data.findings import NO_FINDINGS, Findings, findings_from, stacked, stored_findings
from eigenstream.data.grid_matching import check_same_units, names_on
from eigenstream.data.reading import remembering
from eigenstream.data.schema import Schema, positions, schema_from
from eigenstream.errors import Invalid, listing
from eigenstream.moments.pooling import UNDERFLOW, Group, pool
from eigenstream.storage.archive import Record, write_record

#: Values up to 1e100, squared and weighted by this much, still fit in float64.
MOST_WEIGHT = 1e90
_SCALARS = ("rows", "dropped", "weight", "squared_weight", "pair_weight")
_ARRAYS = ("mean", "mean_remainder", "cross_products")


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """All that PCA needs to know about some rows of d columns. `accumulate` makes them.

    They never change. `a + b` and `sum(parts)` merge them exactly, matching columns by name.

    Attributes
    ----------
    schema : Schema
        The names of the columns and the labels.
    rows, dropped : int
        Rows counted, with their repeats; and rows left out.
    weight, squared_weight, pair_weight : float
        W = Σfa, W₂ = Σfa² and W² − W₂, for counts f and weights a.
    mean, mean_remainder : ndarray of shape (d,)
        The mean, and what rounding it to float64 left out.
    cross_products : ndarray of shape (d, d)
        Σfa(x − mean)(x − mean)ᵀ.
    findings : Findings
        The gaps, and the values and columns that looked amiss, for a model's `notes`.

    Examples
    --------
    >>> (es.accumulate([[0], [0]]) + es.accumulate([[3]])).covariance()
    array([[3.]])
    """

    schema: Schema
    rows: int
    weight: float
    squared_weight: float
    #: Carried by itself, because W² − W₂ cancels when one weight dominates.
    pair_weight: float
    mean: np.ndarray
    mean_remainder: np.ndarray
    cross_products: np.ndarray
    dropped: int = 0
    findings: Findings = NO_FINDINGS

    def __post_init__(self) -> None:
        for name in _ARRAYS:
            getattr(self, name).flags.writeable = False

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the d columns."""
        return self.schema.columns

    def covariance(self) -> np.ndarray:
        """The covariance matrix, of shape (d, d), as `numpy.cov` defines it."""
        return np.asarray(self.cross_products / group_of(self).divisor)

    def std(self) -> np.ndarray:
        """Each column's standard deviation, of shape (d,)."""
        return np.asarray(np.sqrt(self.cross_products.diagonal() / group_of(self).divisor))

    def correlation(self) -> np.ndarray:
        """The correlation matrix, of shape (d, d). A constant column's entries are all zero."""
        matrix, scale = self.covariance(), self.std()
        varying = scale > 0
        scale[~varying] = 1
        matrix /= np.outer(scale, scale)
        np.fill_diagonal(matrix, varying)
        return matrix

    def select(self, columns: Sequence[str]) -> "Moments":
        """The Moments of the named columns, in the order given."""
        if tuple(columns) == self.columns:
            return self
        chosen = list(positions(tuple(columns), self.columns))
        return replace(
            self,
            schema=replace(self.schema, columns=tuple(self.columns[index] for index in chosen)),
            mean=self.mean[chosen],
            mean_remainder=self.mean_remainder[chosen],
            cross_products=self.cross_products[np.ix_(chosen, chosen)],
        )

    def scale(self, factor: float) -> "Moments":
        """The same rows, with each weight multiplied by `factor`. Also `factor * moments`.

        Examples
        --------
        >>> (es.accumulate([[0], [0]]).scale(0.25) + es.accumulate([[3]])).mean
        array([2.])
        """
        weight = self.weight * (factor := float(factor))
        if not (factor >= 0 and weight <= MOST_WEIGHT):
            rule = "it must be 0 or more, and keep the weight under 1e90"
            raise Invalid("invalid_weight", f"the factor is {factor:g}; {rule}")
        if factor == 1:
            return self
        if weight < UNDERFLOW:  # as with any row of zero weight
            return empty_moments(self.schema, self.dropped + self.rows)
        return replace(
            self,
            weight=weight,
            squared_weight=self.squared_weight * factor * factor,
            pair_weight=self.pair_weight * factor * factor,
            cross_products=self.cross_products * factor,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a Zarr group that `load` reads, zipped if `path` ends in .zip."""
        write_record(moments_record(self), path)

    def __add__(self, other: "Moments") -> "Moments":
        return merge(self, other) if isinstance(other, Moments) else NotImplemented

    def __radd__(self, other: int) -> "Moments":
        return self if other == 0 else NotImplemented  # lets sum() start

    def __mul__(self, factor: float) -> "Moments":
        return self.scale(factor) if isinstance(factor, int | float | np.number) else NotImplemented

    __rmul__ = __mul__

    def __sizeof__(self) -> int:
        return sum(getattr(self, name).nbytes for name in _ARRAYS)

    def __repr__(self) -> str:
        return f"<Moments of {self.rows:,} rows × {len(self.columns):,} columns>"


def empty_moments(
    schema: Schema, dropped: int = 0, gaps: Mapping[str, int] | None = None
) -> Moments:
    zeros = np.zeros(width := len(schema.columns))
    squares = np.broadcast_to(0.0, (width, width))
    findings = Findings(gaps=dict(gaps)) if gaps else NO_FINDINGS
    return Moments(schema, 0, 0.0, 0.0, 0.0, zeros, zeros, squares, dropped, findings)


def group_of(moments: Moments) -> Group:
    weights = moments.weight, moments.squared_weight, moments.pair_weight
    return Group(moments.rows, *weights, moments.mean, moments.mean_remainder)


def merge(*parts: Moments) -> Moments:
    """The Moments of all the rows. Columns are matched by name, in the first part's order."""
    dropped, filled = sum(part.dropped for part in parts), [part for part in parts if part.rows]
    first, *others = filled or [max(parts, key=lambda part: len(part.columns))]
    findings = stacked([(part.rows, part.findings) for part in parts])
    if not others:
        return replace(first, dropped=dropped, findings=findings)
    others, schema = [on_grid_of(first.schema, part) for part in others], first.schema
    for part in others:
        if (reading := part.schema.reading).missing_values != schema.reading.missing_values:
            schema = replace(schema, reading=remembering(schema.reading, reading.missing_values))
        if part.columns != first.columns and set(part.columns) != set(first.columns):
            difference = sorted(set(part.columns).symmetric_difference(first.columns))
            raise Invalid("columns_differ", f"only one side of the merge has {listing(difference)}")
    aligned = [first, *(part.select(first.columns) for part in others)]
    within = np.add(first.cross_products, aligned[1].cross_products, order="C")
    for part in aligned[2:]:
        within += part.cross_products
    return Moments(schema, *pool(list(map(group_of, aligned)), within), within, dropped, findings)


def on_grid_of(fixed: Schema, moments: Moments) -> Moments:
    """With its cells named as `fixed` names them, if both lie on grids that can be matched."""
    own = moments.schema
    if not (own.grid and fixed.grid) or own.grid == fixed.grid:
        return moments
    check_same_units(own.grid, fixed.grid)
    if (names := names_on(own.grid, fixed.grid, fixed.fields)) is None:
        return moments
    columns = tuple(names[place] for place in positions(own.columns, own.fields))
    return replace(moments, schema=replace(own, columns=columns, fields=names))


def moments_record(moments: Moments) -> Record:
    attributes = {name: getattr(moments, name) for name in _SCALARS}
    attributes["schema"] = msgspec.to_builtins(moments.schema)
    attributes |= stored_findings(moments.findings)
    return Record("moments", attributes, {name: getattr(moments, name) for name in _ARRAYS})


def moments_from(record: Record) -> Moments:
    fields: dict[str, Any] = record.attributes | record.arrays
    fields["schema"] = schema_from(fields["schema"])
    fields["findings"] = findings_from(record.attributes)
    return Moments(**fields)
