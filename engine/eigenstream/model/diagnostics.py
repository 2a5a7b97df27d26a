"""How far rows lie from a model: within its components (T²), and outside them (SPE)."""

from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from eigenstream.data.frames import Array
from eigenstream.data.xarrays import is_xarray
from eigenstream.errors import Invalid, NotPossible
from eigenstream.linalg.blas import on_all_cores
from eigenstream.model import control_limits
from eigenstream.model.fitted import FittedModel, kept_components
from eigenstream.model.projector import projector_of
from eigenstream.moments.moments import Moments, on_grid_of
from eigenstream.options import LimitOptions

#: The columns of a table of diagnoses. Contributions follow them.
STATISTICS = ("t2", "spe", "t2_limit", "spe_limit", "outlier")

_KEPT_LIMITS = 64
_NO_T2_LIMIT = "There is no T² limit: the model has too few rows for its components."
_NO_SPE = (
    "There is no SPE: every component is kept, so no row has a residual. "
    "Use fewer with n_components."
)
_UNKNOWN_SPE_LIMIT = (
    "There is no SPE limit: it needs every eigenvalue, and this model was iterated."
)
_NO_SPE_LIMIT = (
    "There is no SPE limit: every component that has any variance is kept, so the model's own rows "
    "had no residual. Use fewer with n_components."
)


@dataclass(frozen=True)
class Limits:
    t2: float | None
    spe: float | None
    #: Why a statistic or a limit is absent.
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Diagnosis:
    """Outlier statistics of n rows, from `Model.diagnose`.

    Attributes
    ----------
    t2, spe : array of shape (n,)
        Hotelling's T², and the squared prediction error, which is None if every component is kept.
    t2_limit, spe_limit : float or None
        What a share `alpha` of normal rows exceed.
    outlier : array of shape (n,)
        Whether either statistic is over its limit. False for a row that `missing` dropped.
    t2_contributions, spe_contributions : array of shape (n, d)
        Each column's share of a statistic. None unless asked for.
    notes : tuple of str
        Why a statistic or a limit is None.
    """

    t2: Array
    spe: Array
    t2_limit: float | None
    spe_limit: float | None
    outlier: Array
    t2_contributions: Array
    spe_contributions: Array
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Drift:
    """The mean `t2` and `spe` of some rows, from `Model.drift`. `expected_t2` and `expected_spe`
    are those of rows like the model's own. SPE is None if every component is kept."""

    t2: float
    spe: float | None
    expected_t2: float
    expected_spe: float | None


_monitors: WeakKeyDictionary[FittedModel, "Monitor"] = WeakKeyDictionary()


def monitor_of(model: FittedModel, n_components: int | None = None) -> "Monitor":
    """Only a model's latest is kept, since each holds two copies of the axes."""
    kept, monitor = kept_components(model, n_components), _monitors.get(model)
    if monitor is None or monitor.kept != kept:
        monitor = _monitors[model] = Monitor(model, kept)
    return monitor


def has_limits(model: FittedModel, options: LimitOptions) -> bool:
    """Whether they are worked out already. The first ones load SciPy."""
    monitor, kept = _monitors.get(model), options.n_components or model.n_components
    return monitor is not None and monitor.kept == kept and options.alpha in monitor.known_limits


