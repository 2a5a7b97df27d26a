import contextlib
import json
import os
import pty
import subprocess

import numpy as np
import pandas as pd
import pytest
import xarray
import zarr
from click.testing import CliRunner

import eigenstream as es
from eigenstream_service.cli import main
from tests.answers import F4, F4_AXIS, F4_EIGENVALUES, F4_SCORES, close, correlated
from tests.servers import EIGENSTREAM, clean_environment


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EIGENSTREAM_TOKEN", raising=False)
    (tmp_path / "f4.csv").write_text("a,b,../name\n1,1,p\n1,2,q\n4,4,r\n5,4,s\n")
    return tmp_path


def run(command, status=0, **environment):
    result = CliRunner().invoke(main, command, env=environment, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


def test_fit_prints_a_variance_table():
    lines = run("fit f4.csv").splitlines()
    assert lines[0] == "4 rows × 2 columns, rank 2"
    assert lines[4].split()[:5] == ["PC1", "6.333333", "2.516611", "97.44%", "97.44%"]


def test_a_long_table_keeps_its_last_line():
    np.save("wide.npy", correlated(200, 60))
    lines = run("fit wide.npy").splitlines()
    assert lines[lines.index("…") + 1].split()[::4] == ["PC60", "100.00%"]


def test_fit_takes_several_sources_and_every_option():
    zarr.create_array("half.zarr", data=F4[:2])
    np.save("half.npy", F4[2:])
    close(json.loads(run("fit half.zarr half.npy --json"))["explained_variance"], F4_EIGENVALUES)
    model = json.loads(run("fit f4.csv --json --no-center --exclude b --variance 0.5 --header"))
    close(model["explained_variance"], [43 / 3])


def test_project_prints_csv_with_labels():
    run("fit f4.csv --n-components 1 -o model.zarr")
    header, *lines = run("project model.zarr f4.csv").splitlines()
    assert (header, lines[0][:2]) == ("../name,PC1", "p,")
    close([float(line[2:]) for line in lines], F4_SCORES, 1e-6)
    run("project model.zarr f4.csv -o scores.zarr")
    assert xarray.open_zarr("scores.zarr")["label_..%2Fname"].values.tolist() == list("pqrs")


@pytest.mark.parametrize("count", [0, 9, 400_000])
@pytest.mark.parametrize(
    ("target", "read"),
    [
        ("out.npy", np.load),
        ("out.zarr", lambda path: xarray.open_zarr(path)["scores"].values),
        ("out.csv", lambda path: np.loadtxt(path, delimiter=",", skiprows=1).reshape(-1, 3)),
    ],
)
@pytest.mark.filterwarnings("ignore:loadtxt")
def test_project_writes_every_row_in_order(count, target, read):
    rows = correlated(count, 4)
    model = es.fit(correlated(50, 4), n_components=3)
    model.save("model.zarr.zip")
    zarr.create_array("rows.zarr", data=rows, chunks=(30_000, 3))
    run(f"project model.zarr.zip rows.zarr -o {target}")
    close(read(target), (rows - model.mean) @ model.components.T)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".zarr"])
def test_every_operation_is_a_command(suffix):
    def table(name, array):
        if suffix == ".zarr":
            return xarray.open_zarr(name + suffix)[array].to_pandas()
        return (pd.read_csv if suffix == ".csv" else pd.read_parquet)(name + suffix)

    run("fit f4.csv --n-components 1 -o model.zarr")
    denoised = np.outer(F4_SCORES, F4_AXIS) + F4.mean(axis=0)
    run(f"project model.zarr f4.csv -o scores{suffix}")
    run(f"reconstruct model.zarr scores{suffix} -o back{suffix}")
    close(table("back", "rows")[["a", "b"]], denoised, 1e-5)
    run(f"denoise model.zarr f4.csv -o clean{suffix}")
    close(table("clean", "rows")[["a", "b"]], denoised, 1e-5)
    run(f"diagnose model.zarr f4.csv --contributions --alpha 0.5 -o checked{suffix}")
    found = table("checked", "statistics")
    close(found["t2"], np.square(F4_SCORES) / F4_EIGENVALUES[0], 1e-5)
    close(found[["spe:a", "spe:b"]], (F4 - denoised) ** 2, 1e-5)
    is_over = (found["t2"] > found["t2_limit"]) | (found["spe"] > found["spe_limit"])
    assert found["outlier"].tolist() == is_over.tolist()
    assert is_over.any()


