"""Cases with known answers, each through the library and over HTTP."""

import csv
import itertools
import shutil
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import zarr

import eigenstream as es
from tests.answers import (
    F4,
    F4_AXIS,
    F4_EIGENVALUES,
    F4_SCORES,
    HARD_ROWS,
    assert_eigenvalues,
    assert_exact,
    close,
    correlated,
    data_file,
    two_pass,
)


class Refusal(Exception):
    pass


class Library:
    def __init__(self, folder):
        self.folder = folder
        self.moments = 0

    def add(self, rows, **options):
        if isinstance(rows, str):
            (self.folder / "rows").write_text(rows)
            rows = self.folder / "rows"
        self.moments += self._refusing(es.accumulate, rows, **options)

    read = add

    def copy(self, name):
        return data_file(name)

    def fit(self, **options):
        self.model = self._refusing(es.decompose, self.moments, **options)
        return self.model

    def project(self, rows):
        return self.model.project(rows)

    def _refusing(self, verb, *arguments, **options):
        try:
            return verb(*arguments, **options)
        except es.EigenstreamError as error:
            raise Refusal(str(error)) from None


class Http:
    def __init__(self, stream, folder):
        self.stream = stream
        self.folder = folder
        self.project = stream.scores

    def add(self, rows, **options):
        rows = rows.read_bytes() if hasattr(rows, "read_bytes") else rows
        self._refusing(self.stream.post("chunks", rows, **options))

    def copy(self, name):
        """To where the service may read it."""
        path = data_file(name)
        copier = shutil.copytree if path.is_dir() else shutil.copyfile
        return copier(path, self.folder / path.name)

    def read(self, path, **options):
        if error := self.stream.imported(path, **options)["error"]:
            raise Refusal(error["detail"])

    def fit(self, **options):
        model = self._refusing(self.stream.post("models", options))
        tables = {name: self.stream.table(name) for name in ("components", "loadings")}
        rotated = partial(self.stream.get, "models/latest/loadings", rotation="varimax")
        return SimpleNamespace(**model, **tables, varimax=lambda: rotated().json()["rows"])

    def _refusing(self, response):
        if response.is_client_error:
            raise Refusal(response.json()["detail"])
        return response.raise_for_status().json()


@pytest.fixture(params=["library", "http"])
def pca(request, stream, folder):
    return Library(folder) if request.param == "library" else Http(stream, folder)


def covariance_of(model):
    return model.loadings.T @ model.loadings


def assert_is_f4(pca, offset=0.0):
    model = pca.fit()
    assert model.rows == 4
    close(model.explained_variance, F4_EIGENVALUES, 1e-14)
    close(model.components[0], F4_AXIS, 1e-6)
    close(pca.project(F4 + offset)[:, 0], F4_SCORES, 1e-6)


def test_float32_under_a_large_offset_has_rank_one(pca):
    pca.add(np.array([[10001, 10000], [10000, 10001]], np.float32))
    model = pca.fit()
    assert model.rank == 1
    close(model.explained_variance, [1], 1e-15)


def test_a_large_offset_changes_nothing(pca):
    pca.add(F4 + 1e9)
    assert_is_f4(pca, 1e9)


def test_small_integers_do_not_wrap(pca):
    pca.add(np.array([[200, 0], [0, 200], [100, 100]], np.uint8))
    close(covariance_of(pca.fit()), [[1e4, -1e4], [-1e4, 1e4]], 1e-10)


def test_merging_counts_the_distance_between_halves(pca):
    pca.add([[0], [0]])
    pca.add([[10], [10]])
    close(pca.fit().explained_variance, [100 / 3], 1e-13)


def test_single_rows_and_empty_batches(pca):
    for row in F4.tolist():
        pca.add(row)
        pca.add([])
    assert_is_f4(pca)


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::5])
@pytest.mark.parametrize("cuts", [[1], [2], [1, 3]])
def test_order_and_cut_do_not_matter(pca, order, cuts):
    for rows in np.split(F4[list(order)], cuts):
        pca.add(rows)
    assert_is_f4(pca)


def test_a_share_is_of_the_whole_variance(pca):
    pca.add(F4)
    close(pca.fit(n_components=1).explained_variance_ratio, [0.974359], 1e-6)


def test_the_mean_projects_to_zero(pca):
    pca.add(F4)
    pca.fit()
    close(pca.project([[2.75, 2.75]]), [[0, 0]], 0)


