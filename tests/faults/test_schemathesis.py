"""Requests generated from the OpenAPI document: no 500, and no reply off its schema."""

import subprocess
from pathlib import Path

from tests.answers import correlated
from tests.servers import EIGENSTREAM, clean_environment, ok

CONFORMING = ("status_code", "content_type", "response_headers", "response_schema")
CHECKS = ",".join(["not_a_server_error", *(f"{name}_conformance" for name in CONFORMING)])
HOOKS = Path(__file__).with_name("schemathesis_hooks.py")
#: Most requests go to a stream that has rows and a model, or they would all end in 404.
SETTINGS = """
[dictionaries.streams]
values = ["timed"]
[dictionaries.models]
values = ["1", "latest", "default"]
[parameters]
"path.stream" = { dictionary = "streams", probability = 0.85 }
"path.model" = { dictionary = "models", probability = 0.7 }
"path.other" = { dictionary = "models", probability = 0.7 }
"query.wait" = 0
"""


def test_generated_requests(own_server, tmp_path, long):
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    with own_server("--log-level", "warning") as server:
        for name in ("demo", "timed"):
            stream = server.stream(name)
            ok(stream.put(**({"period": "1h"} if name == "timed" else {})))
            stream.add(correlated(20, 2))
            stream.fit()
            ok(stream.put("tags/default", model=1))
        for choice in ("--exclude-method", "--include-method"):  # deleting comes last
            command = [EIGENSTREAM.with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
            command += ["--checks", CHECKS, choice, "DELETE", "--seed", "1", "--no-color"]
            command += ["--max-examples", "300" if long else "10", "--suppress-health-check", "all"]
            command += ["--phases", "examples,coverage,fuzzing" if long else "examples,fuzzing"]
            run = subprocess.run(
                command,
                cwd=tmp_path,
                env=clean_environment(SCHEMATHESIS_HOOKS=HOOKS),
                capture_output=True,
                text=True,
            )
            print(run.stdout[-600:])
            assert run.returncode == 0, run.stdout[-6000:] + run.stderr[-2000:]
