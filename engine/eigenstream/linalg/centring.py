"""Taking the mean out of a tile of rows, into a float64 buffer, without losing digits."""

import numpy as np

_EXACT_INTEGERS = 2.0**52
#: NumPy starts a loop for each row, which costs as much as this many numbers. So short rows are
#: laid end to end.
_SHORT_ROW, _JOINED_NUMBERS = 200, 2048


def buffer_like(room: np.ndarray, tile: np.ndarray) -> np.ndarray:
    """The start of flat `room`, in the tile's shape and in its order: nothing transposes."""
    is_by_columns = abs(tile.strides[0]) < abs(tile.strides[1])
    return room[: tile.size].reshape(tile.shape, order="F" if is_by_columns else "C")


def centre(
    tile: np.ndarray, mass: np.ndarray | None, out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `out` with √mass × (tile − mean), in two steps, and return the mean's two parts.

    Subtracting one row removes any offset and makes a constant column exactly zero.
    Subtracting the mean of what is left undoes the harm if that row was an outlier.
    """
    origin = tile[0 if mass is None else mass.argmax()].astype(np.float64)
    subtract_row(tile, origin, out)
    if mass is None and len(origin) >= _SHORT_ROW:
        # Not NumPy's BLAS: its threads would go on spinning while SciPy's run syrk.
        offset = out.mean(axis=0)
    else:
        shares = np.ones(len(tile)) if mass is None else mass
        offset = np.dot(shares, out) / shares.sum()
    subtract_row(out, offset, out)
    if mass is not None:
        out *= np.sqrt(mass)[:, np.newaxis]
    return origin, offset


def subtract_row(tile: np.ndarray, row: np.ndarray, out: np.ndarray) -> np.ndarray:
    """`tile − row` into float64 `out`, whatever the tile's type."""
    dtype = tile.dtype
    if dtype != np.float64:
        if dtype.itemsize > 8 or (dtype.itemsize == 8 and np.abs(row).max() > _EXACT_INTEGERS):
            # Converting first would round away the differences.
            with np.errstate(over="ignore"):
                np.subtract(tile, row, out=out, dtype=np.longdouble, casting="unsafe")
            return out
        np.copyto(out, tile)
        tile = out
    count, width = tile.shape
    if (
        width < _SHORT_ROW
        and tile.size >= 4 * _JOINED_NUMBERS
        and tile.flags.c_contiguous
        and out.flags.c_contiguous
    ):
        repeats = _JOINED_NUMBERS // width
        joined, shape = count - count % repeats, (-1, repeats * width)
        long_row = row[np.newaxis].repeat(repeats, axis=0).ravel()
        np.subtract(tile[:joined].reshape(shape), long_row, out=out[:joined].reshape(shape))
        np.subtract(tile[joined:], row, out=out[joined:])
    else:
        np.subtract(tile, row, out=out)
    return out