class Monitor:
    """The first `kept` components of a model, as a test of rows. It must not refer to the model."""

    def __init__(self, model: FittedModel, kept: int) -> None:
        self._projector = projector = projector_of(model)
        self.kept, self._effective_rows, rank = kept, model.effective_rows, model.rank
        self._schema, self._knows_spectrum = model.schema, rank is not None
        self._axes = projector.components[:kept]
        self._deviations = np.sqrt(projector.eigenvalues[:kept])
        self._left_out = projector.eigenvalues[kept:rank]
        self.has_spe = kept < len(projector.columns)
        note = (
            _NO_SPE if not self.has_spe else _UNKNOWN_SPE_LIMIT if rank is None else _NO_SPE_LIMIT
        )
        self.notes_on_spe = () if rank is not None and kept < rank else (note,)
        self._squared_stretch, self._ones = projector.stretch**2, np.ones(kept)
        #: Centred rows → scores of unit variance.
        self._forward = np.ascontiguousarray((self._axes * projector.stretch).T / self._deviations)
        self._remainder_scores = projector.remainder @ self._forward
        #: Those scores, and then a 1 for the mean's remainder → centred rows.
        self._back = np.vstack(
            [self._axes * projector.shrink * self._deviations[:, np.newaxis], projector.remainder]
        )
        self.known_limits: dict[float, Limits] = {}

    def limits(self, alpha: float) -> Limits:
        if (found := self.known_limits.get(alpha)) is None:
            t2 = control_limits.t2_limit(len(self._axes), self._effective_rows, alpha)
            spe = control_limits.spe_limit(self._left_out, alpha) if self._knows_spectrum else None
            notes = self.notes_on_spe + ((_NO_T2_LIMIT,) if t2 is None else ())
            if len(self.known_limits) >= _KEPT_LIMITS:
                self.known_limits.clear()
            found = self.known_limits[alpha] = Limits(t2, spe, notes)
        return found

    def statistics(
        self, values: np.ndarray, missing: str, alpha: float, contributions: bool
    ) -> np.ndarray:
        """A row of STATISTICS, and any contributions, for each row. What is absent is NaN."""
        count, width = values.shape
        first = len(STATISTICS)
        result = np.empty((first + contributions * (1 + self.has_spe) * width, count))
        t2, spe = result[0], result[1]
        on_all_cores(partial(self._fill, result, values, missing), count, width)
        if not self.has_spe:
            spe[:] = np.nan
        if (overflowed := np.isinf(result[:2])).any():
            message = "the row is too far from the model for its statistics to fit float64"
            raise Invalid("value_out_of_range", message, int(overflowed.any(axis=0).argmax()) + 1)
        found = self.limits(alpha)
        result[2], result[3] = found.t2, found.spe
        result[4] = (t2 > result[2]) | (spe > result[3])
        if missing == "drop":
            result[:, np.isnan(t2)] = np.nan
        return result.T

    def _fill(self, result: np.ndarray, values: np.ndarray, missing: str, rows: slice) -> None:
        (kept, width), first = self._axes.shape, len(STATISTICS)
        t2, spe, contributions = result[0], result[1], len(result) > first
        scores = rebuilt = result[:0]
        with np.errstate(over="ignore", invalid="ignore"):
            for span, centred in self._projector.centred_tiles(values, missing, rows):
                unit = np.dot(centred, self._forward)
                unit -= self._remainder_scores
                if contributions:
                    result[first : first + width, span] = np.square(np.dot(unit, self._axes)).T
                if self.has_spe:
                    if len(scores) < (count := len(unit)):
                        scores, rebuilt = np.empty((count, kept + 1)), np.empty(centred.shape)
                        scores[:, kept] = 1
                    scores[:count, :kept] = unit
                    # The residual itself: ‖x‖² − ‖scores‖² would cancel.
                    centred -= np.dot(scores[:count], self._back, out=rebuilt[:count])
                    np.dot(np.square(centred, out=centred), self._squared_stretch, out=spe[span])
                    if contributions:
                        result[first + width :, span] = (centred * self._squared_stretch).T
                np.dot(np.square(unit, out=unit), self._ones, out=t2[span])

    def diagnosis(self, statistics: Any, alpha: float) -> Diagnosis:
        """Take apart what `statistics` gave, in any shape of rows."""
        first, width, found = len(STATISTICS), len(self._projector.columns), self.limits(alpha)

        is_labelled = is_xarray(statistics)

        def take(place: int) -> Any:
            one = statistics[..., place]
            return one.drop_vars("column") if is_labelled else one[()]

        def shares(start: int) -> Any:
            if statistics.shape[-1] <= start:
                return None
            some = statistics[..., start : start + width]
            return some.assign_coords(column=list(self._projector.columns)) if is_labelled else some

        spe = take(1) if self.has_spe else None
        contributions = shares(first), shares(first + width)
        return Diagnosis(
            take(0), spe, found.t2, found.spe, take(4) == 1, *contributions, found.notes
        )

    def drift(self, moments: Moments) -> Drift:
        """Each statistic is a quadratic form: its mean is the mean row's, plus a trace."""
        if not moments.rows:
            raise NotPossible("too_few_rows", "these Moments have no rows")
        projector = self._projector
        moments = on_grid_of(self._schema, moments).select(projector.columns)
        shift = (moments.mean - projector.mean) + (moments.mean_remainder - projector.remainder)
        with np.errstate(over="ignore", invalid="ignore"):
            scatter = moments.cross_products / moments.weight
            spread = np.einsum("ik,ik->k", self._forward, scatter @ self._forward)
            unit = shift @ self._forward
            residual = (shift - unit @ self._back[:-1]) * projector.stretch
            outside = scatter.diagonal() @ self._squared_stretch - spread @ self._deviations**2
            t2, spe = unit @ unit + spread.sum(), residual @ residual + max(outside, 0)
        if not np.isfinite([t2, spe]).all():
            message = "the rows are too far from the model for their statistics to fit float64"
            raise Invalid("value_out_of_range", message)
        if not self.has_spe:
            return Drift(float(t2), None, float(len(unit)), None)
        return Drift(float(t2), float(spe), float(len(unit)), float(self._left_out.sum()))
