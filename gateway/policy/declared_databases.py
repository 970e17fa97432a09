"""The databases that tools.yaml declares with `via: database`, and their tools."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn, get_args

from doorward.gateway.policy.catalog.database import TablePin
from doorward.gateway.policy.catalog.database_names import POLAR_TYPES
from doorward.gateway.policy.catalog.database_rows import Database, DatabaseRow, database_of
from doorward.gateway.policy.catalog.database_tool import (
    DatabaseTool,
    Operation,
    QueryResult,
    TableDescriptions,
    Write,
    is_needed,
    query_schema,
    write_schema,
)
from doorward.gateway.policy.catalog.external_tool import DataReceipt
from doorward.gateway.policy.catalog.input_models import input_of
from doorward.gateway.policy.files.folder import ORGANISATIONS, PINS, Texts
from doorward.gateway.policy.files.organisations import OrganisationsFile
from doorward.gateway.policy.files.tools import Declarations, Declared
from doorward.gateway.policy.files.tools_lock import Pins
from doorward.gateway.policy.files.yaml_reader import Fault, YamlDocument, parse_yaml
from doorward.gateway.policy.problems import PolicyError, did_you_mean
from doorward.tools import Pack

_Columns = Mapping[str, Sequence[str]]
"""Columns by their row type."""
_WRITES: tuple[Write, ...] = get_args(Write)
_BUILT_IN: tuple[Operation, ...] = ("query", "describe_tables")
_DIALECTS = {"postgresql": "PostgreSQL", "sqlite": "SQLite"}


def declared_databases(
    document: YamlDocument[Declarations], pins: Pins, base: Pack
) -> dict[str, Database]:
    """A database that is pinned but not declared is off, and has no row types."""
    file = document.value
    services = [name for name, service in file.services.items() if service.via == "database"]
    document.refuse(
        (("services", service), f"its schema is not in {PINS}: run `doorward tools accept`")
        for service in services
        if service not in pins.databases
    )
    owners = {
        **dict.fromkeys(POLAR_TYPES, "Polar"),
        **dict.fromkeys((row.name for row in base.rows), "the pack"),
        **dict.fromkeys(file.rows, "tools.yaml"),
    }
    problems = []
    for service in services:
        tables = pins.databases[service].tables
        pinned = Counter((table.schema_name, table.name) for table in tables.values())
        for name, table in tables.items():
            messages = list(_table_faults(name, table))
            if name in owners:
                messages.append(f'{owners[name]} already has a type "{name}": rename this one here')
            if pinned[table.schema_name, table.name] > 1:
                messages.append(f"{table.schema_name}.{table.name} is pinned twice")
            owners[name] = f"the database {service}"
            problems += [pins.problem(("databases", service, "tables", name), m) for m in messages]
    if problems:
        raise PolicyError(sorted(problems))
    return {service: database_of(service, pins.databases[service]) for service in services}


def _table_faults(name: str, table: TablePin) -> Iterator[str]:
    if not re.fullmatch(r"[^\W\d_a-z]\w*", name):
        yield "a row type's name is a word with a capital"
    if len(table.columns_by_name) != len(table.columns):
        yield f"{name} has a column twice"
    for column in table.key:
        if column not in table.columns_by_name:
            yield f'the key of {name} has "{column}", which is not among its columns'


def database_tools(
    document: YamlDocument[Declarations], databases: Mapping[str, Database], texts: Texts
) -> list[DatabaseTool]:
    own = _organisation_columns(databases, texts)
    declarations = [
        (name, declared, database)
        for service, database in databases.items()
        for name, declared in document.value.services[service].tools.items()
    ]
    document.refuse(
        (("services", database.service, "tools", name, *key), message)
        for name, declared, database in declarations
        for key, message in _tool_faults(name, declared, database, own)
    )
    return [_tool(name, declared, database, own) for name, declared, database in declarations]


def _organisation_columns(databases: Mapping[str, Database], texts: Texts) -> _Columns:
    if not databases or ORGANISATIONS not in texts:
        return {}
    file = parse_yaml(ORGANISATIONS, texts[ORGANISATIONS], OrganisationsFile).value
    rows = (row for database in databases.values() for row in database.rows.values())
    return {row.name: [column.name for column in file.columns_of(row)] for row in rows}


def _operation(name: str, declared: Declared) -> Operation | None:
    if declared.sql is not None:
        return "named_query"
    for write in _WRITES:
        if getattr(declared, write) is not None:
            return write
    return next((known for known in _BUILT_IN if known == (declared.pinned_as or name)), None)


def _tool_faults(
    name: str, declared: Declared, database: Database, own: _Columns
) -> Iterator[Fault]:
    operation = _operation(name, declared)
    if operation is None:
        hint = did_you_mean(declared.pinned_as or name, _BUILT_IN)
        message = (
            "a database's tool is `query` or `describe_tables`, by its name or its `pinned_as`, "
            "or else has `sql`, `create`, `update` or `delete`"
        )
        yield (), f"{message}{hint}"
        return
    given = [key for key in ("sql", *_WRITES, "pinned_as") if getattr(declared, key) is not None]
    if len(given) > 1:
        yield (given[1],), f"`{given[1]}` cannot go with `{given[0]}`: a tool does one thing"
        return
    kind = "write" if operation in _WRITES else "read"
    if declared.kind != kind:
        yield ("kind",), f"{name} is a {kind}: write `kind: {kind}`"
    if declared.parameters and operation != "named_query":
        yield ("parameters",), "only a tool with `sql` has `parameters`"
    if declared.columns is not None and operation not in ("create", "update"):
        yield ("columns",), "only a tool with `create` or `update` has `columns`"
    if declared.action and operation not in _WRITES:
        yield ("action",), "only a write has `action`"
    elif declared.action == "read":
        yield ("action",), 'a write\'s action cannot be "read"'
    if operation in _WRITES:
        yield from _write_faults(operation, declared, database, own)


def _write_faults(
    write: Operation, declared: Declared, database: Database, own: _Columns
) -> Iterator[Fault]:
    name = getattr(declared, write)
    row = database.rows.get(name)
    if row is None:
        hint = did_you_mean(name, database.rows)
        yield (write,), f'{database.service} has no row type "{name}"{hint}'
        return
    if not row.pin.key:
        reason = "is a view" if row.pin.is_view else "has no primary key"
        yield (write,), f"{name} {reason}, and a write finds its one row by the key"
        return
    settable = _settable(write, row)
    for index, column in enumerate(declared.columns or ()):
        pin = row.pin.columns_by_name.get(_sql_name(column, row))
        if pin is None:
            yield ("columns", index), f'{name} has no "{column}"{did_you_mean(column, settable)}'
        elif pin.name not in settable:
            reason = "the database computes it" if pin.generated else "it is part of the key"
            yield ("columns", index), f'"{column}" cannot be set: {reason}'
    columns = _columns(write, declared, row)
    if write == "update" and not columns:
        yield (write,), f"this leaves no column of {name} to set"
    for pin in row.pin.columns:
        is_set = pin.name in (*columns, *own.get(name, ()))
        if write == "create" and is_needed(row.pin, pin) and not is_set:
            yield ("columns",), f'a new {name} needs "{pin.name}", which has no default: list it'


def _sql_name(column: str, row: DatabaseRow) -> str:
    """tools.yaml may name a column as SQL does, or as rules do."""
    if column not in row.columns and column in row.table.c:
        return row.table.c[column].name
    return column


def _settable(write: Operation, row: DatabaseRow) -> list[str]:
    key = row.pin.key if write == "update" else ()
    return [pin.name for pin in row.pin.columns if not pin.generated and pin.name not in key]


def _columns(write: Operation, declared: Declared, row: DatabaseRow) -> tuple[str, ...]:
    if write == "delete":
        return ()
    if declared.columns is None:
        return tuple(_settable(write, row))
    return tuple(dict.fromkeys(_sql_name(column, row) for column in declared.columns))


def _tool(name: str, declared: Declared, database: Database, own: _Columns) -> DatabaseTool:
    operation = _operation(name, declared)
    assert operation  # noqa: S101
    row = None
    columns: tuple[str, ...] = ()
    output: Any = QueryResult
    match operation:
        case "create" | "update" | "delete":
            row = database.rows[getattr(declared, operation)]
            columns = _columns(operation, declared, row)
            schema = write_schema(operation, row.pin, columns, own.get(row.name, ()))
            output = DataReceipt
        case "query":
            schema = query_schema({"sql": "text"})
        case "describe_tables":
            schema = query_schema({"search": "text?"})
            output = TableDescriptions
        case "named_query":
            schema = query_schema(declared.parameters)
    return DatabaseTool(
        name=name,
        description=declared.description or _description(name, operation, database, row),
        kind="write" if row else "read",
        scope=declared.scope,
        target=row.model if row else None,
        action=declared.action or (operation if row else "read"),
        input=input_of(name, schema),
        output=output,
        handler=_runs_in_the_database,
        reveal_if=None,
        database=database,
        operation=operation,
        sql=declared.sql,
        parameters=declared.parameters,
        row=row,
        columns=columns,
        organisation_columns=own.get(row.name, ()) if row else (),
    )


def _description(
    name: str, operation: Operation, database: Database, row: DatabaseRow | None
) -> str:
    place = f"the {database.service} database"
    noun = row.noun if row else ""
    return {
        "query": (
            f"Runs one {_DIALECTS[database.dialect]} SELECT on {place}. Its tables hold only the "
            "rows that the user may read, so add no filter for that."
        ),
        "describe_tables": (
            f"Lists the tables and columns of {place} that the user may query. "
            "`search` narrows it to some table names or words."
        ),
        "named_query": f"Reads {name.replace('_', ' ')} from {place}.",
        "create": f"Adds one {noun} to {place}.",
        "update": f"Changes one {noun}, found by its key. Other columns stay as they are.",
        "delete": f"Deletes one {noun}, found by its key.",
    }[operation]


async def _runs_in_the_database(*_: object) -> NoReturn:
    raise TypeError("a database's tool has no handler")
