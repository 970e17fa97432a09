"""A policy folder over a pinned schema that a test writes out, with no database behind it."""

import json

from doorward.gateway.policy.catalog.database import (
    ColumnPin,
    DatabasePin,
    ForeignKeyPin,
    TablePin,
)
from doorward.gateway.policy.catalog.database_names import name_tables
from tests.support.outside import write_folder

TOOLS = """
roles: [REP]
principal: {teams: text list}
services:
  shop:
    via: database
    tools:
      query: {kind: read}
      describe_tables: {kind: read}
"""


def table(name, columns, *, schema="main", key=None):
    """`table("invoice", {"id": "integer", "customer_id": "integer? -> customer"})`.

    A kind with ? may be null, an arrow is a foreign key to `id`, and a tuple is an enum.
    """
    pins = []
    foreign_keys = []
    for column, written in columns.items():
        if isinstance(written, tuple):
            pins.append(
                ColumnPin(name=column, type="e", kind="enum", nullable=False, values=written)
            )
            continue
        kind, _, target = written.partition(" -> ")
        plain = kind.rstrip("?")
        pins.append(ColumnPin(name=column, type=plain, kind=plain, nullable=kind != plain))
        if target:
            foreign_keys.append(
                ForeignKeyPin(
                    columns=[column],
                    target_schema=schema,
                    target_table=target,
                    target_columns=["id"],
                )
            )
    key = key or [column for column in columns if column == "id"]
    return TablePin(schema=schema, name=name, columns=pins, key=key, foreign_keys=foreign_keys)


def lock(dialect="sqlite", **services):
    """The text of tools.lock.json, from each service's tables."""
    databases = {}
    taken = set()
    for service, tables in services.items():
        named = name_tables(tables, service=service, taken=taken)
        taken |= named.keys()
        databases[service] = DatabasePin(dialect=dialect, tables=named).model_dump(mode="json")
    return json.dumps({"format": 1, "services": {}, "databases": databases}, indent=1)


def pinned_folder(folder, tables, rules="", *, tools=TOOLS, dialect="sqlite", files=None):
    files = {"policies/tools.lock.json": lock(dialect, shop=tables), **(files or {})}
    return write_folder(folder, tools, {}, rules=rules, files=files)
