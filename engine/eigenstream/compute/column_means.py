"""Each column's mean over the values that it has, for `missing=mean`."""

from dataclasses import dataclass

import numpy as np

from eigenstream.compute.walks import Walk
from eigenstream.data.gaps import filled
from eigenstream.data.preparation import Preparation, Prepared
from eigenstream.data.routing import UNSPLIT
from eigenstream.data.rows import Rows
from eigenstream.data.tables import check_values
from eigenstream.options import Names


@dataclass(frozen=True)
class ColumnMeans:
    #: 0 where a column has no value.
    means: np.ndarray
    #: The weight of the rows in which each column has one.
    masses: np.ndarray

    @classmethod
    def of(cls, rows: Rows, columns: Names) -> "ColumnMeans":
        mass, present = np.multiply(*rows.weights_and_counts()), ~np.isnan(rows.values)
        check_values(values := filled(rows.values), columns)
        masses = mass @ present
        divisors = np.where(masses > 0, masses, 1)
        means = mass @ values / divisors
        # The mean of the deviations restores the digits that a large offset cost.
        return cls(means + mass @ ((values - means) * present) / divisors, masses)

    def __add__(self, other: "ColumnMeans") -> "ColumnMeans":
        masses = self.masses + other.masses
        share = other.masses / np.where(masses > 0, masses, 1)
        return ColumnMeans(self.means + (other.means - self.means) * share, masses)

    @property
    def fill(self) -> np.ndarray:
        """A column with no value keeps its gaps, and so is refused with its name."""
        return np.where(self.masses > 0, self.means, np.nan)


def no_means(width: int) -> ColumnMeans:
    return ColumnMeans(np.zeros(width), np.zeros(width))


class MeansWalk(Walk[ColumnMeans]):
    def __init__(self, preparation: Preparation) -> None:
        super().__init__(preparation)
        self._total = no_means(len(self.schema.columns))

    def take(self, prepared: Prepared) -> None:
        self._total += ColumnMeans.of(prepared.parts[UNSPLIT], self.schema.columns)

    def finish(self) -> ColumnMeans:
        return self._total


def merge_means(preparation: Preparation, *totals: ColumnMeans) -> ColumnMeans:
    return sum(totals[1:], totals[0])
