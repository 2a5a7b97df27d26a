import itertools
import os

import pytest
from hypothesis import settings

from tests.servers import Server, free_port

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# No S3 client, in this process or a child, may look for real credentials or a real endpoint.
os.environ.update(
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}",
)

_stream_numbers = itertools.count()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real two-worker server, shared by the tests that only need streams of their own."""
    sources = tmp_path_factory.mktemp("sources")
    flags = (
        "--workers",
        2,
        "--allow-source",
        sources,
        "--allow-target",
        sources,
        "--max-body",
        "8MB",
        "--max-columns",
        3000,
    )
    with Server(tmp_path_factory.mktemp("data"), *flags) as running:
        running.sources = sources
        yield running


@pytest.fixture
def stream(server):
    return server.stream(f"s{next(_stream_numbers)}")
