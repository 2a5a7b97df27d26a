"""Benchmark data, and its eigenvalues by a method that shares no code with Eigenstream."""

import numpy as np
import scipy.sparse
import zarr

#: How the command reads what `write_netcdf` writes.
GRID = ("--feature-dims", "lat,lon")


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


def write_netcdf(folder, files, steps, grid):
    """A file for each `steps` days: sixty patterns of falling strength, noise and an offset."""
    import xarray

    random = np.random.default_rng(0)
    patterns = random.standard_normal((60, grid[0] * grid[1]), "f4")
    patterns *= 0.9 ** np.arange(60, dtype="f4")[:, None]
    coords = {"lat": np.linspace(-89, 89, grid[0]), "lon": np.linspace(0, 359, grid[1])}
    folder.mkdir()
    for number in range(files):
        values = random.standard_normal((steps, 60), "f4") @ patterns
        values += random.standard_normal(values.shape, "f4") + 280
        days = np.datetime64("1950-01-01") + number * steps + np.arange(steps)
        field = (("time", "lat", "lon"), values.reshape(steps, *grid))
        xarray.Dataset({"t": field}, {"time": days, **coords}).to_netcdf(folder / f"{number:03}.nc")


def counts(count, width, density, seed):
    """Log counts of words or genes, from a hundred topics of uneven size."""
    topics = np.random.default_rng(0)
    popularity = topics.permutation((np.arange(width) + width / 100) ** -0.8)
    usage = popularity * topics.lognormal(0, 0.9, (100, width))
    shares = (shares := 1 / np.arange(5, 105)) / shares.sum()
    random, blocks = np.random.default_rng(seed), []
    for rates, size in zip(usage, random.multinomial(count, shares), strict=True):
        draws = int(density * width)
        while (1 - (1 - rates / rates.sum()) ** draws).mean() < density:
            draws += 1 + draws // 200
        columns = random.choice(width, size * draws, p=rates / rates.sum()).astype(np.int32)
        cells = (np.ones(len(columns), "f4"), columns, np.arange(size + 1, dtype=np.int32) * draws)
        blocks.append(scipy.sparse.csr_array(cells, (size, width)))
        blocks[-1].sum_duplicates()
    rows = scipy.sparse.vstack(blocks, format="csr")[random.permutation(count)]
    rows.data = np.log1p(rows.data * random.uniform(0.7, 1.3, rows.nnz).astype("f4"))
    return rows


def size_on_disk(path):
    return sum(file.stat().st_size for file in (path.rglob("*") if path.is_dir() else [path]))


def true_eigenvalues(values):
    """Two passes. The mean and the sum of the blocks' products are kept in long double."""
    if values.shape[1] > len(values):
        centred = values - values.mean(axis=0, dtype=float)
        return np.linalg.eigvalsh(centred @ centred.T / (len(values) - 1))[::-1]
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
