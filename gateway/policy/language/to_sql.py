"""The back end that decides in the database. Every condition is true or false, never NULL."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from enum import Enum
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnElement, FromClause

from doorward.gateway.policy.language import addresses, sql_arithmetic, sql_values, tree
from doorward.gateway.policy.language.numbers import exact
from doorward.gateway.policy.language.operators import OPERATORS
from doorward.gateway.policy.language.types import Kind, Type, choice
from doorward.tools import UtcDateTime

PARAMETER = "doorward_actor_"

_BOUND: Mapping[Kind, Any] = {
    "boolean": sa.Boolean(),
    "integer": sa.BigInteger(),
    "number": sa.Double(),
    "text": sa.String(),
    "date": sa.Date(),
    "datetime": UtcDateTime(),
    "time": sa.Time(),
    "uuid": sa.Uuid(),
}
Condition = ColumnElement[bool]


def where(
    expr: tree.Expr, sources: Mapping[str, FromClause], *, listing: bool, denies: bool = False
) -> Condition:
    """`expr` is partially evaluated for the actor's shape, so no parameter in it is nil.

    `listing` changes no answer. It says that the condition picks rows out of a whole table.
    `denies` says that a row is denied if it holds. A stored value that is not of its column's
    type counts against its row either way.
    """
    match expr:
        case bool():
            return sa.true() if expr else sa.false()
        case tree.And(parts):
            return sa.and_(
                *(where(part, sources, listing=listing, denies=denies) for part in parts)
            )
        case tree.Or(parts):
            return sa.or_(*(where(part, sources, listing=listing, denies=denies) for part in parts))
        case tree.Not(part):
            return sa.not_(where(part, sources, listing=False, denies=not denies))
    as_in = listing and _starts_from_actor(expr, sources)
    joins = _Joins(sources, as_in=as_in, denies=denies)
    match expr:
        case tree.Exists(variable, collection, body):
            inner = {**sources, variable: joins.table(collection, len(collection.steps))}
            return joins.holds(where(body, inner, listing=as_in, denies=denies))
        case tree.IsNil(path) if path.type.kind in ("record", "list") and path.root != "actor":
            joins.table(path, len(path.steps))
            return sa.not_(joins.holds(sa.true()))
        case tree.IsNil(path):
            return joins.holds(joins.stored(path).is_(None))
        case tree.OneOf(path, values):
            return joins.holds(_one_of(joins.value(path), path.type, values))
        case tree.Contains(collection, item):
            items = _parameter(collection, expanding=True)
            if isinstance(item, tree.Path) and _is_enum(item.type):
                column = joins.value(item)
                values = item.type.values or ()
                options = (
                    _one_of(column, item.type, [v]) & _among(_bound(v), items) for v in values
                )
                return joins.holds(sa.or_(*options))
            return joins.holds(_among(joins.value(item), items))
        case tree.Address():
            return joins.holds(_address(expr, joins))
        case tree.Compare(name, left, right) if _needs_decimals(left, right):
            difference = tree.Sum.of(left).plus(tree.Sum.of(right).times(Decimal(-1)))
            terms = [(factor, joins.value(path)) for factor, path in difference.terms]
            sign = sql_arithmetic.sign(difference.constant, terms)
            return joins.holds(OPERATORS[name].sql(sign, _bound(0)))
        case tree.Compare(name, left, right):
            first = joins.value(left)
            second = joins.value(right)
            types = [term.type for term in (left, right) if isinstance(term, tree.Path)]
            if name == "=" and any(_is_enum(of) for of in types):
                return joins.holds(_same_choice(first, types[0], second, types[1]))
            condition = OPERATORS[name].sql(first, second)
            if name == "=":
                condition = sa.and_(*_by_index(left, right, joins), condition)
            return joins.holds(condition)


def _by_index(left: tree.Term, right: tree.Term, joins: "_Joins") -> Iterator[Condition]:
    """A looser test of a column against the actor's value, which the column's index can serve."""
    if isinstance(left, tree.Path) and isinstance(right, tree.Path):
        for column, other in ((left, right), (right, left)):
            if other.root == "actor" and sql_values.has_looser_index(column.type.column):
                yield joins.stored(column) == joins.value(other)


def _needs_decimals(*terms: tree.Term) -> bool:
    """Whether a database's own integers and floats could overflow or round."""
    paths = []
    for term in terms:
        if isinstance(term, tree.Path):
            paths.append(term)
        elif isinstance(term, tree.Sum) or isinstance(term.value, Decimal):
            return True
    # Beside a float, PostgreSQL would make an exact numeric into one.
    pins = [sql_values.pin_of(path.type.column) for path in paths if path.type.kind == "number"]
    return {pin is not None and pin.kind == "decimal" for pin in pins} == {True, False}


