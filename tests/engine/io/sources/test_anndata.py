"""AnnData in every form. anndata itself writes the files."""

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from click.testing import CliRunner

import eigenstream as es
from eigenstream.io.sources import sparse_matrices
from eigenstream_service.cli import main
from tests.answers import assert_eigenvalues, assert_exact, close, correlated, two_pass

pytestmark = pytest.mark.filterwarnings("ignore:.*(not unique|[Zz]arr)")

COUNTS = np.random.default_rng(0).poisson(np.exp(correlated(90, 8) / 3 - 1)).astype("f4")
LOGS = np.log1p(COUNTS)
GENES = ["A", "B", "A", *"CDEFG"]
KINDS = {"dense": np.asarray, "csr": scipy.sparse.csr_matrix, "csc": scipy.sparse.csc_matrix}


def cells(kind="csr"):
    obs = pd.DataFrame(index=[f"cell{row}" for row in range(90)])
    obs["batch"], obs["n"] = pd.Categorical([1, 2, 3] * 30), np.arange(90) % 4
    obs["type"] = pd.Categorical(["T", "B", None] * 30)
    layers = {"lognorm": KINDS[kind](LOGS)}
    adata = anndata.AnnData(KINDS[kind](COUNTS), obs, pd.DataFrame(index=GENES), layers=layers)
    adata.raw = adata.copy()
    return adata


def held(adata, form, folder):
    if form == "zarr":
        adata.write_zarr(folder / "a.zarr")
        return folder / "a.zarr"
    adata.write_h5ad(path := folder / "a.h5ad", compression="gzip")
    return (
        anndata.read_h5ad(path, backed="r")
        if form == "backed"
        else adata
        if form == "object"
        else path
    )


@pytest.mark.parametrize("form", ["object", "h5ad", "backed", "zarr"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_form_gives_one_model(tmp_path, monkeypatch, kind, form):
    monkeypatch.setattr(sparse_matrices, "_SLAB_VALUES", 100)
    source = held(cells(kind), form, tmp_path)
    for variable in (None, "raw/X"):
        moments = es.accumulate(source, variable=variable)
        assert moments.columns == ("A", "B", "A-1", *"CDEFG")
        assert moments.schema.labels == ("obs", "batch", "n", "type")
        assert_exact(moments.covariance(), two_pass(COUNTS))
    weighted = es.accumulate(source, counts="n", required=["type"], missing="drop")
    assert_exact(
        weighted.covariance(), two_pass(COUNTS, None, np.arange(90) % 4 * (np.arange(90) % 3 < 2))
    )
    assert_exact(es.accumulate(source, transpose=True).covariance(), two_pass(COUNTS.T))
    model = es.fit(source, variable="layers/lognorm", n_components=2)
    close(model.project(source), (LOGS - LOGS.mean(axis=0, dtype="f8")) @ model.components.T)
    assert len(model.plot(source, color="batch")["scores"].data) >= 3


@pytest.mark.parametrize("kind", ["csr", "csc"])
def test_a_wide_matrix_is_iterated_with_counts_from_obs(tmp_path, kind):
    counts = np.random.default_rng(0).poisson(0.1 * np.linspace(0.1, 3, 400) ** 3 / 5, (500, 400))
    obs = pd.DataFrame({"n": np.arange(500) % 3}, map(str, range(500)))
    path = held(anndata.AnnData(KINDS[kind](counts), obs), "h5ad", tmp_path)
    model = es.fit(path, n_components=3, counts="n", memory="2MB")
    assert model.method == "krylov"
    truth = np.linalg.eigvalsh(two_pass(counts, None, obs["n"].to_numpy()))[::-1]
    np.testing.assert_allclose(model.explained_variance, truth[:3], rtol=1e-9)


def test_backed_and_chunked_matrices_by_themselves(tmp_path):
    blocks = da.from_array(COUNTS, (20, 3)).map_blocks(scipy.sparse.csr_matrix)
    for source in (held(cells(), "backed", tmp_path).X, blocks):
        assert_eigenvalues((model := es.fit(source)).explained_variance, two_pass(COUNTS))
        close(model.project(source), model.project(COUNTS))


def test_a_layer_that_a_model_needs_is_not_replaced_by_x():
    model, adata = es.fit(cells(), variable="layers/lognorm"), cells()
    del adata.layers["lognorm"]
    with pytest.raises(es.Invalid, match='has no "layers/lognorm"'):
        model.project(adata)


def test_masks_counts_and_absent_genes_go_by_name(tmp_path):
    path, adata = held(cells(), "h5ad", tmp_path), cells()
    mask = pd.Series([True, False, True, *[False] * 4, True], GENES, "boolean")
    model = es.fit(path, columns=mask, counts=adata.obs["n"][::-1])
    assert model.columns == ("A", "A-1", "G")
    assert 'told apart only by their order: "A"' in " ".join(model.notes)
    assert_eigenvalues(
        model.explained_variance, two_pass(COUNTS[:, mask.to_numpy(bool)], None, np.arange(90) % 4)
    )
    gapped = np.c_[COUNTS[:, [0, 2]], np.full(90, np.nan)]
    close(
        model.project(adata[:, :7], missing="estimate"), model.project(gapped, missing="estimate")
    )


def test_annotate_matches_genes_by_name():
    (adata := cells()).var_names_make_unique()
    chosen = pd.Series(np.arange(8) != 1, adata.var_names)
    model = es.fit(adata, variable="layers/lognorm", columns=chosen[::-1], n_components=2)
    model.annotate(turned := adata[:, ::-1].copy())
    centred = LOGS[:, ::-1] - LOGS[:, ::-1].mean(axis=0, dtype="f8")
    close(turned.obsm["X_pca"], centred @ turned.varm["PCs"])
    assert not turned.varm["PCs"][-2].any()
    close(turned.uns["pca"]["variance"], turned.obsm["X_pca"].var(axis=0, ddof=1))


@pytest.mark.parametrize("target", ["scores.parquet", "scores.csv"])
def test_obs_travels_with_scores_in_one_vector_column(tmp_path, target):
    (model := es.fit(path := held(cells(), "h5ad", tmp_path))).save(tmp_path / "m.zarr")
    words = ["project", tmp_path / "m.zarr", path, "-o", tmp_path / target, "--vector-column=pca"]
    assert CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False).exit_code == 0
    found = (pd.read_csv if "csv" in target else pd.read_parquet)(tmp_path / target)
    assert list(found) == ["obs", "batch", "n", "type", "pca"]
    assert found.iloc[1, :4].tolist() == ["cell1", 2, 1, "B"]
    assert found["type"].isna().sum() == 30
    close(model.reconstruct(tmp_path / target), COUNTS)


def test_an_absent_chunk_of_a_sparse_matrix_gets_advice_that_works(tmp_path):
    path = held(
        anndata.AnnData(scipy.sparse.csr_matrix(COUNTS * (np.arange(8) == 0))), "zarr", tmp_path
    )
    for chunk in (path / "X/indices").glob("[0c]*"):  # every index is 0, the fill value
        chunk.rename(tmp_path / chunk.name)
    for policy in ("error", "skip"):
        with pytest.raises(es.Invalid, match=r"absent_chunks=fill to read it as 0$"):
            es.fit(path, absent_chunks=policy)
    close(es.accumulate(path, absent_chunks="fill").mean[0], COUNTS[:, 0].mean(dtype="f8"))
