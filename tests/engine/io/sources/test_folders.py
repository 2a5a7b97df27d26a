"""Which files of a folder count: hidden names, partitions, and tables that have a log."""

import json
import struct

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pytest
from click.testing import CliRunner
from deltalake import DeltaTable, write_deltalake

import eigenstream as es
from eigenstream_service.cli import main
from tests.answers import assert_exact, correlated, two_pass

ROWS = correlated(60, 2)
FRAME = pd.DataFrame(ROWS, columns=["a", "b"]).assign(dose=[0, 5, 10] * 20, site=["n", "s/w"] * 30)


@pytest.mark.parametrize("pattern", ["logs", "logs/**/*.csv", "logs/*", "logs/**", "*/*"])
def test_hidden_names_are_passed_over_by_globs_too(tmp_path, monkeypatch, pattern):
    for name in ("a.csv", ".ipynb_checkpoints/a.csv", "_temporary/0/a.csv", "._a.csv", "~$a.csv"):
        (path := tmp_path / "_home/logs" / name).parent.mkdir(parents=True, exist_ok=True)
        FRAME.to_csv(path, index=False)
    monkeypatch.chdir(tmp_path / "_home")
    for source in (pattern, tmp_path / "_home" / pattern, "logs/_temporary/*/*", "logs/.ip*/*"):
        assert es.accumulate(source).rows == 60


@pytest.mark.parametrize("kind", ["parquet", "csv", "delta"])
def test_partitions_are_labels(tmp_path, kind):
    table, folder = pa.Table.from_pandas(FRAME), tmp_path / "table"
    if kind == "delta":
        write_deltalake(folder, table, partition_by=["dose", "site"])
    else:
        options = {"partitioning": ["dose", "site"], "partitioning_flavor": "hive", "format": kind}
        pyarrow.dataset.write_dataset(table, folder, **options)
        dataset = pyarrow.dataset.dataset(folder, format=kind, partitioning="hive")
        assert es.accumulate(dataset).schema.labels == ("dose", "site")
    (model := es.fit(folder)).save(tmp_path / "m.zarr")
    assert (model.columns, model.schema.labels) == (("a", "b"), ("dose", "site"))
    words = ["denoise", tmp_path / "m.zarr", folder, "-o", tmp_path / "out.parquet"]
    CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    found = pd.read_parquet(tmp_path / "out.parquet")[list(FRAME)]
    pd.testing.assert_frame_equal(*(f.sort_values("a", ignore_index=True) for f in (found, FRAME)))


def test_a_delta_table_gives_its_current_rows(tmp_path):
    write_deltalake(tmp_path, FRAME.assign(a=99.0), partition_by=["dose"])
    write_deltalake(tmp_path, FRAME, mode="overwrite")
    DeltaTable(tmp_path).delete("site = 'n'")
    current = FRAME.query("site != 'n'")
    for source, rows in {
        tmp_path: current,
        tmp_path / "**/*.parquet": current,
        tmp_path / "dose=5": current.query("dose == 5"),
    }.items():
        assert_exact(es.accumulate(source).covariance(), two_pass(rows[["a", "b"]]))
    write_deltalake(tmp_path, FRAME.assign(c=ROWS[::-1, 0]), mode="append", schema_mode="merge")
    assert (es.accumulate(tmp_path, missing="drop").rows, es.fit(tmp_path, exclude="c").rows) == (
        60,
        90,
    )


def committed(table, change):
    """Commits a changed copy of the table's first file in place of that file."""
    log = (table / f"_delta_log/{0:020}.json").read_text().splitlines()
    (added,) = (action["add"] for action in map(json.loads, log) if "add" in action)
    actions = [{"remove": {"path": added["path"], "dataChange": True}}, {"add": added | change}]
    (table / f"_delta_log/{1:020}.json").write_text("\n".join(map(json.dumps, actions)))


def z85(data):
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    words = np.frombuffer(data + b"\0" * (-len(data) % 4), ">u4").tolist()
    return "".join(digits[word // 85**power % 85] for word in words for power in range(4, -1, -1))


def test_rows_in_a_deletion_vector_are_gone(tmp_path):
    write_deltalake(tmp_path, FRAME, configuration={"delta.enableDeletionVectors": "true"})
    gone = [0, 7, 41]
    # One 64-bit roaring bitmap, of one array container.
    bitmap = struct.pack("<iqiiiHHi3H", 1681511377, 1, 0, 12346, 1, 0, len(gone) - 1, 16, *gone)
    vector = {"storageType": "i", "pathOrInlineDv": z85(bitmap), "sizeInBytes": len(bitmap)}
    committed(tmp_path, {"deletionVector": vector | {"cardinality": 3}})
    moments = es.accumulate(tmp_path, exclude="dose")
    assert_exact(moments.covariance(), two_pass(np.delete(ROWS, gone, axis=0)))


def test_a_log_never_leads_outside_its_table(tmp_path):
    write_deltalake(tmp_path / "table", FRAME)
    FRAME.to_parquet(tmp_path / "private.parquet")
    committed(tmp_path / "table", {"path": "../private.parquet"})
    with pytest.raises(es.Unsupported, match="outside its folder"):
        es.fit(tmp_path / "table")


@pytest.mark.parametrize(
    ("mark", "name"),
    [
        ("metadata/00001-a.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_versions/1.manifest", "Lance"),
        ("snapshot/LATEST", "Paimon"),
    ],
)
def test_other_table_formats_are_refused_by_name(tmp_path, mark, name):
    for path in (tmp_path / "t" / mark, tmp_path / "t/data/a.parquet"):
        path.parent.mkdir(parents=True)
        FRAME.to_parquet(path)
    for source in (tmp_path, tmp_path / "t", tmp_path / "t/data", tmp_path / "t/data/*.parquet"):
        with pytest.raises(es.Unsupported, match=name):
            es.fit(source)