def _address(expr: tree.Address, joins: "_Joins") -> Condition:
    test = addresses.ADDRESS_TESTS[expr.name]
    text = joins.value(expr.operands[0])
    segments = [_as_text(joins.value(term)) for term in expr.operands[2:]]
    plain = [_matches(text, test.form)]
    plain += [_matches(segment, addresses.SEGMENT) for segment in segments]
    if test.trap:
        plain.append(sa.not_(_matches(text, test.trap)))
    if expr.reading == "ambiguous":
        return sa.not_(sa.and_(*plain))
    if test.around_host:
        return _matches(text, test.at_host(expr.place))
    folder = _bound(expr.place.rstrip("/") + "/")
    for segment in segments:
        folder = folder.concat(segment).concat("/")
    return sa.and_(*plain, OPERATORS["startswith"].sql(text.concat("/"), folder))


def _matches(text: ColumnElement[Any], pattern: str) -> Condition:
    return text.regexp_match(addresses.anchored(pattern))


def _as_text(value: ColumnElement[Any]) -> ColumnElement[Any]:
    """The value as Python writes it. SQLite stores a UUID without its hyphens."""
    text = sa.cast(value, sa.Text)
    if not isinstance(value.type, sa.Uuid):
        return text
    digits = sa.func.replace(text, "-", "")
    written: ColumnElement[Any] = sa.func.substr(digits, 1, 8, type_=sa.Text)
    for start, length in ((9, 4), (13, 4), (17, 4), (21, 12)):
        written = written.concat("-").concat(sa.func.substr(digits, start, length))
    return written


def _starts_from_actor(expr: tree.Expr, sources: Mapping[str, FromClause]) -> bool:
    """Whether the few related rows that are the actor's can be found without the row at hand."""
    paths = list(tree.paths(expr))
    personal = any(path.root == "actor" and path.steps != ("org_id",) for path in paths)
    return personal and sum(path.root in sources for path in paths) == 1


