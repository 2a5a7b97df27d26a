"""The same files through each field's own tool: `make test-peers`."""

import anndata
import numpy as np
import pytest
import scipy.sparse
import xarray
import zarr

import eigenstream as es
from tests.answers import close, data_file

pytestmark = pytest.mark.filterwarnings("ignore")

KEPT = 5
TOLERANCE = 1e-6


def assert_same(found, expected):
    """Up to each component's sign, as a share of the largest value. Components come first."""
    found, expected = (np.reshape(np.asarray(a), (KEPT, -1)) for a in (found, expected))
    signs = np.sign(np.nansum(found * expected, axis=1, keepdims=True))
    scale = np.nanmax(np.abs(expected), axis=1, keepdims=True)
    close(found * signs / scale, expected / scale, TOLERANCE)


@pytest.mark.parametrize("variables", [["sst"], ["tas", "pr"]])
def test_climate_results_are_xeofs(tmp_path, variables):
    xeofs, path = pytest.importorskip("xeofs"), data_file("downloads/sst_ndjfm_anom.nc")
    if len(variables) > 1:
        store = zarr.storage.ZipStore(data_file("zarr/bcsd_obs_1999.zarr.zip"))
        xarray.open_zarr(store)[variables].drop_encoding().to_netcdf(path := tmp_path / "a.nc")
    dataset = xarray.load_dataset(path)[variables].astype("f8")
    dataset = dataset.assign_coords(latitude=dataset["latitude"].astype("f8"))
    theirs = xeofs.single.EOF(KEPT, use_coslat=True, solver="full").fit(dataset, "time")
    reading = {"variable": variables, "feature_dims": ["latitude", "longitude"], "missing": "drop"}
    ours = es.fit(path, n_components=KEPT, column_weights="coslat", **reading)
    close(ours.explained_variance / theirs.explained_variance(), 1, TOLERANCE)
    close(ours.explained_variance_ratio, theirs.explained_variance_ratio(), TOLERANCE)
    assert_same(ours.project(path).T, theirs.scores().transpose("mode", "time"))
    for name in variables:
        own = ours.to_xarray()["components" if len(variables) == 1 else f"{name}_components"]
        maps = theirs.components()[name].reindex_like(own).transpose("mode", *own.dims[1:])
        assert_same(own, maps)


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
def test_single_cell_results_are_scanpys(tmp_path, kind):
    scanpy = pytest.importorskip("scanpy")
    counts = anndata.read_zarr(data_file("zarr/10x-10k-subset.zarr"))
    counts.X = kind(counts.X, dtype="f8")
    scanpy.pp.log1p(counts)
    scanpy.pp.highly_variable_genes(counts, n_top_genes=400)
    counts.write_h5ad(path := tmp_path / "a.h5ad")
    ours, theirs = anndata.read_h5ad(path, backed="r"), anndata.read_h5ad(path)
    scanpy.pp.pca(theirs, KEPT, svd_solver="arpack", dtype="float64")
    es.fit(path, n_components=KEPT, columns=ours.var["highly_variable"]).annotate(ours)
    assert_same(ours.obsm["X_pca"].T, theirs.obsm["X_pca"].T)
    assert_same(ours.varm["PCs"].T, theirs.varm["PCs"].T)
    for name in ("variance", "variance_ratio"):
        close(ours.uns["pca"][name] / theirs.uns["pca"][name], 1, TOLERANCE)
