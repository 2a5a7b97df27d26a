"""Fill values, valid ranges and packing, by the CF conventions. Masked cells become NaN."""

import base64
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from eigenstream.errors import Unreadable

#: What NetCDF leaves in cells that were never written. It has none for bytes.
_DEFAULT_FILLS = {"f4": 9.969209968386869e36, "f8": 9.969209968386869e36}
_INTEGER_FILLS = {"i2": -32767, "u2": 65535, "i4": -2147483647, "u4": 4294967295}
_INTEGER_FILLS |= {"i8": -9223372036854775806, "u8": 18446744073709551614}


class Packing:
    def __init__(
        self, attributes: Mapping[str, Any], dtype: np.dtype, is_cf: bool, is_netcdf: bool = False
    ) -> None:
        """An integer array has a default fill value only in NetCDF's own files: in an image that
        was saved elsewhere, 65535 is a saturated pixel."""
        flag = str(attributes.get("_Unsigned")).lower()
        swapped = {("i", "true"): "u", ("u", "false"): "i"}.get((dtype.kind, flag))
        #: The type that the stored bits stand for.
        self._meant = np.dtype(dtype.str.replace(dtype.kind, swapped or dtype.kind))
        markers = [_fill_value(attributes.get("_FillValue"))]
        if is_cf:
            has_default = is_netcdf and markers[0] is None
            markers.append(
                (_DEFAULT_FILLS | (_INTEGER_FILLS if has_default else {})).get(dtype.str[1:])
            )
        try:
            markers += np.atleast_1d(attributes.get("missing_value", [])).tolist()
            self._masked = {
                held.view(self._meant)[()]
                for marker in markers
                if marker is not None and (held := _held(marker, dtype, self._meant)) is not None
            }
            low, high = attributes.get("valid_range", (None, None))
            limits = attributes.get("valid_min", low), attributes.get("valid_max", high)
            self._scale, self._offset = (
                float(np.ravel(attributes.get(name, default))[0])
                for name, default in (("scale_factor", 1), ("add_offset", 0))
            )
            is_packed = (self._scale, self._offset) != (1, 0)
            # The limits are in stored units, unless they are decimals on an array of integers.
            self._limits_unpacked = (
                is_packed and dtype.kind != "f" and any(map(_is_decimal, limits))
            )
            self._limits = [None if x is None else self._limit(x, dtype) for x in limits]
        except (TypeError, ValueError, IndexError, struct.error) as error:
            message = f"the array's fill or packing attributes are not numbers: {error}"
            raise Unreadable("unreadable_zarr", message) from None
        self.widens = is_packed or (dtype.kind != "f" and self._masks)
        self.applies = self.widens or self._masks or self._meant != dtype

    @property
    def _masks(self) -> bool:
        return bool(self._masked) or self._limits != [None, None]

    def _limit(self, limit: Any, dtype: np.dtype) -> Any:
        limit = np.ravel(limit)[0].item()
        if self._limits_unpacked:
            return float(limit)
        held = _held(limit, dtype, self._meant)
        return float(limit) if held is None else held.view(self._meant)[()]

    def unpack(self, block: np.ndarray) -> np.ndarray:
        """The block itself is never changed."""
        if not self.applies:
            return block
        values = stored = block.view(self._meant) if block.dtype.kind in "iu" else block
        if self.widens:
            values = np.multiply(stored, self._scale, dtype=np.float64)
            values += self._offset
        (low, high), judged = self._limits, values if self._limits_unpacked else stored
        masks = [stored == marker for marker in self._masked]
        masks += [judged < low] if low is not None else []
        masks += [judged > high] if high is not None else []
        for mask in masks:
            if mask.any():
                values = values.copy("K") if values is stored else values
                np.copyto(values, np.nan, where=mask)
        return values


def _fill_value(fill: Any) -> Any:
    if not isinstance(fill, str):
        return None if fill is None else np.ravel(fill)[0].item()
    try:
        return float(fill)
    except ValueError:
        pass
    try:  # Zarr's format 3 spells a float as its bytes, in base64
        return struct.unpack("<d", base64.b64decode(fill))[0]
    except (ValueError, struct.error):
        raise Unreadable("unreadable_zarr", "the array's _FillValue is not a number") from None


def _held(marker: Any, *kinds: np.dtype) -> np.ndarray | None:
    """The marker in the first of these types that can hold it: no int16 is 1e20."""
    number = marker if isinstance(marker, int) else float(marker)
    for kind in kinds:
        if kind.kind == "f" and abs(number) <= float(np.finfo(kind).max):
            return np.array(number, kind)
        if kind.kind in "iu" and np.iinfo(kind).min <= number <= np.iinfo(kind).max:
            return np.array(int(number), kind) if number == int(number) else None
    return None


def _is_decimal(limit: Any) -> bool:
    return limit is not None and np.asarray(limit).dtype.kind == "f"


def still_to_apply(attributes: Mapping[str, Any], encoding: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes of an array that xarray has unpacked. It leaves the valid range as stored."""
    if {"scale_factor", "add_offset", "_Unsigned"}.isdisjoint(encoding):
        return dict(attributes)
    found, scale = dict(attributes), float(np.ravel(encoding.get("scale_factor", 1))[0])
    offset = float(np.ravel(encoding.get("add_offset", 0))[0])
    low, high = found.pop("valid_range", (None, None))
    limits = found.pop("valid_min", low), found.pop("valid_max", high)
    stored = np.dtype(encoding.get("dtype", "f8"))
    is_stored = stored.kind == "f" or not any(map(_is_decimal, limits))
    if str(encoding.get("_Unsigned")).lower() == "true":
        limits = tuple(x if x is None else int(x) % 2 ** (8 * stored.itemsize) for x in limits)  # type: ignore[assignment]
    slack = 0.5 * (stored.kind != "f" and is_stored)  # unpacking rounds
    names = ("valid_min", "valid_max")[:: -1 if scale < 0 and is_stored else 1]
    for name, limit, beyond in zip(names, limits, (-slack, slack), strict=True):
        if limit is not None:
            found[name] = (float(limit) + beyond) * scale + offset if is_stored else limit
    return found


class Unpacked:
    """An array that is unpacked as it is sliced."""

    def __init__(self, stored: Any, packing: Packing) -> None:
        self._stored, self._packing = stored, packing

    def __getitem__(self, box: Any) -> np.ndarray:
        stored = np.asarray(self._stored[box])
        values = self._packing.unpack(stored)
        is_same = values.dtype != stored.dtype and np.array_equal(values, stored)
        return stored if is_same else values  # whole numbers with no gap stay whole
