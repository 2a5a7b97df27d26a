"""Laws of reading: the container never matters, nor does the order of anything that has a name."""

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
import xarray
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import eigenstream as es
from tests.answers import F4, F4_EIGENVALUES, assert_eigenvalues, close, correlated, two_pass
from tests.writers import ALL_WRITERS, arrow_bytes, parquet_bytes

few = settings(max_examples=8, phases=[Phase.generate])


def arrow(frame):
    return pa.Table.from_pandas(frame)


def at(path, write):
    write(path)
    return path


#: Each keeps a frame's index and categories.
TYPED = {
    "pandas": lambda frame, _: frame,
    "batches": lambda frame, _: [frame[:20], frame[20:]],
    "dask": lambda frame, _: dd.from_pandas(frame, 3, sort=False),
    "arrow": lambda frame, _: arrow(frame),
    "parquet": lambda frame, path: at(path, frame.to_parquet),
    "feather": lambda frame, path: at(path, lambda p: p.write_bytes(arrow_bytes(arrow(frame)))),
    "dask parquet": lambda frame, path: at(path, dd.from_pandas(frame, 3, sort=False).to_parquet),
    "dataset": lambda frame, path: pyarrow.dataset.dataset(at(path, frame.to_parquet)),
}
PLAIN = {
    "records": lambda frame, _: frame.to_dict("records"),
    "columns": lambda frame, _: frame.to_dict("list"),
    "polars": lambda frame, _: pl.from_pandas(frame),
    "lazy polars": lambda frame, _: pl.from_pandas(frame).lazy(),
    "duckdb": lambda frame, _: duckdb.from_arrow(arrow(frame)),
    **{
        name: lambda frame, path, write=write: at(path, lambda p: p.write_bytes(write(frame)))
        for name, write in ALL_WRITERS.items()
    },
}


@st.composite
def tables(draw):
    """A frame, its columns as numbers, and its labels."""
    seed, count = draw(st.integers(0, 999)), draw(st.integers(30, 60))
    random = np.random.default_rng(seed)
    numbers = pd.DataFrame(correlated(count, 2, seed).round(9), columns=["a", "b b"])
    numbers["n"], numbers["flag"] = random.integers(0, 9, count), np.arange(count) % 3 == 0
    labels = {
        "site": random.choice(["north", "s; 2, é"], count),
        "pipe_ID": random.permutation(count),
    }
    labels["Year"] = 1990 + np.arange(count) // 2
    frame = numbers.assign(
        **{name: labels[name] for name in draw(st.sets(st.sampled_from(list(labels))))}
    )
    frame = frame[draw(st.permutations(sorted(frame)))]
    return frame, frame[[name for name in frame if name in numbers]].astype(float)


def assert_reads_as(source, numbers, labels, way):
    model = es.fit(source)
    assert (model.columns, set(model.schema.labels)) == (tuple(numbers), labels), way
    assert_eigenvalues(model.explained_variance, two_pass(numbers))
    assert all(f'"{name}"' in " ".join(model.notes) for name in labels), way
    return model


@few
@given(table=tables())
def test_any_table_in_any_container_gives_the_same_model(tmp_path_factory, table):
    (frame, numbers), folder = table, tmp_path_factory.mktemp("containers")
    labels, reference = set(frame) - set(numbers), es.fit(frame)
    expected = (numbers - numbers.mean()).to_numpy() @ reference.components.T
    for way, make in (TYPED | PLAIN).items():
        source = make(frame, folder / way)
        own = labels | ({"__null_dask_index__"} if way == "dask parquet" else set())
        assert_reads_as(source, numbers, own, way)
        close(reference.project(source), expected, 1e-10)
    assert_reads_as(arrow(frame).to_reader(7), numbers, labels, "reader")


@few
@given(table=tables())
def test_an_index_and_categories_are_labels_wherever_they_are_kept(tmp_path_factory, table):
    (frame, numbers), folder = table, tmp_path_factory.mktemp("containers")
    frame = frame.assign(dose=pd.Categorical(np.arange(len(frame)) % 3 * 100))
    frame.index = pd.Index(np.arange(len(frame)) ** 2, name="sample")
    for way, make in TYPED.items():
        assert_reads_as(make(frame, folder / way), numbers, {"sample", *frame} - set(numbers), way)


@few
@given(
    order=st.permutations(range(5)),
    other=st.permutations(range(5)),
    rows=st.permutations(range(30)),
)
def test_reordering_columns_weights_or_masks_changes_nothing(order, other, rows):
    frame = pd.DataFrame(correlated(30, 5), columns=list("abcde"))
    weights, importance = pd.Series([1.0, 2, 3, 4, 9], frame.columns), pd.Series(np.arange(1.0, 31))
    root = np.sqrt(weights.to_numpy()[:4])
    truth = two_pass(frame.iloc[:, :4], importance) * np.outer(root, root)
    named = weights.iloc[other]
    for by_name in (named, named.to_dict(), named.rename_axis("gene").to_xarray()):
        options = {
            "weights": importance.iloc[rows],
            "columns": named < 9,
            "column_weights": by_name,
        }
        assert_eigenvalues(es.fit(frame.iloc[::-1, order], **options).explained_variance, truth)


