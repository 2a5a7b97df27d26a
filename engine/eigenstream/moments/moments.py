"""Moments: all that PCA needs to know about any number of rows."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from eigenstream.data.schema import Schema, positions
from eigenstream.errors import Invalid, NotPossible, listing
from eigenstream.linalg.gram import add_gram, mirror
from eigenstream.options import Names
from eigenstream.storage.archive import Record, write_record

#: Values up to 1e100, squared and weighted by this much, still fit in float64.
MOST_WEIGHT = 1e90

#: Below this, float64 starts to lose digits.
_UNDERFLOW = 1e-290
_SCALARS = ("rows", "dropped", "weight", "squared_weight", "pair_weight")
_ARRAYS = ("mean", "mean_remainder", "cross_products")


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """The weight, mean and centred cross-products of some rows, in float64. Merge them with `+`.

    >>> import eigenstream as es
    >>> (es.accumulate([[0], [0]]) + es.accumulate([[3]])).covariance()
    array([[3.]])
    """

    schema: Schema
    #: Σf, for repeat counts f.
    rows: int
    #: W = Σfa, for importance weights a.
    weight: float
    #: W₂ = Σfa².
    squared_weight: float
    #: W² − W₂, carried by itself because that difference cancels when one weight dominates.
    pair_weight: float
    #: (d,) The mean, rounded.
    mean: np.ndarray
    #: (d,) What the rounding left out. It keeps differences accurate under a large offset.
    mean_remainder: np.ndarray
    #: (d, d) Σfa(x − mean)(x − mean)ᵀ. Inside a wide fit, only its (d,) diagonal.
    cross_products: np.ndarray
    #: Rows left out: those of zero weight or count, and those of skipped Zarr chunks.
    dropped: int = 0

    def __post_init__(self) -> None:
        for name in _ARRAYS:
            getattr(self, name).flags.writeable = False

    @classmethod
    def empty(cls, schema: Schema, diagonal: bool = False) -> "Moments":
        zeros = np.zeros(width := len(schema.columns))
        squares = zeros if diagonal else np.broadcast_to(0.0, (width, width))
        return cls(schema, 0, 0.0, 0.0, 0.0, zeros, zeros, squares)

    @property
    def columns(self) -> Names:
        return self.schema.columns

    @property
    def has_spread(self) -> bool:
        """Whether there are enough rows for a variance."""
        return self.rows > 1 and self.pair_weight >= _UNDERFLOW

    @property
    def divisor(self) -> float:
        """W − W₂/W, which is rows − 1 for plain rows."""
        if self.rows < 2:
            message = f"a variance needs at least 2 rows, and there are {self.rows}; add rows"
            raise NotPossible("too_few_rows", message)
        if not self.has_spread:
            message = "the weights of all rows but one, or of all, have been scaled to nothing"
            raise NotPossible("too_few_rows", message)
        return self.pair_weight / self.weight

    @property
    def effective_rows(self) -> float:
        """W²/W₂: how many plain rows would tell as much."""
        return self.weight**2 / self.squared_weight if self.squared_weight else 0.0

    def covariance(self) -> np.ndarray:
        """(d, d), as `numpy.cov` defines it."""
        matrix: np.ndarray = self.cross_products / self.divisor
        return matrix

    def std(self) -> np.ndarray:
        """(d,) Each column's standard deviation."""
        deviations: np.ndarray = np.sqrt(self.variances())
        return deviations

    def variances(self) -> np.ndarray:
        """(d,)"""
        squares = self.cross_products
        variances: np.ndarray = (
            squares if squares.ndim == 1 else squares.diagonal()
        ) / self.divisor
        return variances

    def correlation(self) -> np.ndarray:
        """(d, d). A constant column's entries are all zero."""
        matrix = self.covariance()
        scale = np.sqrt(matrix.diagonal())
        varying = scale > 0
        scale[~varying] = 1
        matrix /= np.outer(scale, scale)
        np.fill_diagonal(matrix, varying)
        return matrix

    def select(self, columns: Sequence[str]) -> "Moments":
        """The Moments of some of the columns, in the order given."""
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

        >>> import eigenstream as es
        >>> old, new = es.accumulate([[0], [0]]), es.accumulate([[3]])
        >>> (old.scale(0.25) + new).mean
        array([2.])
        """
        weight = self.weight * (factor := float(factor))
        if not (factor >= 0 and weight <= MOST_WEIGHT):
            message = (
                f"the factor is {factor:g}; it must be 0 or more, and keep the weight under 1e90"
            )
            raise Invalid("invalid_weight", message)
        if factor == 1:
            return self
        if weight < _UNDERFLOW:  # as with any row of zero weight
            return replace(Moments.empty(self.schema), dropped=self.dropped + self.rows)
        return replace(
            self,
            weight=weight,
            squared_weight=self.squared_weight * factor * factor,
            pair_weight=self.pair_weight * factor * factor,
            cross_products=self.cross_products * factor,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a Zarr group, zipped if `path` ends in .zip."""
        write_record(self.to_record(), self.columns, path)

    def to_record(self) -> Record:
        attributes = {name: getattr(self, name) for name in _SCALARS}
        attributes["schema"] = self.schema.to_json()
        return Record("moments", attributes, {name: getattr(self, name) for name in _ARRAYS})

    @classmethod
    def from_record(cls, record: Record) -> "Moments":
        schema = Schema.from_json(record.attributes["schema"])
        fields: dict[str, Any] = record.attributes | record.arrays | {"schema": schema}
        return cls(**fields)

    def __add__(self, other: "Moments") -> "Moments":
        return merge(self, other) if isinstance(other, Moments) else NotImplemented

    def __radd__(self, other: Literal[0]) -> "Moments":
        return self if other == 0 else NotImplemented  # lets sum() start

    def __mul__(self, factor: float) -> "Moments":
        return self.scale(factor) if isinstance(factor, int | float | np.number) else NotImplemented

    __rmul__ = __mul__

    def __sizeof__(self) -> int:
        return sum(getattr(self, name).nbytes for name in _ARRAYS)

    def __repr__(self) -> str:
        return f"<Moments of {self.rows:,} rows × {len(self.columns):,} columns>"


