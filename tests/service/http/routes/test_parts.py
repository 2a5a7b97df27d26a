import time
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
import zarr

from tests.answers import F4, assert_exact, close, correlated
from tests.servers import eventually, ok, refused

HOUR = 3600
START = 1_700_002_800  # 2023-11-14T23:00:00Z
ROWS = correlated(600, 4) + 50
HOURS = np.random.default_rng(0).integers(0, 12, len(ROWS))
TIMES = START + HOURS * HOUR + np.random.default_rng(1).integers(0, HOUR, len(ROWS))


def name(hour):
    return datetime.fromtimestamp(START + hour * HOUR, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def frame(**labels):
    return pd.DataFrame(ROWS, columns=list("abcd")).assign(**labels)


def csv(table):
    return table.to_csv(index=False, float_format="%.17g")


def fitted_covariance(stream, **options):
    stream.fit(**options)
    loadings = stream.table("loadings")
    return loadings.T @ loadings


@pytest.fixture
def hourly(stream):
    ok(stream.put(period="1h", time_column="t"))
    table = frame(t=TIMES)
    for some in (table[:5], table[5:400], table[400:]):  # out of order within and between them
        assert stream.add(csv(some))["labels"] == ["t"]
    return stream


def test_rows_land_in_the_part_of_their_time(hourly):
    assert hourly.parts() == {name(hour): count for hour, count in enumerate(np.bincount(HOURS))}


WINDOWS = {
    "all": ({}, HOURS >= 0),
    "last": ({"last": "3h"}, HOURS >= 9),
    "last, less than a part": ({"last": "15m"}, HOURS == 11),
    "since and until": ({"since": name(2), "until": START + 5 * HOUR}, (HOURS >= 2) & (HOURS < 5)),
    "since, inside a part": ({"since": START + 1}, HOURS >= 1),
    "last before until": ({"last": "2h", "until": name(6)}, np.isin(HOURS, [4, 5])),
    "parts": ({"parts": [name(1), name(7)]}, np.isin(HOURS, [1, 7])),
    "exclude_parts": ({"exclude_parts": [name(11)], "last": "2h"}, np.isin(HOURS, [9, 10])),
}


def test_windows_equal_numpy_cov(hourly):
    for options, chosen in WINDOWS.values():
        assert_exact(fitted_covariance(hourly, **options), np.cov(ROWS[chosen].T))
        model = ok(hourly.get("models/latest"))
        assert model["parts"] == [name(hour) for hour in np.unique(HOURS[chosen])]
        assert model["rows"] == chosen.sum()
        assert options.items() <= model["options"].items()


def test_half_lives_equal_numpy_cov(hourly):
    weights = 0.5 ** ((11 - HOURS) / 1.5)
    assert_exact(fitted_covariance(hourly, half_life="90m"), np.cov(ROWS.T, aweights=weights))
    recent = HOURS > 5
    moments = hourly.moments(half_life="90m", last="6h")
    assert_exact(moments.covariance(), np.cov(ROWS[recent].T, aweights=weights[recent]))
    # Every weight but the newest part's underflows.
    assert_exact(fitted_covariance(hourly, half_life="1s"), np.cov(ROWS[HOURS == 11].T))


def test_deleting_a_part_undoes_even_a_wild_one(hourly):
    hourly.add(csv(frame(t=START + 3 * HOUR)[:9].assign(a=1e30)))
    assert hourly.delete(f"parts/{name(3)}").status_code == 204
    assert_exact(fitted_covariance(hourly), np.cov(ROWS[HOURS != 3].T))
    refused(hourly.delete(f"parts/{name(3)}"), 404, "part_not_found")


def test_wrong_windows_are_refused(hourly):
    refused(hourly.post("models", {"parts": ["nowhere"]}), 422, "unknown_part")
    refused(hourly.post("models", {"exclude_parts": ["typo"]}), 422, "unknown_part")
    refused(hourly.post("models", {"since": "2030-01-01"}), 409, "too_few_rows")
    refused(hourly.post("models", {"since": "yesterday"}), 422, "invalid_time")
    assert (
        "24h" in refused(hourly.post("models", {"last": "1 day"}), 422, "invalid_option")["detail"]
    )
    hourly.add(csv(frame()), part="manual")
    for option in ({"last": "1h"}, {"half_life": "1h"}, {"since": 0}, {"until": 2e9}):
        assert "manual" in refused(hourly.post("models", option), 422, "untimed_part")["detail"]
    assert hourly.fit(last="1h", exclude_parts=["manual"])["parts"] == [name(11)]


@pytest.mark.parametrize(
    "spelling",
    [
        "2023-11-15T00:30:00Z",
        "2023-11-15 00:30",
        "2023-11-14T19:59:59.999-05:00",
        "2023-11-15t00:00:00z",
        "2023-11-15",
        str(START + HOUR + 0.5),
    ],
)
def test_spellings_of_a_time(stream, spelling):
    ok(stream.put(period="1h"))
    stream.add([{"a": 1}], time=spelling)
    stream.add(
        [{"a": 2, "when": spelling if "-" in spelling else float(spelling)}], time_column="when"
    )
    ok(stream.client.post(f"{stream.path}/chunks?time=2023-11-15T02:30:00+02:00", json=[{"a": 3}]))
    assert stream.parts() == {name(1): 3}


def test_a_chunk_without_a_time_is_of_now(stream):
    ok(stream.put(period="1d"))
    days = {time.strftime("%Y-%m-%dT00:00:00Z", time.gmtime())}
    stream.add(F4)
    assert stream.parts().keys() <= days | {time.strftime("%Y-%m-%dT00:00:00Z", time.gmtime())}


@pytest.mark.parametrize("digits", [20270102, "20270102", 202701020830])
def test_a_date_without_dashes_is_not_taken_for_unix_seconds(stream, digits):
    ok(stream.put(period="1d"))
    for reply in (
        stream.post("chunks", F4, time=digits),
        stream.post("chunks", [{"a": 1, "t": digits}], time_column="t"),
        stream.post("chunks", f"a,t\n1,{digits}\n", time_column="t"),
        stream.post("models", {"since": digits}),
    ):
        assert "a date or Unix seconds" in refused(reply, 422, "invalid_time")["detail"]
    stream.add([{"a": 1, "t": 20270100 + n} for n in range(4)], time_column="t")
    stream.add(F4[:1, :1], time="1970-08-23T14:35:02Z")  # which is 20270102
    assert stream.parts() == {"1970-08-23T00:00:00Z": 5}


def test_wrong_times_change_nothing(stream):
    refused(stream.post("chunks", F4, time=0), 422, "no_period")
    refused(stream.put(retain="1h"), 422, "no_period")
    ok(stream.put(period="1h"))
    refused(stream.post("chunks", F4, time=0, part="p"), 422, "invalid_option")
    refused(stream.post("chunks", F4, time_column="t"), 422, "column_not_found")
    for cell, code in (
        ("soon", "invalid_time"),
        (START * 1000, "invalid_time"),
        (None, "missing_value"),
    ):
        rows = [{"a": 1, "t": START}, {"a": 2, "t": cell}]
        problem = refused(stream.post("chunks", rows, time_column="t"), 422, code)
        assert (problem["row"], problem["column"]) == (2, "t")
    assert stream.parts() == {}
    reply = stream.add(rows, time_column="t", missing="drop")
    assert (reply["accepted"], reply["dropped"]) == (1, 1)
    refused(stream.put(period="1d"), 409, "period_in_use")
    refused(stream.put(), 409, "period_in_use")
    ok(stream.put(period="60m"))


def test_part_by_takes_text_and_numbers(stream):
    sites = np.array(["north/east", "NA", "007", "a, b"])[HOURS % 4]
    stream.add(csv(frame(site=sites)[sites != "007"]), part_by="site")
    stream.add(csv(frame(site=sites)[sites == "007"]), part_by="SITE")
    stream.add([{"a": 1, "b": 2, "c": 3, "d": 4, "site": n} for n in (7, 7.0)], part_by="site")
    assert stream.parts() == dict(zip(*np.unique(sites, return_counts=True), strict=True)) | {
        "7": 2
    }
    chosen = np.isin(sites, ["a, b", "007"])
    assert_exact(stream.moments(parts='"a, b",007').covariance(), np.cov(ROWS[chosen].T))
    assert stream.delete("parts/north%2Feast").status_code == 204
    page = ok(stream.get("parts", limit=3))
    rest = ok(stream.client.get(page["next"]))
    assert [part["name"] for part in page["items"] + rest["items"]] == ["007", "7", "NA", "a, b"]
    assert rest["next"] is None


def test_a_bad_row_of_a_split_chunk_keeps_its_number(stream):
    rows = [{"a": 1, "site": "q"}, {"a": 2, "site": "p"}, {"a": None, "site": "q"}]
    assert refused(stream.post("chunks", rows, part_by="site"), 422, "missing_value")["row"] == 3
    rows[2] = {"a": 3, "site": "nul\0"}
    assert refused(stream.post("chunks", rows, part_by="site"), 422, "invalid_name")["row"] == 3
    refused(stream.get(), 404, "stream_not_found")


def test_retain_expires_parts_and_reports_rows_that_are_too_old(stream):
    ok(stream.put(period="1s"))
    stream.add(F4, time=time.time() - 100)
    stream.add(F4, part="kept")
    ok(stream.put(period="1s", retain="2s"))
    assert stream.parts() == {"kept": 4}
    late = stream.add(F4, time=time.time() - 100)
    assert (late["accepted"], late["dropped"]) == (0, 4)
    sent = time.time()
    assert stream.add(F4)["accepted"] == 4
    eventually(lambda: stream.parts() == {"kept": 4})
    assert time.time() - sent >= 2


def test_a_replay_does_not_restore_a_deleted_part(stream):
    for _ in range(2):
        ok(stream.post("chunks", F4, {"Idempotency-Key": "k"}, part="bad"))
        stream.delete("parts/bad")
    assert stream.describe()["rows"] == 0


def test_an_import_backfills_timed_parts_and_replaces_only_its_own(stream, folder):
    ok(stream.put(period="1h", time_column="t"))
    frame(t=pd.to_datetime(TIMES, unit="s")).to_parquet(folder / "old.parquet")
    stream.add(csv(frame(t=START + 20 * HOUR)[:3]))
    for _ in range(2):
        assert stream.imported(folder / "old.parquet")["result"]["accepted"] == len(ROWS)
        assert stream.parts() == {name(h): n for h, n in enumerate(np.bincount(HOURS))} | {
            name(20): 3
        }
    assert_exact(fitted_covariance(stream, parts=[name(2)]), np.cov(ROWS[HOURS == 2].T))
    refused(stream.post("chunks", csv(frame(t=START))), 409, "part_in_use")
    frame(t=START + 20 * HOUR).to_parquet(folder / "clash.parquet")
    assert stream.imported(folder / "clash.parquet")["error"]["code"] == "part_in_use"
    assert stream.describe()["rows"] == len(ROWS) + 3


def test_a_large_import_is_split_in_parallel(stream, folder):
    rows = correlated(400_000, 4)
    rows[:, 0] = np.arange(len(rows)) % 23
    rows[::1000, 2] = np.nan
    zarr.create_array(folder / "a.zarr", data=rows, chunks=(9000, 4))
    result = stream.imported(folder / "a.zarr", part_by="x0", missing="drop")["result"]
    assert (result["accepted"], result["dropped"], result["part"]) == (399_600, 400, None)
    chosen = (rows[:, 0] == 22) & ~np.isnan(rows[:, 2])
    assert_exact(stream.moments(parts="22").covariance(), np.cov(rows[chosen, 1:].T))


def test_drift_is_each_parts_mean_diagnosis(hourly):
    hourly.fit(n_components=2, until=name(6), standardize=True)
    hourly.add(csv(frame(a=ROWS[:, 0] + 20, t=START + 12 * HOUR)))
    drift = ok(hourly.get("drift", since=name(4)))["items"]
    assert [item["part"] for item in drift] == [name(hour) for hour in range(4, 13)]
    each = ok(hourly.post("diagnose", ROWS[HOURS == 4]))
    close([drift[0]["t2"], drift[0]["spe"]], [np.mean(each["t2"]), np.mean(each["spe"])], 1e-10)
    assert drift[-1]["spe"] > 10 * drift[-1]["expected_spe"] > 5 * drift[0]["spe"]
    hourly.fit()
    full = ok(hourly.get("drift"))
    assert full["items"][0]["spe"] is None
    assert "no SPE" in full["notes"][0]