@pytest.mark.parametrize("label", ["", ","])
@pytest.mark.parametrize("place", [0, 1, 4])
def test_a_dropped_row_is_still_a_row_when_its_scores_are_read(folder, place, label):
    lines = [f"{label}{a},{b}" for a, b in F4]
    lines.insert(place, f"{label}1,")
    (folder / "gap.csv").write_text("\n".join([f"{label and 'id,'}a,b", *lines, ""]))
    run("fit f4.csv -o model.zarr")
    run("project model.zarr gap.csv --missing drop -o scores.csv")
    assert len(pd.read_csv("scores.csv")) == 5
    assert f"row {place + 1}," in run("reconstruct model.zarr scores.csv", 1)
    rows = es.load("model.zarr").reconstruct("scores.csv", missing="drop")
    close(rows, np.insert(F4, place, np.nan, axis=0))


@pytest.mark.parametrize(("suffix", "read"), [(".csv", pd.read_csv), (".parquet", pd.read_parquet)])
def test_a_label_is_never_taken_for_a_result(suffix, read):
    frame = pd.DataFrame(F4, columns=["a", "b"]).assign(PC1=9, pc2=8, label_PC1="x", t2="y")
    frame.to_csv("clash.csv", index=False)
    run("fit f4.csv -o model.zarr")
    run(f"project model.zarr clash.csv --n-components 1 -o scores{suffix}")
    assert list(read(f"scores{suffix}")) == [
        "label_label_PC1",
        "label_pc2",
        "label_PC1",
        "t2",
        "PC1",
    ]
    expected = np.outer(F4_SCORES, F4_AXIS) + F4.mean(axis=0)
    close(es.load("model.zarr").reconstruct(f"scores{suffix}"), expected, 1e-5)
    run(f"diagnose model.zarr clash.csv -o checked{suffix}")
    assert read(f"checked{suffix}")["label_t2"].tolist() == list("yyyy")


def test_results_over_two_row_dimensions_can_be_read_again():
    rows = correlated(30, 3)
    image = xarray.DataArray(rows.T.reshape(3, 5, 6), {"band": list("rgb")}, ("band", "y", "x"))
    image.to_dataset(name="v").to_zarr("image.zarr", zarr_format=2)
    run("fit image.zarr --feature-dims band -o model.zarr")
    run("project model.zarr image.zarr -o scores.zarr")
    run("reconstruct model.zarr scores.zarr -o back.zarr")
    close(xarray.open_zarr("back.zarr")["rows"], rows.reshape(5, 6, 3))
    model = es.load("model.zarr")
    close(model.project("back.zarr"), model.project(rows))
    close(model.project(model.denoise(image)), model.project(rows).reshape(5, 6, 3))


def test_diagnose_says_why_a_statistic_is_absent():
    run("fit f4.csv -o model.zarr")
    assert (
        "every component is kept" in CliRunner().invoke(main, "diagnose model.zarr f4.csv").stderr
    )


def test_project_never_overwrites_or_leaves_half_a_file(folder):
    run("fit f4.csv -o model.zarr")
    zarr.create_array("rows.zarr", data=np.r_[F4, [[np.nan, 1]]], chunks=(2, 2))
    before = sorted(folder.iterdir())
    assert "exists" in run("project model.zarr f4.csv -o f4.csv", 1)
    assert "row 5" in run("project model.zarr rows.zarr -o out.csv", 1)
    assert ".npy" in run("project model.zarr f4.csv -o out.xlsx", 1)
    assert sorted(folder.iterdir()) == before


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("fit absent.csv", 1, "does not exist"),
        ("fit f4.csv --n-components 3", 1, "rank is 2"),
        ("fit f4.csv --absent-chunks ignore", 1, '"skip"'),
        ("fit f4.csv -o f4.csv", 1, "exists"),
        ("fit f4.csv -o no/model.zarr", 1, "folder"),
        ("project f4.csv f4.csv", 1, "not Zarr"),
        ("serve --host 0.0.0.0", 2, "EIGENSTREAM_TOKEN"),
        ("serve --max-body lots", 2, "--max-body"),
        ("serve --allow-source absent", 2, "not a folder"),
    ],
)
def test_errors_are_sentences(command, status, words):
    assert words in run(command, status)


def test_serve_reads_variables_and_an_empty_token_is_none():
    assert "EIGENSTREAM_TOKEN" in run("serve", 2, EIGENSTREAM_HOST="::", EIGENSTREAM_TOKEN=" ,")


def test_a_terminal_gets_a_progress_bar_on_standard_error():
    reader, terminal = pty.openpty()
    environment = clean_environment(TERM="xterm")
    command = [EIGENSTREAM, "fit", "f4.csv", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as fit:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # Linux ends a terminal with an error
            while block := os.read(reader, 4096):
                shown += block
        assert json.load(fit.stdout)["rows"] == 4
    os.close(reader)
    assert b"Reading" in shown
    assert b"100%" in shown
