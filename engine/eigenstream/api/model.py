"""The Model that users hold: a fit's results, with every layer's work as its methods."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from eigenstream.analyses.rotation import varimax
from eigenstream.api.annotating import annotate
from eigenstream.api.containers import apply_to
from eigenstream.data.frames import Array
from eigenstream.data.maps import as_dataset, maps_of
from eigenstream.model.diagnostics import Diagnosis, Drift, monitor_of
from eigenstream.model.fitted import FittedModel, variance_table
from eigenstream.model.operations import DENOISE, DIAGNOSE, PROJECT, RECONSTRUCT, Operation
from eigenstream.model.records import record_of
from eigenstream.moments.moments import Moments
from eigenstream.options import BulkOptions, ComponentOptions, FigureOptions
from eigenstream.options.parsing import compose, parse_arguments, takes_options
from eigenstream.plots.notebooks import Figures, notebook_figures
from eigenstream.plots.variance_tables import variance_html
from eigenstream.storage.archive import write_record

if TYPE_CHECKING:
    import anndata
    import xarray

#: Anything that holds rows.
Rowset: TypeAlias = ArrayLike | Iterable[Any] | os.PathLike[str] | Any


class Model(FittedModel):
    """k principal axes of d columns. `fit`, `decompose` and `load` make one, and it never changes.

    Attributes
    ----------
    components : ndarray of shape (k, d)
        The axes, which are orthonormal.
    eigenvalues : ndarray of shape (d,)
        All of them, largest first. Only k if `method` is "krylov", and `rank` is then None.
    mean, mean_remainder, scale, column_weights : ndarray of shape (d,)
        A row becomes (x − mean − mean_remainder) / scale × √column_weights.
    variances, total_variance : ndarray of shape (d,), and float
        The variance of each column after that scaling (None in a model from 0.1), and their sum.
    columns : tuple of str
        The d names.
    schema : Schema
        Every name that the rows had, labels too.
    rows, effective_rows : int, and float
        How many rows were fitted, and how many unweighted rows would be as informative.
    rank : int or None
        The most components that these rows allow.
    notes : tuple of str
        Sentences on what may mislead.
    options, created, method, passes, residual
        How and when it was fitted. `method` is "moments", "gram" or "krylov".

    Examples
    --------
    >>> es.fit([[1, 1], [1, 2], [4, 4], [5, 4]], n_components=1)
    <Model of 1 components, 97.4% of the variance in 4 rows × 2 columns>
    """

    @takes_options
    def project(
        self,
        rows: Rowset,
        *,
        n_components: int | None = None,
        normalize: bool = False,
        missing: Literal["error", "drop", "estimate"] = "error",
        missing_values: Sequence[str | float] = (),
        dtype: Literal["float64", "float32"] = "float64",
        variable: str | Sequence[str] | None = None,
        feature_dims: Sequence[str | int] | None = None,
        transpose: bool | None = None,
        absent_chunks: Literal["error", "fill"] = "error",
        sheet: str | None = None,
        separator: str | None = None,
        decimal: Literal["point", "comma"] | None = None,
        header: bool | None = None,
        skip_rows: int | None = None,
        header_rows: int | None = None,
        max_rows: int | None = None,
    ) -> Array:
        """Turn rows into scores, one for one and in order.

        Parameters
        ----------
        rows : array of shape (n, d) or (d,), frame, list, path or iterable
            Any source that `fit` takes. Named columns match by name, and others by position.
        n_components : int
            Use only the first so many components.
        normalize : bool
            Give each row of scores unit length.
        missing : {"error", "drop", "estimate"}
            Refuse a missing value, give its row NaN, or estimate it from the row's other values.
        missing_values : sequence of str or float
            Further spellings or numbers that mean missing, such as "?" or -999, beside the model's.
        dtype : {"float64", "float32"}
            The type of the output. The arithmetic is always float64.
        variable, feature_dims, transpose, absent_chunks
        sheet, separator, decimal, header, skip_rows, header_rows, max_rows
            How a source is read, as in `accumulate`. By default, as the model's own rows were.

        Returns
        -------
        array of shape (n, k), or (k,) for one row
            Lazy for a Dask array, and with the rows' coordinates for an xarray.

        Examples
        --------
        >>> model = es.fit([[1, 1], [1, 2], [4, 4], [5, 4]])
        >>> model.project([5, 4]).round(4)
        array([ 2.5574, -0.2906])
        """
        return self._apply(PROJECT, rows, locals())

    @takes_options
    def reconstruct(
        self,
        scores: Rowset,
        *,
        n_components: int | None = None,
        missing: Literal["error", "drop", "estimate"] = "error",
        missing_values: Sequence[str | float] = (),
        dtype: Literal["float64", "float32"] = "float64",
        variable: str | Sequence[str] | None = None,
        feature_dims: Sequence[str | int] | None = None,
        transpose: bool | None = None,
        absent_chunks: Literal["error", "fill"] = "error",
        sheet: str | None = None,
        separator: str | None = None,
        decimal: Literal["point", "comma"] | None = None,
        header: bool | None = None,
        skip_rows: int | None = None,
        header_rows: int | None = None,
        max_rows: int | None = None,
    ) -> Array:
        """Turn scores of shape (n, k) into rows of shape (n, d), in the original units.

        Parameters
        ----------
        scores, n_components
            Any source, which may hold only the first few components; and how many of them to use.
        missing, missing_values, dtype, variable, feature_dims, transpose, absent_chunks
        sheet, separator, decimal, header, skip_rows, header_rows, max_rows
            As in `project`.

        Examples
        --------
        >>> es.fit([[1, 1], [1, 2], [4, 4], [5, 4]]).reconstruct([0, 0])
        array([2.75, 2.75])
        """
        return self._apply(RECONSTRUCT, scores, locals())

    @takes_options
    def denoise(
        self,
        rows: Rowset,
        *,
        n_components: int | None = None,
        missing: Literal["error", "drop", "estimate"] = "error",
        missing_values: Sequence[str | float] = (),
        dtype: Literal["float64", "float32"] = "float64",
        variable: str | Sequence[str] | None = None,
        feature_dims: Sequence[str | int] | None = None,
        transpose: bool | None = None,
        absent_chunks: Literal["error", "fill"] = "error",
        sheet: str | None = None,
        separator: str | None = None,
        decimal: Literal["point", "comma"] | None = None,
        header: bool | None = None,
        skip_rows: int | None = None,
        header_rows: int | None = None,
        max_rows: int | None = None,
    ) -> Array:
        """Keep only what the components explain: rows of shape (n, d) to rows of shape (n, d).

        Parameters
        ----------
        rows, n_components
            Any source; and how many components to use.
        missing, missing_values, dtype, variable, feature_dims, transpose, absent_chunks
        sheet, separator, decimal, header, skip_rows, header_rows, max_rows
            As in `project`.

        Examples
        --------
        >>> es.fit([[0, 0], [1, 1], [2, 2]]).denoise([0, 2]).round(4)
        array([1., 1.])
        """
        return self._apply(DENOISE, rows, locals())

    @takes_options
    def diagnose(
        self,
        rows: Rowset,
        *,
        n_components: int | None = None,
        alpha: float = 0.01,
        contributions: bool = False,
        missing: Literal["error", "drop", "estimate"] = "error",
        missing_values: Sequence[str | float] = (),
        dtype: Literal["float64", "float32"] = "float64",
        variable: str | Sequence[str] | None = None,
        feature_dims: Sequence[str | int] | None = None,
        transpose: bool | None = None,
        absent_chunks: Literal["error", "fill"] = "error",
        sheet: str | None = None,
        separator: str | None = None,
        decimal: Literal["point", "comma"] | None = None,
        header: bool | None = None,
        skip_rows: int | None = None,
        header_rows: int | None = None,
        max_rows: int | None = None,
    ) -> Diagnosis:
        """Give each row's T² and SPE, of shape (n,), and whether it is over either's limit.

        Parameters
        ----------
        rows, n_components
            Any source of shape (n, d); and how many components to use.
        alpha : float
            The share of normal rows that each limit flags.
        contributions : bool
            Also give each column's share of each statistic, of shape (n, d).
        missing, missing_values, dtype, variable, feature_dims, transpose, absent_chunks
        sheet, separator, decimal, header, skip_rows, header_rows, max_rows
            As in `project`.

        Examples
        --------
        >>> model = es.fit([[1, 1], [1, 2], [4, 4], [5, 4]], n_components=1)
        >>> model.diagnose([[3, 3], [1, 5]]).outlier
        array([False,  True])
        """
        options = parse_arguments(DIAGNOSE.bulk_options, locals(), labels=())
        statistics = apply_to(DIAGNOSE, self, rows, options)
        return monitor_of(self, options.n_components).diagnosis(statistics, options.alpha)

    def drift(self, moments: Moments, n_components: int | None = None) -> Drift:
        """Give the mean T² and SPE of the rows behind `moments`, and what the model expects.

        Examples
        --------
        >>> model = es.fit([[1, 1], [1, 2], [4, 4], [5, 4]], n_components=1)
        >>> round(model.drift(es.accumulate([[1, 5], [2, 6]])).spe, 2)
        8.8
        """
        options = parse_arguments(ComponentOptions, locals())
        return monitor_of(self, options.n_components).drift(moments)

    @takes_options
    def plot(
        self,
        rows: Rowset | None = None,
        *,
        color: str | ArrayLike | None = None,
        labels: Sequence[str] | None = None,
        n_components: int | None = None,
        alpha: float = 0.01,
        missing: Literal["error", "drop", "estimate"] = "error",
        missing_values: Sequence[str | float] = (),
        dtype: Literal["float64", "float32"] = "float64",
        variable: str | Sequence[str] | None = None,
        feature_dims: Sequence[str | int] | None = None,
        transpose: bool | None = None,
        absent_chunks: Literal["error", "fill"] = "error",
        sheet: str | None = None,
        separator: str | None = None,
        decimal: Literal["point", "comma"] | None = None,
        header: bool | None = None,
        skip_rows: int | None = None,
        header_rows: int | None = None,
        max_rows: int | None = None,
    ) -> Figures:
        """Draw "scree", "loadings" and "circle"; with rows, "scores", "scores_3d" and "outliers".

        Parameters
        ----------
        rows, n_components, alpha
            As in `diagnose`. Of many rows, a sample and the most extreme are drawn.
        color : str or array of shape (n,)
            A label or column to colour by, or a value for each row.
        labels : sequence of str
            The labels to read from the rows. By default, all.
        missing, missing_values, dtype, variable, feature_dims, transpose, absent_chunks
        sheet, separator, decimal, header, skip_rows, header_rows, max_rows
            As in `project`.

        Examples
        --------
        >>> list(es.fit([[1, 1], [1, 2], [4, 4], [5, 4]]).plot())
        ['scree', 'loadings', 'circle']
        """
        colors = None if isinstance(color, str | None) else list(cast(Any, color))
        arguments = locals() | ({} if colors is None else {"color": None})
        options = parse_arguments(compose(BulkOptions, FigureOptions), arguments)
        return notebook_figures(self, rows, options, colors)

    def varimax(self) -> np.ndarray:
        """The loadings, of shape (k, d), rotated to be easier to read. Scores are not affected."""
        return varimax(self.loadings)

    def to_xarray(self) -> xarray.Dataset:
        """`components`, `loadings`, `mean` and `scale` on the source's grid, NaN where masked."""
        per_column = {n: getattr(self, n) for n in ("components", "loadings", "mean", "scale")}
        table = variance_table(self)
        per_component = dict(zip(table.columns, table.values.T, strict=True))
        return as_dataset(maps_of(self.schema, self.columns), per_column, per_component)

    @takes_options
    def annotate(
        self,
        adata: anndata.AnnData,
        *,
        n_components: int | None = None,
        missing: Literal["error", "drop", "estimate"] = "error",
        dtype: Literal["float64", "float32"] = "float64",
        variable: str | Sequence[str] | None = None,
    ) -> None:
        """Fill `obsm["X_pca"]`, `varm["PCs"]` and `uns["pca"]`, as scanpy's `pca` does.

        Parameters
        ----------
        adata : AnnData
            Its genes are matched by name. Those that the model lacks get zeros in `PCs`.
        n_components, missing, dtype, variable
            As in `project`.
        """
        annotate(self, adata, parse_arguments(PROJECT.bulk_options, locals(), labels=()))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a Zarr group that `load` reads, zipped if `path` ends in .zip."""
        write_record(record_of(self), path)

    def _apply(self, operation: Operation, source: Any, arguments: dict[str, Any]) -> Any:
        options = parse_arguments(operation.bulk_options, arguments, labels=())
        return apply_to(operation, self, source, options)

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{variance_html(self)}{notes}"
