"""Exact principal component analysis, for data of any size: rows → Moments → Model → scores."""

from eigenstream.api.functions import accumulate, decompose, fit, inspect, load
from eigenstream.api.model import Model
from eigenstream.compute.inspecting import Inspection
from eigenstream.data.schema import Schema
from eigenstream.errors import (
    EigenstreamError,
    Invalid,
    NotPossible,
    TooLarge,
    Unreadable,
    Unsupported,
)
from eigenstream.model.comparison import Comparison, compare
from eigenstream.model.diagnostics import Diagnosis, Drift
from eigenstream.moments.moments import Moments
from eigenstream.plots.notebooks import Figures

__version__ = "0.3.0"
__all__ = [
    "Comparison",
    "Diagnosis",
    "Drift",
    "EigenstreamError",
    "Figures",
    "Inspection",
    "Invalid",
    "Model",
    "Moments",
    "NotPossible",
    "Schema",
    "TooLarge",
    "Unreadable",
    "Unsupported",
    "__version__",
    "accumulate",
    "compare",
    "decompose",
    "fit",
    "inspect",
    "load",
]


def __dir__() -> list[str]:
    return __all__
