"""How two models of the same columns differ."""

from dataclasses import dataclass

import numpy as np

from eigenstream.data.schema import positions
from eigenstream.errors import Invalid, listing
from eigenstream.model.fitted import FittedModel
from eigenstream.options import Names


@dataclass(frozen=True)
class Comparison:
    """What changes from one model to another, from `compare`. k is the fewer of their components.

    Attributes
    ----------
    principal_angles : ndarray of shape (k,)
        Between the spaces that their components span, in degrees, smallest first.
    axis_cosines : ndarray of shape (k,)
        Between axes of the same number. Near 1, that score keeps its meaning and its sign.
    columns, mean_shift : of length d
        The names, and how far each mean moves, in its own units.
    variance_change, total_variance_change : ndarray of shape (k,), and float
        As a share of the first model's.
    notes : tuple of str
        What makes the two hard to compare.
    """

    columns: Names
    principal_angles: np.ndarray
    axis_cosines: np.ndarray
    mean_shift: np.ndarray
    variance_change: np.ndarray
    total_variance_change: float
    notes: tuple[str, ...]


def compare(model: FittedModel, other: FittedModel) -> Comparison:
    """Say what changes from one Model to another of the same columns.

    Examples
    --------
    >>> level, sloped = es.fit([[0, 0], [1, 0]]), es.fit([[0, 0], [1, 1]])
    >>> es.compare(level, sloped).principal_angles.round(6)
    array([45.])
    """
    if odd := sorted(set(model.columns).symmetric_difference(other.columns)):
        raise Invalid("columns_differ", f"only one of the models has {listing(odd)}")
    order = list(positions(model.columns, other.columns))
    ours, theirs = model.components, other.components[:, order]
    shared = min(len(ours), len(theirs))
    with np.errstate(over="ignore"):
        changes = other.eigenvalues[:shared] / model.eigenvalues[:shared] - 1
    largest = np.finfo(float).max
    return Comparison(
        model.columns,
        _principal_angles(*sorted((ours, theirs), key=len)),
        np.einsum("ij,ij->i", ours[:shared], theirs[:shared]).clip(-1, 1),
        (other.mean[order] - model.mean) + (other.mean_remainder[order] - model.mean_remainder),
        np.minimum(changes, largest),
        min(other.total_variance / model.total_variance - 1, float(largest)),
        tuple(_notes(model, other, order)),
    )


def _principal_angles(fewer: np.ndarray, more: np.ndarray) -> np.ndarray:
    """From sines as well as cosines, since a cosine cannot tell angles under 1e-8 from zero."""
    overlap = fewer @ more.T
    sines = np.linalg.svdvals(fewer - overlap @ more)[::-1]
    angles: np.ndarray = np.degrees(np.arctan2(sines, np.linalg.svdvals(overlap)))
    return angles


def _notes(model: FittedModel, other: FittedModel, order: list[int]) -> list[str]:
    notes = []
    switches = ("standardize", "center", "whiten")
    differing = [n for n in switches if getattr(model.options, n) != getattr(other.options, n)]
    if not np.array_equal(model.column_weights, other.column_weights[order]):
        differing.append("column_weights")
    if differing:
        notes.append(f"The models differ in {listing(differing)}, so their scores are not alike.")
    if max(model.n_components, other.n_components) == len(order):
        notes.append("A model that keeps every component spans all directions: every angle is 0.")
    return notes