@few
@given(
    lats=st.permutations(range(3)),
    lons=st.permutations(range(4)),
    dims=st.permutations(["time", "lat", "lon"]),
    lat_type=st.sampled_from(["f4", "f8"]),
    lon_type=st.sampled_from(["i4", "f4", None]),
)
def test_reordering_a_grid_or_its_weights_changes_nothing(lats, lons, dims, lat_type, lon_type):
    values = correlated(20, 12).reshape(20, 3, 4)
    values[:, 1, 1] = np.nan
    cube = xarray.DataArray(
        values, {"lat": [10.1, 20.2, 30.3], "lon": [0.0, 5, 10, 15]}, ("time", "lat", "lon")
    )
    area = cube[0].copy(data=np.arange(1.0, 13).reshape(3, 4)).where(cube[0].notnull())
    if lon_type is None:  # that axis then has only its order
        cube, area, lons = cube.drop_vars("lon"), area.drop_vars("lon"), range(4)

    def shuffled(array):
        array = array.isel(lat=lats, lon=list(lons), missing_dims="ignore").transpose(
            *dims, missing_dims="ignore"
        )
        types = {"lat": lat_type, "lon": lon_type}
        return array.assign_coords({n: array[n].astype(types[n]) for n in array.coords})

    options, sea = {"feature_dims": ["lat", "lon"], "missing": "drop"}, np.arange(12) != 5
    rows = values.reshape(20, 12)[:, sea]
    for weights in (area, area.isel(lon=0, drop=True)):
        root = np.sqrt(weights.broadcast_like(area).values.ravel()[sea])
        truth = two_pass(rows) * np.outer(root, root)
        for source in (cube, [cube[:9], shuffled(cube[9:])]):
            model = es.fit(source, column_weights=shuffled(weights), **options)
            assert_eigenvalues(model.explained_variance, truth)
        close(
            model.project(shuffled(cube)),
            (rows - rows.mean(axis=0)) * root @ model.components.T,
            1e-10,
        )
    merged = es.accumulate(cube[:9], **options) + es.accumulate(shuffled(cube[9:]), **options)
    close(merged.covariance(), two_pass(rows))


def test_a_curvilinear_grid_is_matched_by_its_latitudes_and_longitudes():
    places = {
        name: (("y", "x"), correlated(2, 3, seed)) for seed, name in enumerate(("lat", "lon"))
    }
    cube = xarray.DataArray(correlated(9, 6).reshape(9, 2, 3), places, ("time", "y", "x"))
    model = es.fit(cube, feature_dims=["y", "x"])
    close(model.project(cube.isel(y=[1, 0], x=[2, 0, 1])), model.project(cube))


SPARK = [
    {"type": 1, "size": None, "indices": None, "values": [1.0, 1]},
    {"type": 0, "size": 2, "indices": [0, 1], "values": [1.0, 2]},
    {"type": 1, "size": None, "indices": None, "values": [4.0, 4]},
    {"type": 0, "size": 2, "indices": [1, 0], "values": [4.0, 5]},
]


@pytest.mark.parametrize(
    "columns",
    [
        {
            "v": pa.array(
                SPARK,
                pa.struct(
                    {
                        "type": pa.int8(),
                        "size": pa.int32(),
                        "indices": pa.list_(pa.int32()),
                        "values": pa.list_(pa.float64()),
                    }
                ),
            )
        },
        {"v": pa.FixedShapeTensorArray.from_numpy_ndarray(F4)},
        {"v": pa.array(F4.tolist(), pa.list_view(pa.float64()))},
        {"a": pa.RunEndEncodedArray.from_arrays([2, 3, 4], [1.0, 4, 5]), "b": F4[:, 1]},
        {"a": F4[:, 0], "b": F4[:, 1], "k": pa.array(list("pqrs"), pa.string_view())},
    ],
)
def test_arrows_rarer_types(tmp_path, columns):
    (tmp_path / "a").write_bytes(arrow_bytes(table := pa.table(columns)))
    for source in (table, tmp_path / "a"):
        close(es.fit(source).explained_variance, F4_EIGENVALUES)


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_a_parquet_body_with_delta_encoded_text(stream, encoding):
    table = pa.table({"a": F4[:, 0], "k": ["pa", "pb", "pc", "pd"]})
    body = parquet_bytes(table, use_dictionary=False, column_encoding={"k": encoding})
    assert stream.add(body)["labels"] == ["k"]


@pytest.mark.parametrize(
    "names",
    [["column_names", "b"], ["coords", "dims"], ["dtype", "tocsr"], ["map_blocks", "numblocks"]],
)
def test_a_frames_column_names_do_not_disguise_it(names):
    model = es.fit(frame := pd.DataFrame(F4, columns=names))
    close(model.project(frame).var(axis=0, ddof=1), F4_EIGENVALUES)


def test_periods_records_and_lists_of_words_are_labels(tmp_path):
    frame = pd.DataFrame(F4, columns=["a", "b"]).assign(tags=[["p"]] * 4, more=[{"k": 1}] * 4)
    frame.assign(at=pd.period_range("2027-01", periods=4, freq="M")).to_parquet(tmp_path / "a")
    wide = pl.DataFrame(F4.astype(int), ["a", "b"]).cast(pl.Int128).lazy()
    for source in (tmp_path / "a", pd.read_parquet(tmp_path / "a"), wide):
        close(es.fit(source).explained_variance, F4_EIGENVALUES)


def test_columns_by_position_or_mask():
    wide = correlated(10, 3) @ np.ones((3, 20_000)) + np.arange(20_000) * correlated(10, 1)
    for columns in ([3, -1], np.isin(np.arange(20_000), [3, 19_999]), ["x3", "x19999"]):
        close(es.accumulate(wide, columns=columns).covariance() / two_pass(wide[:, [3, -1]]), 1)
    years = pd.DataFrame(F4, columns=[2019, 2020])
    assert es.fit(years, columns=years.columns[1:]).columns == ("2020",)
    with pytest.raises(es.Invalid, match="both a name and a position"):
        es.fit(pd.DataFrame(F4, columns=[1, 0]), columns=[0])
