import os
import re
import subprocess
import sys

import pytest

from tests.answers import ROOT


@pytest.mark.real_server
def test_the_alarm_fires_at_the_fault_and_names_the_sensor(server):
    command = [sys.executable, ROOT / "examples/sensor_alarm.py", server.url]
    lines = subprocess.check_output(command, text=True).splitlines()
    alarms = [line for line in lines if "ALARM" in line]
    assert [line.partition(":")[0] for line in alarms] == [f"minute {m}" for m in (70, 71, 72)]
    assert all(line.endswith("check pressure") for line in alarms)
    assert lines[-1].endswith("4,200 rows.")


def run(name, picture):
    command = [sys.executable, ROOT / "examples" / name, picture]
    printed = subprocess.check_output(command, text=True, env=os.environ | {"MPLBACKEND": "Agg"})
    assert picture.stat().st_size > 20_000
    return printed


def test_the_climate_cube_is_fitted_by_its_rows(tmp_path):
    assert "360 rows" in (printed := run("climate_maps.py", tmp_path / "maps.png"))
    assert printed.endswith("gram\n")


def test_the_photograph_gains_from_components_and_from_denoising(tmp_path):
    decibels = list(
        map(float, re.findall(r"([\d.]+) dB", run("photograph.py", tmp_path / "a.png")))
    )
    assert decibels[0] < decibels[1] < decibels[2]
    assert min(decibels[4:]) > decibels[3] + 3
