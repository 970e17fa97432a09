"""Draws a row policy from a schema and its data, and states it twice: in Polar, and in SQL.

The SQL is written here, by hand. It owes nothing to the gateway's compiler.
"""

import json
from dataclasses import dataclass

_LEAST_SHOWN = 0.6
_MOST_SHOWN = 0.9
_TRIES = 60
_TEXT = ("text", "varchar")
_INTEGERS = ("int2", "int4", "int8")

_TABLES = """
SELECT c.oid, nspname AS schema, relname AS name, relkind IN ('v', 'm') AS is_view
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm') AND NOT relispartition
  AND nspname !~ '^pg_' AND nspname <> 'information_schema'
ORDER BY nspname, relname
"""
_COLUMNS = """
SELECT attname, typname, NOT attnotnull AS may_be_nil
FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_FOREIGN_KEYS = """
SELECT confrelid AS parent, own.attname AS own, theirs.attname AS theirs,
  NOT own.attnotnull AS may_be_nil
FROM pg_constraint
JOIN pg_attribute own ON own.attrelid = conrelid AND own.attnum = conkey[1]
JOIN pg_attribute theirs ON theirs.attrelid = confrelid AND theirs.attnum = confkey[1]
WHERE contype = 'f' AND conrelid = $1 AND cardinality(conkey) = 1 ORDER BY conname
"""


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class Table:
    oid: int
    schema: str
    name: str
    is_view: bool

    @property
    def sql(self):
        return f"{quoted(self.schema)}.{quoted(self.name)}"

    @property
    def planted(self):
        """The protected column. Its name is the table's own, so no natural join meets it."""
        return f"planted_{self.oid}"

    @property
    def unfiltered(self):
        """A view of every row, since a rule's path reads rows that the caller may not."""
        return f"unfiltered.table_{self.oid}"


@dataclass(frozen=True)
class Condition:
    polar: str
    sql: str
    follows_a_key: bool = False


EVERY_ROW = Condition(polar="", sql="true")


async def tables_of(connection):
    return [Table(**row) for row in await connection.fetch(_TABLES)]


class Drawing:
    """Draws conditions that leave between 60% and 90% of a table's rows."""

    def __init__(self, connection, tables, folder, seeded):
        self._connection = connection
        self._tables = {table.oid: table for table in tables}
        self._folder = folder
        self._seeded = seeded

    async def condition(self, table):
        """Tries the table's foreign keys first. A table that no condition suits shows every row."""
        keys = await self._connection.fetch(_FOREIGN_KEYS, table.oid)
        keys = [key for key in keys if key["parent"] in self._tables]
        for attempt in range(_TRIES):
            if keys and attempt < _TRIES // 2:
                drawn = await self._along(table, self._seeded.choice(keys))
            else:
                drawn = await self._on_a_column(table, "row", quoted(table.name))
            if drawn and _LEAST_SHOWN <= await self._share(table, drawn) <= _MOST_SHOWN:
                return drawn
        return EVERY_ROW

    async def _share(self, table, condition):
        shown = f"avg((({condition.sql}) IS TRUE)::int)::float"
        return await self._connection.fetchval(f"SELECT coalesce({shown}, 0) FROM {table.sql}")

    async def _along(self, table, key):
        parent = self._tables[key["parent"]]
        relation = self._folder.relation(table, key["own"])
        on_parent = await self._on_a_column(parent, f"row.{relation}", "parent")
        if on_parent is None:
            return None
        guard = f"row.{relation} != nil and " if key["may_be_nil"] else ""
        joined = f"parent.{quoted(key['theirs'])} = {quoted(table.name)}.{quoted(key['own'])}"
        return Condition(
            polar=guard + on_parent.polar,
            sql=f"EXISTS (SELECT FROM {parent.unfiltered} parent "
            f"WHERE {joined} AND {on_parent.sql})",
            follows_a_key=True,
        )

    async def _on_a_column(self, table, path, alias):
        columns = [
            column
            for column in await self._connection.fetch(_COLUMNS, table.oid)
            if column["typname"] in (*_TEXT, *_INTEGERS, "date")
            and column["attname"] != table.planted
        ]
        if not columns:
            return None
        name, type_name, may_be_nil = self._seeded.choice(columns)
        column = f"{alias}.{quoted(name)}"
        field = f"{path}.{self._folder.field(table, name)}"
        listed = f"SELECT {column}::text FROM {table.sql} {alias} WHERE {column} IS NOT NULL"
        values = sorted({row[0] for row in await self._connection.fetch(listed)})
        values = [value for value in values if value.isprintable()]
        if not values:
            return None
        chosen = self._seeded.sample(values, min(3, 1 + len(values) // 5))
        in_sql = ["'" + value.replace("'", "''") + "'" for value in chosen]
        in_polar = chosen
        if type_name not in _INTEGERS:
            in_polar = [json.dumps(value, ensure_ascii=False) for value in chosen]
        if type_name in _TEXT or self._seeded.random() < 0.3:
            return Condition(
                polar=" and ".join(f"{field} != {value}" for value in in_polar),
                sql=" AND ".join(f"{column} IS DISTINCT FROM {value}" for value in in_sql),
            )
        operator = self._seeded.choice(("<", "<=", ">", ">="))
        guard = f"{field} != nil and " if may_be_nil else ""
        return Condition(
            polar=f"{guard}{field} {operator} {in_polar[0]}",
            sql=f"{column} {operator} {in_sql[0]}",
        )
