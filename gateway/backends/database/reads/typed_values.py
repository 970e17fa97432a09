"""Keeps a model from taking apart, in SQL, a value that it knows only as a placeholder."""

import re
from collections.abc import Collection, Container

from sqlglot import exp

from doorward.gateway.backends.database.sql.catalog import Catalog
from doorward.gateway.backends.database.sql.checker import check
from doorward.gateway.backends.database.sql.refusals import invalid

_FIRST_MARKER = 7_301_946_582_000_000
_MATCHES = (exp.EQ, exp.NEQ, exp.In, exp.Like, exp.ILike)
_HARMLESS_FUNCTIONS = ("lower", "upper", "trim")
_ONLY_MATCHED = (
    "A protected value that the user typed can only be matched with a table's column, as in "
    "column = '...', IN or LIKE."
)


def require_only_matched(sql: str, values: Collection[str], catalog: Catalog) -> None:
    """The SQL is checked with a marker for each value, so that no refusal depends on one."""
    markers: dict[str, str] = {}

    def mark(found: re.Match[str]) -> str:
        marker = str(_FIRST_MARKER + len(markers))
        markers[marker] = found[0]
        return marker

    longest_first = sorted(values, key=len, reverse=True)
    marked = sql
    if values:
        marked = re.sub("|".join(map(re.escape, longest_first)), mark, sql)
    if not markers:
        return
    query = check(marked, catalog)
    tables = {reference.alias for reference in query.references}
    literals = list(query.tree.find_all(exp.Literal))
    for marker, value in markers.items():
        holders = [literal for literal in literals if marker in literal.name]
        is_matched = all(
            _is_matched(literal, tables) and (literal.is_string or value.isdecimal())
            for literal in holders
        )
        if not (holders and is_matched) or marked.count(marker) > 1 or "'" in value:
            raise invalid(_ONLY_MATCHED)


def _is_matched(node: exp.Expr, tables: Container[str]) -> bool:
    while node.parent and _is_harmless(node.parent):
        node = node.parent
    test = node.parent
    if not isinstance(test, _MATCHES):
        return False
    other = test.expression if node is test.this else test.this
    while other and _is_harmless(other):
        other = other.expressions[0]
    return isinstance(other, exp.Column) and other.table in tables


def _is_harmless(node: exp.Expr) -> bool:
    is_call = isinstance(node, exp.Anonymous) and len(node.expressions) == 1
    return is_call and node.name.lower() in _HARMLESS_FUNCTIONS
