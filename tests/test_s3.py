"""Sources on a real S3 server: SeaweedFS, on loopback."""

import json
import shutil
import subprocess

import fsspec
import httpx
import pytest
import xarray
import zarr
from click.testing import CliRunner
from deltalake import write_deltalake
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

import eigenstream as es
from eigenstream_service.cli import main
from tests.answers import assert_eigenvalues, assert_exact, correlated, two_pass
from tests.clusters import Cluster
from tests.servers import EIGENSTREAM, Server, eventually, free_port, listening, refused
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
    xarray.DataArray(ROWS, name="v").to_netcdf(tmp_path / "a.nc")
    write_deltalake(tmp_path / "table", frame[:9])
    write_deltalake(tmp_path / "table", frame, mode="overwrite")
    for name in ("a.nc", "table"):
        bucket.put(str(tmp_path / name), f"lab/open/{name}", recursive=True)
    truth = two_pass(ROWS)
    for source in ("a.zarr", "a.zip", "parts", "parts/*", "a.nc", "table"):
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


def test_keys_that_hold_a_double_slash(monkeypatch):
    """SeaweedFS would tidy such keys, so this server only lists and sends what it is given."""
    keys, body = ["d/a.csv", "d//b.csv", "d/e//f/c.csv", "d//_old/c.csv"], b"a,b\n1,2\n3,5\n"

    def answer(request):
        if key := request.path_params["path"].removeprefix("lab").removeprefix("/"):
            return Response(body, headers={"ETag": "1"}) if key in keys else Response(None, 404)
        prefix, cut = (request.query_params.get(name, "") for name in ("prefix", "delimiter"))
        found = {}
        for key in filter(lambda key: key.startswith(prefix), keys):
            folder, is_deeper, _ = key[len(prefix) :].partition(cut or "\0")
            file = f"<Contents><Key>{key}</Key><Size>{len(body)}</Size></Contents>"
            inner = f"<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>"
            found[inner if is_deeper else file] = None
        listed = f"<KeyCount>{len(found)}</KeyCount>{''.join(found)}"
        return Response(f"<ListBucketResult>{listed}</ListBucketResult>")

    with listening(Starlette(routes=[Route("/{path:path}", answer)])) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        for source in ("d", "d/*", "d/**/*.csv"):
            assert es.accumulate(f"s3://lab/{source}").rows == 6, source
