"""A small shop's own database, on each engine.

Ann (rep 1) has customers 1 and 2, and Bob (rep 2) has customer 3. Customer 4 has no rep.
"""

import json
import sqlite3
from contextlib import AsyncExitStack, asynccontextmanager, closing
from datetime import timedelta

import asyncpg
import httpx
import pytest
from sqlalchemy import make_url

from doorward.gateway.backends.database.connections import ServiceDatabase
from doorward.gateway.backends.database.schema.reflection import reflect
from doorward.gateway.infra.settings import load_settings
from doorward.gateway.policy.files.folder import read_folder
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.server.app import create_app
from doorward.gateway.server.assembly import Gateway
from tests.support.outside import NO_PACK, write_folder
from tests.support.world import NO_LIMITS, SECRETS, World, drop, serving

SCHEMA = """
create table rep (id integer primary key, name text not null, login text not null);
create table customer (
    id integer primary key, name text not null, phone text, ssn text,
    rep_id integer references rep (id)
);
create table invoice (
    id integer primary key, customer_id integer not null references customer (id),
    issued date not null, total numeric(12, 2) not null
);
create table invoice_line (
    invoice_id integer not null references invoice (id), line integer not null,
    product text not null, quantity integer not null check (quantity > 0),
    primary key (invoice_id, line)
);
create table note (
    id integer primary key, customer_id integer not null references customer (id), body text
);
create table visit (customer_id integer references customer (id), page text);
create table payroll (rep_id integer primary key references rep (id), salary integer not null);
create view big_invoice as select id, customer_id, total from invoice where total > 100;
"""
ROWS = """
insert into rep values (1, 'Ann', 'ann'), (2, 'Bob', 'bob');
insert into customer values
    (1, 'Acme', '555-0101', '536-90-4417', 1), (2, 'Birch', null, null, 1),
    (3, 'Cobalt', '555-0103', '772-41-9083', 2), (4, 'Dune', null, '401-55-2871', null);
insert into invoice values
    (1, 1, '2024-03-01', 120.50), (2, 1, '2025-01-15', 30.25), (3, 2, '2025-02-01', 10),
    (4, 3, '2025-02-02', 999.75);
insert into invoice_line values
    (1, 1, 'bolt', 10), (1, 2, 'nut', 20), (2, 1, 'bolt', 3), (3, 1, 'gear', 1), (4, 1, 'lathe', 1);
insert into note values (1, 1, 'Their SSN is 536-90-4417.'), (2, 3, 'A secret merger.');
insert into visit values (1, 'home'), (1, 'home'), (3, 'prices');
insert into payroll values (1, 70000), (2, 80000);
"""
TOOLS = """
roles: [REP, BOSS]
principal: {rep: integer}
services:
  shop:
    via: database
    tools:
      query: {kind: read}
      describe_tables: {kind: read}
      invoices_since:
        kind: read
        sql: select id from invoice where issued >= :day
          and (:least is null or total >= :least) order by id
        parameters: {day: date, least: "number?"}
"""
RULES = """
allow(actor: Principal, "read", row: Customer) if row.rep_id = actor.rep;
allow(actor: Principal, "read", row: Invoice) if row.customer.rep_id = actor.rep;
allow(actor: Principal, "read", row: Note) if row.customer.rep_id = actor.rep;
allow(_actor: Principal, "read", _row: BigInvoice);
"""
FIELDS = """
classes:
  ssn: {columns: [Customer.ssn], names: [ssn], detect: [ssn, itin], mask: "***-**-{last4}"}
  bank: {names: [iban], detect: [bank_account, routing, iban, card], mask: "****{last4}"}
  phone: {columns: [Customer.phone], names: [phone], mask: "[phone]"}
"""
_IDENTITY = """issuers:
  - {issuer: local, audience: doorward, algorithms: [HS256], secret_env: DOORWARD_JWT_SECRET,
     claim: sub, local: true}
"""
_CLAIMS = {
    "ann": {"roles": ["REP"], "rep": 1},
    "bob": {"roles": ["REP"], "rep": 2},
    "boss": {"roles": ["BOSS"], "rep": 1},
}


class Shop(World):
    def token(self, user, mcp=False):
        return self.gateway.tokens.issue(user, timedelta(hours=1), claims=_CLAIMS[user], mcp=mcp)

    async def post(self, user, path, body):
        """It takes the token that the path needs."""
        headers = {
            "Authorization": f"Bearer {self.token(user, mcp=path == '/mcp')}",
            "Accept": "application/json, text/event-stream",
        }
        return await self.http.post(path, json=body, headers=headers)

    async def query(self, user, sql):
        return (await self.read(user, "query", sql=sql))["rows"]


async def shop_policy(folder, url, *, tools=TOOLS, rules=RULES, files=None):
    """Pins the database at `url`. Every role has every tool."""
    pin = (await reflect(url)).model_dump(mode="json", exclude_defaults=True)
    usual = {
        "policies/identity.yaml": _IDENTITY,
        "policies/limits.yaml": NO_LIMITS,
        "policies/fields.yaml": FIELDS,
        "policies/tools.lock.json": json.dumps(
            {"format": 1, "services": {}, "databases": {"shop": pin}}
        ),
    }
    write_folder(folder, tools, {}, rules=rules, files=usual | (files or {}))
    return compile_policy(read_folder(folder), load_settings(NO_PACK).load_pack())


async def run_script(url, script):
    """Runs statements as the database's owner, and commits them."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(make_url(url).database)) as connection:
            connection.executescript(f"pragma synchronous = off; {script}")
        return
    connection = await asyncpg.connect(url.replace("+asyncpg", ""))
    try:
        await connection.execute(script)
    finally:
        await connection.close()


@pytest.fixture(scope="session")
def new_shop_database(new_database):
    """`await new_shop_database()` gives the URL of a shop that a test may change."""

    async def create(script=SCHEMA + ROWS):
        url = await new_database()
        await run_script(url, script)
        return url

    return create


@pytest.fixture(scope="session")
async def shop_url(new_shop_database):
    """The URL of a shop that all tests share, and none changes."""
    return await new_shop_database()


@pytest.fixture(scope="session")
async def shop_database(shop_url):
    database = ServiceDatabase(shop_url, "the shop's URL")
    yield database
    await database.close()


@pytest.fixture(scope="session")
def open_shop(seeded, scripted_model):
    """`async with open_shop(policy, url)` serves a gateway in front of that database."""

    @asynccontextmanager
    async def serve(policy, url):
        pack = load_settings(NO_PACK).load_pack()
        async with AsyncExitStack() as stack:
            database_url = await seeded(pack)
            stack.push_async_callback(drop, database_url)
            variables = {
                "GROQ_API_KEY": "key",
                "GROQ_BASE_URL": scripted_model.url,
                "DOORWARD_DATABASE_URL": database_url,
                "DOORWARD_SERVICE_SHOP_URL": url,
            }
            settings = load_settings(SECRETS | NO_PACK | variables)
            gateway = Gateway(settings, pack, policy, demo=False)
            address = await stack.enter_async_context(serving(create_app(gateway)))
            http = httpx.AsyncClient(base_url=address, timeout=60, verify=False, trust_env=False)
            await stack.enter_async_context(http)
            yield Shop(gateway, http, scripted_model, address, database_url)

    return serve
