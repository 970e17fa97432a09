"""What a write must know of its table beyond the pin: its defaults, and what refers to it.

A pin leaves out the tables that nobody accepted, and a delete may cascade into those too.
"""

from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select, text
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.policy.catalog.database import TablePin

_POSTGRES_TABLE = """(
    select c.oid from pg_class c join pg_namespace n on n.oid = c.relnamespace
    where n.nspname = :schema and c.relname = :name
)"""
_COLUMNS = {
    "postgresql": text(f"""
        select a.attname, format_type(a.atttypid, a.atttypmod),
            coalesce(pg_get_expr(d.adbin, d.adrelid), t.typdefault)
        from pg_attribute a
        join pg_type t on t.oid = a.atttypid
        left join pg_attrdef d on d.adrelid = a.attrelid and d.adnum = a.attnum
        where a.attrelid = {_POSTGRES_TABLE} and a.attnum > 0 and not a.attisdropped
    """),  # noqa: S608 - it is built from constants
    "sqlite": text("select name, type, dflt_value from pragma_table_xinfo(:name, :schema)"),
}
_REFERENCES = {
    "postgresql": text(f"""
        with incoming as (
            select * from pg_constraint where contype = 'f' and confrelid in (
                select {_POSTGRES_TABLE}
                union select relid from pg_partition_tree({_POSTGRES_TABLE})
            )
        )
        select k.oid, n.nspname, c.relname, near.attname, far.attname,
            k.confdeltype not in ('a', 'r'), k.confupdtype not in ('a', 'r'),
            has_schema_privilege(n.oid, 'usage') and not row_security_active(c.oid)
                and has_column_privilege(c.oid, near.attnum, 'select')
        from incoming k
        cross join unnest(k.conkey, k.confkey) as pair (near, far)
        join pg_class c on c.oid = k.conrelid
        join pg_namespace n on n.oid = c.relnamespace
        join pg_attribute near on near.attrelid = k.conrelid and near.attnum = pair.near
        join pg_attribute far on far.attrelid = k.confrelid and far.attnum = pair.far
        where k.conparentid not in (select oid from incoming)
    """),  # noqa: S608 - it is built from constants
    "sqlite": text("""
        select t.name || '/' || k.id, :schema, t.name, k."from", far.name,
            k.on_delete not in ('NO ACTION', 'RESTRICT'),
            k.on_update not in ('NO ACTION', 'RESTRICT'), 1
        from sqlite_master t
        join pragma_foreign_key_list(t.name) k on k."table" = :name collate nocase
        join pragma_table_xinfo(:name) far
            on coalesce(far.name = k."to" collate nocase, far.pk = k.seq + 1)
        where t.type = 'table'
    """),
}
_SET_PATH = text("select pg_catalog.set_config('search_path', :path, true)")
_SQLITE_DEFINITION = text("select sql from sqlite_master where type = 'table' and name = :name")


@dataclass(frozen=True, kw_only=True)
class LiveColumn:
    type: str
    """As the database writes it in SQL, with its length or its scale."""
    default: str | None
    """The default's expression."""


@dataclass(frozen=True, kw_only=True)
class Reference:
    """A foreign key that leads to the table."""

    schema_name: str
    table: str
    columns: dict[str, str]
    """For each of its columns, the column that it refers to."""
    cascades_delete: bool
    """Whether the database would change its rows, by CASCADE, SET NULL or SET DEFAULT."""
    cascades_update: bool
    is_visible: bool
    """Whether the gateway's role sees all of its rows."""


@asynccontextmanager
async def catalog_only(connection: AsyncConnection) -> AsyncIterator[None]:
    """Puts the user's own functions out of reach, as for a query. Triggers need them afterwards."""
    if connection.dialect.name == "sqlite":
        yield
        return
    own_path = await connection.scalar(select(func.pg_catalog.current_setting("search_path")))
    await connection.execute(_SET_PATH, {"path": "pg_catalog, pg_temp"})
    yield
    await connection.execute(_SET_PATH, {"path": own_path})


async def columns_of(connection: AsyncConnection, table: TablePin) -> dict[str, LiveColumn]:
    async with catalog_only(connection):  # So that each type is written with its schema.
        rows = await connection.execute(_COLUMNS[connection.dialect.name], _named(table))
    return {name: LiveColumn(type=declared, default=default) for name, declared, default in rows}


async def references_to(connection: AsyncConnection, table: TablePin) -> list[Reference]:
    by_key: defaultdict[object, list[Any]] = defaultdict(list)
    for key, *pair in await connection.execute(_REFERENCES[connection.dialect.name], _named(table)):
        by_key[key].append(pair)
    references = []
    for pairs in by_key.values():
        schema_name, name, _, _, on_delete, on_update, _ = pairs[0]
        reference = Reference(
            schema_name=schema_name,
            table=name,
            columns={near: far for _, _, near, far, *_ in pairs},
            cascades_delete=bool(on_delete),
            cascades_update=bool(on_update),
            is_visible=all(is_visible for *_, is_visible in pairs),
        )
        references.append(reference)
    return references


async def resolves_conflicts(connection: AsyncConnection, table: TablePin) -> bool:
    """Whether a SQLite table may say ON CONFLICT REPLACE, which deletes the row in the way."""
    if connection.dialect.name != "sqlite":
        return False
    definition = await connection.scalar(_SQLITE_DEFINITION, {"name": table.name})
    return definition is None or "conflict" in definition.lower()


def _named(table: TablePin) -> dict[str, str]:
    return {"schema": table.schema_name, "name": table.name}
