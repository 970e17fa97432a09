"""The tables as a principal may read them, and the queries that evaluate row rules."""

from collections.abc import Collection, Sequence
from typing import Any
from uuid import uuid4

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    FromClause,
    Integer,
    Select,
    Text,
    bindparam,
    case,
    cast,
    func,
    literal,
    null,
    select,
    true,
)

from doorward.gateway.policy import Policy, RowRule, Verdict
from doorward.gateway.policy.files.fields import LAST4, FieldClass
from doorward.tools import Principal, RowType


class TablesKey(str):
    """The name of a dummy SQL parameter, which carries `FilteredTables` to the compiler.

    SQLAlchemy hands parameter names to the compiler and makes them part of its cache key. So a
    statement that was compiled with one set of filters is never reused with another, or with none.
    """

    tables: "FilteredTables"


class FilteredTables:
    """Builds the filtered subquery that replaces each table, for one revision of the policy.

    All principals of one shape (see `Policy.shape`) share an instance. Their own values, such as
    their ids, are SQL parameters.
    """

    def __init__(self, policy: Policy, actor: Principal) -> None:
        self._policy = policy
        self._actor = actor
        self._revealed: Collection[str] = policy.reveals(actor)
        self._readable: dict[RowType, Select[Any]] = {}
        self._checks: dict[tuple[str, RowType], tuple[Select[Any], Sequence[RowRule]]] = {}
        self.rows = {row.table.fullname: row for row in policy.pack.database_rows}
        self.key = TablesKey(f"doorward_view_{uuid4().hex}")
        self.key.tables = self

    def readable(self, row: RowType) -> Select[Any]:
        """The subquery that replaces the table: its readable rows, with hidden columns masked."""
        if row not in self._readable:
            self._readable[row] = self._select_readable(row)
        return self._readable[row]

    def _select_readable(self, row: RowType) -> Select[Any]:
        source = row.table.alias()
        fields = self._policy.fields
        columns: list[ColumnElement[Any]] = []
        for column in source.c:
            class_name = fields.by_column.get(f"{row.name}.{column.key}")
            if class_name is None or class_name in self._revealed:
                columns.append(column.label(column.name))
            else:
                mask = _placeholder if row.service else _masked
                columns.append(mask(column, fields.classes[class_name]).label(column.name))
        allowed = self._policy.row_filter(self._actor, "read", row, source)
        return select(*columns).select_from(source).where(allowed)

    def check(self, action: str, row: RowType) -> tuple[Select[Any], Sequence[RowRule]]:
        """A query for whether each rule of an action matches the row `:row_id`, and those rules."""
        if (action, row) not in self._checks:
            source = row.table.alias()
            key = source.c[row.key.key]
            query, rules = self.check_on(action, row, source)
            id_type = BigInteger() if isinstance(key.type, Integer) else key.type
            query = query.where(key == bindparam("row_id", type_=id_type))
            self._checks[action, row] = query, rules
        return self._checks[action, row]

    def check_on(
        self, action: str, row: RowType, source: FromClause
    ) -> tuple[Select[Any], Sequence[RowRule]]:
        """As `check`, for each row of `source`: an alias of the table, or a subquery like it."""
        rules = self._policy.row_rules(self._actor, action, row, source)
        matches = (case((rule.condition, 1), else_=0) for rule in rules)
        return select(true(), *matches).select_from(source), rules


def verdict_of(rules: Sequence[RowRule], found: Sequence[Any]) -> Verdict:
    """Reads one row of a check's answer. Some `allow` must match, and no `forbid` may."""
    matching = [rule for rule, matches in zip(rules, found[1:], strict=True) if matches]
    for rule in matching:
        if rule.forbids:
            return Verdict(allowed=False, rule=rule.location)
    if matching:
        return Verdict(allowed=True, rule=matching[0].location)
    return Verdict(allowed=False, rule=None)


def _masked(column: ColumnElement[Any], field_class: FieldClass) -> ColumnElement[Any]:
    """The column's mask, computed in SQL so that the value never leaves the database."""
    if field_class.mask is None:
        return cast(null(), column.type)
    stem = literal(field_class.mask.removesuffix(LAST4))
    length = func.length(column)
    mask: ColumnElement[Any] = stem
    if field_class.mask.endswith(LAST4):
        mask = stem + func.substr(column, length - 3)
    # A short value gets only the stem, since its last four characters would be most of it.
    return case((length >= 8, mask), (length > 0, stem))


def _placeholder(column: ColumnElement[Any], field_class: FieldClass) -> ColumnElement[Any]:
    """The mask of a column of any type. Unlike a pack's, it does not show that a value is NULL."""
    if field_class.mask is None:
        return cast(null(), Text)
    stem = literal(field_class.mask.removesuffix(LAST4), Text)
    if not field_class.mask.endswith(LAST4):
        return stem
    return func.coalesce(_masked(cast(column, Text), field_class), stem)
