"""A rule means on a real column what it means in Polar, and never raises on a row."""

import pytest

from tests.gateway.backends.database.rewriting import Rewriting

SQLITE = """
create table thing (
    id integer primary key, team text collate nocase, code text collate rtrim, size integer,
    price numeric(30, 20), ratio real, day date, moment datetime, mail text
);
insert into thing values
    (1, 'red', 'a', 1, 0.1, 0.1, '2001-01-01', '2001-01-01T00:00:00Z', 'a@example.com'),
    (2, 'RED', 'a ', 9, 0.2, 0.2, '2999-01-01 00:00:00', '2999-01-01 00:00+09:00', 'a@other.org'),
    (3, x'00', null, '', 'free', 'n/a', '1/2/2001', 12, x'ff'),
    (4, null, null, null, null, null, null, null, null);
"""
POSTGRESQL = """
create extension citext;
create collation anycase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
create type colour as enum ('red', 'RED');
create domain short as char(5);
create table thing (
    id integer primary key, team text collate anycase, login citext, colour colour, code short,
    price numeric, ratio real, moment timestamp
);
insert into thing values
    (1, 'red', 'red', 'red', 'red', 0.1, 0.1, now() at time zone 'UTC' - interval '2 hours'),
    (2, 'RED', 'RED', 'RED', 'RED', 1e400, 0.2, now() at time zone 'UTC' + interval '2 hours'),
    (3, null, null, null, null, 'NaN', 'NaN', null),
    (4, null, null, null, null, null, null, null);
"""
# A condition, the rows that it allows, and those that are left if it forbids.
ON_BOTH = [
    ("row.price != nil and row.price <= actor.ceiling", [1], [2, 4]),
    ("row.price != nil and row.price * 3 > 0.3", [2], [1, 4]),
    ("row.ratio = 0.1", [1], [2, 4]),
    ("row.ratio != nil and row.ratio > 0.1", [2], [1, 4]),
]
ON_SQLITE = [
    ("row.team = actor.team", [1], [2, 4]),
    ("row.team in actor.teams", [1], [2, 4]),
    ('row.team != "red"', [2, 4], [1]),
    ('row.code = "a"', [1], [2, 3, 4]),
    ("row.size != nil and row.size > 5", [2], [1, 4]),
    ("row.day != nil and row.day < actor.today", [1], [2, 4]),
    ("row.moment != nil and row.moment < actor.now", [1], [2, 4]),
    ('row.mail != nil and row.mail.endswith("@example.com")', [1], [2, 4]),
]
ON_POSTGRESQL = [
    *((f"row.{name} = actor.team", [1], [2, 3, 4]) for name in ("team", "login", "colour", "code")),
    ("row.team in actor.teams", [1], [2, 3, 4]),
    ('row.team != nil and row.team.startswith("r")', [1], [2, 3, 4]),
    ("row.moment != nil and row.moment < actor.now", [1], [2, 3, 4]),
]


@pytest.fixture(scope="module")
async def things(backend, new_shop_database, tmp_path_factory):
    url = await new_shop_database(SQLITE if backend == "sqlite" else POSTGRESQL)
    rewriting = await Rewriting.of(url, tmp_path_factory.mktemp("policy"))
    yield rewriting
    await rewriting.database.close()


async def test_a_rule_compares_stored_values_as_polar_does(things):
    async def ids(rules):
        claims = {"team": "red", "teams": ("red", "blue"), "ceiling": 0.1}
        rows = await things.rows(things.policy(rules), "select id from thing order by id", **claims)
        return [row[0] for row in rows]

    for condition, allowed, left in ON_BOTH + (ON_SQLITE if things.is_sqlite else ON_POSTGRESQL):
        actor = "actor" if "actor" in condition else "_actor"
        guard = "actor.ceiling != nil and " if "ceiling" in condition else ""
        guard = "actor.teams != nil and " if "teams" in condition else guard
        rule = f'({actor}: Principal, "read", row: Thing) if {guard}{condition};'
        everything = 'allow(_actor: Principal, "read", _row: Thing);'
        assert await ids(f"allow{rule}") == allowed, condition
        assert await ids(f"{everything} forbid{rule}") == left, condition
