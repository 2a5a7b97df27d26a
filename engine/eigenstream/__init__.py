"""Exact principal component analysis: rows → Moments → Model → scores."""

from eigenstream.comparison import compare
from eigenstream.decomposition import decompose
from eigenstream.errors import EigenstreamError
from eigenstream.fitting import accumulate, fit, load
from eigenstream.model import Model
from eigenstream.moments import Moments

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
