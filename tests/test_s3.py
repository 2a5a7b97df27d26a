"""Sources on a real S3 server: SeaweedFS, on loopback."""

import json
import shutil
import subprocess

import fsspec
import httpx
import pytest
import zarr
from click.testing import CliRunner

import eigenstream as es
from eigenstream_service.cli import main
from tests.answers import assert_eigenvalues, assert_exact, correlated, two_pass
from tests.clusters import Cluster
from tests.servers import EIGENSTREAM, Server, eventually, free_port, refused
from tests.writers import WRITERS, labelled

ROWS = correlated(300_000, 4)


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (weed) is not installed")
    identity = {
        "name": "t",
        "credentials": [{"accessKey": "test", "secretKey": "test"}],
        "actions": ["Admin"],
    }
    (tmp_path / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{role}.port{kind}": free_port()
        for role in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    flags = [f"-{name}={port}" for name, port in ports.items()]
    command = [
        "weed",
        "server",
        "-s3",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        f"-dir={tmp_path}",
        *flags,
    ]
    command += [f"-s3.config={tmp_path}/s3.json", "-master.volumeSizeLimitMB=64", "-volume.max=20"]
    command += ["-s3.port.iceberg=0", "-master.telemetry=false"]
    url = f"http://127.0.0.1:{ports['s3.port']}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", url)

    def answers():
        assert weed.poll() is None
        try:
            return httpx.get(url, trust_env=False).status_code < 500
        except httpx.TransportError:
            return False

    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as weed:
        try:
            eventually(answers)
            fsspec.get_filesystem_class("s3").clear_instance_cache()
            system = fsspec.filesystem("s3")
            system.mkdir("lab")
            yield system
        finally:
            weed.kill()


def test_zarr_and_tables_on_s3(bucket, tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=ROWS, chunks=(20_000, 4), shards=(100_000, 4))
    bucket.put(str(tmp_path / "a.zarr"), "lab/open/a.zarr", recursive=True)
    bucket.put(shutil.make_archive(tmp_path / "a", "zip", tmp_path / "a.zarr"), "lab/open/a.zip")
    frame = labelled(ROWS)
    bucket.pipe("lab/open/parts/0.csv", WRITERS["csv"](frame[:200_000]))
    bucket.pipe("lab/open/parts/1.parquet", WRITERS["parquet"](frame[200_000:]))
    truth = two_pass(ROWS)
    for source in ("a.zarr", "a.zip", "parts", "parts/*"):
        assert_exact(es.accumulate(f"s3://lab/open/{source}").covariance(), truth)
    printed = CliRunner().invoke(main, "fit s3://lab/open/a.zarr --json").stdout
    assert_eigenvalues(json.loads(printed)["explained_variance"], truth)

    with Server(tmp_path / "data", EIGENSTREAM_ALLOW_SOURCE=f"{tmp_path},s3://lab/open") as server:
        stream = server.stream("s")
        assert stream.imported("s3://lab/open/a.zarr")["state"] == "done"
        assert_eigenvalues(stream.fit()["explained_variance"], truth)
        for source in (
            "s3://lab/opened",
            "s3://lab/open/../closed",
            "s3://lab/op*",
            "s3://other/open",
        ):
            refused(stream.post("imports", {"source": source}), 403, "source_not_allowed")
        assert stream.imported("s3://lab/open/absent")["error"]["code"] == "source_not_found"

    with Cluster(tmp_path) as cluster:
        for source in ("a.zarr", "a.zip", "parts"):
            command = [
                EIGENSTREAM,
                "fit",
                f"s3://lab/open/{source}",
                "--json",
                "--scheduler",
                cluster.address,
            ]
            assert_eigenvalues(
                json.loads(subprocess.check_output(command))["explained_variance"], truth
            )
        assert cluster.tasks_run() > 10

    bucket.rm("lab/open/a.zarr/c/1/0")
    with pytest.raises(es.EigenstreamError, match="absent_chunks"):
        es.accumulate("s3://lab/open/a.zarr")
