"""The library's functions: rows → Moments → Model."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from eigenstream.analyses.pca import model_of
from eigenstream.api.model import Model, Rowset
from eigenstream.api.row_vectors import given_vectors, in_row_order
from eigenstream.compute.accumulating import accumulate_parts
from eigenstream.compute.executor import ignore
from eigenstream.compute.fitting import fit_source
from eigenstream.compute.inspecting import Inspection, inspect_source
from eigenstream.compute.memory_plan import parse_memory
from eigenstream.data.preparation import Preparation
from eigenstream.data.routing import UNSPLIT
from eigenstream.data.tables import MAX_COLUMNS, MAX_FIELDS
from eigenstream.errors import Invalid, Unreadable, quote
from eigenstream.io.sources.opener import Opener
from eigenstream.model.records import model_from
from eigenstream.moments.moments import Moments, moments_from
from eigenstream.options import FitOptions, SourceFitOptions, SourceOptions
from eigenstream.options.parsing import parse_arguments, takes_options
from eigenstream.storage.archive import read_record

Reads = TypeVar("Reads", bound=SourceOptions)


@takes_options
def accumulate(
    source: Rowset,
    *,
    columns: ArrayLike | None = None,
    exclude: ArrayLike = (),
    missing: Literal["error", "drop", "mean"] = "error",
    missing_values: Sequence[str | float] = (),
    required: Sequence[str] = (),
    weights: str | ArrayLike | None = None,
    counts: str | ArrayLike | None = None,
    variable: str | Sequence[str] | None = None,
    feature_dims: Sequence[str | int] | None = None,
    transpose: bool | None = None,
    absent_chunks: Literal["error", "fill", "skip"] = "error",
    sheet: str | None = None,
    separator: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    header_rows: int | None = None,
    max_rows: int | None = None,
    memory: int | str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Moments:
    """Read n rows of d columns in one pass, in bounded memory, and keep only their Moments.

    Parameters
    ----------
    source : array of shape (n, d), frame, list, path or iterable
        A NumPy, SciPy sparse, Dask, Zarr or xarray array; an AnnData; a frame, eager or lazy; rows
        or records; a path, glob or s3:// URL; or an iterable of any of these.
    columns, exclude : sequence of str, int or bool
        Those to use, or to leave out: names, positions or a mask. By default, all but the labels.
    missing : {"error", "drop", "mean"}
        Refuse a missing value; drop empty columns and then incomplete rows; or fill in the mean.
    missing_values : sequence of str or float
        Further spellings or numbers that mean missing, such as "?" or -999.
    required : sequence of str
        Labels that must have a value. A row that lacks one counts as incomplete.
    weights, counts : str or array of shape (n,)
        Each row's importance, and how often it is repeated: a field's name, or a vector.
    variable : str or sequence of str
        Which arrays of a group, side by side, or which vector column of a table, are the data.
    feature_dims : sequence of str or int
        Which dimensions of an array are the columns. It is needed above two dimensions.
    transpose : bool
        The table's rows are its columns, as with genes in rows.
    absent_chunks : {"error", "fill", "skip"}
        Refuse a Zarr chunk that was never written, read its fill value, or leave out its rows.
    sheet : str
        Which sheet of a workbook, if several hold a table.
    separator, decimal : str, and {"point", "comma"}
        What separates a CSV's cells, and its decimal mark, if those are in doubt.
    header : bool
        Whether a table's first line holds names, if that is in doubt.
    skip_rows, header_rows, max_rows : int
        The lines above the header; the lines that it takes; and the rows before the table ends.
    memory : int or str
        How much memory to use, such as "500MB". The default is 1 GB, or what one task needs.
    progress : callable
        Gets `(done, size)` of the batch being read. An exception from it stops the pass.

    Examples
    --------
    >>> es.accumulate([[0, 0], [1, 2], [4, 1]], counts=[2, 1, 3])
    <Moments of 6 rows × 2 columns>
    """
    options, vectors = _parse(SourceOptions, source, locals())
    preparation = Preparation(options, vectors=vectors, max_columns=MAX_COLUMNS)
    budget, report = parse_memory(memory), progress or ignore
    return accumulate_parts(Opener(options), source, preparation, budget, report)[UNSPLIT]


@takes_options
def decompose(
    moments: Moments,
    *,
    n_components: int | None = None,
    variance: float | None = None,
    standardize: bool = False,
    center: bool = True,
    whiten: bool = False,
    column_weights: ArrayLike | Mapping[str, float] | Literal["coslat"] | None = None,
    columns: ArrayLike | None = None,
    exclude: ArrayLike = (),
) -> Model:
    """Find the principal axes of rows that were accumulated.

    Parameters
    ----------
    moments : Moments
        Of d columns.
    n_components : int
        How many components to keep. By default, all up to the rank.
    variance : float
        Instead, keep the fewest that explain this share of the variance, from 0 to 1.
    standardize, center, whiten : bool
        Scale each column to unit variance; subtract the mean; give scores unit variance.
    column_weights : array of shape (d,), mapping, Series, DataArray or "coslat"
        Each column is multiplied by its weight's square root. "coslat" weighs a grid by area.
    columns, exclude : sequence of str, int or bool
        Those to use, or to leave out: names, positions or a mask.

    Examples
    --------
    >>> es.decompose(es.accumulate([[1, 1], [1, 2], [4, 4], [5, 4]])).explained_variance.round(4)
    array([6.3333, 0.1667])
    """
    if not isinstance(moments, Moments):
        message = f"decompose takes Moments, and not {quote(type(moments).__name__)}"
        raise Invalid("unsupported_source", f"{message}; for rows, use fit")
    return Model(**vars(model_of(moments, parse_arguments(FitOptions, locals()))))


@takes_options
def fit(
    source: Rowset,
    *,
    n_components: int | None = None,
    variance: float | None = None,
    standardize: bool = False,
    center: bool = True,
    whiten: bool = False,
    column_weights: ArrayLike | Mapping[str, float] | Literal["coslat"] | None = None,
    columns: ArrayLike | None = None,
    exclude: ArrayLike = (),
    missing: Literal["error", "drop", "mean"] = "error",
    missing_values: Sequence[str | float] = (),
    required: Sequence[str] = (),
    weights: str | ArrayLike | None = None,
    counts: str | ArrayLike | None = None,
    variable: str | Sequence[str] | None = None,
    feature_dims: Sequence[str | int] | None = None,
    transpose: bool | None = None,
    absent_chunks: Literal["error", "fill", "skip"] = "error",
    sheet: str | None = None,
    separator: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    header_rows: int | None = None,
    max_rows: int | None = None,
    memory: int | str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Model:
    """Find the principal axes of n rows of d columns: `accumulate`, then `decompose`.

    Rows too wide for Moments get another method, which `model.method` names.

    Parameters
    ----------
    source : array of shape (n, d), frame, list, path or iterable
        An array, a data frame, rows or records, a path, glob or s3:// URL, or an iterable of these.
    n_components : int
        How many components to keep. By default, all up to the rank.
    variance : float
        Instead, keep the fewest that explain this share of the variance, from 0 to 1.
    standardize, center, whiten : bool
        Scale each column to unit variance; subtract the mean; give scores unit variance.
    column_weights : array of shape (d,), mapping, Series, DataArray or "coslat"
        Each column is multiplied by its weight's square root. "coslat" weighs a grid by area.
    columns, exclude, missing, missing_values, required, weights, counts
        Which columns and rows count, and how much, as in `accumulate`.
    variable, feature_dims, transpose, absent_chunks, memory, progress
    sheet, separator, decimal, header, skip_rows, header_rows, max_rows
        How the source is read, as in `accumulate`.

    Examples
    --------
    >>> es.fit([[1, 1], [1, 2], [4, 4], [5, 4]], variance=0.95).components.round(4)
    array([[0.8137, 0.5812]])
    """
    options, vectors = _parse(SourceFitOptions, source, locals())
    fitted = fit_source(source, options, vectors, parse_memory(memory), progress or ignore)
    return Model(**vars(fitted))


@takes_options
def inspect(
    source: Rowset,
    *,
    columns: ArrayLike | None = None,
    exclude: ArrayLike = (),
    missing: Literal["error", "drop", "mean"] = "error",
    missing_values: Sequence[str | float] = (),
    required: Sequence[str] = (),
    weights: str | None = None,
    counts: str | None = None,
    variable: str | Sequence[str] | None = None,
    feature_dims: Sequence[str | int] | None = None,
    transpose: bool | None = None,
    absent_chunks: Literal["error", "fill", "skip"] = "error",
    sheet: str | None = None,
    separator: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    header_rows: int | None = None,
    max_rows: int | None = None,
) -> Inspection:
    """Show how `fit` would read a source, from its first few megabytes.

    Parameters
    ----------
    source, columns, exclude, missing, missing_values, required, weights, counts
    variable, feature_dims, transpose, absent_chunks
    sheet, separator, decimal, header, skip_rows, header_rows, max_rows
        As in `accumulate`. `weights` and `counts` name fields.

    Examples
    --------
    >>> es.inspect([{"id": 1, "mass": 2.5}, {"id": 2, "mass": 3.5}]).labels
    {'id': 'it is named as an identifier'}
    """
    options = parse_arguments(SourceOptions, locals())
    return inspect_source(source, options, Opener(options, None, MAX_FIELDS))


def load(path: str | os.PathLike[str]) -> Model | Moments:
    """Read the Model or Moments that `save` wrote, in this release or any earlier one."""
    record = read_record(path)
    if record.kind not in ("model", "moments"):
        raise Unreadable("not_eigenstream", f"{quote(path)} holds no Model or Moments")
    return Model(**vars(model_from(record))) if record.kind == "model" else moments_from(record)


def _parse(
    group: type[Reads], source: Any, arguments: dict[str, Any]
) -> tuple[Reads, dict[str, np.ndarray]]:
    """The options, and any weights and counts that are vectors rather than names."""
    vectors = given_vectors(arguments)
    options = parse_arguments(group, arguments | dict.fromkeys(vectors))
    return options, in_row_order(vectors, source, options)
