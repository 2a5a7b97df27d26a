import re

import pytest

from eigenstream_service.http.routes import ROUTES
from tests.answers import F4
from tests.servers import Server, ok, refused

pytestmark = pytest.mark.real_server


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:8000"])
def test_loopback_names_are_served(server, host):
    ok(server.client.get("/v1/streams", headers={"Host": host}))


@pytest.mark.parametrize("host", ["site.example", "localhost.site.example", "a@localhost", "[", ""])
def test_other_names_are_refused(stream, host):
    refused(stream.post("chunks", F4, {"Host": host}), 403, "host_not_allowed")
    refused(stream.client.get("/v1/streams", headers={"Host": host}), 403, "host_not_allowed")


def test_only_the_services_own_pages_may_post(server, stream):
    for origin in ("https://site.example", "null", "http://127.0.0.1:1"):
        refused(stream.post("chunks", F4, {"Origin": origin}), 403, "origin_not_allowed")
    ok(stream.post("chunks", F4, {"Origin": server.url}))
    assert stream.describe()["rows"] == 4


def test_tokens(tmp_path):
    with Server(tmp_path, EIGENSTREAM_TOKEN="old, new") as server:
        stream = server.stream("s")
        for given in ("", "Bearer", "Bearer ol", "Bearer old, new", "Basic old"):
            reply = stream.post("chunks", F4, {"Authorization": given})
            refused(reply, 401, "invalid_token")
            assert reply.headers["www-authenticate"] == "Bearer"
        refused(stream.get(), 401, "invalid_token")
        for token in ("old", "new"):
            ok(
                stream.post(
                    "chunks", F4, {"Authorization": f"Bearer {token}", "Host": "pca.example"}
                )
            )
        for path in ("/healthz", "/docs", "/openapi.json"):
            assert server.client.get(path).status_code == 200
        reply = stream.post("imports", {"source": str(tmp_path)}, {"Authorization": "Bearer new"})
        refused(reply, 403, "source_not_allowed")  # no roots by default


def test_each_kind_of_token_allows_only_its_share(tmp_path):
    variables = {
        "EIGENSTREAM_READ_TOKEN": "r",
        "EIGENSTREAM_INGEST_TOKEN": "i",
        "EIGENSTREAM_TOKEN": "a",
    }
    applying = {"project", "reconstruct", "denoise", "diagnose", "figures", "report", "inspect"}
    with Server(tmp_path, **variables) as server:
        for route in ROUTES:
            action = route.path.rpartition("/")[2]
            allowed = "a"
            if route.method == "GET" or action in applying:
                allowed = "ria"
            elif action in ("chunks", "moments"):
                allowed = "ia"
            for token in "riax":
                path, headers = (
                    re.sub(r"{\w+}", "1", route.path),
                    {"Authorization": f"Bearer {token}"},
                )
                status = server.client.request(route.method, path, headers=headers).status_code
                is_public = action in ("healthz", "readyz")
                expected = None if token in allowed or is_public else 401 if token == "x" else 403
                assert (status if status in (401, 403) else None) == expected, (path, token)
