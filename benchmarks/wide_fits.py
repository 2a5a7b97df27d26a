"""Wide and sparse fits, each in a process of its own so that its memory can be measured."""

import json
import sys
import time
import warnings

import numpy as np
import scipy.sparse

from benchmarks import data, report
from benchmarks.processes import measure
from benchmarks.report import Run

# rows, columns, density or the shape of a chunk, components
SHAPES = [
    (2000, 250_000, (500, 10_000), 20),
    (200_000, 20_000, 0.02, 50),
    (1_000_000, 2000, 0.07, 50),
]
NEIGHBOURS = [
    (1500, 300_000, (1500, 4000), 25),
    (150_000, 24_000, 0.015, 40),
    (800_000, 2400, 0.06, 40),
]


def run(folder, neighbours):
    for race, shape in zip(
        (_climate, _text, _cells), NEIGHBOURS if neighbours else SHAPES, strict=True
    ):
        race(folder, *shape)


def _climate(folder, count, width, chunks, kept):
    """Sixty patterns of falling strength, noise and an offset."""
    import zarr

    random, path = np.random.default_rng(0), folder / "climate.zarr"
    array = zarr.create_array(path, shape=(count, width), chunks=chunks, dtype="f4")
    amplitudes = (random.standard_normal((count, 60)) * 0.9 ** np.arange(60)).astype("f4")
    gram = np.zeros((count, count))
    for start in range(0, width, chunks[1]):
        columns = min(chunks[1], width - start)
        block = amplitudes @ random.standard_normal((60, columns), "f4")
        block += random.standard_normal((count, columns), "f4") + 280
        array[:, start : start + columns] = block
        centred = block - block.mean(axis=0, dtype=float)
        gram += centred @ centred.T
    truth = np.linalg.eigvalsh(gram / (count - 1))[::-1]
    _race(
        f"Zarr, {count:,} × {width:,} float32",
        path,
        kept,
        truth,
        ("svd_compressed", "svd_compressed, persisted", "xeofs"),
    )


def _text(folder, count, width, density, kept):
    rows = data.counts(count, width, density, 1).astype(np.float64)
    scipy.sparse.save_npz(path := folder / "text.npz", rows, compressed=False)
    truth = None  # that of the first peer, which runs to machine precision
    _race(
        f"CSR, {count:,} × {width:,} at {density:.1%}",
        path,
        kept,
        truth,
        ("arpack", "arpack, to 1e-8"),
    )


def _cells(folder, count, width, density, kept):
    import anndata

    rows, path = data.counts(count, width, density, 2), folder / "cells.zarr"
    with warnings.catch_warnings(action="ignore"):
        anndata.AnnData(scipy.sparse.csr_matrix(rows)).write_zarr(path)
    mean, products = rows.astype(float).mean(axis=0), np.zeros((width, width))
    for start in range(0, count, 10_000):
        centred = rows[start : start + 10_000].toarray() - mean
        products += centred.T @ centred
    truth = np.linalg.eigvalsh(products / (count - 1))[::-1]
    _race(f"CSR in Zarr, {count:,} × {width:,} at {density:.0%}", path, kept, truth, ("scanpy",))


def _race(title, path, kept, truth, peers):
    def timed(name):
        run = measure(sys.executable, "-m", "benchmarks.wide_fits", name, str(path), str(kept))
        seconds, values = json.loads(run.output)
        return Run(seconds, None, run.megabytes), np.array(values)

    ours, our_values = timed("eigenstream")
    work = f"Fit {title}, {kept} components"
    for name in peers:
        peer, values = timed(name)
        peer = peer if truth is None else peer._replace(error=data.error(values, truth))
        truth = values if truth is None else truth
        report.result(
            work, "library", ours._replace(error=data.error(our_values, truth)), (name, peer), 2
        )
        work = "The same"


# Each contender imports and loads what it needs, and gives the work that is timed.


def _eigenstream(path, kept):
    import eigenstream as es

    source = scipy.sparse.load_npz(path) if path.endswith(".npz") else path
    return lambda: es.fit(source, n_components=kept).explained_variance


def _svd_compressed(path, kept, persists=False):
    import dask.array as da
    from threadpoolctl import threadpool_limits

    def fit():
        array = da.from_zarr(path)
        # It does not normalize between iterations, so float32 overflows unless it is scaled down.
        scale = np.float32(array.size**0.5)
        centred = (array - array.mean(axis=0).compute()) / scale
        centred = centred.persist() if persists else centred
        with threadpool_limits(1):
            singular = da.linalg.svd_compressed(centred, kept, n_power_iter=4, seed=0)[1].compute()
        return (singular.astype(float) * scale) ** 2 / (len(array) - 1)

    return fit


def _xeofs(path, kept):
    import xarray
    import xeofs
    import zarr

    def fit():
        array = xarray.DataArray(zarr.open_array(path)[:], dims=("time", "cell"))
        array = array.assign_coords({dim: np.arange(size) for dim, size in array.sizes.items()})
        model = xeofs.single.EOF(kept, check_nans=False, random_state=0)
        return model.fit(array, "time").explained_variance().values

    return fit


def _arpack(path, kept, tolerance=0.0):
    from sklearn.decomposition import PCA

    rows = scipy.sparse.load_npz(path)
    return lambda: (
        PCA(kept, svd_solver="arpack", tol=tolerance, copy=False).fit(rows).explained_variance_
    )


def _scanpy(path, kept):
    import anndata
    import scanpy
    import zarr

    def fit():
        rows = anndata.experimental.read_elem_lazy(zarr.open_group(path)["X"], chunks=(20_000, -1))
        cells = anndata.AnnData(rows)
        scanpy.pp.pca(cells, kept, svd_solver="covariance_eigh")
        return cells.uns["pca"]["variance"]

    return fit


CONTENDERS = {
    "eigenstream": _eigenstream,
    "svd_compressed": _svd_compressed,
    "svd_compressed, persisted": lambda path, kept: _svd_compressed(path, kept, True),
    "xeofs": _xeofs,
    "arpack": _arpack,
    # svds squares this for its eigenproblem.
    "arpack, to 1e-8": lambda path, kept: _arpack(path, kept, 1e-4),
    "scanpy": _scanpy,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    work = CONTENDERS[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
    start = time.perf_counter()
    found = np.asarray(work(), float).tolist()
    print(json.dumps([time.perf_counter() - start, found]))
