"""The console's queries on a trail and on one ten times as long, on SQLite and PostgreSQL."""

import asyncio
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from sqlalchemy import text

from benchmarks import processes
from benchmarks.processes import expect
from benchmarks.results import Row
from doorward.gateway.infra.audit import search, stories
from doorward.gateway.infra.audit.filters import Filter
from doorward.gateway.infra.storage.console_pool import ConsolePool
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.migrate import migrate
from doorward.tools.lynkedup import pack

_DAYS = 30
# Even users call even tools, so that a common user and a common tool may never meet.
_FILL = """
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {size})
INSERT INTO audit_logs (seq, id, at, org_id, actor, action, outcome, new_value,
    resource_type, resource_id, hash)
SELECT n, 'r' || n, {at}, CASE WHEN n % 11 = 0 THEN '2' ELSE '1' END,
    CASE WHEN n < 50 THEN 'rare' ELSE 'user' || (n % 100) END || '@bench.example',
    CASE WHEN n % 7 = 0 THEN 'value.reveal' ELSE 'tool.call' END,
    CASE WHEN n % 13 = 0 THEN 'denied' ELSE 'allowed' END,
    CASE WHEN n % 7 = 0 THEN '{{"class":"ssn"}}' ELSE '{{"tool":"t' || (n % 26) || '_read"}}' END,
    'User', CAST(n % 50 AS text), ''
FROM numbers
"""


def _queries(size):
    day = datetime.now(UTC) - timedelta(days=20)
    user = "user2@bench.example"
    filters = {
        "The list": {},
        "By action": {"action": "value.reveal"},
        "By outcome": {"outcome": "denied"},
        "By user": {"actor": user},
        "By a rare user": {"actor": "rare@bench.example"},
        "By tool": {"tool": "t3_"},
        "By class": {"class": "ssn"},
        "One day": {"since": day, "until": day + timedelta(days=1)},
        "Before a day": {"until": day},
        "A deep page": {"before": size // 10},
        "No such user": {"actor": "nobody@bench.example"},
        "No such tool": {"tool": "none"},
        "No such outcome": {"outcome": "failed"},
        "A user and a tool that never meet": {"actor": user, "tool": "t3_"},
    }
    queries = {name: (search.page, Filter(**given)) for name, given in filters.items()}
    return queries | {
        "By a label's rows": (search.page, Filter(), partial(stories.about_rows, [("User", "9")])),
        "The chart of a day": (search.denials, 24, None),
        "The chart of 24 days": (search.denials, 576, None),
        "One user's chart": (search.denials, 24, user),
        "Choices of a user": (search.actors, "ser2"),
    }


async def _filled(url, size):
    database = Database(url)
    await migrate(database, pack)
    unix = f"{time.time() - _DAYS * 86_400} + n * {_DAYS * 86_400 / size}"
    at = f"to_timestamp({unix})"
    if database.is_sqlite:
        at = f"datetime({unix}, 'unixepoch') || '.000000'"
    async with database.write() as db:
        await db.execute(text(_FILL.format(size=size, at=at)))
        if not database.is_sqlite:  # As autovacuum would.
            await db.execute(text("ANALYZE"))
    await database.close()
    return ConsolePool(database)


async def _measure(urls, rounds):
    samples = defaultdict(list)
    async with AsyncExitStack() as exits:
        pools = {size: await _filled(url, size) for size, url in urls.items()}
        for pool in pools.values():
            exits.push_async_callback(pool.close)
        for _ in range(rounds):
            for size, pool in pools.items():
                # SQLite works in this process, so its CPU time can be read.
                clock = time.process_time if pool.is_sqlite else time.perf_counter
                for name, (query, *arguments) in _queries(size).items():
                    began = clock()
                    found = await query(pool, 1, *arguments)
                    samples[name, size].append(1000 * (clock() - began))
                    is_empty = not getattr(found, "items", found)
                    expect(is_empty == ("No such" in name or "never" in name), name, found)
    return {key: median(times) for key, times in samples.items()}


async def _create(url, names):
    server = Database(url)
    async with server.read() as db:
        await db.execution_options(isolation_level="AUTOCOMMIT")
        for name in names:
            await db.execute(text(f"CREATE DATABASE {name}"))
    await server.close()


def measure(quick, peers):
    small, large = sizes = (10_000, 100_000) if quick else (100_000, 1_000_000)
    with TemporaryDirectory() as folder, processes.postgres() as postgres:
        server = f"postgresql://doorward@127.0.0.1:{postgres.port}"
        asyncio.run(_create(f"{server}/postgres", [f"trail_{size}" for size in sizes]))
        for backend, place in (("SQLite", f"sqlite:///{Path(folder)}"), ("PostgreSQL", server)):
            urls = {size: f"{place}/trail_{size}" for size in sizes}
            took = asyncio.run(_measure(urls, 5 if quick else 11))
            for name in _queries(small):
                group = f"The console, with {large:,} records on {backend}"
                against = f"{small:,} records"
                times = {"ours": took[name, large], "against": against, "theirs": took[name, small]}
                yield Row(f"{group}: {name}", "ms", **times, within=2, group=group)
