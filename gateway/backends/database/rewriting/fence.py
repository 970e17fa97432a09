"""Says which parts of a query may run before the row filter, because they cannot raise.

A planner may test the caller's conditions on a row before the policy's. An error on a hidden row
would reveal it, so a table stands behind a fence that no condition crosses. But a fence also
keeps out indexes, and so it is opened for conditions that are leakproof.
"""

from collections.abc import Iterator, Mapping

from sqlglot import exp

from doorward.gateway.policy.catalog.database import ColumnPin

FENCE = {"postgresql": "OFFSET 0", "sqlite": "LIMIT -1 OFFSET 0"}

Columns = Mapping[tuple[str, str], ColumnPin]
"""The columns that hold stored values in the clear, by their table's alias and their name."""

_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
_INCOMPARABLE = ("json", "array", "other")
"""A comparison of these may raise, or run code of the database's owner."""
_TEXT_KINDS = ("text", "char", "citext", "binary")
_LITERAL_TYPES = ("date", "time", "timestamp", "timestamptz", "uuid")
_AGGREGATES = ("count", "sum", "avg", "min", "max")
_PATTERNS = (exp.Like, exp.ILike, exp.SimilarTo, exp.RegexpLike, exp.RegexpILike)


def needs_fence(query: exp.Expr, columns: Columns) -> bool:
    """A query needs one unless it is one SELECT of tables with leakproof conditions and sort keys.

    Its other expressions are computed from the joined rows, which every filter has passed. But a
    planner may sort a table before a rule's join, and merge a subquery's output into a condition.
    """
    if not isinstance(query, exp.Select) or len(list(query.find_all(exp.Query))) > 1:
        return True
    joins = query.args.get("joins") or []
    sources = [clause.this for clause in (*query.find_all(exp.From), *joins)]
    aliases = {alias for alias, _ in columns}
    if not all(isinstance(source, exp.Table) and source.alias in aliases for source in sources):
        return True
    if len(list(query.find_all(exp.Join))) != len(joins):
        return True
    conditions = [join.args["on"] for join in joins if join.args.get("on")]
    conditions += [where.this for where in query.find_all(exp.Where) if where.parent is query]
    if having := query.args.get("having"):
        # A planner moves a test of no aggregate into WHERE.
        conditions += [part for part in _conjuncts(having.this) if not _tests_aggregate(part)]
    if not all(_is_leakproof(condition, columns) for condition in conditions):
        return True
    return not all(_is_aggregate(key) or _pin(key, columns) for key in _sort_keys(query))


def copyable(table: exp.Table, alias: str, columns: Columns) -> Iterator[exp.Expr]:
    """The leakproof conditions on one table alone that every row of it in the answer meets.

    None of them holds for NULLs. So if one drops a row early, the row of NULLs that an outer
    join puts in its place is dropped by the original, which stays where it is.
    """
    clause = table.parent
    select = clause.parent if clause else None
    if not isinstance(clause, exp.From | exp.Join) or not isinstance(select, exp.Select):
        return
    conditions = []
    if where := select.args.get("where"):
        conditions.append(where.this)
    if isinstance(clause, exp.Join) and clause.side in ("", "LEFT") and clause.args.get("on"):
        conditions.append(clause.args["on"])
    own = {key: pin for key, pin in columns.items() if key[0] == alias}
    for condition in conditions:
        yield from (part for part in _conjuncts(condition) if _compares_constants(part, own))


def kinds_without_statistics(query: exp.Expr) -> tuple[str, ...]:
    """The kinds of column whose statistics PostgreSQL must not find behind a fence.

    It tries a condition on a column's statistics, which sample hidden rows too. `LIKE '%x\\'`
    raises only on a value that has an x, and a JSON path can be made to do the same.
    """
    return _INCOMPARABLE + _TEXT_KINDS if query.find(*_PATTERNS) else _INCOMPARABLE


def _conjuncts(condition: exp.Expr) -> list[exp.Expr]:
    return _operands(condition, exp.And)


def _operands(condition: exp.Expr, *connectors: type[exp.Expr]) -> list[exp.Expr]:
    """What these connectors join, at any depth and without parentheses."""
    joining: tuple[type[exp.Expr], ...] = (exp.Paren, *connectors)
    nodes = condition.dfs(prune=lambda node: not isinstance(node, joining))
    return [node for node in nodes if not isinstance(node, joining)]


def _tests_aggregate(condition: exp.Expr) -> bool:
    return isinstance(condition, _COMPARISONS) and _is_aggregate(condition.this)


def _is_aggregate(node: exp.Expr) -> bool:
    """With several arguments, SQLite's `min` and `max` are plain functions."""
    if not isinstance(node, exp.Anonymous):
        return False
    return node.name.lower() in _AGGREGATES and len(node.expressions) == 1


def _sort_keys(select: exp.Select) -> Iterator[exp.Expr]:
    """Every expression by which the database may sort, for any clause or aggregate."""
    outputs = [output.unalias() for output in select.expressions]
    if select.args.get("distinct"):
        yield from outputs
    keys = [ordered.this for ordered in select.find_all(exp.Ordered)]
    for clause in select.find_all(exp.Group, exp.Distinct):
        keys += clause.iter_expressions()
    for window in select.find_all(exp.Window):
        keys += window.args.get("partition_by") or []
    for key in keys:
        yield outputs[int(key.name) - 1] if "position" in key.meta else key


def _is_leakproof(condition: exp.Expr, columns: Columns) -> bool:
    for test in _operands(condition, exp.And, exp.Or, exp.Not):
        if isinstance(test, exp.Is) and isinstance(test.expression, exp.Null | exp.Boolean):
            test = test.this
        is_bare = isinstance(test, exp.Boolean) or _pin(test, columns) is not None
        if not (is_bare or _compares_constants(test, columns) or _compares_columns(test, columns)):
            return False
    return True


def _compares_constants(condition: exp.Expr, columns: Columns) -> bool:
    """Whether it is `column op constant`, IN or BETWEEN, or such tests joined by AND and OR."""
    for test in _operands(condition, exp.And, exp.Or):
        operands = list(test.iter_expressions())
        if isinstance(test, exp.In | exp.Between):
            column = test.this
        elif isinstance(test, _COMPARISONS):
            column = test.expression if _is_constant(test.this) else test.this
        else:
            return False
        constants = [operand for operand in operands if operand is not column]
        if _pin(column, columns) is None or not constants or not all(map(_is_constant, constants)):
            return False
    return True


def _compares_columns(test: exp.Expr, columns: Columns) -> bool:
    """A cast between two kinds may overflow, and two collations raise when they first meet."""
    if not isinstance(test, _COMPARISONS):
        return False
    left = _pin(test.this, columns)
    right = _pin(test.expression, columns)
    if left is None or right is None:
        return False
    return left.kind == right.kind and left.collation == right.collation


def _pin(node: exp.Expr, columns: Columns) -> ColumnPin | None:
    pin = columns.get((node.table, node.name)) if isinstance(node, exp.Column) else None
    return pin if pin and pin.kind not in _INCOMPARABLE else None


def _is_constant(node: exp.Expr) -> bool:
    """Whether the database reads it before any row."""
    if isinstance(node, exp.Neg):
        return isinstance(node.this, exp.Literal) and node.this.is_number
    if isinstance(node, exp.Cast):
        return node.this.is_string and node.is_type(*_LITERAL_TYPES)
    return isinstance(node, exp.Literal | exp.Boolean | exp.Placeholder)