class _Joins:
    """The tables that one condition reaches through relations, each under a fresh alias.

    With `as_in`, they are reached by `IN (SELECT …)` where that is possible, and not by `EXISTS`.
    """

    def __init__(self, sources: Mapping[str, FromClause], *, as_in: bool, denies: bool) -> None:
        self._as_in = as_in
        self._denies = denies
        self._well_typed: list[Condition] = []
        self._tables: dict[tuple[str, ...], FromClause] = {(r,): t for r, t in sources.items()}
        self._joined: list[FromClause] = []
        self._links: list[tuple[ColumnElement[Any], ColumnElement[Any]]] = []
        self._guards: list[Condition] = []

    def table(self, path: tree.Path, steps: int) -> FromClause:
        """The table that the first `steps` of a path lead to."""
        key = (path.root, *path.steps[:steps])
        if key not in self._tables:
            table = self.table(path, steps - 1)
            for join in path.types[steps].joins:
                before = table
                table = join.table.alias()
                self._joined.append(table)
                self._links += [(before.c[near.key], table.c[far.key]) for near, far in join.pairs]
                if len(join.pairs) != 1:
                    self._as_in = False
            self._tables[key] = table
        return self._tables[key]

    def stored(self, path: tree.Path) -> ColumnElement[Any]:
        """The column or the parameter that a path ends in."""
        if path.type.column is None:
            return _parameter(path)
        return self.table(path, len(path.steps) - 1).c[path.type.column.key]

    def value(self, term: tree.Term) -> ColumnElement[Any]:
        """An operand, for `holds` to guard."""
        if isinstance(term, tree.Const):
            return _bound(term.value)
        assert isinstance(term, tree.Path)  # noqa: S101
        if term.type.column is None:
            parameter = _parameter(term)
            if term.read_as:
                self._guards.append(parameter.is_not(None))
            return parameter
        column = self.stored(term)
        self._guards += _present(column)
        self._well_typed += sql_values.well_typed(column, term.type.column)
        return sql_values.comparable(column, term.type.column)

    def holds(self, condition: Condition) -> Condition:
        """Wraps a condition in the joins and the NULL guards that its columns need."""
        if self._denies and self._well_typed:
            ill_typed = sa.and_(sa.not_(sa.and_(*self._well_typed)), *self._guards)
            condition = sa.or_(condition, ill_typed)
        else:
            condition = sa.and_(condition, *self._well_typed)
        if not self._joined:
            return sa.and_(condition, *self._guards)
        links = [far == near for near, far in self._links]
        if not self._as_in:
            found = sa.exists().select_from(*self._joined).where(*links, condition)
            return found.correlate_except(*self._joined)
        # For EXISTS, SQLite would visit every row of the table. For IN, it uses the indexes.
        near, far = self._links[0]
        keys = (
            sa.select(far).select_from(*self._joined).where(*links[1:], condition, *_present(far))
        )
        return sa.and_(near.in_(keys.correlate(None)), *_present(near))


def _present(column: ColumnElement[Any]) -> list[Condition]:
    return [column.is_not(None)] if getattr(column, "nullable", True) else []


def parameter_name(path: tree.Path) -> str:
    """The name under which a field of the actor is bound."""
    name = PARAMETER + path.steps[0]
    return f"{name}__{path.read_as}" if path.read_as else name


def _parameter(path: tree.Path, *, expanding: bool = False) -> sa.BindParameter[Any]:
    kind = path.type.item.kind if expanding else path.type.kind
    return sa.bindparam(parameter_name(path), type_=_BOUND[kind], expanding=expanding)


def _among(value: ColumnElement[Any], items: sa.BindParameter[Any]) -> Condition:
    """With `in_`, an empty list is expanded one way for both IN and NOT IN, and one is wrong."""
    return value.bool_op("IN")(items)


def _bound(value: object) -> ColumnElement[Any]:
    if isinstance(value, float | Decimal):
        return sa.literal(exact(value), sa.Numeric())
    return sa.literal(value, _BOUND[choice("", [value]).kind])


def _is_enum(of: Type) -> bool:
    return of.column is not None and of.values is not None


def _one_of(value: ColumnElement[Any], of: Type, values: Sequence[object]) -> Condition:
    if _is_enum(of):
        members: type[Enum] | None = getattr(value.type, "enum_class", None)
        options = [sa.literal(members(v) if members else v, value.type) for v in values]
        return value == options[0] if len(options) == 1 else value.in_(options)
    return value == _bound(values[0]) if len(values) == 1 else value.in_(map(_bound, values))


def _same_choice(a: ColumnElement[Any], of_a: Type, b: ColumnElement[Any], of_b: Type) -> Condition:
    """An enum column may store its members' names, and has a type of its own in PostgreSQL."""
    values = [v for v in of_a.values or of_b.values or () if v in (of_b.values or [v])]
    return sa.or_(sa.false(), *(_one_of(a, of_a, [v]) & _one_of(b, of_b, [v]) for v in values))
