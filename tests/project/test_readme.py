"""The README's commands and the manual's examples run."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pytest
import zarr

from tests.answers import ROOT, close, correlated
from tests.servers import Server, answers, clean_environment, eventually, free_port

pytestmark = pytest.mark.skipif(
    not (shutil.which("curl") and shutil.which("make")), reason="curl or make is not installed"
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def shell(script, folder, port=8000):
    environment = clean_environment(PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    script = script.replace(":8000", f":{port}").replace("curl ", "curl -sS --fail ")
    return subprocess.check_output(["bash", "-ec", script], cwd=folder, env=environment, text=True)


@pytest.fixture
def folder(tmp_path):
    """What the examples take for granted."""
    sample = subprocess.check_output([sys.executable, ROOT / "examples/make_sample.py"])
    (tmp_path / "sample.csv").write_bytes(sample)
    zarr.create_array(tmp_path / "measurements.zarr", data=correlated(100, 4))
    return tmp_path


def test_the_first_screen_goes_from_nothing_to_a_projection(tmp_path):
    for name in ("Makefile", "README.md", "pyproject.toml", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    start, requests = blocks("README.md", "sh")[:2]
    assert start.split()[:2] == ["make", "run"]
    port = free_port()
    server = subprocess.Popen(
        ["make", "run", "--assume-old=.venv/.installed", "VENV=.venv", f"PYTHON={sys.executable}"],
        cwd=tmp_path,
        env=clean_environment(EIGENSTREAM_PORT=port, MAKEFLAGS="", ARGS=""),
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
            eventually(lambda: answers(client))
        last_reply = "{" + shell(requests, tmp_path, port).rpartition("}{")[2]
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        printed = server.communicate()[0]
    assert all(line in printed for line in requests.replace(":8000", f":{port}").splitlines())

    scores = json.loads(last_reply)["scores"]
    close(scores, json.loads(blocks("README.md", "json")[0])["scores"])
    rows = np.loadtxt(tmp_path / "sample.csv", delimiter=",", skiprows=1, usecols=range(1, 5))
    row = json.loads(re.findall(r"\[.*\]", requests)[-1])
    axes = np.linalg.eigh(np.corrcoef(rows.T))[1][:, :-3:-1]
    close(np.abs(scores[0]), np.abs((row - rows.mean(axis=0)) / rows.std(axis=0, ddof=1) @ axes))


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/python.md", "docs/guides/scikit-learn.md", "docs/guides/fit-a-file.md"],
)
def test_python_examples_run(folder, page):
    code = "\n".join(blocks(page, "python"))
    subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)
    assert (folder / "model.zarr").is_dir()


@pytest.mark.parametrize(
    "page", ["figures", "guides/reading-a-pca", "guides/find-outliers", "guides/embed-the-service"]
)
def test_the_guides_run_and_their_claims_hold(folder, page):
    code = "\n".join(blocks(f"docs/{page}.md", "python"))
    assert code
    subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)


@pytest.mark.parametrize("page", ["command-line", "guides/fit-a-file", "guides/find-outliers"])
def test_command_line_examples_run(folder, page):
    printed = shell("\n".join(blocks(f"docs/{page}.md", "sh")), folder)
    assert blocks("docs/guides/fit-a-file.md", "text")[0] in printed


def test_the_messy_file_is_read_as_its_guide_shows(folder):
    page = "docs/guides/read-a-messy-file.md"
    assert blocks(page, "text")[0] in shell("\n".join(blocks(page, "sh")), folder)


def test_http_examples_run(folder):
    pages = [f"docs/{p}.md" for p in ("http", "live-streams", "figures", "guides/serve-a-model")]
    script = "\n".join(block for page in pages for block in blocks(page, "sh"))
    script = script.replace("/srv/arrays", str(folder))
    with Server(folder / "data", "--allow-source", folder, "--allow-target", folder) as server:
        assert '"state":"done"' in shell(script, folder, server.port)
        code = "\n".join(blocks("docs/client.md", "python") + blocks(pages[-1], "python"))
        code = code.replace(":8000", f":{server.port}")
        subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)
