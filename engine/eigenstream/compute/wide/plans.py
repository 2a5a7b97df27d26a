"""Cutting a wide fit into tasks that keep within its memory."""

import math

from eigenstream.analyses.pca import check_enough_rows
from eigenstream.compute.clusters import current_cluster
from eigenstream.compute.executor import Executor, Progress
from eigenstream.compute.memory_plan import DEFAULT_MEMORY
from eigenstream.compute.wide.choice import choose
from eigenstream.compute.wide.lanczos import least_basis
from eigenstream.compute.wide.missing_scan import with_gaps_settled
from eigenstream.compute.wide.products import DenseRows, Iteration, SparseRows, fit_by_iteration
from eigenstream.compute.wide.row_gram import fit_by_row_gram
from eigenstream.compute.wide.tiles import Tiles
from eigenstream.data.grids import Box
from eigenstream.data.tables import MAX_COLUMNS
from eigenstream.errors import TooLarge
from eigenstream.io.sources.sparse_matrices import SparseMatrix
from eigenstream.linalg.blas import cores
from eigenstream.linalg.sparse_rows import DENSE_ENOUGH
from eigenstream.model.fitted import FittedModel
from eigenstream.options import FitOptions

_SPARSE_BLOCK = 16
_BOX_BYTES = 2**24
#: A box is read from each array in turn, and a smaller read is not worth opening a file for.
_READ_BYTES = 2**22
_FEWEST_TASKS, _MOST_TASKS = 8, 512
_TASK_BYTES = 2**28


def fit_wide(
    tiles: Tiles, options: FitOptions, memory: int | None, progress: Progress
) -> FittedModel:
    cluster = None if tiles.is_private else current_cluster()
    method = choose(*tiles.shape, options, memory)
    if tiles.shape[0]:
        tiles = with_gaps_settled(tiles, Executor(cores(), cluster, progress))
    check_enough_rows(tiles.tally())
    if method == "krylov":
        plan, threads = _plan_iteration(tiles, options.n_components or 1, memory)
        return fit_by_iteration(plan, options, Executor(threads, cluster, progress))
    boxes, threads = _plan_gram(tiles, memory or DEFAULT_MEMORY)
    most = _most_components(tiles.shape[1], options, memory)
    return fit_by_row_gram(tiles, options, boxes, Executor(threads, cluster, progress), most)


def _plan_gram(tiles: Tiles, budget: int) -> tuple[list[Box], int]:
    """A task holds its own sum and a box of columns. The merging holds two more sums."""
    count = tiles.shape[0]
    square = 8 * count**2
    threads = max(1, min(cores(), (budget // 2 - 2 * square) // (square + _BOX_BYTES)))
    room = max(budget - (threads + 2) * square, budget // 4) // threads
    # Joining arrays copies a box, and so does filling its gaps. Decoding needs room as well.
    copies = 1.4 * (1 + (len(tiles.matrices) > 1) + 2 * tiles.has_gaps)
    column_bytes = count * tiles.cell_bytes
    most = max(1, int(room / copies) // column_bytes)
    least = max(_BOX_BYTES, _READ_BYTES * len(tiles.matrices)) // column_bytes
    return tiles.column_boxes(max(1, least), most), threads


def _most_components(width: int, options: FitOptions, memory: int | None) -> int:
    """Components that were asked for, or that Moments would give, may exceed the default budget."""
    if memory is None and (options.n_components or width <= MAX_COLUMNS):
        return width
    return max(1, (memory or DEFAULT_MEMORY) // (8 * width))


def _plan_iteration(tiles: Tiles, wanted: int, memory: int | None) -> tuple[Iteration, int]:
    (count, width), budget = tiles.shape, memory or DEFAULT_MEMORY
    stored = sum(
        matrix.stored if isinstance(matrix, SparseMatrix) else math.inf for matrix in tiles.matrices
    )
    is_sparse = stored < DENSE_ENOUGH * count * len(tiles.places)
    is_sparse &= not (tiles.has_gaps or tiles.preparation.options.missing_values)
    # Small blocks need fewer products in all, and large ones fewer passes. In a sparse product the
    # vectors cost more than the reading; in a dense one they come almost free.
    block = _SPARSE_BLOCK if is_sparse else min(max(32, wanted + 12), 128)
    while block > 8 and 8 * width * (least_basis(wanted, block) + 12 * block) > budget:
        block //= 2
    vector, needed = 8 * width, least_basis(wanted, block) + 12 * block
    if memory is not None and vector * needed > memory:
        message = f"{wanted:,} components of {width:,} columns need {vector * needed / 1e6:,.0f} MB"
        raise TooLarge(
            "memory_budget", f"{message}, and memory is {memory / 1e6:,.0f} MB; raise it"
        )
    basis = min(budget // 3 // vector, 4 * wanted + 24 * block)
    threads = max(1, min(cores(), budget // 3 // (3 * vector * block)))
    block_bytes = max(budget // 5 // threads, 2**16)
    size = sum(matrix.size * matrix.unit_bytes for matrix in tiles.matrices)
    tasks = min(max(_FEWEST_TASKS, size // _TASK_BYTES), _MOST_TASKS)
    if is_sparse:
        spans = tiles.spans(math.ceil(count / tasks))
        return Iteration(SparseRows(tiles, block_bytes), spans, tasks, block, basis), threads
    row_bytes = len(tiles.places) * tiles.cell_bytes
    spans = tiles.spans(max(1, min(4 * _BOX_BYTES, block_bytes, size // tasks) // row_bytes))
    tallest = max(span.stop - span.start for span in spans)
    boxes = tiles.column_boxes(
        max(1, min(4 * _BOX_BYTES, block_bytes) // (tallest * tiles.cell_bytes)), len(tiles.places)
    )
    return Iteration(DenseRows(tiles, boxes, block_bytes), spans, tasks, block, basis), threads
