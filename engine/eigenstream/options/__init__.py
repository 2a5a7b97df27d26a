"""Every option, declared once for the library, HTTP and the command line.

A group holds the options of one step, or of one kind of input. An operation takes several groups.
"""

from typing import Annotated, Literal

from msgspec import Meta

from eigenstream.errors import Invalid
from eigenstream.options.parsing import Options

Names = tuple[str, ...]
Count = Annotated[int, Meta(ge=1, le=2**31)]


def about(description: str) -> Meta:
    return Meta(description=description)


class TextOptions(Options):
    """For CSV."""

    header: Annotated[bool | None, about("Whether a CSV starts with names, if in doubt.")] = None
    decimal: Annotated[
        Literal["point", "comma"] | None,
        about("A CSV's decimal mark, where that is in doubt. The other groups thousands."),
    ] = None


class TableOptions(TextOptions):
    """For any rows. Each use allows only some values of `missing`."""

    variable: Annotated[
        str | None, about("Which array of a group, or which vector column of a table.")
    ] = None
    missing: Literal["error", "drop", "mean", "estimate"] = "error"
    missing_values: Annotated[
        tuple[str | float, ...], about("Further spellings or numbers that mean missing.")
    ] = ()


class ArrayOptions(TableOptions):
    """For a source, which may be an array."""

    feature_dims: Annotated[
        tuple[str | int, ...] | None,
        about("The dimensions that are the columns, by name or number."),
    ] = None
    absent_chunks: Annotated[
        Literal["error", "fill", "skip"],
        about("An unwritten Zarr chunk: refuse, read the fill value, or skip its rows."),
    ] = "error"


class ColumnOptions(Options):
    columns: Annotated[Names | None, about("The columns to use. The rest are labels.")] = None
    exclude: Annotated[Names, about("Columns to leave out.")] = ()


class RowOptions(TableOptions, ColumnOptions):
    """What a Preparation follows."""

    required: Annotated[Names, about("Labels that must have a value, like the columns.")] = ()
    weights: Annotated[str | None, about("The column of importance weights.")] = None
    counts: Annotated[str | None, about("The column of repeat counts.")] = None


class ReadOptions(RowOptions):
    """For rows that are read once, such as a chunk."""

    missing: Annotated[
        Literal["error", "drop"], about("Refuse a missing value, or drop its row.")
    ] = "error"


class SourceOptions(ArrayOptions, RowOptions):
    missing: Annotated[
        Literal["error", "drop", "mean"],
        about("Refuse a missing value; drop empty columns, then rows; or fill in column means."),
    ] = "error"


class AnalysisOptions(Options):
    n_components: Annotated[
        Count | None, about("How many components to keep. Default: all, to the rank.")
    ] = None
    variance: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | None,
        about("Keep the fewest components that reach this share of variance (0 to 1)."),
    ] = None
    standardize: Annotated[bool, about("Use the correlation matrix.")] = False
    center: Annotated[bool, about("Subtract the mean.")] = True
    whiten: Annotated[bool, about("Give scores unit variance.")] = False
    column_weights: Annotated[
        tuple[Annotated[float, Meta(ge=0, le=1e50)], ...] | Literal["coslat"] | None,
        about("A weight for each column, or coslat. Columns are scaled by its square root."),
    ] = None

    def _check(self) -> None:
        super()._check()
        if self.n_components is not None and self.variance is not None:
            raise Invalid("invalid_option", "give n_components or variance, not both")


class FitOptions(ColumnOptions, AnalysisOptions):
    """How to decompose Moments."""


class SourceFitOptions(SourceOptions, AnalysisOptions):
    """How to fit a source. Columns are chosen as it is read."""


class ComponentOptions(Options):
    n_components: Annotated[Count | None, about("Use only the first so many components.")] = None


class ApplyOptions(TableOptions, ComponentOptions):
    """For anything that a model does to rows."""

    missing: Annotated[
        Literal["error", "drop", "estimate"],
        about("Refuse a missing value, give its row a null output, or estimate it."),
    ] = "error"
    dtype: Annotated[Literal["float64", "float32"], about("The type of the output.")] = "float64"
    labels: Annotated[Names | None, about("The labels to copy to the output. Default: all.")] = None


class BulkOptions(ApplyOptions, ArrayOptions):
    """For applying a model to a source. No row may be skipped, since each has an output."""

    absent_chunks: Annotated[
        Literal["error", "fill"], about("An unwritten Zarr chunk: refuse, or read the fill value.")
    ] = "error"


class ProjectOptions(ApplyOptions):
    normalize: Annotated[bool, about("Give each row of scores unit length.")] = False


class LimitOptions(ApplyOptions):
    alpha: Annotated[
        float, Meta(ge=1e-100, lt=1, description="The share of normal rows that each limit flags.")
    ] = 0.01


class DiagnoseOptions(LimitOptions):
    contributions: Annotated[bool, about("Also give each column's share of T² and of SPE.")] = False


class FigureOptions(LimitOptions):
    color: Annotated[
        str | None, about("The label to colour rows by, or empty. Default: one with few values.")
    ] = None
