"""MLServer's scikit-learn runtime on loopback. It pins older libraries, so it gets its own."""

import json
import os
import pickle
import subprocess
import sys
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from benchmarks import load

PATH = "/v2/models/pca/infer"


def body(rows):
    tensor = {"name": "x", "shape": rows.shape, "datatype": "FP64", "data": rows.ravel().tolist()}
    return json.dumps({"inputs": [tensor], "outputs": [{"name": "transform"}]}).encode()


@contextmanager
def serving(folder, fitted):
    """Its fastest settings here: no worker pool, no debugging and no metrics."""
    environment = Path(os.environ.get("MLSERVER_VENV") or folder / "mlserver-venv")
    if not environment.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        packages = (
            "mlserver",
            "mlserver-sklearn",
            "httptools",
            f"scikit-learn=={version('scikit-learn')}",
        )
        subprocess.run([environment / "bin/pip", "install", "--quiet", *packages], check=True)
    (home := folder / "mlserver").mkdir(exist_ok=True)
    (home / "model.pkl").write_bytes(pickle.dumps(fitted))
    model = {
        "name": "pca",
        "implementation": "mlserver_sklearn.SKLearnModel",
        "parameters": {"uri": "model.pkl"},
    }
    (home / "model-settings.json").write_text(json.dumps(model))
    settings = {"host": "127.0.0.1", "http_port": load.free_port(), "grpc_port": load.free_port()}
    settings |= {
        "debug": False,
        "parallel_workers": 0,
        "metrics_endpoint": None,
        "gzip_enabled": False,
    }
    (home / "settings.json").write_text(json.dumps(settings))
    with load.running(
        [environment / "bin/mlserver", "start", home],
        settings["http_port"],
        home,
        OPENBLAS_NUM_THREADS="1",
    ) as client:
        load.wait_for(lambda: client.get("/v2/models/pca/ready").is_success)
        yield client
