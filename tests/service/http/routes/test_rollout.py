import csv
import io
import time

import numpy as np
import pytest

from tests.answers import F4, close, correlated, data_file
from tests.servers import eventually, ok, refused

ROWS = correlated(200, 4)


def served(stream, **query):
    return ok(stream.post("project", ROWS[:1], **query))["model"]


def versions(stream):
    return [model["version"] for model in ok(stream.get("models"))["items"]]


@pytest.mark.real_server
def test_the_default_tag_holds_readers_to_a_model(stream):
    stream.add(ROWS)
    stream.fit()
    assert ok(stream.put("tags/default", model="latest")) == {"tag": "default", "model": 1}
    stream.fit()
    ok(stream.put("tags/candidate", model=2))
    assert [served(stream), served(stream, model="latest"), served(stream, model="candidate")] == [
        1,
        2,
        2,
    ]
    assert "default" in refused(stream.delete("models/1"), 409, "model_tagged")["detail"]
    for version in (2, 1, 2, 1):  # on whichever worker answers
        ok(stream.put("tags/default", model="candidate" if version == 2 else 1))
        assert {served(stream) for _ in range(6)} == {version}
    assert stream.describe()["tags"] == {"candidate": 2, "default": 1}
    assert stream.delete("tags/default").status_code == 204
    assert served(stream) == 2
    assert ok(stream.get("tags"))["items"] == [{"tag": "candidate", "model": 2}]
    refused(stream.delete("tags/default"), 404, "tag_not_found")
    refused(stream.post("project", ROWS, model="default"), 404, "model_not_found")
    refused(stream.put("tags/new", model=9), 404, "model_not_found")
    for name in ("latest", "7"):
        refused(stream.put(f"tags/{name}", model=1), 422, "invalid_name")


def test_signs_hold_across_refits_and_past_trial_fits(stream):
    def along(direction):
        return np.outer(np.linspace(-9, 9, 50), direction) + correlated(50, 2) / 100

    stream.add(along([1, -0.9]), part="early")
    stream.add(along([0.9, -1]), part="late")  # alone, its largest entry would be made positive
    stream.fit(parts=["early"])
    first = stream.table("components")[0]
    stream.fit(columns=["x1"])
    stream.fit(parts=["late"])
    assert stream.table("components")[0] @ first > 0.99
    assert ok(stream.get("models/1/compare/latest"))["axis_cosines"][0] > 0.99


def test_comparing_two_models(stream):
    stream.add([[0, 0], [2, 0]], part="level")
    stream.add([[0, 0], [4, 4]], part="sloped")
    stream.fit(parts=["level"])
    stream.fit(parts=["sloped"])
    found = ok(stream.get("models/1/compare/2"))
    close(found["principal_angles"] + found["mean_shift"] + found["variance_change"], [45, 1, 2, 7])
    stream.fit(columns=["x0"])
    refused(stream.get("models/1/compare/3"), 422, "columns_differ")


def test_keep_models_spares_the_tagged(stream):
    stream.add(ROWS)
    for _ in range(4):
        stream.fit()
    ok(stream.put("tags/old", model=1))
    ok(stream.put(keep_models=2))
    assert versions(stream) == [1, 3, 4]
    stream.fit()
    assert versions(stream) == [1, 4, 5]


@pytest.mark.real_server
def test_a_refit_happens_once_for_each_change_however_many_workers_run(stream):
    refit = {"every": "1s", "options": {"n_components": 2}, "tag": "candidate"}
    assert ok(stream.put(refit=refit))["settings"] == {"refit": refit}
    stream.add(ROWS[:1])
    assert eventually(lambda: stream.describe()["refit"]["error"])["code"] == "too_few_rows"
    for version in (1, 2):
        stream.add(ROWS)
        eventually(lambda version=version: stream.describe()["tags"] == {"candidate": version})
    stream.fit()
    time.sleep(3.5)  # compaction, too, is no change
    assert versions(stream) == [1, 2, 3]
    model = ok(stream.get("models/candidate"))
    assert (model["rows"], model["n_components"], stream.describe()["refit"]["error"]) == (
        401,
        2,
        None,
    )
    assert ok(stream.put())["refit"] is None


def test_a_wrong_schedule_is_refused(stream):
    refused(stream.put(refit={"every": "hourly"}), 422, "invalid_option")
    refused(stream.put(refit={"every": "1h", "options": {"k": 2}}), 422, "unknown_option")
    refused(stream.put(refit={"every": "1h", "tag": "latest"}), 422, "invalid_name")
    refused(stream.get(), 404, "stream_not_found")


def test_a_diagnosis_in_json_and_as_a_table(stream):
    stream.add([{"a": a, "b": b} for a, b in F4.tolist()])
    stream.fit()
    rows = [
        {"a": 3, "b": 3, "id": "p"},
        {"a": 1, "b": 5, "id": "q"},
        {"a": None, "b": 0, "id": "r"},
    ]
    full = ok(stream.post("diagnose", rows[:2]))
    assert (full["spe"], full["spe_limit"]) == (None, None)
    assert "no SPE" in full["notes"][0]
    options = {"n_components": 1, "missing": "drop", "contributions": True}
    found = ok(stream.post("diagnose", rows, **options))
    assert (found["outlier"], found["labels"]) == ([False, True, None], {"id": ["p", "q", "r"]})
    assert [found[name][2] for name in ("t2", "spe", "spe_contributions")] == [None] * 3
    assert found["spe"][1] == pytest.approx((-1.75 * 0.581238 - 2.25 * 0.813733) ** 2, rel=1e-5)
    table = list(
        csv.DictReader(io.StringIO(stream.post("diagnose", rows, format="csv", **options).text))
    )
    assert float(table[1]["spe:b"]) == found["spe_contributions"][1][found["columns"].index("b")]
    assert float(table[1]["t2_limit"]) == found["t2_limit"]
    refused(stream.post("diagnose", rows, alpha=1), 422, "invalid_option")


def test_tennessee_eastman_gives_the_published_missed_detection_rates(stream):
    def diagnosed(name):
        reply = ok(stream.post("diagnose", data_file(f"tep/{name}_te.dat").read_bytes()))
        return np.array([reply["t2"], reply["spe"]])

    stream.add(np.loadtxt(data_file("tep/d00.dat")).T)
    stream.fit(n_components=11, standardize=True)
    thresholds = np.sort(diagnosed("d00"))[:, -10]
    close(thresholds, [29.98276679, 50.87121160], 1e-7)
    published = {1: (0.008, 0.003), 4: (0.956, 0.038), 5: (0.775, 0.746), 11: (0.794, 0.356)}
    for fault, rates in published.items():
        missed = diagnosed(f"d{fault:02}")[:, 160:] <= thresholds[:, np.newaxis]
        close(missed.mean(axis=1), rates, 0.01)
