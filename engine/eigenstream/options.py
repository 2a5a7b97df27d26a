"""Every option, declared once for the library, HTTP and the command line."""

import csv
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from eigenstream.data.times import DURATION
from eigenstream.errors import Invalid, listing, quote

Names = tuple[str, ...]
Count = Annotated[int, Meta(ge=1, le=2**31)]
Duration = Annotated[str, Meta(pattern=DURATION)]

_Columns = Annotated[Names | None, Meta(description="The columns to use. The rest are labels.")]
_Exclude = Annotated[Names, Meta(description="Columns to leave out.")]
_Header = Annotated[
    bool | None, Meta(description="Whether a CSV starts with names, where that is in doubt.")
]
_Decimal = Annotated[
    Literal["point", "comma"] | None,
    Meta(description="A CSV's decimal mark, where that is in doubt. The other groups thousands."),
]
_Variable = Annotated[
    str | None, Meta(description="Which array of a group, or which vector column of a table.")
]
_MissingValues = Annotated[
    tuple[str | float, ...], Meta(description="Further spellings or numbers that mean missing.")
]
_FeatureDims = Annotated[
    tuple[str | int, ...] | None,
    Meta(description="The dimensions that are the columns, by name or by number."),
]
_AbsentChunks = Annotated[
    Literal["error", "fill"],
    Meta(description="A Zarr chunk that was never written: refuse, or read the fill value."),
]
_Alpha = Annotated[
    float, Meta(ge=1e-100, lt=1, description="The share of normal rows that each limit flags.")
]


class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """No options."""


class ReadOptions(Options, frozen=True):
    """How to read rows."""

    columns: _Columns = None
    exclude: _Exclude = ()
    header: _Header = None
    decimal: _Decimal = None
    variable: _Variable = None
    missing: Annotated[
        Literal["error", "drop"],
        Meta(description="Refuse a gap, or leave its row out."),
    ] = "error"
    missing_values: _MissingValues = ()
    required: Annotated[
        Names, Meta(description="Labels that must have a value; a row that lacks one has a gap.")
    ] = ()
    weights: Annotated[str | None, Meta(description="The column of importance weights.")] = None
    counts: Annotated[str | None, Meta(description="The column of repeat counts.")] = None


class SourceOptions(ReadOptions, frozen=True):
    """How to read rows from a source."""

    missing: Annotated[
        Literal["error", "drop", "mean"],
        Meta(description="Refuse a gap; drop empty columns, then rows; or fill in column means."),
    ] = "error"  # type: ignore[assignment]
    feature_dims: _FeatureDims = None
    absent_chunks: Annotated[
        Literal["error", "fill", "skip"],
        Meta(description="An unwritten Zarr chunk: refuse, read the fill value, or skip its rows."),
    ] = "error"


class FitOptions(Options, frozen=True):
    """How to decompose."""

    n_components: Annotated[
        Count | None, Meta(description="How many components to keep. Default: all, to the rank.")
    ] = None
    variance: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | None,
        Meta(description="Keep the fewest components that reach this share of variance (0 to 1)."),
    ] = None
    standardize: Annotated[bool, Meta(description="Use the correlation matrix.")] = False
    center: Annotated[bool, Meta(description="Subtract the mean.")] = True
    whiten: Annotated[bool, Meta(description="Give scores unit variance.")] = False
    columns: _Columns = None
    exclude: _Exclude = ()
    column_weights: Annotated[
        tuple[Annotated[float, Meta(ge=0, le=1e50)], ...] | Literal["coslat"] | None,
        Meta(description="A weight for each column, or coslat. Columns are scaled by its root."),
    ] = None

    def __post_init__(self) -> None:
        if self.n_components is not None and self.variance is not None:
            raise Invalid("invalid_option", "give n_components or variance, not both")


class ApplyOptions(Options, frozen=True):
    """How to apply a model."""

    n_components: Annotated[
        Count | None, Meta(description="Use only the first so many components.")
    ] = None
    missing: Annotated[
        Literal["error", "drop", "estimate"],
        Meta(description="Refuse a gap, give its row a null output, or estimate it."),
    ] = "error"
    missing_values: _MissingValues = ()
    dtype: Annotated[Literal["float64", "float32"], Meta(description="The type of the output.")] = (
        "float64"
    )
    labels: Annotated[
        Names | None, Meta(description="The labels to copy to the output. Default: all.")
    ] = None
    header: _Header = None
    decimal: _Decimal = None
    variable: _Variable = None


