"""Exact principal component analysis: rows → Moments → Model → scores."""

from eigenstream.analyses.pca import decompose
from eigenstream.api.functions import accumulate, fit, load
from eigenstream.errors import EigenstreamError
from eigenstream.model.comparison import compare
from eigenstream.model.fitted import Model
from eigenstream.moments.moments import Moments

__all__ = [
    "EigenstreamError",
    "Model",
    "Moments",
    "accumulate",
    "compare",
    "decompose",
    "fit",
    "load",
]
