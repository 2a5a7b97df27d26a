"""The cross-products of sparse rows: as they are, or on dense tiles where that is faster."""

from typing import Any

import numpy as np

from eigenstream.linalg.gram import DIRECT_COLUMNS, add_gram
from eigenstream.linalg.sparse_rows import dense_tiles, nearly_centred
from eigenstream.moments.pooling import Group, plain_group

#: A sparse product costs this many times as much for each pair of values as syrk does.
_SPARSE_COST = 35
#: With fewer products in each walk, syrk is done before the sparse product would be compiled.
_WORTH_COMPILING = 2**32


class SparseProducts:
    def __init__(self, tile_rows: int) -> None:
        self._tile_rows = tile_rows
        self._avoidable_products = 0

    def add(self, within: np.ndarray, values: Any) -> Group:
        """`values` are finite CSR rows, with no weights."""
        count, width = values.shape
        values, origin, offset = nearly_centred(values, np.ones(count))
        pairs, products = np.square(np.diff(values.indptr), dtype=float).sum(), count * width**2
        gains = width >= DIRECT_COLUMNS and products > _SPARSE_COST * pairs
        self._avoidable_products += products if gains else 0
        if gains and self._avoidable_products > _WORTH_COMPILING:
            from eigenstream.linalg.sparse_gram import add_sparse_gram

            add_sparse_gram(within, values)
        else:
            for _, tile in dense_tiles(values, self._tile_rows):
                add_gram(within, tile)
        add_gram(within, np.sqrt(count) * offset[np.newaxis], sign=-1)
        return plain_group(count, origin, offset)
