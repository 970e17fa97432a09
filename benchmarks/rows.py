"""A scoped page of rows, on PostgreSQL."""

import asyncio
import secrets
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from itertools import product
from statistics import median
from types import SimpleNamespace

from sqlalchemy.ext.asyncio import AsyncSession

from benchmarks import stack
from benchmarks.processes import ROOT, expect
from benchmarks.results import Row
from doorward.gateway.infra.settings import load_settings
from doorward.gateway.infra.storage.migrate import migrate
from doorward.gateway.policy.files.folder import read_folder
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.server.assembly import Gateway
from doorward.tools.lynkedup import pack

_OWN = 200
_ASKERS = 25
# Users 1 to `agents` are field agents, the next is an admin, and the rest are customers.
_FILL = """
SET session_replication_role = replica;  -- Loads faster, by not checking foreign keys.
INSERT INTO organisations (id, name, timezone) VALUES (1, 'Roofers', 'UTC');
INSERT INTO users (id, org_id, name, email, suspended)
SELECT n, 1, 'Person ' || n, n || '@bench.example', false
FROM generate_series(1, {agents} + 1 + {customers}) n;
INSERT INTO user_roles (org_id, user_id, role)
SELECT 1, id, CASE WHEN id <= {agents} THEN 'FIELD_AGENT' WHEN id = {agents} + 1 THEN 'ADMIN'
    ELSE 'CUSTOMER' END FROM users;
INSERT INTO properties
    (org_id, address, city, zip, status, agent_id, customer_id, estimate_cents, added_on)
SELECT 1, n || ' Oak Ave', 'Plano', 75000 + n % 97,
    (ARRAY['hot_lead', 'closed_won', 'not_interested'])[1 + n % 3], 1 + n % {agents},
    {agents} + 2 + (n - 1) / 10, n % 9973 * 100, date '2020-01-01' + n % 2003
FROM generate_series(1, {size}) n;
VACUUM ANALYZE;
CHECKPOINT;
"""


async def _filled(servers, size):
    name = f"rows_{size}"
    servers.sql(f"CREATE DATABASE {name}")
    keys = dict.fromkeys(["DOORWARD_SECRET_KEY", "DOORWARD_JWT_SECRET"], secrets.token_hex(32))
    settings = load_settings(keys | {"DOORWARD_DATABASE_URL": servers.url(name)})
    gateway = Gateway(settings, pack, compile_policy(read_folder(ROOT), pack), demo=False)
    await migrate(gateway.database, pack)
    servers.sql(_FILL.format(size=size, agents=size // _OWN, customers=size // 10), name)
    return gateway


async def _page(gateway, user, tool_name, *, scoped):
    """The tool's result and its milliseconds. Unscoped, only the handler's own filter is left."""
    tool = pack.tools_by_name[tool_name]
    caller = await gateway.callers.find(f"{user}@bench.example", "api", None)
    arguments = tool.input()
    began = time.perf_counter()
    async with gateway.database.read() as db:
        if scoped:
            async with gateway.scopes.open(db, caller, writable=False) as scope:
                page = await tool.handler(scope, arguments)
        else:
            async with AsyncSession(db) as session:
                plain = {"db": session, "principal": caller.principal, "now": datetime.now(UTC)}
                page = await tool.handler(SimpleNamespace(**plain), arguments)
    return page, 1000 * (time.perf_counter() - began)


async def _measure(servers, sizes, rounds):
    samples = defaultdict(list)
    async with AsyncExitStack() as exits:
        gateways = {size: await _filled(servers, size) for size in sizes}
        for gateway in gateways.values():
            exits.push_async_callback(gateway.close)

        async def both(size, user, tool, total):
            order = (True, False) if len(samples[tool, size, True]) % 2 else (False, True)
            pages = []
            for scoped in order:
                page, took = await _page(gateways[size], user, tool, scoped=scoped)
                samples[tool, size, scoped].append(took)
                pages.append(page)
            expect(pages[0] == pages[1], "one page from both filters", pages)
            expect((len(page.items), page.total) == (20, total), f"20 rows of {total}", page)

        for done, size in product(range(rounds + 1), sizes):
            if (done, size) == (1, sizes[0]):
                samples.clear()  # The first round warms up.
            for agent in range(1, _ASKERS + 1):
                await both(size, agent, "get_assigned_properties", _OWN)
            await both(size, size // _OWN + 1, "get_all_properties", size)
    return {key: median(times) for key, times in samples.items()}


def measure(quick, peers):
    small, large = sizes = (10_000, 100_000) if quick else (100_000, 1_000_000)
    with stack.started() as servers:
        took = asyncio.run(_measure(servers, sizes, 3 if quick else 7))
    for tool, whose in (
        ("get_assigned_properties", f"An agent's page of their {_OWN} rows among"),
        ("get_all_properties", "An admin's page, with exact totals, of all"),
    ):
        work = f"{whose} {large:,}"
        ours = took[tool, large, True]
        yield Row(work, "ms", ours, f"{small:,} rows", took[tool, small, True], within=1.5)
        if tool == "get_assigned_properties":  # Unscoped, an admin's page is another query.
            yield Row(work, "ms", ours, "Filtered by hand", took[tool, large, False], within=1.2)