def test_records_match_by_name(pca):
    pca.add([{"a": 1, "b": 1}, {"b": 2, "a": 1}])
    pca.add([{"b": 4, "a": 4}, {"b": 4, "a": 5}])
    assert_is_f4(pca)
    close(pca.project([{"b": 2, "a": 1}])[0, 0], F4_SCORES[1], 1e-6)


def test_counts_repeat_rows(pca):
    pca.add("a,b,n\n0,0,2\n1,2,1\n4,1,3\n", counts="n")
    model = pca.fit()
    assert model.rows == 6
    close(covariance_of(model), [[4.166667, 0.633333], [0.633333, 0.566667]], 1e-6)


def test_a_row_of_zero_weight_leaves_no_trace(pca):
    pca.add("a,b,w\n1e12,1e12,0\n1,1,1\n1,2,1\n4,4,1\n5,4,1\n", weights="w")
    assert_is_f4(pca)


def test_a_constant_column_gets_a_zero_loading_and_a_note(pca):
    varying = np.array([[1.0, 2], [2, 1], [4, 7]])
    pca.add(np.insert(varying, 1, 0.1, axis=1))
    model = pca.fit(standardize=True)
    close(model.explained_variance, np.linalg.eigvalsh(np.corrcoef(varying.T))[::-1])
    close(model.loadings[:, 1], 0, 0)
    assert any("Constant" in note and "x1" in note for note in model.notes)


def test_a_tiny_column_is_not_constant(pca):
    pca.add(F4 * [1, 1e-12])
    expected = np.linalg.eigvalsh(np.corrcoef(F4.T))[::-1]
    close(pca.fit(standardize=True).explained_variance, expected)


def test_an_eightfold_eigenvalue_is_found_eight_times(pca):
    spectrum = np.r_[[9.0] * 8, np.linspace(4, 1, 292)]
    axes = np.linalg.qr(correlated(300, 300))[0] * np.sqrt(spectrum * 599 / 2)
    pca.add(np.vstack([axes.T, -axes.T]))
    close(pca.fit(n_components=10).explained_variance, spectrum[:10])


def test_whitening_never_scales_up_noise(pca):
    pca.add(np.outer([0.1, 0.7, 1.3, 2.9], [1, 3]))
    with pytest.raises(Refusal, match="rank is 1"):
        pca.fit(n_components=2, whiten=True)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_the_padding_of_an_edge_chunk_is_not_data(pca, zarr_format):
    zarr.create_array(pca.folder / "a.zarr", data=F4, chunks=(3, 1), zarr_format=zarr_format)
    pca.read(pca.folder / "a.zarr")
    assert_is_f4(pca)


def test_unwritten_rows_are_not_zeros(pca):
    path = pca.folder / "a.zarr"
    zarr.create_array(path, shape=(6, 2), chunks=(2, 2), dtype="f8")[:4] = F4
    with pytest.raises(Refusal, match="absent_chunks"):
        pca.read(path)
    pca.read(path, absent_chunks="skip")
    assert_is_f4(pca)


def test_a_first_line_of_data_is_data(pca):
    pca.add("5.1,3.5,setosa\n4.9,3.0,setosa\n7.0,3.2,versicolor\n")
    assert pca.fit().rows == 3


@pytest.mark.parametrize("first_line", ["0,1,2", "400,402,404"])
def test_a_header_of_numbers_is_asked_about(pca, first_line):
    text = f"{first_line}\n0.5,0.25,0.75\n0.1,0.9,0.3\n0.7,0.2,0.4\n"
    with pytest.raises(Refusal, match="header"):
        pca.add(text)
    pca.add(text, header=True)
    model = pca.fit()
    assert (model.rows, list(model.columns)) == (3, first_line.split(","))


def test_nan_in_json_is_refused_with_its_place(pca):
    with pytest.raises(Refusal, match='row 1, column "x1"'):
        pca.add("[[1, NaN]]")


def rows_with_covariance(matrix):
    root = np.linalg.cholesky(matrix).T * np.sqrt((2 * len(matrix) - 1) / 2)
    return np.vstack([root, -root])


