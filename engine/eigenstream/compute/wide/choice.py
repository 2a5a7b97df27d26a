"""Choosing how to fit, from the shape, the density and the memory, before anything is allocated.

A direct method gives the whole spectrum, so one is used whenever its square matrix fits.
"""

from typing import Literal

from eigenstream.compute.memory_plan import DEFAULT_MEMORY
from eigenstream.data.tables import MAX_COLUMNS
from eigenstream.errors import Invalid
from eigenstream.options import FitOptions

Method = Literal["moments", "gram", "krylov"]

#: Up to here, Moments are quick whatever the rows.
NARROW_COLUMNS = 1000

#: The matrix, LAPACK's copy and workspace, and the eigenvectors.
_SQUARES = 5


def choose(rows: int | None, width: int, options: FitOptions, memory: int | None) -> Method | None:
    """None if it depends on the number of rows, which is not yet known."""
    budget, wanted = memory or DEFAULT_MEMORY, options.n_components

    def fits(side: int) -> bool:
        return _SQUARES * 8 * side**2 <= budget and side <= MAX_COLUMNS

    if width <= NARROW_COLUMNS and fits(width):
        return "moments"
    if rows is not None and 2 * rows <= width and fits(rows):
        return "gram"
    if fits(width):
        return "moments"
    if rows is not None and fits(rows):
        return "gram"
    side = width if rows is None else min(rows, width)
    # With more components than this, an iteration's basis would be as large as the matrix.
    iterates = wanted is not None and 6 * wanted < side
    # The default budget may be exceeded. A given one must hold the pass, though not LAPACK's work.
    is_possible = side <= MAX_COLUMNS and (memory is None or 3 * 8 * side**2 <= memory)
    if is_possible and not iterates:
        return "moments" if side == width else "gram"
    if rows is None:
        return None
    if wanted is None:
        size = f"{rows:,} rows × {width:,} columns are too many to decompose whole"
        raise Invalid("needs_n_components", f"{size}, in this memory; give n_components")
    return "krylov"
