"""A tool that reads or writes a pinned database, with its arguments and its result."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field

from doorward.gateway.policy.catalog.database import ColumnPin, TablePin
from doorward.gateway.policy.catalog.database_rows import Database, DatabaseRow
from doorward.tools import Result, Tool

Write = Literal["create", "update", "delete"]
Operation = Literal["query", "describe_tables", "named_query", Write]

_SCHEMAS: Mapping[str, Mapping[str, Any]] = {
    "boolean": {"type": "boolean"},
    "integer": {"type": "integer"},
    "number": {"type": "number"},
    "float": {"type": "number"},
    "decimal": {"type": ["number", "string"]},
    "uuid": {"type": "string", "format": "uuid"},
    "date": {"type": "string", "format": "date"},
    "datetime": {"type": "string", "format": "date-time"},
    "timestamptz": {"type": "string", "format": "date-time"},
    "array": {"type": "array", "items": {}},
    "json": {},
}
"""The JSON Schema of each kind of column or parameter that is not plain text."""


class QueryResult(Result):
    columns: list[str]
    rows: list[list[Any]]
    truncated: bool


class TableDescriptions(Result):
    dialect: str
    tables: list[dict[str, Any]]
    names: list[str] | None = Field(default=None, exclude_if=lambda names: names is None)
    """The tables' names alone, if there are too many to describe."""
    note: str | None = Field(default=None, exclude_if=lambda note: note is None)


@dataclass(frozen=True, eq=False, kw_only=True)
class DatabaseTool(Tool[Any, Any]):
    """A tool of a service with `via: database`. Its `handler` is never called."""

    database: Database
    operation: Operation
    sql: str | None = None
    """A named query's statement."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    """The kind of each of a named query's parameters, as tools.yaml has it."""
    row: DatabaseRow | None = None
    """The row type that a write changes."""
    columns: Sequence[str] = ()
    """The columns that a write may set, by their names in SQL, which its arguments have too."""
    organisation_columns: Sequence[str] = ()
    """The columns of that row which name its organisation. A call may leave them out."""

    @property
    def service(self) -> str:
        return self.database.service


def query_schema(parameters: Mapping[str, str]) -> dict[str, Any]:
    """The JSON Schema of a query's arguments. One whose kind ends in `?` may be left out."""
    required = [name for name, kind in parameters.items() if not kind.endswith("?")]
    properties = {
        name: _value_schema(kind.rstrip("?"), nullable=name not in required)
        for name, kind in parameters.items()
    }
    return _object_schema(properties, required)


def write_schema(
    write: Write, table: TablePin, columns: Sequence[str], filled_in: Collection[str]
) -> dict[str, Any]:
    """The JSON Schema of a write's arguments: the key of its row, and the columns to set."""
    pins = table.columns_by_name
    key = () if write == "create" else table.key
    properties = {name: _column_schema(pins[name], nullable=False) for name in key}
    for name in columns:
        properties[name] = _column_schema(pins[name], nullable=_takes_null(table, pins[name]))
    needed = [name for name in columns if is_needed(table, pins[name])]
    required = needed if write == "create" else key
    return _object_schema(properties, [name for name in required if name not in filled_in])


def is_needed(table: TablePin, column: ColumnPin) -> bool:
    """Whether an insert must give it a value."""
    return not (_takes_null(table, column) or column.has_default or column.generated)


def _takes_null(table: TablePin, column: ColumnPin) -> bool:
    """SQLite lets a key hold a null, but no call could then find the row."""
    return column.nullable and column.name not in table.key


def _object_schema(properties: Mapping[str, Any], required: Sequence[str]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
    }


def _column_schema(column: ColumnPin, *, nullable: bool) -> dict[str, Any]:
    schema = _value_schema(column.kind, nullable=nullable)
    if column.values:
        schema["enum"] = [*column.values, None] if nullable else list(column.values)
    return schema


def _value_schema(kind: str, *, nullable: bool) -> dict[str, Any]:
    schema = dict(_SCHEMAS.get(kind, {"type": "string"}))
    if nullable and "type" in schema:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        schema["type"] = [*types, "null"]
    return schema
