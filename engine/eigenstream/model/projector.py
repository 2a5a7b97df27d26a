"""The arithmetic of a model: rows → scores, and scores → rows."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from eigenstream.data.tables import MAX_VALUE, check_values
from eigenstream.errors import Invalid
from eigenstream.linalg.blas import on_all_cores
from eigenstream.linalg.centring import subtract_row
from eigenstream.linalg.sparse_rows import (
    DENSE_ENOUGH,
    as_float64,
    is_sound,
    is_sparse,
    row_span,
    shifted,
)
from eigenstream.model.fitted import FittedModel
from eigenstream.model.gap_estimates import estimate_gaps

_TILE_NUMBERS = 2**15
_FEW_ROWS = 8
_LARGEST_TILE = 2**22


_projectors: WeakKeyDictionary[FittedModel, "Projector"] = WeakKeyDictionary()


def projector_of(model: FittedModel) -> "Projector":
    if (projector := _projectors.get(model)) is None:
        projector = _projectors[model] = Projector(model)
    return projector


class Projector:
    """It is cached under a weak reference to its model, and so must not refer to it."""

    def __init__(self, model: FittedModel) -> None:
        mean, components, eigenvalues = model.mean, model.components, model.eigenvalues
        if unknown := len(mean) - len(eigenvalues):  # their average stands in for each
            left_out = max(0.0, model.total_variance - eigenvalues.sum())
            eigenvalues = np.append(eigenvalues, np.full(unknown, left_out / unknown))
        self.columns, self.mean, self.remainder = model.columns, mean, model.mean_remainder
        self.components, self.eigenvalues = components, eigenvalues
        roots = np.sqrt(model.column_weights)
        #: From a column's own units to the model's, and back. One of no weight comes back as 0.
        self.stretch = roots / model.scale
        self.shrink = np.divide(model.scale, roots, np.zeros(len(mean)), where=roots > 0)
        kept = len(components)
        self._score_scale = np.sqrt(eigenvalues[:kept]) if model.options.whiten else np.ones(kept)
        self._matrix = np.ascontiguousarray((components * self.stretch).T / self._score_scale)
        self._remainder_scores = self.remainder @ self._matrix
        width = len(mean)
        self._tile_rows = max(_TILE_NUMBERS // width, min(256, _LARGEST_TILE // width), 1)
        #: Centred rows whose squares sum to less than this are finite and in range.
        self._safe_squares = max(0.0, MAX_VALUE - float(np.abs(mean).max())) ** 2 / 2

    def scores(self, values: np.ndarray, kept: int, missing: str) -> np.ndarray:
        matrix, remainder = self._matrix, self._remainder_scores
        if kept < len(remainder):
            matrix, remainder = matrix[:, :kept], remainder[:kept]
        # Gaps and bad values are left to the dense tiles, which know what to do about them.
        if (
            is_sparse(values)
            and values.size < DENSE_ENOUGH * math.prod(values.shape)
            and is_sound(values, MAX_VALUE)
        ):
            return self._sparse_scores(values, np.ascontiguousarray(matrix), remainder)
        count, width = values.shape
        if count <= _FEW_ROWS and type(values) is np.ndarray:  # skips the set-up of tiles
            centred = subtract_row(values, self.mean, np.empty((count, width)))
            if np.vdot(centred, centred) < self._safe_squares:
                return np.asarray(np.dot(centred, matrix) - remainder)
        scores = np.empty((count, kept))

        def fill(rows: slice) -> None:
            for span, centred in self.centred_tiles(values, missing, rows):
                out = np.dot(centred, matrix, out=scores[span])
                subtract_row(out, remainder, out)

        on_all_cores(fill, count, width)
        return scores

    def centred_tiles(
        self, values: np.ndarray, missing: str, rows: slice
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Checked rows less the rounded mean, in one reused buffer. A dropped row is all NaN."""
        step = self._tile_rows
        buffer = np.empty((min(step, rows.stop - rows.start), len(self.mean)))
        for start in range(rows.start, rows.stop, step):
            span = slice(start, min(start + step, rows.stop))
            tile: Any = values[span]
            tile = tile.toarray() if is_sparse(tile) else tile
            # Subtract first: x @ matrix − mean @ matrix cancels under a large offset.
            centred = subtract_row(tile, self.mean, buffer[: len(tile)])
            if not np.vdot(centred, centred) < self._safe_squares:
                gaps = np.isnan(tile)
                checked = tile if missing == "error" else np.where(gaps, 0, tile)
                check_values(checked, self.columns, start)
                if missing == "estimate":
                    self._estimate(centred, gaps)
                else:
                    centred[gaps.any(axis=1)] = np.nan
            yield span, centred

    def _sparse_scores(self, values: Any, matrix: np.ndarray, remainder: np.ndarray) -> np.ndarray:
        far = np.flatnonzero(np.abs(self.mean) * self.stretch > np.sqrt(self.eigenvalues.sum()))
        near = self.mean.copy()
        near[far] = 0
        scores = np.empty((values.shape[0], matrix.shape[1]))
        step = max(1, _LARGEST_TILE // max(matrix.shape[1], len(far)))
        for start in range(0, len(scores), step):
            rows = as_float64(row_span(values, start, start + step))
            scores[start : start + step] = shifted(rows, far, self.mean[far]) @ matrix
        scores -= near @ matrix + remainder
        return scores

    def rows(self, scores: np.ndarray) -> np.ndarray:
        (count, kept), step = scores.shape, self._tile_rows
        matrix = self._back if kept + 1 == len(self._back) else self._back[: kept + 1]
        rows, less_mean = np.empty((count, len(self.mean))), -self.mean

        def fill(share: slice) -> None:
            with_ones = np.ones((min(step, share.stop - share.start), kept + 1))
            for start in range(share.start, share.stop, step):
                some = scores[start : min(start + step, share.stop)]
                with_ones[: len(some), 1:] = some
                out = np.dot(with_ones[: len(some)], matrix, out=rows[start : start + len(some)])
                subtract_row(out, less_mean, out)

        on_all_cores(fill, *rows.shape)
        return rows

    @cached_property
    def _back(self) -> np.ndarray:
        """A 1 and then scores → rows less the rounded mean."""
        axes = self.components * self.shrink * self._score_scale[:, np.newaxis]
        return np.vstack([self.remainder, axes])

    def _estimate(self, centred: np.ndarray, gaps: np.ndarray) -> None:
        scaled = (centred - self.remainder) * self.stretch
        estimate_gaps(scaled, self.components, self.eigenvalues)
        np.copyto(centred, scaled * self.shrink + self.remainder, where=gaps)


def normalize(scores: np.ndarray) -> None:
    """Rows of zeros stay zeros. Dividing by the largest entry first keeps the squares in range."""
    for length in (np.inf, 2):
        norms = np.linalg.norm(scores, length, axis=1, keepdims=True)
        np.divide(scores, norms, out=scores, where=norms > 0)


def as_dtype(values: np.ndarray, dtype: str) -> np.ndarray:
    if dtype == "float64":
        return values
    try:
        with np.errstate(over="raise"):
            return values.astype(np.float32)
    except FloatingPointError:
        message = "a result is too large for float32; use dtype=float64"
        raise Invalid("value_out_of_range", message) from None
