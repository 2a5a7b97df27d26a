"""Each column's own mean and spread, without the d² products between columns."""

from dataclasses import dataclass

import numpy as np

from eigenstream.data.findings import NO_FINDINGS, Findings, joined, stacked, survey
from eigenstream.data.rows import Rows
from eigenstream.data.schema import Schema
from eigenstream.data.tables import MAX_VALUE, check_values
from eigenstream.linalg.centring import centre
from eigenstream.linalg.sparse_rows import (
    dense_tiles,
    is_sound,
    is_sparse,
    nearly_centred,
    transposed,
)
from eigenstream.moments.moments import Moments, empty_moments, group_of
from eigenstream.moments.pooling import Group, pool, weighted_group

_TILE_NUMBERS = 2**18


@dataclass(frozen=True)
class ColumnStatistics:
    schema: Schema
    #: Its origin is the mean, rounded.
    group: Group
    #: (d,) The diagonal of the centred cross-products.
    squares: np.ndarray
    dropped: int = 0
    findings: Findings = NO_FINDINGS

    @property
    def variances(self) -> np.ndarray:
        return np.asarray(self.squares / self.group.divisor)

    def of_columns(self, schema: Schema, facts: np.ndarray, *found: Findings) -> "ColumnStatistics":
        """The same rows in other columns. `facts` holds their means, remainders and squares."""
        group = self.group._replace(origin=facts[0], offset=facts[1])
        return ColumnStatistics(schema, group, facts[2], self.dropped, joined(*found))

    def __add__(self, other: "ColumnStatistics") -> "ColumnStatistics":
        groups = [side.group for side in (self, other) if side.group.rows]
        squares = self.squares + other.squares
        group = pool(groups, squares) if groups else self.group
        findings = stacked([(side.group.rows, side.findings) for side in (self, other)])
        return ColumnStatistics(self.schema, group, squares, self.dropped + other.dropped, findings)


def statistics_of(moments: Moments) -> ColumnStatistics:
    squares = moments.cross_products.diagonal()
    group = group_of(moments)
    return ColumnStatistics(moments.schema, group, squares, moments.dropped, moments.findings)


def measure(schema: Schema, rows: Rows) -> ColumnStatistics:
    """The rows may be sparse."""
    values, total = rows.values, statistics_of(empty_moments(schema))
    if is_sparse(values) and is_sound(values, MAX_VALUE):
        return total + _of_tile(schema, rows)
    for start, tile in dense_tiles(values, max(16, _TILE_NUMBERS // values.shape[1])):
        check_values(tile, schema.columns, start)
        total += _of_tile(schema, rows.beside(slice(start, start + len(tile)), tile))
    return total


def _of_tile(schema: Schema, rows: Rows) -> ColumnStatistics:
    counted, dropped = rows.tally()
    if not counted:
        return statistics_of(empty_moments(schema, dropped))
    mass = np.multiply(*rows.weights_and_counts())
    findings = NO_FINDINGS
    if is_sparse(rows.values):
        shifted, origin, offset = nearly_centred(rows.values, mass)
        squares = transposed(shifted.power(2)) @ mass - mass.sum() * offset**2
    else:
        origin, offset = centre(rows.values, mass, centred := np.empty(rows.values.shape))
        squares = np.einsum("ij,ij->j", centred, centred)
        findings = survey(rows.values, squares, schema.columns)
    return ColumnStatistics(
        schema, weighted_group(rows, origin, offset), squares, dropped, findings
    )
