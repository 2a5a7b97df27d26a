"""Benchmark data, and its eigenvalues by a method that shares no code with Eigenstream."""

import numpy as np
import zarr


def rows(count, width, dtype="float64", seed=0):
    """Gaussian columns with falling spread, a shared factor and an offset."""
    random = np.random.default_rng(seed)
    values = random.standard_normal((count, width), dtype)
    values *= np.linspace(3, 0.5, width, dtype=dtype)
    values += random.standard_normal((count, 1), dtype) + 10
    return values


def write_zarr(path, count, width, dtype, chunk_rows):
    array = zarr.create_array(path, shape=(count, width), chunks=(chunk_rows, width), dtype=dtype)
    step = chunk_rows * max(1, 2**23 // (chunk_rows * width))
    for start in range(0, count, step):
        array[start : start + step] = rows(min(step, count - start), width, dtype, seed=start)
    return array


def true_eigenvalues(values):
    """Two passes. The mean and the sum of the blocks' products are kept in long double."""
    blocks = np.array_split(values, max(1, len(values) // 4096))
    mean = sum(block.sum(axis=0, dtype=np.longdouble) for block in blocks) / len(values)
    products = np.zeros((values.shape[1],) * 2, np.longdouble)
    for block in blocks:
        centred = (block - mean).astype(np.float64)
        products += centred.T @ centred
    return np.linalg.eigvalsh((products / (len(values) - 1)).astype(np.float64))[::-1]


def error(found, truth):
    """The largest error, as a share of the largest true value."""
    return f"{np.abs(np.asarray(found) - truth[: len(found)]).max() / np.abs(truth).max():.0e}"