class ProjectOptions(ApplyOptions, frozen=True):
    """How to turn rows into scores."""

    normalize: Annotated[bool, Meta(description="Give each row of scores unit length.")] = False


class DiagnoseOptions(ApplyOptions, frozen=True):
    """How to test rows against a model."""

    alpha: _Alpha = 0.01
    contributions: Annotated[
        bool, Meta(description="Also give each column's share of T² and of SPE.")
    ] = False


class BulkProjectOptions(ProjectOptions, frozen=True):
    """How to turn a whole source into scores."""

    feature_dims: _FeatureDims = None
    absent_chunks: _AbsentChunks = "error"


class FigureOptions(ApplyOptions, frozen=True):
    """How to draw rows under a model."""

    color: Annotated[
        str | None,
        Meta(description="The label to colour rows by, or empty. Default: one with few values."),
    ] = None
    alpha: _Alpha = 0.01


class SourceFigureOptions(FigureOptions, frozen=True):
    """How to draw a source's rows."""

    feature_dims: _FeatureDims = None
    absent_chunks: _AbsentChunks = "error"


Parsed = TypeVar("Parsed", bound=Options)


def parse_options(kind: type[Parsed], given: Mapping[str, Any], *, text: bool = False) -> Parsed:
    """Check options by name and type. With `text`, values are strings from a query or a shell."""
    fields = option_fields(kind)
    values = {}
    for name, value in given.items():
        if name not in fields:
            known = f"the options here are {listing(list(fields), 20)}" if fields else "none apply"
            raise Invalid("unknown_option", f"unknown option {quote(name)}; {known}")
        values[name] = _convert(fields[name], value, text)
    for name, field in fields.items():
        if field.required and name not in values:
            raise Invalid("invalid_option", f"{name} is required")
    return kind(**values)


def narrowed(kind: type[Parsed], options: Options, **changes: Any) -> Parsed:
    """Those of `options` that `kind` has too."""
    shared = option_fields(kind).keys() & option_fields(type(options)).keys()
    return kind(**{name: getattr(options, name) for name in shared} | changes)


@cache
def option_fields(kind: type[Options]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(kind)}


@cache
def value_type(annotation: Any) -> msgspec.inspect.Type:
    """An option's type, without its description or its None."""
    kind = msgspec.inspect.type_info(annotation)
    while isinstance(kind, msgspec.inspect.Metadata | msgspec.inspect.UnionType):
        kind = kind.type if isinstance(kind, msgspec.inspect.Metadata) else kind.types[0]
    return kind


def is_list(annotation: Any) -> bool:
    return isinstance(value_type(annotation), msgspec.inspect.VarTupleType)


def _convert(field: msgspec.structs.FieldInfo, value: Any, text: bool) -> Any:
    value = value.values if hasattr(value, "dims") else value  # an xarray
    if hasattr(value, "tolist"):  # NumPy scalars and arrays, a pandas Index
        value = value.ravel().tolist() if getattr(value, "ndim", 0) > 1 else value.tolist()
    is_word = (field.name, value) == ("column_weights", "coslat")
    try:
        if isinstance(value, str | int | float) and is_list(field.type) and not is_word:
            # CSV quoting lets a name hold a comma.
            value = next(csv.reader([str(value)], skipinitialspace=True)) if text else [value]
        return msgspec.convert(value, field.type, strict=not text)
    except (msgspec.ValidationError, csv.Error) as error:
        choices = value_type(field.type)
        advice = str(error)
        if isinstance(choices, msgspec.inspect.LiteralType):
            advice = f"use one of {listing(choices.values)}"
        elif field.name == "n_components":
            advice = "give a whole number from 1, or use variance for a share"
        elif getattr(choices, "pattern", None) == DURATION:
            advice = "give a duration such as 90s, 15m, 24h or 7d"
        raise Invalid("invalid_option", f"{field.name}={quote(value)}: {advice}") from None
