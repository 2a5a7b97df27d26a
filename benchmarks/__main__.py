"""Prints ratios and errors side by side."""

import argparse
import importlib
import os
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

# These force an older BLAS kernel on every contender. They must go before NumPy loads.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

SECTIONS = {
    "library": "library",
    "zarr": "zarr_fits",
    "wide": "wide_fits",
    "files": "file_jobs",
    "readers": "readers",
    "http": "http_service",
    "live": "live_streams",
    "chores": "chores",
    "production": "production",
    "growth": "growth",
    "memory": "footprint",
}


def main():
    import numpy  # noqa: F401  (it loads the BLAS that is named below)
    import threadpoolctl

    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=SECTIONS, action="append", help="run only this section")
    parser.add_argument("--neighbours", action="store_true", help="use shapes near the usual ones")
    parser.add_argument("--scratch", type=Path, help="a folder on disk, with 10 GB free")
    arguments = parser.parse_args()

    kernel = next(
        filter(None, (pool.get("architecture") for pool in threadpoolctl.threadpool_info())),
        "unknown",
    )
    names = ("numpy", "dask", "zarr", "dask-ml", "scikit-learn", "fastapi")
    print(f"{os.cpu_count()} cores, BLAS kernel {kernel}, Python {platform.python_version()}")
    print(", ".join(f"{name} {version(name)}" for name in names))
    for name in arguments.only or SECTIONS:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
            module = importlib.import_module(f"benchmarks.{SECTIONS[name]}")
            module.run(Path(folder), arguments.neighbours)


if __name__ == "__main__":  # Dask's workers import this
    main()