def test_a_textbook_covariance(pca):
    matrix = [
        [0.04329899, 0.01879311, -0.00609738],
        [0.01879311, 0.03883577, 0.02490926],
        [-0.00609738, 0.02490926, 0.04825152],
    ]
    pca.add(rows_with_covariance(matrix))
    model = pca.fit()
    close(model.explained_variance, [0.07134679, 0.05072934, 0.00831015], 1e-6)
    close(model.components[0], [0.316731, 0.685428, 0.655644], 1e-6)


def test_the_ships_loadings(pca):
    loadings = np.array([[0.862, 0.977, -0.679], [0.481, 0.083, 0.730], [-0.159, 0.198, 0.082]])
    rows = rows_with_covariance(loadings.T @ loadings) * [30, 4, 7]
    pca.add(rows)
    model = pca.fit(standardize=True)
    close(model.explained_variance, [2.16, 0.77, 0.07], 0.05)
    close(np.multiply(model.explained_variance_ratio, 100), [71.97, 25.67, 2.36], 0.05)
    close(model.loadings, loadings, 0.005)
    close(model.loadings, np.corrcoef(pca.project(rows).T, rows.T)[:3, 3:])


def test_scores_equal_classical_scaling_and_the_svd(pca):
    rows = correlated(30, 4)
    pca.add(rows)
    pca.fit()
    scores = np.abs(pca.project(rows))
    left, singular, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    close(scores, np.abs(left * singular), 1e-11)
    centring = np.eye(30) - 1 / 30
    squared = ((rows[:, None] - rows) ** 2).sum(axis=2)
    values, vectors = np.linalg.eigh(-centring @ squared @ centring / 2)
    close(scores, np.abs(vectors[:, :-5:-1] * np.sqrt(values[:-5:-1])), 1e-10)


def numbers(text):
    return np.array(text.split(), float)


WINE = """2.1692972 1.5801816 1.2025273 0.9586313 0.9237035 0.8010350 0.7423128 0.5903367 0.5374755
0.5009017 0.4751722 0.4108165 0.3215244"""
DECATHLON = """3.2719055 1.7371310 1.4049167 1.0568504 0.6847735 0.5992687 0.4512353 0.3968766
0.2148149 0.1822275"""


@pytest.mark.parametrize(
    ("name", "reading", "standardize", "published"),
    [
        ("USArrests.csv", {}, True, "1.5748783 0.9948694 0.5971291 0.4164494"),
        ("iris.csv", {}, False, "2.0562689 0.4926162 0.2796596 0.1543862"),
        ("wine.data", {"exclude": ["x0"]}, True, WINE),
    ],
)
def test_published_standard_deviations(pca, name, reading, standardize, published):
    pca.add(data_file(f"textbook/{name}"), **reading)
    close(np.sqrt(pca.fit(standardize=standardize).explained_variance), numbers(published), 1e-7)


def test_published_decathlon_eigenvalues(pca):
    pca.add(data_file("textbook/decathlon.csv"))
    model = pca.fit(standardize=True, exclude=["Rank", "Points"])
    close(model.explained_variance, numbers(DECATHLON), 1e-7)


def test_published_census_eigenvalues_and_loadings(pca):
    pca.add(data_file("textbook/harman5.csv"))
    model = pca.fit(standardize=True)
    published = numbers("2.87331359 1.79666009 0.21483689 0.09993405 0.01525537")
    close(model.explained_variance, published, 1e-8)
    close(model.loadings[0], numbers("0.58096 0.76704 0.67243 0.93239 0.79116"), 1e-5)
    close(model.loadings[1], numbers("0.80642 -0.54476 0.72605 -0.10431 -0.55818"), 1e-5)
    first, second = pca.fit(standardize=True, n_components=2).varimax()
    close(first, numbers("0.01602 0.94076 0.13702 0.82481 0.96823"), 1e-5)
    close(second, numbers("0.99377 -0.00882 0.98007 0.44714 -0.00605"), 1e-5)


PENGUINS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
RAW_PENGUINS = ["Culmen Length (mm)", "Culmen Depth (mm)", "Flipper Length (mm)", "Body Mass (g)"]
ISOTOPES = ["Delta 15 N (o/oo)", "Delta 13 C (o/oo)"]


