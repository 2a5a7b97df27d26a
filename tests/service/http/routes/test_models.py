import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import eigenstream as es
from tests.answers import F4, F4_EIGENVALUES, F4_SCORES, close, correlated
from tests.servers import ok, refused

CSV = "a,b,kind\n1,1,p\n1,2,=q\n4,4,r\n5,4,s\n"


@pytest.fixture
def fitted(stream):
    stream.add(CSV)
    stream.fit()
    return stream


def test_a_model_and_its_tables(stream):
    stream.add(CSV)
    reply = stream.post("models")
    model = ok(reply, 201)
    assert reply.headers["eigenstream-model"] == "1"
    assert ok(stream.client.get(reply.headers["location"])) == model
    assert (model["parts"], model["columns"], model["rank"]) == (["main"], ["a", "b"], 2)
    shares = [[19 / 3, 38 / 39, 38 / 39], [1 / 6, 1 / 39, 1]]
    close(ok(stream.get("models/1/variance"))["rows"], shares)
    assert stream.get("models/1/components", format="csv").text.startswith("a,b\n0.8137")


def test_a_downloaded_model_works_in_the_library(fitted, tmp_path):
    (tmp_path / "m.zip").write_bytes(fitted.get("models/1", format="zarr").content)
    close(es.load(tmp_path / "m.zip").project(F4), fitted.scores(F4), 0)


def test_labels_travel_with_scores(fitted):
    reply = fitted.post("project", "extra,b,a,kind\n7,2,1,=q\n", n_components=1)
    assert reply.headers["eigenstream-model"] == "1"
    assert ok(reply)["labels"] == {"extra": ["7"], "kind": ["=q"]}
    close(ok(reply)["scores"], [[F4_SCORES[1]]], 1e-6)
    assert "labels" not in ok(fitted.post("project", CSV, labels=""))
    lines = fitted.post("project", CSV, format="csv", labels="kind").text.splitlines()
    assert (lines[0], lines[2][:10]) == ("kind,PC1,PC2", "'=q,-1.859")


def test_one_row_in_a_query(fitted):
    close(ok(fitted.get("project", x="1, 2."))["scores"], fitted.scores([1, 2]), 0)
    refused(fitted.get("project", x="1,two"), 422, "not_a_number")
    refused(fitted.get("project"), 422, "invalid_option")


@pytest.mark.parametrize(
    ("accept", "served"),
    [
        ("text/html,*/*;q=0.8", "application/json"),
        ("application/json;q=0.5, text/csv", "text/csv"),
        ("*/*, application/x-npy", "application/x-npy"),
        ("application/json;q=0, text/*", "text/csv"),
        ("image/png", "application/problem+json"),
    ],
)
def test_accept_picks_the_format(fitted, accept, served):
    assert fitted.post("project", F4, {"Accept": accept}).headers["content-type"].startswith(served)


@pytest.mark.parametrize("reply_format", ["json", "csv", "npy"])
def test_scores_reconstruct_in_the_format_they_came_in(fitted, reply_format):
    reply = fitted.post("project", CSV, format=reply_format)
    scores = reply.json()["scores"] if reply_format == "json" else reply.content
    rows = ok(fitted.post("reconstruct", scores))
    assert rows["columns"] == ["a", "b"]
    close(rows["rows"], F4)


def test_large_requests_match_an_svd(stream):
    rows = correlated(3000, 100)
    stream.add(rows.tolist())
    stream.fit(n_components=5)
    mean = rows.mean(axis=0)
    left, singular, axes = np.linalg.svd(rows - mean, full_matrices=False)
    close(np.abs(stream.scores(rows.tolist())), np.abs(left * singular)[:, :5], 1e-9)
    denoised = np.load(io.BytesIO(stream.post("denoise", rows, format="npy").content))
    close(denoised, (left * singular)[:, :5] @ axes[:5] + mean, 1e-9)
    refused(stream.post("reconstruct", np.ones((50_000, 1), np.int8)), 413, "reply_too_large")


def test_no_rows_give_no_scores(fitted):
    for body in ([], "a,b\n", np.empty((0, 2))):
        assert ok(fitted.post("project", body)) == {"model": 1, "scores": []}


