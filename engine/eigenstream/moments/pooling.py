"""Groups of rows, and Chan's update, which joins them without losing digits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eigenstream.data.rows import Rows
from eigenstream.errors import NotPossible
from eigenstream.linalg.gram import add_gram, mirror

#: Below this, float64 starts to lose digits.
UNDERFLOW = 1e-290


class Group(NamedTuple):
    """Rows whose centred cross-products are kept elsewhere. The fields are those of Moments,
    except that the mean is `origin + offset`."""

    rows: int
    weight: float
    squared_weight: float
    pair_weight: float
    origin: np.ndarray
    offset: np.ndarray

    @property
    def has_spread(self) -> bool:
        """Whether there are enough rows for a variance."""
        return self.rows > 1 and self.pair_weight >= UNDERFLOW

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


def plain_group(count: int, origin: np.ndarray, offset: np.ndarray) -> Group:
    weight = float(count)
    return Group(count, weight, weight, weight * (count - 1), origin, offset)


def weighted_group(rows: Rows, origin: np.ndarray, offset: np.ndarray) -> Group:
    weights, counts = rows.weights_and_counts()
    mass = weights * counts
    pairs = _pair_products(mass) + float(mass @ (weights * (counts - 1)))
    return Group(rows.tally()[0], float(mass.sum()), float(mass @ weights), pairs, origin, offset)


def pool(groups: Sequence[Group], within: np.ndarray) -> Group:
    """All the groups as one, whose origin is their mean, rounded.

    `within` is the sum of their centred cross-products, from `add_gram`, or only its diagonal.
    The scatter between the groups is added to it.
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
    return Group(
        sum(group.rows for group in groups),
        float(weights.sum()),
        sum(group.squared_weight for group in groups),
        sum(group.pair_weight for group in groups) + _pair_products(weights),
        *two_sum(heaviest.origin, offset),
    )


def _pair_products(weights: np.ndarray) -> float:
    """Σ wᵢwⱼ over i ≠ j, as a sum of positive terms."""
    return 2 * float(weights[1:] @ np.cumsum(weights[:-1]))


def two_sum(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """a + b rounded, and its exact rounding error (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)
