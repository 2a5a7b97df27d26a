"""A model as it is stored, and as it is described in JSON."""

from typing import Any

import msgspec
import numpy as np

from eigenstream.data.schema import interned, schema_from
from eigenstream.model.fitted import ARRAYS, FittedModel, variance_table
from eigenstream.moments.moments import Moments, moments_record
from eigenstream.options import FitOptions
from eigenstream.options.parsing import all_values, non_default_values, parse_options
from eigenstream.storage.archive import Record

_SCALARS = ("created", "rows", "rank", "total_variance", "method", "passes", "residual")


def record_of(value: FittedModel | Moments) -> Record:
    if isinstance(value, Moments):
        return moments_record(value)
    attributes = _description(value) | {
        "options": non_default_values(value.options),
        "schema": msgspec.to_builtins(value.schema),
        "effective_rows": value.effective_rows,
    }
    arrays = {name: getattr(value, name) for name in (*ARRAYS, "variances")}
    return Record("model", attributes, {name: a for name, a in arrays.items() if a is not None})


def model_from(record: Record) -> FittedModel:
    stored = record.attributes
    numbers: dict[str, Any] = {name: stored[name] for name in _SCALARS if name in stored}
    numbers |= record.arrays
    if "variances" in stored:  # formats 1 and 2 have them here, if at all
        numbers["variances"] = np.array(stored["variances"], float)
    return FittedModel(
        schema_from(stored["schema"]),
        interned(stored["columns"]),
        parse_options(FitOptions, stored["options"]),
        effective_rows=stored.get("effective_rows", stored["rows"]),  # 0.1 did not store it
        notes=tuple(stored["notes"]),
        **numbers,
    )


def summary_of(model: FittedModel) -> dict[str, Any]:
    """Everything but the axes."""
    table = variance_table(model)
    return _description(model) | {
        "options": all_values(model.options),
        "n_components": model.n_components,
        "mean": model.mean.tolist(),
        "scale": model.scale.tolist(),
        **dict(zip(table.columns, table.values.T.tolist(), strict=True)),
    }


def _description(model: FittedModel) -> dict[str, Any]:
    return {name: getattr(model, name) for name in (*_SCALARS, "columns", "notes")}
