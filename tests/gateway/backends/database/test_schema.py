"""Reading a database's schema, and comparing it with its pin."""

from uuid import uuid4

import pytest
from sqlalchemy import make_url

from doorward.gateway.backends.database.connections import ServiceDatabase
from doorward.gateway.backends.database.schema.drift import changes
from doorward.gateway.backends.database.schema.reflection import read_schema, reflect
from tests.support.shop import run_script

POSTGRESQL = """
create schema sales;
create type mood as enum ('sad', 'glad');
create domain amount as numeric(12, 2);
create table person (id int primary key, mood mood, owes amount, secret text);
create table sales.event (id int, person_id int references person) partition by range (id);
create table sales.event_rest partition of sales.event default;
create table pair (a int, b int, primary key (a, b));
create table child () inherits (pair);
create table unreadable (id int);
create materialized view moods as select mood from person;
create role {role} login;
grant usage on schema sales to {role};
grant select on sales.event, sales.event_rest, child, moods to {role};
grant select (id, mood, owes) on person to {role};
grant select (a) on pair to {role};
"""
SQLITE = """
create table Person (ID integer primary key, name text collate nocase);
create table pet (owner int references person, sitter int references PERSON (id));
create virtual table notes using fts5 (body);
create view names as select name from person;
create view broken as select * from dropped;
"""


async def schema_at(url):
    database = ServiceDatabase(url, "URL")
    try:
        return await read_schema(database)
    finally:
        await database.close()


@pytest.mark.parametrize("backend", ["postgresql"], indirect=True)
async def test_a_role_that_can_only_read_pins_what_it_may_read(new_shop_database):
    role = f"r{uuid4().hex}"
    url = await new_shop_database(POSTGRESQL.format(role=role))
    found = await schema_at(str(make_url(url).set(username=role)))
    tables = {table.name: table for table in found.tables}
    assert tables.keys() == {"person", "event", "pair", "moods"}
    assert found.unsupported.keys() == {
        "public.child",
        "public.pair.b",
        "public.person.secret",
        "public.unreadable",
        "sales.event_rest",
    }
    _, mood, owes = tables["person"].columns
    assert (mood.kind, mood.values) == ("enum", ("sad", "glad"))
    assert (owes.kind, owes.type) == ("decimal", "numeric(12,2)")
    assert tables["pair"].key == ()
    assert tables["event"].foreign_keys[0].target_schema == "public"
    assert tables["moods"].sources == (("public", "person"),)


async def test_sqlite_has_implicit_keys_and_tables_that_cannot_be_pinned(tmp_path):
    url = f"sqlite:///{tmp_path}/pets.db"
    await run_script(url, SQLITE)
    found = await schema_at(url)
    person, names, pet = found.tables
    assert found.unsupported.keys() >= {"main.notes", "main.notes_content", "main.broken"}
    assert person.columns[0].has_default
    assert person.columns[1].collation == "NOCASE"
    assert names.sources == (("main", "Person"),)
    targets = [(key.target_table, key.target_columns) for key in pet.foreign_keys]
    assert targets == [("Person", ("ID",))] * 2


async def test_each_kind_of_drift_is_found(new_shop_database):
    url = await new_shop_database()
    pin = await reflect(url)
    assert not changes(pin, await schema_at(url))
    await run_script(
        url,
        """
        drop table visit; create table fresh (id int); alter table rep add column age int;
        drop table payroll; create table payroll (rep_id integer not null, salary text not null);
        drop view big_invoice; create view big_invoice as select id, customer_id, total from invoice
        """,
    )
    found = {
        change.name.partition(".")[2]: [change.kind, *(n.split(":")[0] for n in change.lines())]
        for change in changes(pin, await schema_at(url))
    }
    assert found["visit"] == ["gone"]
    assert found["fresh"] == ["new", "+ column id"]
    assert found["rep"] == ["changed", "+ column age"]
    assert found["big_invoice"] == ["changed", "~ definition"]
    assert found["payroll"][-3:] == ["~ column salary", "~ key", "- foreign key"]
