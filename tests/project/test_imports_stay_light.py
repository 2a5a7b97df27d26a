import subprocess
import sys

import pytest

HEAVY = {"dask", "zarr", "scipy", "pyarrow", "pandas", "fastapi", "pydantic", "sqlalchemy"}


@pytest.mark.parametrize(
    "code",
    ["import eigenstream as es; es.fit([[1, 2], [3, 5]])", "import eigenstream_service.cli.fit"],
)
def test_heavy_libraries_load_on_first_use(code):
    listing = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    assert "numpy" in loaded
    assert HEAVY.isdisjoint(loaded)
