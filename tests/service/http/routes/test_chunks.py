import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.answers import F4, close, correlated, npy
from tests.servers import eventually, ok, refused

CSV = "id,a,b,kind\n1,1,1,p\n2,1,2,p\n3,4,4,q\n4,5,4,q\n"


def key(value):
    return {"Idempotency-Key": value}


def test_the_first_chunk_fixes_columns_and_labels(stream):
    labels = ["id", "kind"]
    assert stream.add([])["accepted"] == 0
    assert stream.add(CSV) == {"stream": stream.name, "accepted": 4, "dropped": 0, "labels": labels}
    for later in ("B,note,A\n1,x,1\n", [1, 2], "9,4,4,q\n", "5,4"):
        assert stream.add(later)["accepted"] == 1
    described = stream.describe()
    assert (described["columns"], described["labels"], described["rows"]) == (["a", "b"], labels, 8)
    close(described["mean"], F4.mean(axis=0))
    close(described["std"], np.r_[F4, F4].std(axis=0, ddof=1))


BAD_CHUNKS = [
    ("[[1,2],[3]]", {}, 422, "ragged_rows", "row 2"),
    ("a,b\n1,2\n3\n", {}, 422, "ragged_rows", "row 2"),
    ("[[1, NaN]]", {}, 422, "missing_value", 'row 1, column "b"'),
    (np.r_[np.ones((9000, 2)), [[np.inf, 1]]], {}, 422, "value_out_of_range", "row 9001"),
    ("a,b\n1,12..3\n", {}, 422, "not_a_number", '"12..3"'),
    ("[[1,2,3]]", {}, 422, "wrong_width", "expected 2"),
    ("a\n1\n", {}, 422, "column_not_found", '"b"'),
    ("a,b,c\n1,2,3\n", {}, 422, "unexpected_column", "exclude"),
    ("a,b\n1,2\n", {"exclude": "b"}, 422, "column_left_out", '"b"'),
    ("a,b,w\n1,2,-1\n", {"weights": "w"}, 422, "invalid_weight", "row 1"),
    ("[[1,2],[3,", {}, 400, "unreadable_json", "truncated"),
    (npy(F4)[:-3], {}, 400, "unreadable_npy", "cut short"),
    (b"", {}, 400, "empty_input", "nothing"),
    (CSV.replace("\n", ""), {}, 400, "no_line_breaks", "--data-binary"),
    (np.ones((600_000, 2)), {}, 413, "body_too_large", "--max-body"),
    (np.ones((1, 3001)), {}, 413, "too_many_columns", "3,000"),
    (b"PK\x03\x04", {}, 400, "unreadable_workbook", "workbook"),
    (b"\0\1\2\3", {}, 415, "unsupported_format", "neither text nor"),
    ("[[1,2]]", {"colums": "a"}, 422, "unknown_option", '"columns"'),
    ("[[1,2]]", {"header": "maybe"}, 422, "invalid_option", "header"),
]


@pytest.mark.parametrize(
    ("body", "query", "status", "code", "words"), BAD_CHUNKS, ids=[case[3] for case in BAD_CHUNKS]
)
def test_a_bad_chunk_is_refused_and_changes_nothing(stream, body, query, status, code, words):
    stream.add(CSV)
    assert words in refused(stream.post("chunks", body, key("k"), **query), status, code)["detail"]
    described = stream.describe()
    assert (described["rows"], described["mean"]) == (4, [2.75, 2.75])
    assert "idempotent-replayed" not in stream.post("chunks", CSV, key("k")).headers


def test_a_refused_first_chunk_creates_no_stream(stream):
    refused(stream.post("chunks", "[[1],[2,3]]"), 422, "ragged_rows")
    refused(stream.post("chunks", "1,11,24,45,4"), 400, "no_line_breaks")
    refused(stream.get(), 404, "stream_not_found")


def test_joined_lines_of_one_column_are_not_one_number(stream):
    stream.add("1\n2\n")
    refused(stream.post("chunks", "345"), 400, "no_line_breaks")


@pytest.mark.parametrize(
    ("headers", "status", "code"),
    [
        ({"Content-Type": "multipart/form-data; boundary=x"}, 415, "unsupported_format"),
        ({"Content-Encoding": "br"}, 415, "unsupported_encoding"),
        ({"Content-Type": "application/x-npy"}, 400, "unreadable_npy"),
        ({"Idempotency-Key": "k" * 256}, 422, "invalid_key"),
    ],
)
def test_bad_headers(stream, headers, status, code):
    refused(stream.post("chunks", "[[1,2]]", headers), status, code)


