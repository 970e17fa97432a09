"""What the names in one SELECT can refer to, and the names under which they are written."""

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from sqlglot import exp

from doorward.gateway.backends.database.sql.catalog import Dialect
from doorward.gateway.backends.database.sql.checked_query import (
    Origin,
    OutputColumn,
    TableReference,
)
from doorward.gateway.backends.database.sql.refusals import did_you_mean, invalid, shown

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def name_of(identifier: exp.Expr, dialect: Dialect) -> str:
    """The name that the database reads in an identifier."""
    if not isinstance(identifier, exp.Identifier):
        raise invalid("The query has something else where a name is expected.")
    if dialect == "postgresql" and not identifier.quoted:
        return identifier.name.translate(_ASCII_LOWER)
    return identifier.name


def folded(name: str, dialect: Dialect) -> str:
    """A name in the form in which the database compares it."""
    return name.translate(_ASCII_LOWER) if dialect == "sqlite" else name


def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def column_node(alias: str, name: str) -> exp.Column:
    node = exp.Column(this=identifier(name), table=identifier(alias))
    node.meta["resolved"] = True
    return node


class UniqueNames:
    """Gives out names that differ in any letter case, and that PostgreSQL will not shorten."""

    def __init__(self) -> None:
        # SQLite would read the keyword TRUE as a column of that name.
        self._uses = {"true": 1, "false": 1}

    def take(self, wanted: str) -> str:
        base = wanted if re.fullmatch(r"\w{1,50}", wanted, re.ASCII) else "unnamed"
        uses = self._uses.get(base.lower(), 0) + 1
        self._uses[base.lower()] = uses
        return base if uses == 1 else f"{base}#{uses}"


@dataclass(frozen=True, eq=False)
class Field:
    """A column of a table or a query, as the model names it and as it is written."""

    name: str
    value: exp.Expr
    """The resolved expression that gives it."""
    written_name: str = ""
    origins: tuple[Origin, ...] = ()
    reference: TableReference | None = None

    @property
    def output(self) -> OutputColumn:
        return OutputColumn(self.name, self.origins)

    @property
    def protected_name(self) -> str | None:
        """The name of the protected column that this selects, if it selects one."""
        return next((column.name for _, column in self.origins if column.is_protected), None)


class _HasFields:
    fields: list[Field]

    def candidates(self, name: str) -> list[Field]:
        """The fields that have this name in some letter case."""
        return self._by_name.get(name.lower(), [])

    @cached_property
    def _by_name(self) -> dict[str, list[Field]]:
        index: dict[str, list[Field]] = {}
        for each in self.fields:
            index.setdefault(each.name.lower(), []).append(each)
        return index


@dataclass(frozen=True)
class Relation(_HasFields):
    """One item of a FROM clause."""

    name: str
    alias: str
    fields: list[Field]
    schema: str | None = None


@dataclass(frozen=True)
class Sources(_HasFields):
    """Joined items of a FROM clause. `fields` is what `*` gives, with USING columns once."""

    relations: list[Relation] = field(default_factory=list)
    fields: list[Field] = field(default_factory=list)

    def __add__(self, other: "Sources") -> "Sources":
        return Sources(self.relations + other.relations, self.fields + other.fields)


@dataclass(frozen=True)
class CommonTable:
    written_name: str
    fields: list[Field]


@dataclass(frozen=True)
class Scope:
    dialect: Dialect
    parent: "Scope | None" = None
    sources: Sources = field(default_factory=Sources)
    common_tables: dict[str, CommonTable] = field(default_factory=dict)
    outputs: list[Field] = field(default_factory=list)
    """The select list, once it is resolved. SQLite lets the other clauses use its aliases."""

    def inner(self, sources: Sources | None = None) -> "Scope":
        return Scope(self.dialect, parent=self, sources=sources or Sources())

    def outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def named(self, name: str, fields: list[Field]) -> list[Field]:
        wanted = folded(name, self.dialect)
        alike = [each for each in fields if len(each.name) == len(name)]
        return [each for each in alike if folded(each.name, self.dialect) == wanted]

    def common_table(self, name: str) -> CommonTable | None:
        wanted = folded(name, self.dialect)
        for scope in self.outwards():
            if wanted in scope.common_tables:
                return scope.common_tables[wanted]
        return None

    def relation(self, name: str, schema: str | None = None) -> Relation | None:
        for scope in self.outwards():
            found = [
                relation
                for relation in scope.sources.relations
                if folded(relation.name, self.dialect) == folded(name, self.dialect)
                and (schema is None or relation.schema == folded(schema, self.dialect))
            ]
            if len(found) > 1:
                raise invalid(f"FROM has {shown(name)} twice. Give each its own alias.")
            if found:
                return found[0]
        return None

    def qualifier(self, column: exp.Column) -> Relation:
        name = name_of(column.args["table"], self.dialect)
        schema = name_of(column.args["db"], self.dialect) if column.args.get("db") else None
        if relation := self.relation(name, schema):
            return relation
        known = [shown(each.name) for scope in self.outwards() for each in scope.sources.relations]
        raise invalid(
            f"No table or alias {shown(name)} is in FROM at that point."
            f" It has: {', '.join(known) or 'nothing'}."
        )

    def find(self, column: exp.Column) -> Field | None:
        """The field that a column names, in the nearest scope that has one."""
        name = name_of(column.this, self.dialect)
        if column.args.get("table"):
            return self.only(name, self.qualifier(column).candidates(name))
        for scope in self.outwards():
            if found := self.only(name, scope.sources.candidates(name)):
                return found
            if self.dialect == "sqlite" and (aliases := self.named(name, scope.outputs)):
                return aliases[0]
        return None

    def only(self, name: str, fields: list[Field]) -> Field | None:
        found = self.named(name, fields)
        if len(found) > 1:
            raise invalid(
                f"The column {shown(name)} is ambiguous. Put its table's alias before it, or give"
                " the columns different names."
            )
        return found[0] if found else None

    def unknown_column(self, column: exp.Column) -> str:
        """The message for a column that `find` did not find."""
        name = name_of(column.this, self.dialect)
        if column.args.get("table"):
            fields = self.qualifier(column).fields
        elif self.named(name, self.outputs):
            return (
                f"The alias {shown(name)} cannot be used there. Repeat its expression, or use it"
                " from an outer query."
            )
        else:
            fields = [each for scope in self.outwards() for each in scope.sources.fields]
        advice = did_you_mean(name, [each.name for each in fields])
        if not advice and column.this.quoted:
            # It is likely to be a value, which a refusal must not repeat.
            return "A name in double quotes is not a column. Write text in single quotes."
        advice = advice or " describe_tables lists the columns."
        return f"There is no column {shown(name)}.{advice}"
