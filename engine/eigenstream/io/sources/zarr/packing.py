"""Fill values and packing, by the CF conventions that xarray writes."""

import base64
import math
import struct
from typing import Any

import numpy as np

from eigenstream.errors import Unreadable


class Packing:
    """xarray leaves masking and scaling to the reader. Masked cells become NaN."""

    def __init__(self, array: Any) -> None:
        attributes = dict(array.attrs)
        fill = attributes.get("_FillValue")
        if "_ARRAY_DIMENSIONS" in attributes and array.metadata.zarr_format == 2:
            fill = array.fill_value
        try:
            if isinstance(fill, str):  # format 3 spells a float as its bytes, in base64
                (fill,) = struct.unpack("<d", base64.b64decode(fill))
            markers = [fill, *np.atleast_1d(attributes.get("missing_value", []))]
            self._masked = [np.array(m).astype(array.dtype) for m in markers if _is_set(m)]
            self._scale = float(attributes.get("scale_factor", 1))
            self._offset = float(attributes.get("add_offset", 0))
        except (TypeError, ValueError, struct.error) as error:
            message = f"the array's fill or packing attributes are not numbers: {error}"
            raise Unreadable("unreadable_zarr", message) from None
        self._unsigned = attributes.get("_Unsigned") == "true" and array.dtype.kind == "i"
        self.applies = bool(self._masked or self._unsigned or self._scale != 1 or self._offset)

    def unpack(self, block: np.ndarray) -> np.ndarray:
        if not self.applies:
            return block
        stored = block.view(block.dtype.str.replace("i", "u")) if self._unsigned else block
        values: np.ndarray = np.multiply(stored, self._scale, dtype=np.float64)
        values += self._offset
        for marker in self._masked:
            values[block == marker] = np.nan
        return values


def _is_set(marker: Any) -> bool:
    return marker is not None and not math.isnan(marker)
