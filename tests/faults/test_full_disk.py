"""A real full disk: a small file system that only the server's own processes have mounted."""

import contextlib
import itertools
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.answers import assert_exact, close, correlated
from tests.servers import Server, eventually, ok, refused

PRIVATE = ["unshare", "--user", "--map-root-user", "--mount"]


def test_a_full_disk_refuses_rows_until_there_is_room(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=24m", "none", str(tmp_path)]
    if (
        not shutil.which("unshare")
        or subprocess.run([*PRIVATE, *mount], capture_output=True).returncode
    ):
        pytest.skip("a private file system cannot be mounted here")
    server = Server(tmp_path / "data", "--workers", 2, log=subprocess.DEVNULL)
    server.command = [
        *PRIVATE,
        "sh",
        "-ec",
        '"$1" "$2" "$3" "$4" "$5" "$6" "$7"; shift 7; exec "$@"',
        "sh",
        *mount,
        *server.command,
    ]
    with server:
        stream, kept = server.stream("s"), [correlated(200, 100)]
        stream.add(kept[0])
        stream.fit(n_components=3)
        scores = stream.scores(kept[0])
        ballast = Path(f"/proc/{server.process.pid}/root{tmp_path}/ballast")
        with contextlib.suppress(OSError):
            ballast.write_bytes(bytes(25 * 2**20))
        for number in itertools.count(1):  # the database may have room of its own
            rows, key = correlated(200, 100, number), {"Idempotency-Key": str(number)}
            if not (response := stream.post("chunks", rows, key, part=str(number))).is_success:
                break
            kept.append(rows)
        refused(response, 507, "disk_full")
        refused(stream.post("models", {}), 507, "disk_full")
        for _ in range(10):
            close(stream.scores(kept[0]), scores, 0)
        assert stream.describe()["rows"] == 200 * len(kept)

        ballast.unlink()
        assert (
            "idempotent-replayed"
            not in eventually(lambda: stream.post("chunks", rows, key)).headers
        )
        assert ok(stream.post("chunks", rows, key))["accepted"] == 200
        assert_exact(stream.moments().covariance(), np.cov(np.concatenate([*kept, rows]).T))
        assert stream.fit()["version"] == 2
