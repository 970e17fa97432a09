"""The syntax that a model's SQL may use, and how each node of it is written.

A node's template is a list of pieces. A piece names at most one of the node's arguments, and is
left out if the node lacks that argument. A node or an argument with no piece is refused.
"""

import re

from sqlglot import exp

from doorward.gateway.backends.database.sql.allowlist import check_function, written_type
from doorward.gateway.backends.database.sql.catalog import Catalog
from doorward.gateway.backends.database.sql.refusals import invalid

OPERATORS: dict[type[exp.Expr], str] = {
    exp.And: "AND",
    exp.Or: "OR",
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.Pow: "^",
    exp.DPipe: "||",
    exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|",
    exp.BitwiseXor: "#",
    exp.BitwiseLeftShift: "<<",
    exp.BitwiseRightShift: ">>",
    exp.RegexpLike: "~",
    exp.RegexpILike: "~*",
    exp.SimilarTo: "SIMILAR TO",
    exp.Glob: "GLOB",
    exp.Escape: "ESCAPE",
    exp.StartsWith: "^@",
    exp.Match: "@@",
    exp.Overlaps: "OVERLAPS",
    exp.ArrayOverlaps: "&&",
    exp.ArrayContainsAll: "@>",
    exp.ArrayContainedBy: "<@",
    exp.JSONExtract: "->",
    exp.JSONExtractScalar: "->>",
    exp.JSONBExtract: "#>",
    exp.JSONBExtractScalar: "#>>",
    exp.JSONBContainsTopKey: "?",
    exp.JSONBContainsAnyTopKeys: "?|",
    exp.JSONBContainsAllTopKeys: "?&",
    exp.JSONBDeleteAtPath: "#-",
    exp.JSONBPathExists: "@?",
    exp.Collate: "COLLATE",
    exp.Kwarg: "=>",
}
SQLITE_OPERATORS = OPERATORS | {exp.NullSafeEQ: "IS", exp.NullSafeNEQ: "IS NOT"}

_ENDING = (" {order}", " {limit}", " {offset}")


def _set_operation(keyword: str) -> tuple[str, ...]:
    return ("{with_} ", "{this}", f" {keyword} ", "{all}ALL ", "{expression}", *_ENDING)


TEMPLATES: dict[type[exp.Expr], tuple[str, ...]] = {
    exp.Select: (
        *("{with_} ", "SELECT ", "{distinct} ", "{expressions}", " {from_}", "{joins}"),
        *(" {where}", " {group}", " {having}", " WINDOW {windows}", *_ENDING),
    ),
    exp.Union: _set_operation("UNION"),
    exp.Intersect: _set_operation("INTERSECT"),
    exp.Except: _set_operation("EXCEPT"),
    exp.Subquery: ("{with_} ", "({this})", " AS {alias}", "{joins}", *_ENDING),
    exp.Values: ("VALUES {expressions}", *_ENDING),
    exp.With: ("WITH ", "{recursive}RECURSIVE ", "{expressions}"),
    exp.CTE: ("{alias} AS ", "{materialized}MATERIALIZED ", "({this})"),
    exp.From: ("FROM {this}",),
    exp.Table: ("{this}", "{ordinality} WITH ORDINALITY", " AS {alias}", "{joins}"),
    exp.Lateral: ("LATERAL {this}", "{ordinality} WITH ORDINALITY", " AS {alias}", "{joins}"),
    exp.TableAlias: ("{this}", "({columns})"),
    exp.Join: (" {side}", " {kind}", " JOIN {this}", " ON {on}"),
    exp.Where: ("WHERE {this}",),
    exp.Group: ("GROUP BY {expressions}",),
    exp.Rollup: ("ROLLUP ({expressions})",),
    exp.Cube: ("CUBE ({expressions})",),
    exp.GroupingSets: ("GROUPING SETS ({expressions})",),
    exp.Having: ("HAVING {this}",),
    exp.Order: ("{this} ", "ORDER BY {expressions}"),
    exp.Ordered: ("{this}", "{desc} DESC", " NULLS {nulls}"),
    exp.Limit: ("LIMIT {expression}",),
    exp.Offset: ("OFFSET {expression}",),
    exp.Fetch: ("FETCH FIRST ", "{count} ", "ROWS ", "{limit_options}"),
    exp.Distinct: ("DISTINCT", " ON {on}", " {expressions}"),
    exp.Alias: ("{this}", " AS {alias}"),
    exp.Column: ("{table}.", "{this}"),
    exp.Star: ("*",),
    exp.Null: ("NULL",),
    exp.Paren: ("({this})",),
    exp.Tuple: ("(", "{expressions}", ")"),
    exp.Array: ("ARRAY[", "{expressions}", "]"),
    exp.Bracket: ("{this}", "[{expressions}]"),
    exp.Slice: ("{this}", " : ", "{expression}"),
    exp.Not: ("(NOT {this})",),
    exp.Neg: ("- {this}",),
    exp.Pos: ("+ {this}",),
    exp.BitwiseNot: ("~ {this}",),
    exp.Is: ("{this} IS ", "{negate}NOT ", "{expression}"),
    exp.Like: ("{this} ", "{negate}NOT ", "LIKE {expression}"),
    exp.ILike: ("{this} ", "{negate}NOT ", "ILIKE {expression}"),
    exp.Between: (
        *("{this} ", "{negate}NOT ", "BETWEEN ", "{symmetric}SYMMETRIC "),
        *("{low}", " AND {high}"),
    ),
    exp.In: ("{this} ", "{negate}NOT ", "IN (", "{expressions}", "{query}", ")"),
    exp.Exists: ("EXISTS ({this})",),
    exp.Any: ("ANY {this}",),
    exp.All: ("ALL ({this})",),
    exp.Case: ("CASE", " {this}", "{ifs}", " ELSE {default}", " END"),
    exp.If: (" WHEN {this}", " THEN {true}"),
    exp.Cast: ("CAST({this}", " AS {to})"),
    exp.Interval: ("INTERVAL {this}", " {unit}"),
    exp.AtTimeZone: ("{this}", " AT TIME ZONE {zone}"),
    exp.Filter: ("{this}", " FILTER ({expression})"),
    exp.WithinGroup: ("{this}", " WITHIN GROUP ({expression})"),
    exp.Window: ("{alias} ", "PARTITION BY {partition_by} ", "{order} ", "{spec}"),
    exp.WindowSpec: (
        *("{kind} BETWEEN ", "{start}", " {start_side}", " AND {end}", " {end_side}"),
        " EXCLUDE {exclude}",
    ),
    exp.CurrentDate: ("CURRENT_DATE",),
    exp.CurrentTime: ("CURRENT_TIME",),
    exp.CurrentTimestamp: ("CURRENT_TIMESTAMP",),
    exp.Localtime: ("LOCALTIME",),
    exp.Localtimestamp: ("LOCALTIMESTAMP",),
}

