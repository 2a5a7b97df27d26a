"""The largest eigenpairs of a matrix known only by its products: block Lanczos, with restarts.

Vectors are rows here. Every new block is made orthogonal to the whole basis.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eigenstream.errors import NotPossible

#: Each kept pair's residual ends below this share of the largest eigenvalue.
TOLERANCE = 1e-8
MOST_PASSES = 1000

#: So that one huge eigenvalue cannot hide the rest, it also ends below this share of its own,
_OWN_TOLERANCE = 1e-6
#: as far as rounding in the products allows.
_ROUNDING = 1e-13
_FEWEST_BLOCKS = 4

#: (b, d) vectors → each times the matrix.
Product = Callable[[np.ndarray], np.ndarray]


class Eigenpairs(NamedTuple):
    values: np.ndarray
    vectors: np.ndarray
    passes: int
    #: The largest, as a share of the largest eigenvalue.
    residual: float


def least_basis(wanted: int, block: int) -> int:
    return wanted + max(wanted, _FEWEST_BLOCKS * block)


def largest_eigenpairs(
    product: Product, size: int, wanted: int, block: int, basis: int
) -> Eigenpairs:
    """`basis` is how many vectors may be held. Fewer than `wanted` come back if `size` is less."""
    if size <= least_basis(wanted, block) + block:
        values, vectors = np.linalg.eigh(product(np.eye(size)))
        return Eigenpairs(values[::-1][:wanted], vectors.T[::-1][:wanted], 1, 0.0)
    found = _iterate(
        product, size, wanted, block, min(max(basis, least_basis(wanted, block)), size - block)
    )
    # A block finds no more copies of a repeated eigenvalue than it has vectors.
    values, close = found.values, 100 * _tolerances(found.values)
    if block < wanted and any(
        values[i] - values[i + block - 1] <= close[i] < values[i] - values[-1]
        for i in range(wanted - block)
    ):
        again = largest_eigenpairs(product, size, wanted, wanted, basis)
        return again._replace(passes=found.passes + again.passes)
    return found


def _iterate(product: Product, size: int, wanted: int, block: int, most: int) -> Eigenpairs:
    random = np.random.default_rng(0)
    basis, projected = np.empty((most, size)), np.zeros((most, most))
    new = _next_block(np.zeros((block, size)), basis[:0], 0.0, random)
    held, residual = 0, np.inf
    for passes in range(1, MOST_PASSES + 1):
        basis[held : held + block] = new
        images, held = product(new), held + block
        overlaps = images @ basis[:held].T
        projected[held - block : held, :held] = overlaps  # eigh reads the lower triangle
        images -= overlaps @ basis[:held]
        ascending, turns = np.linalg.eigh(projected[:held, :held])
        values, turns = ascending[::-1], turns.T[::-1]
        new = _next_block(images, basis[:held], values[0], random)
        if held >= wanted:
            # Each pair's residual comes only from the last block's products outside the basis.
            residuals = np.linalg.norm(turns[:wanted, -block:] @ (images @ new.T), axis=1)
            residual = max(float(residuals.max() / values[0]), 2.0**-52)
            if (residuals <= _tolerances(values[:wanted])).all():
                return Eigenpairs(values[:wanted], turns[:wanted] @ basis[:held], passes, residual)
        if held + block > most:  # go on from the best vectors so far
            kept = wanted + (most - wanted) // 3
            for start in range(0, size, 4096):
                strip = basis[:held, start : start + 4096]
                strip[:kept] = np.ascontiguousarray(turns[:kept]) @ strip
            projected[:kept, :kept], held = np.diag(values[:kept]), kept
    raise NotPossible(
        "no_convergence",
        f"after {MOST_PASSES:,} passes a residual is {residual:.1e} of the largest eigenvalue; "
        "allow more memory, or ask for another number of components",
    )


def _tolerances(values: np.ndarray) -> np.ndarray:
    tolerances: np.ndarray = np.clip(
        _OWN_TOLERANCE * values, _ROUNDING * values[0], TOLERANCE * values[0]
    )
    return tolerances


def _next_block(
    images: np.ndarray, basis: np.ndarray, largest: float, random: np.random.Generator
) -> np.ndarray:
    """Orthonormal vectors that span `images`, filled up with random ones, outside `basis`."""
    orthonormal, triangle = np.linalg.qr(images.T)
    turn, lengths, _ = np.linalg.svd(triangle)
    block: np.ndarray = turn.T @ orthonormal.T
    is_noise = lengths <= 2.0**-52 * largest
    block[is_noise] = random.standard_normal((np.count_nonzero(is_noise), block.shape[1]))
    # Scaling up a short vector also scales up what rounding left of the basis in it.
    for _ in range(2 if lengths[-1] <= 1e-6 * largest else 1):
        block -= (block @ basis.T) @ basis
        block = np.linalg.inv(np.linalg.cholesky(block @ block.T)) @ block
    return block
