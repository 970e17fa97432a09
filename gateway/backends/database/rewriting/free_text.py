"""Keeps SQL from taking apart a protected number in a text column that has no class.

The detectors see only a result, and know no number once `substr` has cut it. So a column that a
statement computes on has such numbers blanked at its source, by a pattern that both engines run.
"""

import re
from collections.abc import Container

from sqlglot import exp

from doorward.gateway.backends.database.sql.checked_query import CheckedQuery
from doorward.gateway.backends.database.sql.writer import quote
from doorward.gateway.backends.database.stored_numbers import BLANK, HINT, NUMBERS
from doorward.gateway.policy.catalog.database import ColumnPin, Dialect, TablePin

_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.In, exp.Between, exp.Is)
_CONSTANTS = (exp.Literal, exp.Null, exp.Placeholder)
_ORDERINGS = (exp.Ordered, exp.Group)


def is_free_text(table: TablePin, column: ColumnPin) -> bool:
    """SQLite keeps text in a column of no type too."""
    keys = {*table.key, *(name for key in table.foreign_keys for name in key.columns)}
    is_text = column.kind in ("text", "char", "citext") or not column.type
    return is_text and column.name not in keys


def computed_on(query: CheckedQuery) -> set[tuple[str, str]]:
    """The alias and the name of each column whose value could reach the result in pieces."""
    tables = {reference.alias: reference for reference in query.references}
    found = set()
    for node in query.tree.find_all(exp.Column):
        if node.table in tables and not _stays_whole(node, tables):
            names = tables[node.table].columns if node.is_star else [node.name]
            found |= {(node.table, name) for name in names}
    return found


def blanked(column: str, pin: ColumnPin, dialect: Dialect) -> str:
    """The SQL of a column without its protected numbers. It keeps its type and its collation."""
    if dialect == "sqlite":
        text = f"CAST(doorward_blanked(CAST({column} AS BLOB)) AS TEXT)"
        may_hold = f"typeof({column}) = 'text' AND {column} GLOB '*{HINT}*'"
        value = f"CASE WHEN {may_hold} THEN {text} ELSE {column} END"
        value = f"CAST({value} AS TEXT)" if pin.type else value
        return f"{value} COLLATE {quote(pin.collation)}" if pin.collation else value
    pattern = "'" + NUMBERS.replace(r"\b", r"\y") + "'"
    plain = f'CAST({column} AS text) COLLATE "C"'
    # By way of JSON, the text loses the collation that the pattern needs.
    text = f"to_json(regexp_replace({plain}, {pattern}, '{BLANK}', 'gi')) #>> ARRAY[]::text[]"
    kind = re.sub(r"\(\d+\)", "", pin.type) if pin.kind != "char" else "bpchar"
    return f"CASE WHEN {plain} ~ '{HINT}' THEN CAST({text} AS {kind}) ELSE {column} END"


def _stays_whole(node: exp.Expr, tables: Container[str]) -> bool:
    """Whether it is only selected for the result, counted, sorted, grouped or plainly compared."""
    parent = node.parent
    if isinstance(parent, exp.Paren | exp.Distinct):
        return _stays_whole(parent, tables)
    if isinstance(parent, exp.Anonymous) and len(parent.expressions) == 1:
        name = parent.name.lower()
        return name == "count" or (name in ("min", "max") and _stays_whole(parent, tables))
    if isinstance(parent, exp.Alias):
        return parent.parent is parent.root()
    if isinstance(parent, _COMPARISONS):
        return all(
            isinstance(other, _CONSTANTS)
            or (isinstance(other, exp.Column) and other.table in tables)
            for other in parent.iter_expressions()
            if other is not node
        )
    return isinstance(parent, _ORDERINGS)
