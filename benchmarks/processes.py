"""The time and peak memory of a whole process."""

import json
import shutil
import subprocess
import sys
from typing import NamedTuple

REPEATS = 3
# A small go-between, because a child's peak starts from that of the process that forked it.
_MEASURE = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.check_output(sys.argv[1:], text=True)
seconds = time.perf_counter() - start
unit = 1 if sys.platform == "darwin" else 1024
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit
print(json.dumps([seconds, peak / 1e6, output]))
"""


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def measure(*command):
    return Measured(
        *json.loads(subprocess.check_output([sys.executable, "-c", _MEASURE, *command]))
    )


def fastest(*command, clear=None):
    runs = []
    for _ in range(REPEATS):
        if clear:
            shutil.rmtree(clear, ignore_errors=True)
        runs.append(measure(*command))
    return min(runs)._replace(megabytes=max(run.megabytes for run in runs))
