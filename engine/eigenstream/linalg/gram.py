"""Adding a tile's Gram matrix to a running sum, with BLAS syrk and without the GIL.

`np.dot(b.T, b)` reaches syrk, but writes a new matrix and mirrors it on every call. For wide tiles
that costs as much as a hundred more rows, so they go to syrk directly, which adds in place. SciPy's
Python wrapper of syrk holds the GIL, hence its Cython entry point.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np

from eigenstream.linalg.blas import notice_new_library

#: Narrower tiles gain too little to pay for importing SciPy.
DIRECT_COLUMNS = 256

_MIRROR_STEP = 64
_ONE = ctypes.byref(ctypes.c_double(1.0))


def add_gram(total: np.ndarray, tile: np.ndarray, of_rows: bool = False, sign: float = 1) -> None:
    """`total += tile.T @ tile`, in the lower triangle at least. `mirror` completes the sum.

    With `of_rows` it is `tile @ tile.T`. A `total` that is a vector gets only the diagonal.
    """
    if total.ndim == 2 and not tile.flags.c_contiguous:
        tile, of_rows = tile.T, not of_rows
    count, width = tile.shape[::-1] if of_rows else tile.shape
    if total.ndim == 1:
        total += sign * np.einsum("ij,ij->j", tile, tile)
    elif width < DIRECT_COLUMNS:
        # The @ operator holds the GIL for narrow tiles.
        product = np.dot(tile, tile.T) if of_rows else np.dot(tile.T, tile)
        (np.add if sign > 0 else np.subtract)(total, product, out=total)
    else:
        plain = all(a.dtype == np.float64 and a.flags.carray for a in (total, tile))
        if not plain or total.shape != (width, width):
            raise TypeError("syrk needs contiguous float64 arrays of matching width")
        # Fortran sees both arrays transposed, so its upper triangle is the lower one here.
        n, k, step = (ctypes.byref(ctypes.c_int(size)) for size in (width, count, tile.shape[1]))
        factor, form = ctypes.byref(ctypes.c_double(sign)), b"T" if of_rows else b"N"
        _syrk()(b"U", form, n, k, factor, tile.ctypes.data, step, _ONE, total.ctypes.data, n)


def mirror(total: np.ndarray) -> None:
    """Copy the lower triangle over the upper, in strips that stay in cache."""
    if total.ndim == 1 or len(total) < DIRECT_COLUMNS:
        return
    upper = ~np.tri(_MIRROR_STEP, dtype=bool)
    for start in range(0, len(total), _MIRROR_STEP):
        strip = slice(start, start + _MIRROR_STEP)
        total[:start, strip] = total[strip, :start].T
        corner = total[strip, strip]
        np.copyto(corner, corner.T.copy(), where=upper[: len(corner), : len(corner)])


@cache
def _syrk() -> Callable[..., None]:
    from scipy.linalg import cython_blas

    notice_new_library()
    capsule = cython_blas.__pyx_capi__["dsyrk"]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    if not signature.startswith(b"void (char *, char *, int *, int *,"):
        raise ImportError(f"SciPy must be built with 32-bit BLAS integers; dsyrk is {signature!r}")
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10)(address)
