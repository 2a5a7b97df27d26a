"""The arithmetic of a model: rows → scores, and scores → rows."""

import numpy as np

from eigenstream.errors import Invalid
from eigenstream.gaps import estimate_gaps
from eigenstream.kernel import subtract_row
from eigenstream.options import Names
from eigenstream.tables import MAX_VALUE, check_values

_TILE_NUMBERS = 2**15


class Projector:
    def __init__(
        self,
        columns: Names,
        whiten: bool,
        mean: np.ndarray,
        mean_remainder: np.ndarray,
        scale: np.ndarray,
        column_weights: np.ndarray,
        components: np.ndarray,
        eigenvalues: np.ndarray,
    ) -> None:
        self._columns = columns
        self._mean, self._remainder = mean, mean_remainder
        self._components, self._eigenvalues = components, eigenvalues
        self._stretch = np.sqrt(column_weights) / scale
        # A column of no weight is reconstructed as its mean.
        self._shrink = np.divide(
            scale, np.sqrt(column_weights), np.zeros(len(scale)), where=column_weights > 0
        )
        kept = len(components)
        self._score_scale = np.sqrt(eigenvalues[:kept]) if whiten else np.ones(kept)
        self._matrix = np.ascontiguousarray((components * self._stretch).T / self._score_scale)
        self._remainder_scores = mean_remainder @ self._matrix
        #: Centred rows whose squares sum to less than this are finite and in range.
        self._safe_squares = max(0.0, MAX_VALUE - float(np.abs(mean).max())) ** 2 / 2

    def scores(self, values: np.ndarray, kept: int, missing: str) -> np.ndarray:
        matrix, remainder = self._matrix, self._remainder_scores
        if kept < len(remainder):
            matrix, remainder = matrix[:, :kept], remainder[:kept]
        scores = np.empty((len(values), kept))
        step = max(256, _TILE_NUMBERS // len(self._mean))
        for start in range(0, len(values), step):
            tile, out = values[start : start + step], scores[start : start + step]
            # Subtract first: x @ matrix − mean @ matrix cancels under a large offset.
            centred = subtract_row(tile, self._mean, np.empty(tile.shape))
            if np.vdot(centred, centred) < self._safe_squares:
                np.dot(centred, matrix, out=out)
                continue
            gaps = np.isnan(tile)
            check_values(
                tile if missing == "error" else np.where(gaps, 0, tile), self._columns, start
            )
            if missing == "estimate":
                self._estimate(centred, gaps)
            np.dot(centred, matrix, out=out)
            if missing == "drop":
                out[gaps.any(axis=1)] = np.nan
        scores -= remainder
        return scores

    def rows(self, scores: np.ndarray) -> np.ndarray:
        kept = scores.shape[1]
        rows: np.ndarray = np.dot(scores * self._score_scale[:kept], self._components[:kept])
        rows *= self._shrink
        rows += self._remainder
        rows += self._mean
        return rows

    def _estimate(self, centred: np.ndarray, gaps: np.ndarray) -> None:
        scaled = (centred - self._remainder) * self._stretch
        estimate_gaps(scaled, self._components, self._eigenvalues)
        np.copyto(centred, scaled * self._shrink + self._remainder, where=gaps)


def normalize(scores: np.ndarray) -> None:
    """Rows of zeros stay zeros. Dividing by the largest entry first keeps the squares in range."""
    for length in (np.inf, 2):
        norms = np.linalg.norm(scores, length, axis=1, keepdims=True)
        np.divide(scores, norms, out=scores, where=norms > 0)


def cast(values: np.ndarray, dtype: str) -> np.ndarray:
    if dtype == "float64":
        return values
    try:
        with np.errstate(over="raise"):
            return values.astype(np.float32)
    except FloatingPointError:
        message = "a result is too large for float32; use dtype=float64"
        raise Invalid("value_out_of_range", message) from None
