"""Every option, declared once for the library, HTTP and the command line.

A group holds the options of one step, or of one kind of input. An operation takes several groups.
"""

from typing import Annotated, Literal

from msgspec import Meta

from eigenstream.errors import Invalid, quote
from eigenstream.options.parsing import Options

Names = tuple[str, ...]
#: Names; or positions from 0; or a mask.
Choice = tuple[str | int | bool, ...]
Count = Annotated[int, Meta(ge=1, le=2**31)]
Lines = Annotated[int, Meta(ge=0, le=10_000)]
Weight = Annotated[float, Meta(ge=0, le=1e50)]

#: Each way to write a separator, and its character.
SEPARATORS = {mark: mark for mark in "\t ,;|:~^!$%&*/=@\x01\x1f"}
SEPARATORS |= {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def about(description: str) -> Meta:
    return Meta(description=description)


class LayoutOptions(Options):
    """Where the table lies in a CSV or a workbook."""

    sheet: Annotated[str | None, about("Which sheet of a workbook, if several hold a table.")] = (
        None
    )
    separator: Annotated[
        str | None, about("What separates a CSV's cells: one character, tab or space.")
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None,
        about("A CSV's decimal mark, where that is in doubt. The other groups thousands."),
    ] = None
    skip_rows: Annotated[Lines | None, about("How many lines stand above the table.")] = None
    header: Annotated[bool | None, about("Whether the table starts with names, if in doubt.")] = (
        None
    )
    header_rows: Annotated[
        Lines | None, about("How many lines the header takes. The first gives the names.")
    ] = None
    max_rows: Annotated[Count | None, about("How many rows each table has before it ends.")] = None

    def _check(self) -> None:
        super()._check()
        if self.separator is not None and self.separator not in SEPARATORS:
            advice = "give tab, space, or one punctuation mark other than a point or a quote"
            raise Invalid("invalid_option", f"separator={quote(self.separator)}: {advice}")
        if self.header_rows is not None and self.header not in (None, self.header_rows > 0):
            raise Invalid("invalid_option", "header and header_rows disagree; give one of them")


class TableOptions(LayoutOptions):
    """For any rows. Each use allows only some values of `missing`."""

    variable: Annotated[
        Names | str | None,
        about("Which arrays of a group, side by side; or which vector column of a table."),
    ] = None
    feature_dims: Annotated[
        tuple[str | int, ...] | None,
        about("The dimensions of an array that are the columns, by name or number."),
    ] = None
    transpose: Annotated[bool | None, about("The table's rows are its columns.")] = None
    missing: Literal["error", "drop", "mean", "estimate"] = "error"
    missing_values: Annotated[
        tuple[str | float, ...], about("Further spellings or numbers that mean missing.")
    ] = ()

    def _check(self) -> None:
        super()._check()
        if self.transpose and self.feature_dims:
            raise Invalid("invalid_option", "give transpose or feature_dims, not both")


class ArrayOptions(TableOptions):
    """For a source, which may be a Zarr array."""

    absent_chunks: Annotated[
        Literal["error", "fill", "skip"],
        about("An unwritten Zarr chunk: refuse, read the fill value, or skip its rows."),
    ] = "error"


class ColumnOptions(Options):
    columns: Annotated[Choice | None, about("The columns to use. The rest are labels.")] = None
    exclude: Annotated[Choice, about("Columns to leave out.")] = ()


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
        tuple[Weight | None, ...] | dict[str, Weight] | Literal["coslat"] | None,
        about("Weights in order or by name, or coslat. Columns are scaled by their square roots."),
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
    vector_column: Annotated[
        Annotated[str, Meta(min_length=1)] | None,
        about("In CSV, Arrow and Parquet, write the scores as one column of this name."),
    ] = None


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