def test_what_is_not_possible_yet(stream):
    refused(stream.post("models"), 404, "stream_not_found")
    refused(stream.post("project", F4), 404, "stream_not_found")
    stream.add([1, 2])
    refused(stream.post("models"), 409, "too_few_rows")
    refused(stream.post("project", F4), 409, "no_model")
    for reference in ("7", "nope", "9" * 30):
        refused(stream.post("project", F4, model=reference), 404, "model_not_found")


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        ('{"n_components": 3}', 422, "too_many_components"),
        ('{"n_components": "2"}', 422, "invalid_option"),
        ('{"components": 2}', 422, "unknown_option"),
        ("[2]", 422, "unreadable_options"),
        ('{"variance": NaN}', 400, "unreadable_options"),
    ],
)
def test_a_refused_fit_uses_no_version(fitted, body, status, code):
    refused(fitted.post("models", body), status, code)
    assert fitted.fit()["version"] == 2


@pytest.mark.real_server
def test_no_worker_serves_an_old_answer(fitted):
    def versions():
        with ThreadPoolExecutor(6) as threads:
            replies = threads.map(lambda _: fitted.post("project", F4), range(12))
        return {reply.json().get("model") for reply in replies}

    for version in (2, 3, 4):
        assert versions() == {1}
        assert fitted.fit()["version"] == version
        assert versions() == {version}
        assert fitted.client.delete(f"{fitted.path}/models/{version}").status_code == 204
    fitted.client.delete(fitted.path)
    assert versions() == {None}
    fitted.add(F4 * 2)
    fitted.fit()
    close(fitted.scores(F4 * 2)[:, 0], np.multiply(F4_SCORES, 2), 2e-6)


def test_a_later_version_never_has_fewer_rows(fitted):
    def add_and_fit(_):
        fitted.add(F4)
        return fitted.fit()

    with ThreadPoolExecutor(6) as threads:
        models = sorted(threads.map(add_and_fit, range(18)), key=lambda model: model["version"])
    assert [model["version"] for model in models] == list(range(2, 20))
    rows = [model["rows"] for model in models]
    assert (rows, rows[-1]) == (sorted(rows), 76)


def test_a_refit_does_not_flip_the_scores(stream):
    stream.add([[1.1, -1], [-1.1, 1]])
    stream.fit(n_components=1)
    stream.add([[1, -2], [-1, 2]])
    stream.fit(n_components=1)
    ((first, second),) = stream.table("components")
    assert 0 < first < -second  # alone, the rule would make the larger entry positive


def test_a_keyed_fit_makes_one_model(fitted):
    with ThreadPoolExecutor(4) as threads:
        replies = threads.map(
            lambda _: fitted.post("models", b"", {"Idempotency-Key": "k"}), range(4)
        )
    assert {ok(reply, 201)["version"] for reply in replies} == {2}
    assert fitted.fit()["version"] == 3


def test_a_fit_as_a_job(fitted):
    prefer = {"Prefer": "respond-async"}
    job = fitted.job(ok(fitted.post("models", {"n_components": 1}, prefer), 202)["id"])
    assert (job["state"], job["result"]["version"]) == ("done", 2)
    close(job["result"]["explained_variance"], F4_EIGENVALUES[:1])
    job = fitted.job(ok(fitted.post("models", {"n_components": 9}, prefer), 202)["id"])
    assert (job["state"], job["error"]["code"]) == ("failed", "too_many_components")


def test_lists_come_in_pages(server, fitted):
    fitted.fit(), fitted.fit(), server.stream(f"{fitted.name}-other").add(F4)

    def walk(path):
        while path:
            page = ok(server.client.get(path))
            assert len(page["items"]) <= int(path.rpartition("=")[2])
            yield from page["items"]
            path = page["next"]

    assert [model["version"] for model in walk(f"{fitted.path}/models?limit=2")] == [1, 2, 3]
    listed = {stream["name"]: stream for stream in walk("/v1/streams?limit=1")}
    assert (listed[fitted.name]["rows"], listed[fitted.name]["latest_model"]) == (4, 3)
    assert listed[f"{fitted.name}-other"]["latest_model"] is None


def test_unknown_paths_methods_and_names_are_problems(server):
    refused(server.client.get("/v2"), 404, "route_not_found")
    refused(server.client.get("/v1/streams/a/chunks"), 405, "method_not_allowed")
    refused(server.client.post("/v1/streams/a%20b/chunks", json=[1]), 422, "invalid_name")
    refused(server.client.get("/v1/jobs/99999999999999999999"), 404, "job_not_found")


def test_a_csv_row_of_gaps_keeps_its_place(fitted):
    scores = ok(fitted.post("project", "a,b\n,\n1,1\n,\n5,4\n", missing="drop"))["scores"]
    assert [row and round(row[0], 4) for row in scores] == [None, -2.4412, None, 2.5574]
