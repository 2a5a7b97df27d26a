import io
import json
import subprocess
import time
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import eigenstream as es
from eigenstream.io.zipped import to_zip
from tests.answers import F4, HARD_ROWS, ROOT, assert_exact, close, correlated, two_pass
from tests.servers import EIGENSTREAM, ok, refused

ROWS = correlated(90, 3) + 1e9
FRAME = pd.DataFrame(ROWS, columns=list("abc"))
MOMENTS, MODEL = es.accumulate(F4), es.fit(F4)


def test_moments_from_sites_merge_as_their_rows_would(server, stream, tmp_path):
    site = server.stream(f"{stream.name}-site")
    site.add(FRAME[:30].to_dict("records"))
    (tmp_path / "site.zip").write_bytes(site.get("moments").content)
    assert es.load(tmp_path / "site.zip").rows == 30
    for _ in range(2):
        body, key = (tmp_path / "site.zip").read_bytes(), {"Idempotency-Key": "k"}
        assert ok(stream.post("moments", body, key, part="site"))["accepted"] == 30
    ok(stream.post("moments", to_zip(es.accumulate(FRAME[30:60][["c", "a", "b"]]))))
    ok(stream.post("moments", to_zip(es.accumulate(ROWS[60:]))))  # unnamed, so by position
    assert stream.parts() == {"main": 60, "site": 30}
    assert_exact(stream.moments().covariance(), two_pass(ROWS))
    refused(stream.post("moments", to_zip(MOMENTS)), 422, "columns_differ")


def test_all_real_moments_and_models_pass_the_door(server, stream):
    tables = [make() for make in HARD_ROWS.values()]
    tables += [np.ones((3, 5)), correlated(1, 5), correlated(3, 5), correlated(9, 5) * 1e99 / 10]
    for rows in tables:
        for moments in (
            es.accumulate(rows),
            es.accumulate(rows, weights=1e-40 * 0.9 ** (np.arange(len(rows)) % 99)),
        ):
            ok(stream.post("moments", to_zip(moments)))
    for rows in tables[:14]:
        ok(stream.post("models", to_zip(es.fit(rows, standardize=rows.dtype == "f8"))), 201)
    old = server.stream(f"{stream.name}-old")
    ok(old.post("models", (ROOT / "tests/stored/model-v1.zarr.zip").read_bytes()), 201)


UNSOUND_MOMENTS = {
    "not finite": {"mean": np.array([np.nan, 0])},
    "too large": {"mean": np.array([1e200, 0])},
    "indefinite": {"cross_products": np.array([[1.0, 2], [2, 1]])},
    "indefinite beside a large column": {"cross_products": np.array([[1e20, 2], [2, 1e-20]])},
    "lopsided": {"cross_products": np.array([[1.0, 0.5], [0, 1]])},
    "negative": {"cross_products": -np.eye(2)},
    "misshapen": {"cross_products": np.eye(3)},
    "negative weight": {"weight": -4.0},
    "weights at odds": {"pair_weight": 1.0},
    "rows as text": {"rows": "4"},
    "spread in one row": {"rows": 1, "weight": 1.0, "squared_weight": 1.0, "pair_weight": 0.0},
    "twin columns": {"schema": replace(MOMENTS.schema, columns=("x0", "x0"))},
}
UNSOUND_MODELS = {
    "not orthonormal": {"components": np.ones((2, 2))},
    "zero eigenvalue": {"eigenvalues": np.array([1.0, 0])},
    "zero scale": {"scale": np.zeros(2)},
    "rank": {"rank": 9},
    "foreign columns": {"columns": ("p", "q")},
}


def test_unsound_files_are_refused_and_change_nothing(stream):
    for changes in UNSOUND_MOMENTS.values():
        refused(stream.post("moments", to_zip(replace(MOMENTS, **changes))), 422, "unsound_file")
    for changes in UNSOUND_MODELS.values():
        refused(stream.post("models", to_zip(replace(MODEL, **changes))), 422, "unsound_file")
    refused(stream.post("moments", to_zip(MODEL)), 422, "wrong_kind")
    refused(stream.post("models", to_zip(MOMENTS)), 422, "wrong_kind")
    for body in (b"", b"[[1, 2]]", to_zip(MOMENTS)[:-30]):
        refused(stream.post("moments", body), 400, "damaged_file")
    refused(stream.get(), 404, "stream_not_found")


def rezipped(change, prefix=""):
    source, file = zipfile.ZipFile(io.BytesIO(to_zip(MOMENTS))), io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(prefix + name, change(name, source.read(name)))
    return file.getvalue()


def with_metadata(**changes):
    return rezipped(
        lambda n, data: json.dumps(json.loads(data) | changes) if n == "mean/.zarray" else data
    )


@pytest.mark.parametrize(
    ("make", "status"),
    [
        (lambda: rezipped(lambda name, data: data, "m.zarr/"), 200),
        (lambda: rezipped(lambda name, data: bytes(10**8) if name == "mean/0" else data), 413),
        (
            lambda: rezipped(
                lambda n, d: d[:4] + b"\xff\xff\xff\x7e" + d[8:] if n == "mean/0" else d
            ),
            413,
        ),
        (lambda: with_metadata(shape=[10**11], chunks=[10**11]), 413),
        (lambda: with_metadata(shape=[10**5], chunks=[1]), 400),
        (lambda: with_metadata(compressor={"id": "pickle"}), 400),
    ],
)
def test_a_small_file_cannot_stand_for_a_huge_or_a_running_one(stream, make, status):
    body, start = make(), time.monotonic()
    ok(stream.post("moments", body), status)
    assert time.monotonic() - start < 20


def test_a_model_fitted_elsewhere_is_served(stream):
    model = es.fit(FRAME, n_components=2, whiten=True)
    for _ in range(2):
        published = ok(stream.post("models", to_zip(model), {"Idempotency-Key": "k"}), 201)
        assert (published["version"], published["parts"], published["rows"]) == (1, [], 90)
    close(stream.scores(FRAME.to_dict("records")), model.project(FRAME), 0)
    assert stream.describe()["rows"] == 0
    stream.add(FRAME.to_dict("records"))
    refused(stream.post("models", to_zip(MODEL)), 422, "columns_differ")


def test_a_stream_that_is_too_wide_points_to_publishing_a_model(stream, folder):
    rows = correlated(400, 30) @ np.random.default_rng(0).normal(size=(30, 5000))
    advice = refused(stream.post("chunks", rows[:2]), 413, "too_many_columns")["detail"]
    assert "eigenstream fit" in advice
    np.save(folder / "rows.npy", rows)
    for memory, method in (("1GB", "gram"), ("6MB", "krylov")):
        command = [
            EIGENSTREAM,
            "fit",
            folder / "rows.npy",
            "--n-components",
            "3",
            "--memory",
            memory,
        ]
        subprocess.run([*command, "-o", folder / "model.zip"], check=True, capture_output=True)
        published = ok(stream.post("models", (folder / "model.zip").read_bytes()), 201)
        assert (published["method"], published["rank"]) == (
            method,
            30 if method == "gram" else None,
        )
        expected = es.load(folder / "model.zip").project(rows)
        close(stream.scores(rows[:5]), expected[:5], 1e-9)
        assert (ok(stream.post("diagnose", rows[0].tolist()))["spe_limit"] is None) == (
            method == "krylov"
        )
        body = {"source": str(folder / "rows.npy"), "target": str(folder / f"{method}.npy")}
        assert stream.job(ok(stream.post("projections", body), 202)["id"])["state"] == "done"
        close(np.load(folder / f"{method}.npy"), expected, 1e-9)
