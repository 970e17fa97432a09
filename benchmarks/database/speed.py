"""Times rewritten queries in PostgreSQL, beside the same ones under its own row-level security."""

import asyncio
import json
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import asyncpg
import click

from benchmarks import processes
from benchmarks.database.folder import Folder
from benchmarks.processes import expect
from doorward.gateway.backends.database.rewriting.rewrite import rewrite
from doorward.gateway.infra.settings import load_settings
from doorward.gateway.policy.files.folder import POLAR, Texts, read_folder
from doorward.gateway.policy.loading import compile_policy

_TARGET = 2
_REP = "rep3"
_LEAST_SECONDS = 0.5
_SCHEMA = """
CREATE TABLE customer AS
  SELECT n AS id, 'Customer ' || n AS title, 'rep' || n % 10 AS rep
  FROM generate_series(0, 9999) n;
CREATE TABLE sale AS
  SELECT n AS id, n % 10000 AS customer_id, 'rep' || n % 10 AS rep,
    (n % 9973 / 100.0)::numeric(10, 2) AS amount, date '2020-01-01' + n % 1826 AS sold
  FROM generate_series(1, {rows}) n;
ALTER TABLE customer ADD PRIMARY KEY (id), ENABLE ROW LEVEL SECURITY;
ALTER TABLE sale ADD PRIMARY KEY (id), ALTER customer_id SET NOT NULL,
  ADD FOREIGN KEY (customer_id) REFERENCES customer, ENABLE ROW LEVEL SECURITY;
CREATE INDEX ON customer (rep);
CREATE INDEX ON sale (rep);
CREATE INDEX ON sale (customer_id);
CREATE INDEX ON sale (sold, id);
CREATE ROLE native LOGIN;
CREATE ROLE reader LOGIN BYPASSRLS;
GRANT SELECT ON customer, sale TO native, reader;
CREATE POLICY own ON customer USING (rep = current_setting('app.rep'));
CREATE POLICY own ON sale USING (false);
"""
_POLICIES = {
    "A column": ("row.rep = actor.id", "rep = current_setting('app.rep')"),
    "A foreign key": (
        "row.customer.rep = actor.id",
        "EXISTS (SELECT FROM customer c "
        "WHERE c.id = customer_id AND c.rep = current_setting('app.rep'))",
    ),
}
_HELD_TO_TARGET = {
    "Key look-up": "SELECT * FROM sale WHERE id = 1003",
    "Key look-up, fenced": "SELECT * FROM sale WHERE id = 1003 AND amount * 2 > 1",
    "Aggregate": "SELECT count(*), sum(amount) FROM sale",
    "Aggregate, fenced": "SELECT count(*), sum(amount) FROM sale WHERE amount * 2 > 1",
}
_REPORTED = {
    "Aggregate by year, fenced": "SELECT extract(year FROM sold), sum(amount) FROM sale GROUP BY 1",
    "Join": "SELECT c.title, sum(s.amount) FROM customer c JOIN sale s ON s.customer_id = c.id "
    "WHERE c.id = 13 GROUP BY 1",
    "Join, fenced": "SELECT c.title, sum(s.amount) FROM customer c "
    "JOIN sale s ON s.customer_id = c.id WHERE lower(c.title) = 'customer 13' GROUP BY 1",
    "Top 10": "SELECT id, amount FROM sale ORDER BY sold DESC, id DESC LIMIT 10",
    "Top 10, fenced": "SELECT id, amount FROM sale WHERE amount * 2 > 1 "
    "ORDER BY sold DESC, id DESC LIMIT 10",
}


def _policy(folder, condition):
    rules = f"""
        allow(actor: Principal, "read", row: Customer) if row.rep = actor.id;
        allow(actor: Principal, "read", row: Sale) if {condition};
        reveal(_actor: Principal, _class);
    """
    pack = load_settings({"DOORWARD_PACK": "none"}).load_pack()
    return compile_policy(Texts({**read_folder(folder), POLAR: rules}), pack)


def _principal(policy):
    roles = frozenset({"MEMBER"})
    rep = policy.pack.principal_type(id=_REP, org_id="", name=_REP, email="", assigned_roles=roles)
    return policy.with_roles(rep)


async def _milliseconds(connection, text, values=()):
    """The time that the database spends on planning and running a statement."""
    explained = await connection.fetchval(
        f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {text}", *values
    )
    (report,) = json.loads(explained)
    return report["Planning Time"] + report["Execution Time"]


async def _compare(native, reader, sql, rewritten, rounds):
    """The median time of each side. They take turns, so that both meet the same noise."""
    expected = sorted(map(tuple, await native.fetch(sql)))
    found = sorted(map(tuple, await reader.fetch(rewritten.text, *rewritten.values)))
    expect(expected and found == expected, f"the same rows for {sql}", found)
    theirs = []
    ours = []
    while len(ours) < rounds or sum(theirs) + sum(ours) < _LEAST_SECONDS * 1000:
        theirs.append(await _milliseconds(native, sql))
        ours.append(await _milliseconds(reader, rewritten.text, rewritten.values))
    return median(theirs), median(ours)


async def _measure(port, folder, rows, rounds):
    """Prints a line for each query, and returns the names of those that miss the target."""
    missed = []
    async with AsyncExitStack() as exits:

        async def connect(role):
            url = f"postgresql://{role}@127.0.0.1:{port}/postgres"
            settings = {"app.rep": _REP, "jit": "off"}
            connection = await asyncpg.connect(
                url, server_settings=settings, statement_cache_size=0
            )
            exits.push_async_callback(connection.close)
            return connection

        owner = await connect("doorward")
        await owner.execute(_SCHEMA.format(rows=rows))
        await owner.execute("VACUUM ANALYZE")
        Folder(folder).init(f"postgresql://reader@127.0.0.1:{port}/postgres")
        native = await connect("native")
        reader = await connect("reader")
        for policy_name, (in_polar, in_sql) in _POLICIES.items():
            await owner.execute(f"ALTER POLICY own ON sale USING ({in_sql})")
            policy = _policy(folder, in_polar)
            (service,) = policy.databases
            for name, sql in {**_HELD_TO_TARGET, **_REPORTED}.items():
                rewritten = rewrite(sql, policy, _principal(policy), service)
                theirs, ours = await _compare(native, reader, sql, rewritten, rounds)
                ratio = ours / theirs
                click.echo(f"| {policy_name} | {name} | {theirs:.2f} | {ours:.2f} | {ratio:.2f} |")
                if name in _HELD_TO_TARGET and ratio > _TARGET:
                    missed.append(f"{policy_name}: {name}")
    return missed


@click.command()
@click.option("--rows", default=1_000_000, show_default=True, type=click.IntRange(min=10_000))
@click.option("--rounds", default=7, show_default=True, type=click.IntRange(min=1))
def speed(rows, rounds):
    """Time queries in the database, beside native row-level security."""
    click.echo("| Policy on | Query | Row-level security, ms | Doorward, ms | Ratio |")
    click.echo("|---|---|---|---|---|")
    with processes.postgres() as server, TemporaryDirectory() as scratch:
        missed = asyncio.run(_measure(server.port, Path(scratch, "policy"), rows, rounds))
    expect(not missed, f"at most {_TARGET} times as long", missed)
