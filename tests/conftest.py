import asyncio
import gc
import shutil
from uuid import uuid4

import pytest
import uvloop
from hypothesis import settings
from sqlalchemy import make_url

from tests.support import servers

# What the imports make stays to the end, so a collection before the tests would find nothing.
gc.disable()
# The tests use the event loop that `doorward serve` uses.
asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())

pytest_plugins = [
    "tests.support.repeats",
    "tests.support.browser",
    "tests.support.world",
    "tests.support.desk",
    "tests.support.shop",
    "tests.support.agents",
    "tests.support.speech",
]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Keeps each file's tests together, so that both databases use the policies that it loads.

    By itself, pytest would run every test on SQLite before any test on PostgreSQL.
    """
    items.sort(key=lambda item: item.path)


def pytest_collection_finish():
    """Freezes what is imported, or each full garbage collection would walk it again."""
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()


@pytest.fixture(scope="session")
def postgres_server():
    with servers.postgres() as url:
        yield url


@pytest.fixture(scope="session")
def pgvector_server():
    with servers.postgres(servers.with_pgvector()) as url:
        yield url


@pytest.fixture(scope="session")
def redis_url():
    with servers.redis() as url:
        yield url


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def new_database(request, backend, tmp_path_factory):
    """`await new_database()` gives the URL of an empty database. The test runs on both kinds."""
    fixture = {"postgresql": "postgres_server", "pgvector": "pgvector_server"}.get(backend)
    server = request.getfixturevalue(fixture) if fixture else None

    async def create(copy_of=None):
        if server is None:
            path = tmp_path_factory.mktemp("db") / "test.db"
            if copy_of:
                shutil.copy(make_url(copy_of).database, path)
            return f"sqlite+aiosqlite:///{path}"
        template = make_url(copy_of).database if copy_of else "template1"
        name = f"t{uuid4().hex}"
        await servers.administer(server, f"CREATE DATABASE {name} TEMPLATE {template}")
        return f"{server}/{name}"

    return create
