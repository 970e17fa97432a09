"""Rewrites a caller's SQL so that each table is its filtered, masked and fenced subquery."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from doorward.gateway.backends.database.reach import Reach, catalog_of, reach_of
from doorward.gateway.backends.database.rewriting import binding, citext, fence, free_text
from doorward.gateway.backends.database.sql.catalog import Catalog
from doorward.gateway.backends.database.sql.checked_query import CheckedQuery, TableReference
from doorward.gateway.backends.database.sql.checker import check
from doorward.gateway.backends.database.sql.writer import Writer, quote
from doorward.gateway.policy import Policy
from doorward.gateway.policy.bounded_cache import BoundedCache
from doorward.gateway.policy.catalog.database_rows import DatabaseRow
from doorward.gateway.policy.engine import cached_by_policy
from doorward.tools import Principal

_MAX_STATEMENTS = 256
_LONGEST_KEPT = 2000
"""A longer statement is not cached."""
_PARAMETER = "doorward_argument_"


@dataclass(frozen=True, kw_only=True)
class Rewritten:
    text: str
    """The statement for the driver. It holds no value of the caller's, or of a parameter."""
    values: binding.Values
    checked: CheckedQuery


def rewrite(
    sql: str,
    policy: Policy,
    principal: Principal,
    service: str,
    parameters: Mapping[str, Any] | None = None,
) -> Rewritten:
    """Raises the checker's `Refusal`. `parameters` are a named query's, by name."""
    parameters = parameters or {}
    given = tuple(name for name, value in parameters.items() if value is not None)
    reach = reach_of(policy, principal, service)
    statements = _statements(policy)
    key = reach, sql, tuple(parameters), given
    statement = statements.get(key)
    if statement is None:
        statement = _Statement(reach, check(sql, reach.catalog, tuple(parameters)), given)
        if len(sql) <= _LONGEST_KEPT:
            statements[key] = statement
    return statement.bound(policy.parameters(principal), parameters)


def catalog_for(policy: Policy, principal: Principal, service: str) -> Catalog:
    """The tables of which some rule could let the principal read a row."""
    return reach_of(policy, principal, service).catalog


def widest_catalog(policy: Policy, service: str) -> Catalog:
    """Every pinned table, as a principal would have it to whom every class is revealed."""
    database = policy.databases[service]
    return catalog_of(database, database.rows, policy.fields, revealed=policy.fields.classes)


@cached_by_policy
def _statements(_policy: Policy) -> BoundedCache[Hashable, "_Statement"]:
    return BoundedCache(_MAX_STATEMENTS)