STRINGS = (exp.RawString, exp.ByteString, exp.National)

_OTHER_ARGUMENTS: dict[type[exp.Expr], str] = {
    **dict.fromkeys(OPERATORS, "this expression safe typed"),
    **dict.fromkeys((*STRINGS, exp.Boolean, exp.Var, exp.Placeholder, exp.BitString), "this"),
    **dict.fromkeys((exp.Union, exp.Intersect, exp.Except), "distinct"),
    exp.Literal: "this is_string",
    exp.HexString: "this is_bit",
    exp.Identifier: "this quoted",
    exp.Anonymous: "this expressions",
    exp.LimitOptions: "rows with_ties",
    exp.Fetch: "direction",
    exp.Ordered: "nulls_first",
    exp.Bracket: "source_offset",
    exp.Window: "this over",
    exp.Values: "alias joins",
    exp.Table: "db",
    exp.Column: "db",
    exp.Join: "using method",
}
"""The arguments that the resolver or the writer deals with itself, outside any template."""

_ARGUMENTS = {
    kind: {
        *re.findall(r"{(\w+)}", "".join(TEMPLATES.get(kind, ()))),
        *_OTHER_ARGUMENTS.get(kind, "").split(),
    }
    for kind in (*TEMPLATES, *_OTHER_ARGUMENTS)
}

_ONLY_READS = "This tool only reads: send a plain SELECT."
_ADVICE = {
    "into": f"SELECT INTO is not allowed. {_ONLY_READS}",
    "locks": f"FOR UPDATE and FOR SHARE are not allowed. {_ONLY_READS}",
    "field": "IN needs a list or a SELECT in parentheses.",
    "dot": "Call a function without its schema, and name a column as table.column.",
    "catalog": "Name a table as table or schema.table, without its database.",
    "parameter": "This query takes no parameters. Write each value in the SQL.",
    "qualify": "QUALIFY is not supported. Filter on the window function in an outer query.",
    "sample": "TABLESAMPLE is not supported. Use ORDER BY random() with a LIMIT.",
    "all": "GROUP BY ALL and GROUP BY DISTINCT are not supported. List the columns.",
    **dict.fromkeys(("insert", "update", "delete", "merge"), _ONLY_READS),
}
_NOT_IN_SQLITE: dict[type[exp.Expr], str] = {
    exp.Interval: "It has no intervals: use date(x, '-7 days').",
    exp.Fetch: "Use LIMIT in place of FETCH.",
    exp.Lateral: "Use a correlated subquery in place of LATERAL.",
    **dict.fromkeys(
        (exp.ILike, exp.RegexpLike, exp.Match), "Use LIKE, which ignores letter case, or GLOB."
    ),
}


def check_syntax(tree: exp.Expr, catalog: Catalog) -> None:
    """Refuses any node, argument, function or type that is not on the allowlist."""
    dialect = catalog.dialect
    for node in tree.walk(prune=lambda node: isinstance(node, exp.DataType)):
        if isinstance(node, exp.DataType):
            node.meta["sql"] = written_type(node.meta.get("type", ""), catalog)
            continue
        if type(node) not in _ARGUMENTS:
            raise invalid(unsupported(node.key))
        for argument, value in node.args.items():
            if value and argument not in _ARGUMENTS[type(node)]:
                raise invalid(unsupported(argument))
        if isinstance(node, exp.Anonymous):
            check_function(node.name.lower(), dialect)
        if isinstance(node, exp.Group) and "all" in node.args:
            raise invalid(unsupported("all"))
        if dialect == "sqlite" and type(node) in _NOT_IN_SQLITE:
            raise invalid(f"This is a SQLite database. {_NOT_IN_SQLITE[type(node)]}")


def unsupported(construct: str) -> str:
    general = f"The query uses SQL that is not allowed here ({construct}). Write it another way."
    return _ADVICE.get(construct, general)
