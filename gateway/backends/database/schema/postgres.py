"""Reads a PostgreSQL schema. The catalog says what SQLAlchemy's inspector does not."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row, inspect

from doorward.gateway.backends.database.schema.found import FoundSchema, digest
from doorward.gateway.policy.catalog.database import ColumnKind, ColumnPin, ForeignKeyPin, TablePin

_TABLES = """
select c.oid, n.nspname as schema, c.relname as name, c.relkind in ('v', 'm') as is_view,
    c.relispartition as is_partition,
    (select min(inhparent::regclass::text) from pg_inherits where inhrelid = c.oid) as parent,
    (select min(extname) from pg_depend join pg_extension e on e.oid = refobjid
        where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e') as extension,
    has_schema_privilege(n.oid, 'usage') as may_use_schema,
    case when c.relkind in ('v', 'm') then pg_get_viewdef(c.oid) end as definition
from pg_class c join pg_namespace n on n.oid = c.relnamespace
where c.relkind in ('r', 'p', 'f', 'v', 'm')
    and n.nspname !~ '^pg_' and n.nspname <> 'information_schema'
order by n.nspname, c.relname
"""
_COLUMNS = """
select attrelid as table_oid, attname as name, atttypid as type_oid,
    format_type(atttypid, atttypmod) as type, attnotnull as not_null,
    atthasdef or attidentity <> '' as has_default,
    attgenerated <> '' or attidentity = 'a' as generated,
    (select collname from pg_collation where oid = attcollation and collname <> 'default')
        as collation,
    has_column_privilege(attrelid, attnum, 'select') as may_read
from pg_attribute
where attrelid = any($1) and attnum > 0 and not attisdropped
order by attrelid, attnum
"""
_SOURCES = """
select distinct ev_class as view_oid, refobjid as source_oid
from pg_rewrite r join pg_depend on classid = 'pg_rewrite'::regclass and objid = r.oid
where ev_type = '1' and refclassid = 'pg_class'::regclass and refobjid <> ev_class
"""
_TYPES = """
select t.oid, typname as name, typbasetype as base_oid, typtype = 'e' as is_enum,
    typcategory = 'A' as is_array, typnamespace = 'pg_catalog'::regnamespace as is_built_in,
    typdefault is not null as has_default, format_type(typbasetype, typtypmod) as base_type,
    array(select enumlabel::text from pg_enum where enumtypid = t.oid order by enumsortorder)
        as labels
from pg_type t
"""
_KINDS: Mapping[str, ColumnKind] = {
    "bool": "boolean",
    "int2": "integer",
    "int4": "integer",
    "int8": "integer",
    "float4": "float",
    "float8": "float",
    "numeric": "decimal",
    "text": "text",
    "varchar": "text",
    "bpchar": "char",
    "uuid": "uuid",
    "date": "date",
    "time": "time",
    "timestamp": "timestamp",
    "timestamptz": "timestamptz",
    "json": "json",
    "jsonb": "json",
    "bytea": "binary",
}
_Row = Row[*tuple[Any, ...]]


def read_postgres(connection: Connection) -> FoundSchema:
    found = FoundSchema("postgresql")
    tables = connection.exec_driver_sql(_TABLES).all()
    types = {row.oid: row for row in connection.exec_driver_sql(_TYPES)}
    columns = defaultdict(list)
    oids = [table.oid for table in tables if table.parent is None]
    for column in connection.exec_driver_sql(_COLUMNS, (oids,)):
        columns[column.table_oid].append(column)

    sources = _view_sources(connection, tables)
    by_schema = defaultdict(list)
    for table in tables:
        name = f"{table.schema}.{table.name}"
        if reason := _why_unsupported(table, columns[table.oid]):
            found.unsupported[name] = reason
            continue
        for column in columns[table.oid]:
            if not column.may_read:
                found.unsupported[f"{name}.{column.name}"] = "the role may not read this column"
        pin = TablePin(
            schema=table.schema,
            name=table.name,
            is_view=table.is_view,
            definition=digest(table.definition),
            sources=tuple(sorted(sources[table.oid])),
            columns=tuple(_column(one, types) for one in columns[table.oid] if one.may_read),
        )
        by_schema[table.schema].append(pin)
        if table.is_view:
            found.definitions[table.schema, table.name] = table.definition
    for schema, pins in by_schema.items():
        found.tables += _with_keys(connection, schema, pins)
    return found


def _view_sources(
    connection: Connection, tables: Sequence[_Row]
) -> Mapping[int, list[tuple[str, str]]]:
    places = {table.oid: (table.schema, table.name) for table in tables}
    sources = defaultdict(list)
    for view_oid, source_oid in connection.exec_driver_sql(_SOURCES):
        if source_oid in places:
            sources[view_oid].append(places[source_oid])
    return sources


def _why_unsupported(table: _Row, columns: Sequence[_Row]) -> str | None:
    if table.is_partition:
        return f"it is a partition, and is read through {table.parent}"
    if table.parent:
        return f"it inherits from {table.parent}, and is read through that"
    if table.extension:
        return f"it belongs to the extension {table.extension}"
    if not table.may_use_schema:
        return "the role may not use its schema"
    if not columns:
        return "it has no column"
    if not any(column.may_read for column in columns):
        return "the role may not read it"
    return None


def _column(column: _Row, types: Mapping[int, _Row]) -> ColumnPin:
    own_type = types[column.type_oid]
    base = own_type
    type_text = column.type
    while base.base_oid:  # It is a domain.
        type_text = base.base_type
        base = types[base.base_oid]
    return ColumnPin(
        name=column.name,
        type=type_text,
        kind=_kind(base),
        nullable=not column.not_null,
        collation=column.collation,
        values=base.labels,
        has_default=column.has_default or own_type.has_default,
        generated=column.generated,
    )


def _kind(base: _Row) -> ColumnKind:
    if base.is_enum:
        return "enum"
    if base.is_array:
        return "array"
    if base.is_built_in:
        return _KINDS.get(base.name, "other")
    return "citext" if base.name == "citext" else "other"


def _with_keys(connection: Connection, schema: str, tables: list[TablePin]) -> Iterator[TablePin]:
    inspector = inspect(connection)
    keys = inspector.get_multi_pk_constraint(schema)
    references = inspector.get_multi_foreign_keys(schema)
    for table in tables:
        place = (schema, table.name)
        key = keys[place]["constrained_columns"] if place in keys else []
        foreign_keys = tuple(
            ForeignKeyPin(
                columns=tuple(reference["constrained_columns"]),
                target_schema=reference["referred_schema"] or schema,
                target_table=reference["referred_table"],
                target_columns=tuple(reference["referred_columns"]),
            )
            for reference in references.get(place, ())
        )
        yield table.model_copy(update={"key": tuple(key), "foreign_keys": foreign_keys})
