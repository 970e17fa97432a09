"""Writes a resolved tree as SQL, with no comment and every identifier quoted.

No text of the model's reaches the result, except inside quotes or after matching a fixed list.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from doorward.gateway.backends.database.sql.catalog import Dialect
from doorward.gateway.backends.database.sql.grammar import (
    OPERATORS,
    SQLITE_OPERATORS,
    STRINGS,
    TEMPLATES,
    unsupported,
)
from doorward.gateway.backends.database.sql.refusals import invalid

SEPARATORS = frozenset({"FROM", "FOR", "IN", "PLACING", "LEADING", "TRAILING", "BOTH"})
"""The keywords that stand between a function's arguments."""
DATE_FIELDS = frozenset(
    {"YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "DOW", "DOY", "HOUR", "MINUTE", "SECOND", "EPOCH"}
)
_KEYWORDS = SEPARATORS.union(
    DATE_FIELDS,
    {"LEFT", "RIGHT", "FULL", "INNER", "OUTER", "CROSS", "ALL", "FIRST", "LAST", "TO"},
    {"ROWS", "RANGE", "GROUPS", "UNBOUNDED", "PRECEDING", "FOLLOWING", "CURRENT", "ROW"},
    {"TIES", "GROUP", "NO", "OTHERS"},
)
_NUMBER = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_PIECES = {
    kind: [re.split(r"{(\w+)}", piece) for piece in template]
    for kind, template in TEMPLATES.items()
}


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class Writer:
    dialect: Dialect
    table: Callable[[str], str]
    """Gives the SQL that stands for the catalog table with this alias."""
    parameter: Callable[[str], str]

    def write(self, node: exp.Expr) -> str:
        if type(node) in OPERATORS:
            return self._operators(node)
        if isinstance(node, (exp.Literal, exp.HexString, exp.BitString, *STRINGS)):
            return self._literal(node)
        match node:
            case exp.Column() | exp.Table() if "resolved" not in node.meta:
                raise invalid(unsupported(f"a {node.key} in that place"))
            case exp.Identifier():
                return quote(node.name)
            case exp.Var():
                return _keywords(node.name)
            case exp.Boolean():
                return "TRUE" if node.this else "FALSE"
            case exp.DataType():
                return str(node.meta["sql"])
            case exp.Placeholder():
                return self.parameter(node.name)
            case exp.LimitOptions():
                return "WITH TIES" if node.args.get("with_ties") else "ONLY"
            case exp.Anonymous():
                return self._call(node)
            case exp.Window():
                return self._window(node)
            case exp.Join() if is_comma(node):
                return f", {self.write(node.this)}"
            case exp.Table() if "is_in_catalog" in node.meta:
                joins = self._argument("joins", node.args.get("joins") or [])
                return f"{self.table(node.alias)} AS {quote(node.alias)}{joins}"
        return self._template(node)

    def _template(self, node: exp.Expr) -> str:
        arguments = node.args | self._derived_arguments(node)
        text = []
        for piece in _PIECES[type(node)]:
            if len(piece) == 1:
                text.append(piece[0])
                continue
            before, name, after = piece
            if value := arguments.get(name):
                text.append(before + self._argument(name, value) + after)
        return "".join(text)

    def _derived_arguments(self, node: exp.Expr) -> dict[str, Any]:
        """The arguments that a template needs in another form than the parser's."""
        match node:
            case exp.SetOperation():
                return {"all": not node.args.get("distinct"), "this": self._left_side(node)}
            case exp.Bracket() if isinstance(node.this, exp.Anonymous):
                return {"this": exp.Paren(this=node.this.copy())}
            case exp.Any() if isinstance(node.this, exp.Select | exp.SetOperation):
                return {"this": exp.Paren(this=node.this.copy())}
            case exp.In() if node.args.get("query"):
                return {"query": node.args["query"].this}
            case exp.WindowSpec():
                return {"end": node.args.get("end") or "CURRENT ROW"}
            case exp.Limit() if self.dialect == "sqlite" and isinstance(node.expression, exp.Var):
                return {"expression": exp.Neg(this=exp.Literal.number(1))}
            case exp.Ordered():
                nulls_first = bool(node.args.get("nulls_first"))
                first_by_default = bool(node.args.get("desc")) == (self.dialect == "postgresql")
                if nulls_first != first_by_default:
                    return {"nulls": "FIRST" if nulls_first else "LAST"}
        return {}

    def _left_side(self, node: exp.SetOperation) -> exp.Expr:
        """SQLite reads set operations from left to right, and rejects the parser's parentheses."""
        left: exp.Expr = node.this
        if self.dialect == "sqlite" and isinstance(left, exp.Subquery):
            is_plain = not any(left.this.args.get(name) for name in ("with_", "order", "limit"))
            return left.this if is_plain else left
        return left

    def _argument(self, name: str, value: Any) -> str:
        if value is True:
            return ""
        if isinstance(value, str):
            return _keywords(value)
        if isinstance(value, list):
            separator = "" if name in ("joins", "ifs") else ", "
            return separator.join([self.write(item) for item in value])
        return self.write(value)

    def _operators(self, node: exp.Expr) -> str:
        """Writes a chain such as `a OR b OR c` in a loop, since it can be hundreds long.

        It adds no parentheses, so the database applies its own precedence, as the model meant.
        """
        operators = SQLITE_OPERATORS if self.dialect == "sqlite" else OPERATORS
        chain = []
        while type(node) in OPERATORS:
            chain.append(node)
            node = node.this
        words = [self.write(node)]
        for link in reversed(chain):
            words.append(operators[type(link)])
            words.append(self.write(link.expression))
        return " ".join(words)

    def _call(self, node: exp.Anonymous) -> str:
        text = ""
        follows_value = False
        for argument in node.expressions:
            is_value = not isinstance(argument, exp.Var)
            text += ", " if is_value and follows_value else " "
            text += self.write(argument)
            follows_value = is_value
        return f"{node.name.lower()}({text.lstrip()})"

    def _window(self, node: exp.Window) -> str:
        subject = self.write(node.this)
        definition = self._template(node).rstrip()
        if node.arg_key == "windows":
            return f"{subject} AS ({definition})"
        if definition == quote(node.alias):
            return f"{subject} OVER {definition}"
        return f"{subject} OVER ({definition})"

    def _literal(self, node: exp.Expr) -> str:
        text = node.name
        if isinstance(node, exp.HexString) and re.fullmatch(r"[0-9a-fA-F]*", text):
            return f"x'{text}'"
        if isinstance(node, exp.BitString) and re.fullmatch(r"[01]*", text):
            return f"b'{text}'"
        if node.is_number and _NUMBER.fullmatch(text):
            return text
        is_string = node.is_string or isinstance(node, STRINGS)
        if not is_string or re.search("[\0\ud800-\udfff]", text):
            raise invalid("The query has a number or a string that is not well formed.")
        quoted = "'" + text.replace("'", "''") + "'"
        if self.dialect == "postgresql" and "\\" in text:
            # This form means the same whatever `standard_conforming_strings` is.
            return "E" + quoted.replace("\\", "\\\\")
        return quoted


def is_comma(join: exp.Join) -> bool:
    return not any(value for name, value in join.args.items() if name != "this")


def _keywords(text: str) -> str:
    words = text.upper().split()
    if not _KEYWORDS.issuperset(words):
        raise invalid(unsupported("an unknown keyword"))
    return " ".join(words)
