"""The name that the database gives to an item of a select list."""

from sqlglot import exp

from doorward.gateway.backends.database.sql.allowlist import base_type
from doorward.gateway.backends.database.sql.catalog import Dialect
from doorward.gateway.backends.database.sql.scope import name_of

_FIXED_NAMES: dict[type[exp.Expr], str] = {
    exp.Array: "array",
    exp.Tuple: "row",
    exp.Exists: "exists",
    exp.AtTimeZone: "timezone",
    exp.Overlaps: "overlaps",
    exp.CurrentDate: "current_date",
    exp.CurrentTime: "current_time",
    exp.CurrentTimestamp: "current_timestamp",
    exp.Localtime: "localtime",
    exp.Localtimestamp: "localtimestamp",
}
_TRIM_NAMES = {"LEADING": "ltrim", "TRAILING": "rtrim"}


def output_name(item: exp.Expr, dialect: Dialect) -> str:
    """The name of an item that is not yet resolved."""
    if isinstance(item, exp.Alias):
        return name_of(item.args["alias"], dialect)
    if dialect == "sqlite":
        return str(item.meta.get("written", ""))
    if name := _own_name(item):
        return name
    while isinstance(item, (exp.Paren, exp.Collate, exp.Bracket)):
        item = item.this
    if isinstance(item, exp.Cast):
        return base_type(item.to.meta["type"])
    if isinstance(item, (exp.Case, exp.Interval)):
        return item.key
    return "?column?"


def _own_name(node: exp.Expr | None) -> str | None:
    """The name that PostgreSQL finds in an expression, and keeps through a cast or a CASE."""
    match node:
        case exp.Column():
            return name_of(node.args["table"] if node.is_star else node.this, "postgresql")
        case exp.Anonymous() if node.name == "trim" and node.expressions:
            first = node.expressions[0]
            return _TRIM_NAMES.get(first.name, "btrim") if isinstance(first, exp.Var) else "btrim"
        case exp.Anonymous():
            return node.name.lower()
        case exp.Case():
            return _own_name(node.args.get("default"))
        case exp.Select() if node.expressions:
            return output_name(node.expressions[0], "postgresql")
        case exp.Paren() | exp.Cast() | exp.Collate() | exp.Bracket():
            return _own_name(node.this)
        case exp.Window() | exp.Filter() | exp.WithinGroup() | exp.Subquery() | exp.SetOperation():
            return _own_name(node.this)
        case None:
            return None
    return _FIXED_NAMES.get(type(node))