@pytest.mark.parametrize("way", ["add", "read"])
@pytest.mark.parametrize(
    ("name", "reading", "rows", "expected"),
    [
        ("winequality-red", {"exclude": ["quality"]}, 1599, "3.099132441 1.925909690 1.550543489"),
        ("penguins", {"exclude": ["year"]}, 342, "2.753755124 0.7725167539 0.3652359064"),
        (
            "penguins",
            {"columns": PENGUINS, "required": ["sex"]},
            333,
            "2.745355725 0.7781171714 0.3686425195",
        ),
        ("penguins_raw", {"columns": RAW_PENGUINS}, 342, "2.753755124 0.7725167539 0.3652359064"),
        (
            "penguins_raw",
            {"columns": RAW_PENGUINS + ISOTOPES},
            330,
            "3.345867406 1.452672049 0.5440263944",
        ),
        ("airquality", {"exclude": ["Month", "Day"]}, 111, "2.359898600 0.8946762882 0.4757499157"),
    ],
)
def test_messy_files_as_they_are(pca, way, name, reading, rows, expected):
    getattr(pca, way)(pca.copy(f"messy/{name}.csv"), missing="drop", **reading)
    model = pca.fit(standardize=True, n_components=3)
    assert model.rows == rows
    np.testing.assert_allclose(model.explained_variance, numbers(expected), rtol=1e-8)


def test_gaps_filled_with_the_column_mean(pca):
    pca.read(pca.copy("messy/airquality.csv"), missing="mean", exclude=["Month", "Day"])
    model = pca.fit(standardize=True, n_components=3)
    assert model.rows == 153
    expected = numbers("2.182049390 0.9532639208 0.4959902742")
    np.testing.assert_allclose(model.explained_variance, expected, rtol=1e-8)


CLIMATE = {"feature_dims": ["latitude", "longitude"], "missing": "drop"}


@pytest.mark.parametrize(
    ("name", "reading", "shape", "expected"),
    [
        (
            "bcsd_obs_1999.zarr.zip",
            CLIMATE | {"variable": "tas"},
            (12, 2080),
            "112018.4864 177.9344511 94.01433475 112450.7426",
        ),
        (
            "bcsd_obs_1999.zarr.zip",
            CLIMATE | {"variable": "pr"},
            (12, 2080),
            "10223235.72 1374327.383 358756.6763 13035558.54",
        ),
        ("anndata-0.7.8.zarr.zip", {}, (30, 20), "1.716106518 1.147780891 1.080302701 10.17241379"),
        (
            "10x-10k-subset.zarr",
            {},
            (10_000, 1000),
            "409.3719814 269.3137914 50.57610168 884.9265647",
        ),
    ],
)
def test_real_zarr_stores_as_they_are(pca, name, reading, shape, expected):
    pca.read(pca.copy(f"zarr/{name}"), **reading)
    model = pca.fit(n_components=3)
    assert (model.rows, len(model.columns)) == shape
    found = [*model.explained_variance, model.total_variance]
    np.testing.assert_allclose(found, numbers(expected), rtol=1e-8)


NIST_TOLERANCES = {
    "Lew": 1e-14,
    "Lottery": 1e-14,
    "Mavro": 1e-12,
    "Michelso": 1e-13,
    "NumAcc1": 0,
    "NumAcc2": 1e-14,
    "NumAcc3": 1e-9,
    "NumAcc4": 1e-8,
}


@pytest.mark.parametrize(("name", "tolerance"), NIST_TOLERANCES.items())
def test_nist_certified_values(pca, name, tolerance):
    with data_file("nist/certified.csv").open() as file:
        certified = next(row for row in csv.DictReader(file) if row["name"] == name)
    pca.add(data_file(f"nist/{name}.csv"))
    model = pca.fit()
    assert model.rows == int(certified["n"])
    np.testing.assert_allclose(model.mean, float(certified["mean"]), rtol=1e-15)
    sd = np.sqrt(model.explained_variance)
    np.testing.assert_allclose(sd, float(certified["sd"]), rtol=tolerance)


@pytest.mark.parametrize("kind", HARD_ROWS)
def test_hard_rows_in_uneven_chunks_match_a_long_double_two_pass(pca, kind):
    rows = HARD_ROWS[kind]()
    for chunk in np.split(rows, [1, 2, 3, 5, 700, 701, 2900]):
        pca.add(chunk)
    assert_eigenvalues(pca.fit().explained_variance, two_pass(rows))
    model = pca.fit(standardize=True)
    if model.rank == rows.shape[1]:
        scale = np.asarray(model.scale)
        sigmas = np.outer(scale, scale)
        assert_exact(covariance_of(model), two_pass(rows) / sigmas)
