"""The cross-products of 8-bit values, which are exact in float32 and so twice as fast."""

import numpy as np

from eigenstream.moments.pooling import Group, plain_group

#: The most rows at once, and the fewest columns for which this gains.
MOST_BYTE_ROWS, FEWEST_BYTE_COLUMNS = 2**16, 32
#: 128² × 1,024 is 2²⁴, where float32's whole numbers end.
_TILE_ROWS = 1000


def add_byte_products(within: np.ndarray, values: np.ndarray) -> Group:
    count, width = values.shape
    middle = 0 if values.dtype.kind == "i" else 128
    products, sums = np.zeros((width, width)), np.zeros(width)
    for start in range(0, count, _TILE_ROWS):
        tile = np.subtract(values[start : start + _TILE_ROWS], middle, dtype=np.float32)
        products += np.dot(tile.T, tile)
        sums += np.dot(np.ones(len(tile), np.float32), tile)
    products *= count  # these are whole numbers under 2⁵³, so nothing cancels
    products -= np.outer(sums, sums)
    within += products / count
    whole = np.round(sums / count)
    return plain_group(count, whole + middle, (sums - count * whole) / count)
