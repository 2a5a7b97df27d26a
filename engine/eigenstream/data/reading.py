"""How rows were read, which a model remembers; and which options each kind of input takes."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import msgspec

from eigenstream.errors import Invalid
from eigenstream.options import Names

_LINES = ("skip_rows", "header", "header_rows", "max_rows")
#: The options that only some inputs take, and those inputs in words.
_INPUTS = {
    **dict.fromkeys(_LINES, "a CSV or a workbook"),
    **dict.fromkeys(("separator", "decimal"), "a CSV"),
    "sheet": "a workbook",
    "variable": "a group of arrays, or a table with a column of vectors",
    "feature_dims": "an array",
    "absent_chunks": "a Zarr or HDF5 array",
    "transpose": "a matrix, or a table that is in a file or in memory",
}
_AS_USUAL = {"transpose": False, "absent_chunks": "error"}
_BY_FORMAT = {
    "csv": (*_LINES, "separator", "decimal"),
    "workbook": (*_LINES, "sheet"),
    "zarr": ("absent_chunks",),
    "hdf5": ("absent_chunks",),
}


class Reading(msgspec.Struct, frozen=True, omit_defaults=True):
    """The reading options as they came out for some rows, whether given or found."""

    format: str = ""
    sheet: str | None = None
    separator: str | None = None
    #: Only if it was given, since that also allows grouped thousands.
    decimal: str | None = None
    has_decimal_commas: bool = False
    skip_rows: int = 0
    header_rows: int = 0
    max_rows: int | None = None
    variable: Names = ()
    feature_dims: Names = ()
    transpose: bool = False
    missing_values: tuple[str | float, ...] = ()
    #: A checksum of the header's lines, by which another file of this layout is known.
    header_checksum: int | None = None
    #: Names that several columns had, which were made distinct.
    repeated: Names = ()
    #: The columns that held true and false.
    booleans: Names = ()

    def options_taken(self) -> set[str]:
        found = ("variable", "feature_dims", "transpose")
        return {*_BY_FORMAT.get(self.format, ()), *(name for name in found if getattr(self, name))}


UNREMARKABLE = Reading()


def insisted_on(given: Mapping[str, Any]) -> frozenset[str]:
    """Those of a caller's own options that must take effect, and that only some inputs take.

    A stream's settings and what a model remembers are not among them: they hold where they can.
    """
    return frozenset(
        name
        for name in _INPUTS.keys() & given.keys()
        if given[name] is not None and given[name] != _AS_USUAL.get(name)
    )


def without_input_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that still apply once the input has been read."""
    return {name: value for name, value in given.items() if name not in _INPUTS}


def check_taken(insisted: Collection[str], taken: Iterable[str] = ()) -> None:
    for name in sorted(set(insisted).difference(taken)):
        message = f"{name} is for {_INPUTS[name]}, and has no effect on this input; leave it out"
        raise Invalid("invalid_option", message)


def remembering(reading: Reading, missing_values: Iterable[str | float]) -> Reading:
    """With these ways to write a gap as well."""
    merged = tuple(dict.fromkeys((*reading.missing_values, *missing_values)))
    if merged == reading.missing_values:
        return reading
    return msgspec.structs.replace(reading, missing_values=merged)
