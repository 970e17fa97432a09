"""Lets PostgreSQL select a table's other columns in a query that groups by its key.

PostgreSQL allows that for a table, but not for the subquery that replaces one, which has no key.
"""

import re
from collections.abc import Iterator

from sqlglot import exp

from doorward.gateway.backends.database.sql.allowlist import POSTGRESQL_AGGREGATES
from doorward.gateway.backends.database.sql.catalog import CatalogColumn
from doorward.gateway.backends.database.sql.checked_query import TableReference

_WITHOUT_EQUALITY = re.compile(r"(json|xml|point|line|lseg|box|path|polygon|circle)\b", re.I)
_GROUPING_SETS = (exp.Rollup, exp.Cube, exp.GroupingSets)


def without_parentheses(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Paren):
        node = node.this
    return node


def grouping_keys(nodes: list[exp.Expr]) -> Iterator[exp.Expr]:
    """The expressions of a GROUP BY, from inside any lists and grouping sets."""
    for node in nodes:
        inner = without_parentheses(node)
        if isinstance(inner, (exp.Tuple, *_GROUPING_SETS)):
            yield from grouping_keys(inner.expressions)
        else:
            yield inner


def group_by_dependent_columns(select: exp.Select, references: list[TableReference]) -> None:
    """Extends the GROUP BY of a resolved SELECT, in a way that changes no group."""
    group = select.args["group"]
    plain = [node for node in group.expressions if not isinstance(node, _GROUPING_SETS)]
    in_every_group = _columns(select, plain)
    grouped = _columns(select, group.expressions)
    dependent = {
        (reference.alias, column.name): column
        for reference in references
        if reference.table.key
        and all((reference.alias, name) in in_every_group for name in reference.table.key)
        for column in reference.table.columns
    }
    for clause in list(select.iter_expressions()):
        if clause.arg_key not in ("expressions", "having", "order", "windows", "distinct"):
            continue
        for node in list(clause.find_all(exp.Column)):
            place = (node.table, node.name)
            if place not in dependent or place in grouped:
                continue
            column = dependent[place]
            # Grouping by a protected column would let its values decide the order of the groups.
            if not column.is_protected and not _WITHOUT_EQUALITY.match(column.type):
                group.append("expressions", node.copy())
                grouped.add(place)
            elif not _is_aggregated(node, select):
                node.replace(_any_value(node.copy(), column))


def _columns(select: exp.Select, nodes: list[exp.Expr]) -> set[tuple[str, str]]:
    """The alias and name of each bare column that `nodes` group by, directly or by position."""
    columns = set()
    for key in grouping_keys(nodes):
        value = key
        if "position" in key.meta:
            value = select.expressions[int(key.name) - 1].this.unnest()
        if isinstance(value, exp.Column):
            columns.add((value.table, value.name))
    return columns


def _is_aggregated(column: exp.Column, select: exp.Select) -> bool:
    node = column.parent
    while node is not None and node is not select:
        is_aggregate = (
            isinstance(node, exp.Anonymous) and node.name.lower() in POSTGRESQL_AGGREGATES
        )
        if is_aggregate or isinstance(node, (exp.Filter, exp.WithinGroup)):
            return not (isinstance(node.parent, exp.Window) and node.arg_key == "this")
        node = node.parent
    return False


def _any_value(node: exp.Expr, column: CatalogColumn) -> exp.Expr:
    if column.type.endswith("]") or column.type.lower().startswith("array"):
        return exp.Anonymous(this="min", expressions=[node])
    values = exp.Anonymous(this="array_agg", expressions=[node])
    return exp.Bracket(this=values, expressions=[exp.Literal.number(1)])
