"""Simulated sensors stream in, a fault starts, and the alarm names the sensor.

Start a service with `eigenstream serve`, then: python examples/sensor_alarm.py [URL]
"""

import sys
import time

import numpy as np

from eigenstream_service import Client

SENSORS = ["inlet_temp", "outlet_temp", "pressure", "flow", "power", "vibration", "level", "speed"]
FAULTY, FAULT_MINUTE = "pressure", 70

random = np.random.default_rng(4)
#: Every sensor follows two hidden causes: the plant's load, and the weather.
RESPONSE = random.uniform(0.5, 2, (2, len(SENSORS))) * random.choice([-1, 1], (2, len(SENSORS)))


def readings(minute):
    """A record each second. The faulty sensor's offset is small beside its usual swing."""
    values = 50 + random.normal(size=(60, 2)) @ RESPONSE + random.normal(0, 0.1, (60, len(SENSORS)))
    values[:, SENSORS.index(FAULTY)] += 0.8 * (minute >= FAULT_MINUTE)
    return [dict(zip(SENSORS, row, strict=True)) for row in values.tolist()]


def main(client, stream):
    start = (time.time() // 600 - 8) * 600
    client.configure(stream, period="10m", retain="7d")
    for minute in range(60):
        client.add(stream, readings(minute), time=start + 60 * minute)
    model = client.fit(stream, n_components=2, standardize=True)
    client.tag(stream, "default", model.version)
    print(
        f"Fitted on {model.rows:,} normal rows; 2 components hold {model.cumulative_ratio[1]:.1%}."
    )

    for minute in range(60, 73):
        rows = readings(minute)
        client.add(stream, rows, time=start + 60 * minute)
        found = client.diagnose(stream, rows, contributions=True)
        # Each limit flags 1% of normal rows, so one outlier is no alarm.
        if found.outlier.mean() > 0.25:
            sensor = model.columns[found.spe_contributions[found.outlier].sum(axis=0).argmax()]
            print(
                f"minute {minute}: ALARM, {found.outlier.sum()} of 60 are outliers; check {sensor}"
            )
        else:
            print(f"minute {minute}: normal")

    worst = max(client.drift(stream), key=lambda part: part.spe)
    print(
        f"Part {worst.part} has {worst.spe / worst.expected_spe:.0f}× the usual SPE; deleting it."
    )
    client.delete_part(stream, worst.part)
    print(f"The stream {stream} keeps {client.describe(stream).rows:,} rows.")


if __name__ == "__main__":
    with Client(*sys.argv[1:2]) as connected:
        main(connected, f"plant-{time.time_ns() // 10**6}")
