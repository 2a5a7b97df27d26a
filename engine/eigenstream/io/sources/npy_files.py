"""An npy file as an array that can be sliced."""

import math
from itertools import product

import numpy as np

from eigenstream.data.grids import Box, sides
from eigenstream.io.formats import npy_tables
from eigenstream.storage.locations import Entry


class NpyFile:
    """It is read rather than mapped, so that rows already seen leave memory."""

    def __init__(self, entry: Entry) -> None:
        with entry.open() as file:
            layout = npy_tables.layout(file.read(2**14), entry.size)
        self.shape, self._fortran_order, self.dtype, self._offset = layout
        self._entry = entry

    def __getitem__(self, box: Box) -> np.ndarray:
        shape = self.shape
        if self._fortran_order:
            box, shape = box[::-1], shape[::-1]
        values = np.empty(sides(box), self.dtype)
        if not values.size:
            return values.T if self._fortran_order else values
        # From the last axis that is cut, each stretch of values lies together in the file.
        cut = max((axis for axis, size in enumerate(shape) if values.shape[axis] < size), default=0)
        stretches = values.reshape(math.prod(values.shape[:cut]), -1).view(np.uint8)
        corners = product(*(range(side.start, side.stop) for side in box[:cut]))
        with self._entry.open() as file:
            for stretch, corner in zip(stretches, corners, strict=True):
                index = np.ravel_multi_index((*corner, *(side.start for side in box[cut:])), shape)
                file.seek(self._offset + int(index) * self.dtype.itemsize)
                if file.readinto(stretch.data) != len(stretch):  # type: ignore[attr-defined]
                    raise OSError(f"{self._entry.location} shrank while it was read")
        return values.T if self._fortran_order else values
