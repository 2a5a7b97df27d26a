"""What can be checked without a Docker engine."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from tests.answers import ROOT
from tests.servers import clean_environment, eventually, free_port

DOCKERFILE = (ROOT / "Dockerfile").read_text()


def instruction(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.M)


def test_the_image_is_not_root_and_copies_what_exists():
    assert instruction("USER")[-1] not in ("root", "0")
    assert all((ROOT / name).exists() for line in instruction("COPY") for name in line.split()[:-1])


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
def test_the_compose_file_is_valid_and_has_no_token_of_its_own():
    def config(*flags, **variables):
        options = {"cwd": ROOT, "env": clean_environment(**variables), "capture_output": True}
        return subprocess.run(
            ["docker-compose", "--env-file", os.devnull, *flags, "config"], **options
        )

    assert b"set EIGENSTREAM_TOKEN" in config().stderr
    (service,) = yaml.safe_load(config(EIGENSTREAM_TOKEN="secret").stdout)["services"].values()
    assert set(service["environment"].values()) == {"secret", ""}
    assert "/data" in json.dumps(service["volumes"])
    cluster = yaml.safe_load(config("--profile", "cluster", EIGENSTREAM_TOKEN="t").stdout)[
        "services"
    ]
    assert cluster.keys() == {"eigenstream", "replica", "postgres", "scheduler", "worker"}
    ports = {
        (name, p["host_ip"], p["target"]) for name, s in cluster.items() for p in s.get("ports", ())
    }
    assert ports == {("eigenstream", "127.0.0.1", 8000), ("replica", "127.0.0.1", 8000)}


def test_the_containers_command_serves_and_passes_its_health_check(tmp_path):
    compose = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
    command = compose["services"]["eigenstream"]["command"]
    health_check = json.loads(instruction("HEALTHCHECK")[0].partition(" CMD ")[2])
    port = free_port()
    environment = clean_environment(
        **dict(pair.split("=") for pair in instruction("ENV")[0].split())
        | {"EIGENSTREAM_PORT": port, "EIGENSTREAM_DATA_DIR": tmp_path},
        PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    )

    def run(arguments):
        return subprocess.run(arguments, env=environment, capture_output=True, timeout=60)

    assert b"EIGENSTREAM_TOKEN" in run(json.loads(instruction("CMD")[0])).stderr
    assert run(health_check).returncode != 0
    environment |= {"EIGENSTREAM_TOKEN": "secret", "EIGENSTREAM_HOST": "127.0.0.1"}
    with subprocess.Popen(command, env=environment) as server:
        try:
            eventually(lambda: run(health_check).returncode == 0)
            url, headers = f"http://127.0.0.1:{port}/v1/streams", {"Authorization": "Bearer secret"}
            assert httpx.get(url, trust_env=False).status_code == 401
            assert httpx.get(url, headers=headers, trust_env=False).status_code == 200
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.wait(30) in (0, -signal.SIGTERM)
    assert (tmp_path / "eigenstream.db").exists()
