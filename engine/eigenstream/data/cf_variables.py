"""Which arrays of a group hold data, by the CF conventions."""

import re
from collections.abc import Mapping
from typing import Any

#: Attributes that name the arrays which describe another.
_REFERENCES = (
    "coordinates",
    "bounds",
    "climatology",
    "cell_measures",
    "ancillary_variables",
    "formula_terms",
)
_BOUNDS_NAME = re.compile(r".*_(bnds|bounds)|(bnds|bounds)_.*")


def data_variables(
    arrays: Mapping[str, tuple[int, Mapping[str, Any]]], shared: str = ""
) -> list[str]:
    """`arrays` has each one's number of dimensions and its attributes. `shared` names more
    coordinates."""
    named = {*shared.split()} | {
        name
        for _, attributes in arrays.values()
        for key in _REFERENCES
        for name in str(attributes.get(key, "")).split()
    }
    matrices = sorted(name for name, (ndim, _) in arrays.items() if ndim > 1)
    return [n for n in matrices if n not in named and not _BOUNDS_NAME.fullmatch(n)] or matrices
