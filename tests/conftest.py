import itertools

import pytest
from hypothesis import settings

from tests.servers import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_stream_numbers = itertools.count()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real two-worker server, shared by the tests that only need streams of their own."""
    sources = tmp_path_factory.mktemp("sources")
    flags = ("--workers", 2, "--allow-source", sources, "--max-body", "8MB", "--max-columns", 1000)
    with Server(tmp_path_factory.mktemp("data"), *flags) as running:
        running.sources = sources
        yield running


@pytest.fixture
def stream(server):
    return server.stream(f"s{next(_stream_numbers)}")
