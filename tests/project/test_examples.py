import subprocess
import sys

from tests.answers import ROOT


def test_the_alarm_fires_at_the_fault_and_names_the_sensor(server):
    command = [sys.executable, ROOT / "examples/sensor_alarm.py", server.url]
    lines = subprocess.check_output(command, text=True).splitlines()
    alarms = [line for line in lines if "ALARM" in line]
    assert [line.partition(":")[0] for line in alarms] == [f"minute {m}" for m in (70, 71, 72)]
    assert all(line.endswith("check pressure") for line in alarms)
    assert lines[-1].endswith("4,200 rows.")