class _Statement:
    """A checked query with its tables' subqueries, which lacks only values."""

    def __init__(self, reach: Reach, checked: CheckedQuery, parameters: Sequence[str]) -> None:
        self._reach = reach
        self._checked = checked
        self._dialect = reach.database.dialect
        self._columns = self._stored_columns()
        self._computed_on = free_text.computed_on(checked)
        self._without_statistics: Sequence[str] = ()
        if self._dialect == "postgresql":
            self._without_statistics = fence.kinds_without_statistics(checked.tree)
        self._beside = binding.columns_beside_parameters(checked.tree, self._columns)
        citext.ignore_case(checked)
        self._is_fenced = fence.needs_fence(checked.tree, self._columns)
        self._parameters = [name for name in parameters if name in self._beside]
        fragments: dict[str, sa.ClauseElement] = {
            f"table {reference.alias}": self._select(reference) for reference in checked.references
        }
        for index, name in enumerate(self._parameters):
            fragments[f"parameter {name}"] = sa.bindparam(f"{_PARAMETER}{index}")
        self._fragments = binding.Fragments(fragments, self._dialect)

    def bound(self, actor: Mapping[str, Any], parameters: Mapping[str, Any]) -> Rewritten:
        arguments = {
            f"{_PARAMETER}{index}": binding.driver_value(parameters[name], self._dialect)
            for index, name in enumerate(self._parameters)
        }
        texts, values = self._fragments.bound({**actor, **arguments})

        def parameter(name: str) -> str:
            if parameters[name] is None:
                return "NULL"
            if self._dialect == "sqlite":
                return texts[f"parameter {name}"]
            cast = binding.cast_for(parameters[name], self._beside[name])
            return f"CAST({texts[f'parameter {name}']} AS {cast})"

        def table(reference: TableReference) -> str:
            rows = texts[f"table {reference.alias}"]
            is_fenced = self._is_fenced and self._reach.hides_rows(self._row(reference))
            is_fenced |= bool(self._fixed_order(reference))
            if not (is_fenced or self._blanked(reference)):
                return rows
            copied = fence.copyable(reference.node, reference.alias, self._columns)
            writer = Writer(self._dialect, table=str, parameter=parameter)
            conditions = [writer.write(condition) for condition in copied]
            text = self._wrapped(reference, rows, conditions)
            return f"{text} {fence.FENCE[self._dialect]}" if is_fenced else text

        text = self._checked.render(table=table, parameter=parameter)
        return Rewritten(text=text, values=values, checked=self._checked)

    def _wrapped(self, reference: TableReference, rows: str, conditions: Sequence[str]) -> str:
        alias = quote(reference.alias)
        blanked = self._blanked(reference)
        selected = []
        for pin in self._row(reference).pin.columns:
            if pin.name in reference.columns:
                column = f"{alias}.{quote(pin.name)}"
                if pin.name in blanked:
                    column = free_text.blanked(column, pin, self._dialect)
                if pin.kind in self._without_statistics:
                    column = f"COALESCE({column})"
                selected.append(f"{column} AS {quote(pin.name)}")
        text = f"SELECT {', '.join(selected) or 1} FROM ({rows}) AS {alias}"  # noqa: S608
        if conditions:
            text += " WHERE " + " AND ".join(f"({condition})" for condition in conditions)
        if order := self._fixed_order(reference):
            text += " ORDER BY " + ", ".join(f"{alias}.{quote(name)}" for name in order)
        return text

    def _blanked(self, reference: TableReference) -> set[str]:
        """The columns of free text, with no class, that the statement computes on."""
        table = self._row(reference).pin
        return {
            column.name
            for column in reference.table.columns
            if (reference.alias, column.name) in self._computed_on
            and column.data_class is None
            and free_text.is_free_text(table, table.columns_by_name[column.name])
        }

    def _fixed_order(self, reference: TableReference) -> Sequence[str]:
        """The columns that sort a SQLite table which has a protected column.

        SQLite reads any index that covers a query, so `SELECT id` could rank the rows by salary.
        """
        table = reference.table
        protected = {column.name for column in table.columns if column.is_protected}
        if self._dialect != "sqlite" or not protected or self._row(reference).pin.is_view:
            return ()
        if table.key and protected.isdisjoint(table.key):
            return table.key
        return sorted(reference.columns - protected)

    def _select(self, reference: TableReference) -> sa.Select[Any]:
        readable = self._reach.tables.readable(self._row(reference))
        names = reference.columns.union(self._fixed_order(reference))
        used = [one for one in readable.selected_columns if one.name in names]
        return readable.with_only_columns(*used or [sa.literal_column("1")])

    def _stored_columns(self) -> fence.Columns:
        """A view's column or a generated one may be an expression that raises, and is left out."""
        columns = {}
        for reference in self._checked.references:
            table = self._row(reference).pin
            for column in reference.table.columns:
                pin = table.columns_by_name[column.name]
                is_computed = table.is_view or (pin.generated and pin.name not in table.key)
                if not (is_computed or column.is_protected):
                    columns[reference.alias, column.name] = pin
        return columns

    def _row(self, reference: TableReference) -> DatabaseRow:
        return self._reach.database.rows[reference.table.row_type]