@pytest.mark.real_server
def test_a_body_of_unstated_length_meets_the_limit_too(stream):
    blocks = (b"1,2\n" * 250_000 for _ in range(9))
    refused(stream.client.post(f"{stream.path}/chunks", content=blocks), 413, "body_too_large")


def raw_request(server, stream, length, body):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    head = (
        f"POST {stream.path}/chunks HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    )
    connection.sendall(head.encode() + body)
    return connection


@pytest.mark.real_server
def test_a_huge_length_is_refused_before_its_body(server, stream):
    with raw_request(server, stream, 10**12, b"") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


@pytest.mark.real_server
def test_a_connection_that_drops_mid_body_adds_nothing(server, stream):
    with raw_request(server, stream, 100, b"1,2\n3,4\n") as connection:
        connection.shutdown(socket.SHUT_WR)
        connection.recv(100)
    stream.add(F4)
    assert stream.describe()["rows"] == 4


@pytest.mark.real_server
def test_a_key_takes_effect_once(stream):
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda _: stream.post("chunks", CSV, key("k")), range(24)))
    assert len({reply.text for reply in replies}) == 1
    assert sum("idempotent-replayed" not in reply.headers for reply in replies) == 1
    refused(stream.post("chunks", F4, key("k")), 422, "key_reused")
    refused(stream.post("chunks", CSV, key("k"), header=True), 422, "key_reused")
    refused(stream.post("models", b"", key("k")), 422, "key_reused")
    assert stream.describe()["rows"] == 4


def test_a_retry_is_replayed_even_if_the_settings_now_refuse_it(stream):
    first = stream.post("chunks", CSV, key("k"))
    ok(stream.client.put(stream.path, json={"weights": "w"}))
    assert ok(stream.post("chunks", CSV, key("k"))) == ok(first)


def test_keys_and_columns_die_with_their_stream(stream):
    ok(stream.post("chunks", CSV, key("k")))
    assert stream.client.delete(stream.path).status_code == 204
    ok(stream.post("chunks", [1, 2, 3], key("k")))
    assert stream.describe()["columns"] == ["x0", "x1", "x2"]


@pytest.mark.real_server
def test_racing_first_chunks_agree_on_one_set_of_columns(server, stream):
    bodies = [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"c": 3}] * 4
    with ThreadPoolExecutor(12) as threads:
        for attempt in range(5):
            fresh = server.stream(f"{stream.name}-{attempt}")
            replies = list(threads.map(fresh.post, ["chunks"] * 12, bodies))
            described = fresh.describe()
            means = dict(zip(described["columns"], described["mean"], strict=True))
            winners = [body == means for body in bodies]
            assert [reply.status_code for reply in replies] == [200 if w else 422 for w in winners]
            assert described["rows"] == sum(winners) > 0


def test_settings_are_the_default_reading_options(stream):
    settings = {"exclude": ["year"], "counts": "n"}
    assert ok(stream.client.put(stream.path, json=settings))["settings"] == settings
    reply = stream.add("a,year,n\n1,2026,3\n2,2027,0\n")
    assert (reply["accepted"], reply["dropped"], reply["labels"]) == (3, 1, ["year"])
    stream.add("a,m\n5,1\n", counts="m")
    assert stream.describe()["mean"] == [2]
    refused(stream.client.put(stream.path, json={"colour": "red"}), 422, "unknown_option")


def test_a_forgotten_weight_column_is_not_ignored(stream):
    stream.add("a,w\n1,2\n", weights="w")
    refused(stream.post("chunks", "a,w\n1,2\n"), 422, "unexpected_column")


def test_a_quoted_name_may_hold_a_comma(stream):
    assert stream.add('"a,b",c,d\n1,2,3\n', columns='d,"a,b"')["labels"] == ["c"]
    assert stream.describe()["mean"] == [3, 1]


def test_pieces_are_compacted_and_the_rows_stay(stream):
    rows = correlated(200, 6)
    for row in rows:
        stream.add(row)
    eventually(lambda: stream.describe()["bytes"] < 2000)
    described = stream.describe()
    assert described["rows"] == 200
    close(described["std"], rows.std(axis=0, ddof=1))
