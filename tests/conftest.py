import itertools
import os
from contextlib import closing
from functools import partial

import pytest
from hypothesis import settings

from eigenstream_service.store import open_database
from tests.postgres import Postgres, programs
from tests.servers import Server, embedded, free_port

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


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the fault tests at full length")


@pytest.fixture(scope="session")
def long(request):
    return request.config.getoption("--long")


@pytest.fixture(scope="session")
def postgres():
    if programs() is None:
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as running:
        yield running


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def new_database_url(request):
    """Gives the URL of a new database, or None for SQLite. Its users run on both."""
    if request.param == "sqlite":
        return lambda: None
    return request.getfixturevalue("postgres").new_database


@pytest.fixture
def database(new_database_url, tmp_path):
    with closing(open_database(new_database_url(), tmp_path / "odd ?%name")) as opened:
        opened.migrate()
        yield opened


@pytest.fixture
def own_server(new_database_url, tmp_path):
    """Makes servers that share one new database, and may read the test's folder."""
    roots = ("--allow-source", tmp_path, "--allow-target", tmp_path)
    return partial(Server, tmp_path / "data", *roots, database_url=new_database_url())


@pytest.fixture
def server(request, new_database_url):
    """A service shared by the tests that only need streams of their own."""
    is_real = request.node.get_closest_marker("real_server")
    return request.getfixturevalue("real_server" if is_real else "embedded_server")


@pytest.fixture(scope="module")
def embedded_server(new_database_url, tmp_path_factory):
    sources = tmp_path_factory.mktemp("sources")
    settings = {"allow_source": [str(sources)], "allow_target": [str(sources)]}
    settings |= {"max_body": "8MB", "max_columns": 3000, "database_url": new_database_url()}
    with embedded(data_dir=tmp_path_factory.mktemp("data"), **settings) as running:
        running.sources = sources
        yield running


@pytest.fixture(scope="session")
def real_server(new_database_url, tmp_path_factory):
    sources = tmp_path_factory.mktemp("sources")
    flags = ("--workers", 2, "--allow-source", sources, "--allow-target", sources)
    flags += ("--max-body", "8MB", "--max-columns", 3000)
    folder = tmp_path_factory.mktemp("data")
    with Server(folder, *flags, database_url=new_database_url()) as running:
        running.sources = sources
        yield running


@pytest.fixture
def folder(server, stream):
    """A folder that the shared server may read and write."""
    (path := server.sources / stream.name).mkdir()
    return path


@pytest.fixture
def stream(server):
    return server.stream(f"s{next(_stream_numbers)}")
