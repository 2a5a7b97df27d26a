"""What a fit found. `eigenstream.Model` describes each field, and adds the methods."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from eigenstream.data.schema import Schema
from eigenstream.data.tables import ResultTable
from eigenstream.errors import Invalid
from eigenstream.options import FitOptions, Names

ARRAYS = ("mean", "mean_remainder", "scale", "column_weights", "components", "eigenvalues")


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    schema: Schema
    columns: Names
    options: FitOptions
    created: str
    rows: int
    effective_rows: float
    rank: int | None
    total_variance: float
    notes: tuple[str, ...]
    mean: np.ndarray
    mean_remainder: np.ndarray
    scale: np.ndarray
    column_weights: np.ndarray
    components: np.ndarray
    eigenvalues: np.ndarray
    method: Literal["moments", "gram", "krylov"] = "moments"
    passes: int = 1
    residual: float | None = None
    variances: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name in ARRAYS:
            getattr(self, name).flags.writeable = False

    @property
    def n_components(self) -> int:
        """k, the number of components that were kept."""
        return len(self.components)

    @property
    def explained_variance(self) -> np.ndarray:
        """Each component's variance, of shape (k,)."""
        return self.eigenvalues[: self.n_components]

    @property
    def explained_variance_ratio(self) -> np.ndarray:
        """Each component's share of `total_variance`, of shape (k,)."""
        return np.asarray(self.explained_variance / self.total_variance)

    @property
    def cumulative_ratio(self) -> np.ndarray:
        """The share of the first 1, 2, … components, of shape (k,)."""
        return np.asarray(np.minimum(np.cumsum(self.explained_variance_ratio), 1.0))

    @property
    def loadings(self) -> np.ndarray:
        """Axes × √eigenvalue, of shape (k, d). When standardized, they are correlations."""
        return np.asarray(self.components * np.sqrt(self.explained_variance)[:, np.newaxis])

    def __repr__(self) -> str:
        return (
            f"<Model of {self.n_components:,} components, {self.cumulative_ratio[-1]:.1%} of the "
            f"variance in {self.rows:,} rows × {len(self.columns):,} columns>"
        )


def kept_components(model: FittedModel, n_components: int | None) -> int:
    if (kept := n_components or model.n_components) > model.n_components:
        message = f"n_components is {kept}, but the model keeps {model.n_components}"
        raise Invalid("too_many_components", message)
    return kept


def variance_table(model: FittedModel) -> ResultTable:
    """A row for each component."""
    names = ("explained_variance", "explained_variance_ratio", "cumulative_ratio")
    return ResultTable(names, np.column_stack([getattr(model, name) for name in names]))