class Group(NamedTuple):
    """Rows whose own centred cross-products are kept elsewhere. Its mean is `origin + offset`."""

    rows: int
    weight: float
    squared_weight: float
    pair_weight: float
    origin: np.ndarray
    offset: np.ndarray


def merge(*parts: Moments) -> Moments:
    """The Moments of all the rows. Columns are matched by name, in the first part's order."""
    dropped = sum(part.dropped for part in parts)
    first, *others = [part for part in parts if part.rows] or [max(parts, key=_width)]
    if not others:
        return replace(first, dropped=dropped)
    for part in others:
        if part.columns != first.columns and set(part.columns) != set(first.columns):
            difference = sorted(set(part.columns).symmetric_difference(first.columns))
            raise Invalid("columns_differ", f"only one side of the merge has {listing(difference)}")
    aligned = [first, *(part.select(first.columns) for part in others)]
    within = np.add(first.cross_products, aligned[1].cross_products, order="C")
    for part in aligned[2:]:
        within += part.cross_products
    groups = [
        Group(m.rows, m.weight, m.squared_weight, m.pair_weight, m.mean, m.mean_remainder)
        for m in aligned
    ]
    return pool(first.schema, groups, within, dropped)


def pool(schema: Schema, groups: Sequence[Group], within: np.ndarray, dropped: int = 0) -> Moments:
    """Chan's update, for any number of groups: total scatter is within plus between.

    `within` is the sum of the groups' centred cross-products, from `add_gram`. It is used up.
    """
    heaviest = max(groups, key=lambda group: group.weight)
    weights = np.array([group.weight for group in groups])
    offset = heaviest.offset
    if len(groups) > 1:
        # Origins that share a large offset subtract exactly.
        deviations = np.array([group.origin for group in groups]) - heaviest.origin
        deviations += np.array([group.offset for group in groups]) - heaviest.offset
        shift = weights @ deviations / weights.sum()
        deviations -= shift
        deviations *= np.sqrt(weights)[:, np.newaxis]
        add_gram(within, deviations)
        offset = offset + shift
    mirror(within)
    return Moments(
        schema,
        sum(group.rows for group in groups),
        float(weights.sum()),
        sum(group.squared_weight for group in groups),
        sum(group.pair_weight for group in groups) + pair_products(weights),
        *two_sum(heaviest.origin, offset),
        within,
        dropped,
    )


def pair_products(weights: np.ndarray) -> float:
    """Σ wᵢwⱼ over i ≠ j, as a sum of positive terms."""
    return 2 * float(weights[1:] @ np.cumsum(weights[:-1]))


def _width(moments: Moments) -> int:
    return len(moments.columns)


def two_sum(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """a + b rounded, and its exact rounding error (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)
