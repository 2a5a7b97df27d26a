"""Whether Moments or a model made elsewhere could have come from real rows.

A checksum shows only that a file is as it was written. What passes here can be merged, decomposed
and applied.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
import numpy as np

from eigenstream.data.schema import Schema
from eigenstream.data.tables import MAX_VALUE
from eigenstream.errors import EigenstreamError, Invalid
from eigenstream.model.fitted import FittedModel
from eigenstream.model.records import model_from
from eigenstream.moments.moments import MOST_WEIGHT, Moments, empty_moments, moments_from
from eigenstream.storage.archive import Record

_ROUNDING = 1e-9
_MOST_ROWS = 10**30
_LEAST_WEIGHT = 1e-140
_SMALLEST, _LARGEST = 1e-300, 1e300

Value = TypeVar("Value")


def sound_moments(record: Record) -> Moments:
    moments = _built(moments_from, record, "moments")
    width, scatter = len(moments.columns), moments.cross_products
    _check_arrays(moments, mean=(width,), mean_remainder=(width,), cross_products=(width, width))
    _require(_is_count(moments.rows) and _is_count(moments.dropped), "a count of rows is wrong")
    if not moments.rows:
        return empty_moments(moments.schema)
    _require(width > 0, "there are rows but no columns")
    _check_mean(moments)
    weight, squares, pairs = moments.weight, moments.squared_weight, moments.pair_weight
    _require(
        _is_between(weight, _LEAST_WEIGHT, MOST_WEIGHT)
        and _is_between(squares, _SMALLEST, _LARGEST)
        and _is_between(pairs, 0, _LARGEST)
        and abs(squares + pairs - weight**2) <= _ROUNDING * weight**2
        and weight**2 <= squares * moments.rows * (1 + _ROUNDING),
        "the weights do not agree with each other",
    )
    variances = scatter.diagonal()
    most = weight * (2 * MAX_VALUE) ** 2 if moments.rows > 1 else 0
    _require(((variances >= 0) & (variances <= most)).all(), "a variance is out of range")
    _require(_is_semidefinite(scatter), "the cross-products are not positive semi-definite")
    return moments


def sound_model(record: Record) -> FittedModel:
    model = _built(model_from, record, "model")
    width, eigenvalues = len(model.columns), model.eigenvalues
    _require(model.components.ndim == 2, "the components are not a matrix")
    kept = model.n_components
    vectors = dict.fromkeys(("mean", "mean_remainder", "scale", "column_weights"), (width,))
    rank, known_values = (kept, kept) if model.rank is None else (model.rank, width)
    _check_arrays(model, components=(kept, width), eigenvalues=(known_values,), **vectors)
    if model.variances is not None:
        _check_arrays(model, variances=(width,))
        _require((model.variances >= 0).all(), "a variance is negative")
    _check_mean(model)
    known = set(model.schema.columns)
    _require(len(set(model.columns) & known) == width, "its columns are not those of its schema")
    _require(all(type(text) is str for text in (model.created, *model.notes)), "a note is not text")
    _require(
        _is_count(model.rows)
        and _is_count(rank)
        and 0 < kept <= rank <= min(len(eigenvalues), model.rows)
        and _is_between(model.effective_rows, 1 - _ROUNDING, _MOST_ROWS),
        "its rows, rank and components do not agree",
    )
    _require(
        model.method in ("moments", "gram", "krylov")
        and _is_count(model.passes)
        and (model.residual is None or _is_between(model.residual, 0, 1)),
        "its method is unknown",
    )
    _require(
        (np.diff(eigenvalues) <= 0).all()
        and eigenvalues[-1] >= 0
        and eigenvalues[rank - 1] >= _SMALLEST
        and _is_between(model.total_variance, eigenvalues.sum() * (1 - _ROUNDING), _LARGEST),
        "its eigenvalues are out of order or out of range",
    )
    _require(
        ((model.scale >= 1e-150) & (model.scale <= 1e150)).all()
        and ((model.column_weights >= 0) & (model.column_weights <= 1e50)).all(),
        "a column's scale or weight is out of range",
    )
    with np.errstate(over="ignore", invalid="ignore"):
        overlaps = model.components @ model.components.T
    overlaps[np.diag_indices(kept)] -= 1
    _require(np.abs(overlaps).max() <= _ROUNDING, "its components are not orthonormal")
    return model


def _built(build: Callable[[Record], Value], record: Record, kind: str) -> Value:
    if record.kind != kind:
        raise Invalid("wrong_kind", f"the file holds no {kind.title()}; post it to its own route")
    try:
        # The conversion checks the type of every name and coordinate.
        schema = msgspec.convert(record.attributes["schema"], Schema)
        built = build(record)
    except EigenstreamError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, msgspec.ValidationError) as error:
        raise _unsound(f"a field is missing or wrong: {error}") from None
    fields = set(schema.fields)
    _require(
        len(fields) == len(schema.fields)
        and len(fields.intersection(schema.columns)) == len(schema.columns)
        and (schema.grid is None or (schema.grid.is_sound() and schema.grid.size == len(fields))),
        "its columns, fields and grid do not agree",
    )
    return built


def _check_arrays(value: Moments | FittedModel, **shapes: tuple[int, ...]) -> None:
    for name, shape in shapes.items():
        array = getattr(value, name)
        _require(
            array.shape == shape and array.dtype == "<f8", f"{name} has the wrong shape or type"
        )
        _require(np.isfinite(array).all(), f"{name} is not finite")


def _check_mean(value: Moments | FittedModel) -> None:
    size = np.abs(value.mean)
    in_range = (size <= MAX_VALUE * (1 + _ROUNDING)) & (
        np.abs(value.mean_remainder) <= np.spacing(size)
    )
    _require(in_range.all(), "the mean is out of range")


def _is_semidefinite(scatter: np.ndarray) -> bool:
    """Judged as correlations, so that a small column cannot hide behind a large one."""
    scale = np.sqrt(np.maximum(scatter.diagonal(), _SMALLEST))
    with np.errstate(over="ignore", invalid="ignore"):
        matrix = scatter / scale / scale[:, np.newaxis]
        if not np.abs(matrix - matrix.T).max() <= _ROUNDING:
            return False
    matrix[np.diag_indices(len(matrix))] += _ROUNDING
    try:
        return bool(np.isfinite(np.linalg.cholesky(matrix).diagonal()).all())
    except np.linalg.LinAlgError:
        return False


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value <= _MOST_ROWS


def _is_between(value: Any, least: float, most: float) -> bool:
    return type(value) in (int, float) and least <= value <= most


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise _unsound(fault)


def _unsound(fault: str) -> Invalid:
    return Invalid("unsound_file", f"the file cannot have come from real rows: {fault}")
