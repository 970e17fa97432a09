"""Judges and makes a change to one row of a user's database.

`RowWrite.judge` only reads. It asks the rules about the row as it is stored, and about a subquery
that holds the row as it would be. `RowWrite.apply` writes, and asks them about the real outcome.
"""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnElement, FromClause
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlalchemy.sql import operators, visitors

from doorward.gateway.backends.database.writes import live_schema
from doorward.gateway.backends.database.writes.column_values import ColumnValues
from doorward.gateway.backends.database.writes.live_schema import Reference
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.classed_columns import classed_arguments
from doorward.gateway.gate.rows.filtered_tables import FilteredTables, verdict_of
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.policy import Location, RowRule, Verdict
from doorward.gateway.policy.catalog import database_names
from doorward.gateway.policy.catalog.database_rows import DatabaseRow
from doorward.gateway.policy.catalog.database_tool import DatabaseTool

Values = Mapping[str, Any]
"""JSON data, by the columns' names in SQL."""


@dataclass(frozen=True, kw_only=True)
class Change:
    """A write that policy allows, as far as can be told without making it."""

    old: Values
    """The whole row, without masks. It is empty for a create."""
    new: Values
    """The values that the call gives, as they would be stored."""
    defaults: Values
    """The constant defaults of the columns that a create leaves out."""
    rule: Location | None

    def digest(self, columns: Collection[str]) -> str:
        old = [value for name, value in self.old.items() if name in columns]
        return hashlib.sha256(repr([old, self.defaults]).encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class RowWrite:
    """One call of a create, update or delete tool, within one transaction."""

    connection: AsyncConnection
    caller: Caller
    tables: FilteredTables
    tool: DatabaseTool
    row: DatabaseRow
    columns: Mapping[str, ColumnValues]
    key: Values
    """It is empty for a create."""
    values: Values

    @cached_property
    def classed(self) -> Mapping[str, str]:
        """The class of each column that has one."""
        return classed_arguments(self.caller.policy.fields, self.tool)

    async def judge(self, *, lock: bool) -> Change:
        """Refuses what policy will refuse. It fires no trigger, and spends no sequence's value."""
        operation = self.tool.operation
        async with live_schema.catalog_only(self.connection):
            old: Values = {}
            rule = None
            if operation != "create":
                old = await self.readable_row(lock=lock)
                rule = await self._require(self._stored(self.key), f"this {self.row.noun}")
            new = await self._as_stored(self.values)
            defaults = await self._constant_defaults() if operation == "create" else {}
            changed = [name for name in new if self._may_differ(name, old, new)]
            if operation != "delete":
                await self._require_parents({**old, **defaults, **self.values}, changed)
                await self._require_outcome(*self._proposed({**defaults, **self.values}))
        if operation != "create":  # A key of an extension's type needs that extension's `=`.
            await self._refuse_if_referred_to(changed)
        return Change(old=old, new=new, defaults=defaults, rule=rule)

    async def apply(self) -> tuple[Values, Location | None]:
        """Makes a judged change, and gives the row's key and the rule. It does not commit."""
        table = self.row.table
        values = {
            self.row.columns[name]: self.columns[name].bound(value)
            for name, value in self.values.items()
        }
        statement: sa.Insert | sa.Update | sa.Delete
        if self.tool.operation == "create":
            statement = table.insert().inline().values(values)
        elif self.tool.operation == "update":
            statement = table.update().where(self._has_key(table, self.key)).values(values)
        else:
            statement = table.delete().where(self._has_key(table, self.key))
        may_conflict = self.tool.operation != "delete"
        if may_conflict and await live_schema.resolves_conflicts(self.connection, self.row.pin):
            statement = statement.prefix_with("OR ABORT")
        returning = statement.returning(*self._selected(self.row.pin.key))
        written = (await self.connection.execute(returning)).all()
        if len(written) != 1:
            message = f"The database did not write exactly one {self.row.noun}."
            raise Refusal(Reason.SERVICE_REFUSED, message)
        key = self._loaded(self.row.pin.key, written[0])
        if self.tool.operation == "delete":
            return key, None
        async with live_schema.catalog_only(self.connection):
            return key, await self._require_outcome(self._stored(key))

    # The row as it is

    async def readable_row(self, *, lock: bool = False) -> Values:
        """A hidden row gets the same refusal as a missing one, and is not locked."""
        for name in self.key.keys() & self.classed.keys():
            if self.classed[name] not in self.caller.reveals:  # The answer would confirm a guess.
                message = f"{name} is hidden from you, so you cannot find a {self.row.noun} by it."
                raise Refusal(Reason.ROW_DENIED, message)
        await self._as_stored(self.key)
        await self._require_readable()
        query = sa.select(*self._selected(self.columns))
        query = query.where(self._has_key(self.row.table, self.key))
        found = (await self.connection.execute(query.with_for_update() if lock else query)).first()
        if found is None:
            raise self._no_such_row()
        await self._require_readable()  # Another writer may have moved it meanwhile.
        return self._loaded(self.columns, found)

    async def _require_readable(self) -> None:
        if not (await self._verdict("read", self.row, self._stored(self.key))).allowed:
            raise self._no_such_row()

    def _no_such_row(self) -> Refusal:
        return Refusal(Reason.NOT_FOUND, f"No such {self.row.noun}.")

    def _stored(self, key: Values) -> FromClause:
        source = self.row.table.alias()
        return sa.select(source).where(self._has_key(source, key)).subquery()

    # The row as it will be

    async def _constant_defaults(self) -> Values:
        defaults = {
            name: await column.constant_default(self.connection)
            for name, column in self.columns.items()
            if name not in self.values
        }
        return {name: value for name, value in defaults.items() if value is not None}

    def _proposed(self, values: Values) -> tuple[FromClause, list[ColumnElement[Any]]]:
        """The row after the write, and those of its columns that only the write computes."""
        stored = self._stored(self.key) if self.key else None
        selected = []
        computed = []
        for name, column in self.columns.items():
            declared = self.row.columns[name]
            if name in values:
                value = column.bound(values[name])
            elif stored is not None:
                value = stored.c[declared.key]
            else:
                value = column.unset()
            is_defaulted = stored is None and column.pin.has_default
            is_computed = column.pin.generated and name not in self.key
            if name not in values and (is_defaulted or is_computed):
                computed.append(declared.key)
            selected.append(sa.type_coerce(value, declared.type).label(declared.key))
        proposed = sa.select(*selected).subquery()
        return proposed, [proposed.c[key] for key in computed]

    async def _require_outcome(
        self, source: FromClause, unknown: Sequence[ColumnElement[Any]] = ()
    ) -> Location | None:
        """An update must leave its row open to the same action, and readable."""
        noun = self.row.noun
        if not self.key:
            return await self._require(source, f"a {noun} with these values", unknown)
        if not (await self._verdict("read", self.row, source, unknown)).allowed:
            message = f"After that change, you could no longer read this {noun}."
            raise Refusal(Reason.ROW_DENIED, message, cause=f"read {self.row.name}")
        return await self._require(source, f"this {noun} to these values", unknown)

    # Other rows

    async def _require_parents(self, after: Values, changed: Collection[str]) -> None:
        """A reference that the call sets must lead to a row that the caller may read."""
        database = self.tool.database
        own = self.tool.organisation_columns  # The rules hold these to the caller's own.
        for relation in database_names.relations(database.pin.tables):
            names = relation.key.columns
            is_set = any(name in changed and name not in own for name in names)
            is_null = any(after.get(name) is None for name in names)
            if relation.source != self.row.name or not is_set or is_null:
                continue
            parent = database.rows[relation.target]
            source = parent.table.alias()
            links = [
                source.c[parent.columns[far].key] == self.columns[near].bound(after[near])
                for near, far in zip(names, relation.key.target_columns, strict=True)
            ]
            found = sa.select(source).where(*links).subquery()
            if not (await self._verdict("read", parent, found)).allowed:
                message = f"{', '.join(names)}: there is no such {parent.noun} that you may read."
                raise Refusal(Reason.ROW_DENIED, message, cause=f"read {parent.name}")

    async def _refuse_if_referred_to(self, changed: Collection[str]) -> None:
        """The database would either refuse, or cascade into rows that nobody judged."""
        is_delete = self.tool.operation == "delete"
        computed = [pin.name for pin in self.row.pin.columns if pin.generated]
        changing = {*changed, *computed}.difference(self.key)
        for reference in await live_schema.references_to(self.connection, self.row.pin):
            if not is_delete and changing.isdisjoint(reference.columns.values()):
                continue
            if reference.is_visible:
                is_referred_to = await self._is_referred_to(reference)
            else:
                is_referred_to = (
                    reference.cascades_delete if is_delete else reference.cascades_update
                )
            if is_referred_to:
                verb = "refer" if reference.is_visible else "may refer"
                message = (
                    f"Other rows {verb} to this {self.row.noun}, and a call changes only one row. "
                    f"Delete or move those first."
                )
                cause = f"{reference.schema_name}.{reference.table} refers to it"
                raise Refusal(Reason.WRONG_STATE, message, cause=cause)

    async def _is_referred_to(self, reference: Reference) -> bool:
        pin = self.row.pin
        is_own_table = (reference.schema_name, reference.table) == (pin.schema_name, pin.name)
        own_key = pin.key if is_own_table else ()
        child = _table(reference.schema_name, reference.table, {*reference.columns, *own_key})
        parent = _table(pin.schema_name, pin.name, {*reference.columns.values(), *pin.key})
        conditions = [parent.c[far] == child.c[near] for near, far in reference.columns.items()]
        conditions += [
            parent.c[name] == self.columns[name].bound(self.key[name]) for name in pin.key
        ]
        if is_own_table:  # A row may refer to itself. On SQLite, a key may hold a null.
            differences = (child.c[name].is_distinct_from(parent.c[name]) for name in own_key)
            conditions.append(sa.or_(*differences))
        return bool(await self.connection.scalar(sa.select(sa.exists().where(*conditions))))

    def _may_differ(self, name: str, old: Values, new: Values) -> bool:
        """A classed column always may, so that no answer confirms a guess at its value."""
        return name in self.classed or not old or old[name] != new[name]

    # Rules

    async def _require(
        self, source: FromClause, what: str, unknown: Sequence[ColumnElement[Any]] = ()
    ) -> Location | None:
        action = self.tool.action
        verdict = await self._verdict(action, self.row, source, unknown)
        if not verdict.allowed:
            message = f"Policy does not let you {action} {what}."
            cause = f"{action} {self.row.name}"
            raise Refusal(Reason.ROW_DENIED, message, rule=verdict.rule, cause=cause)
        return verdict.rule

    async def _verdict(
        self,
        action: str,
        row: DatabaseRow,
        source: FromClause,
        unknown: Sequence[ColumnElement[Any]] = (),
    ) -> Verdict:
        """Policy's verdict on the row in `source`. Without exactly one row, it is a denial."""
        query, rules = self.tables.check_on(action, row, source)
        if unknown:
            hopes = (sa.case((_at_best(rule, unknown), 1), else_=0) for rule in rules)
            query = query.with_only_columns(sa.true(), *hopes)
        parameters = self.caller.policy.parameters(self.caller.principal)
        found = (await self.connection.execute(query, parameters)).all()
        if len(found) != 1:
            return Verdict(allowed=False, rule=None)
        return verdict_of(rules, found[0])

    # Values

    def _has_key(self, source: FromClause, key: Values) -> ColumnElement[bool]:
        equalities = (
            source.c[self.row.columns[name].key] == self.columns[name].bound(value)
            for name, value in key.items()
        )
        return sa.and_(*equalities)

    async def _as_stored(self, values: Values) -> Values:
        return {
            name: await self.columns[name].as_stored(self.connection, value)
            for name, value in values.items()
        }

    def _selected(self, names: Iterable[str]) -> list[ColumnElement[Any]]:
        return [self.columns[name].selected(self.row.columns[name]) for name in names]

    def _loaded(self, names: Iterable[str], found: Sequence[Any]) -> Values:
        pairs = zip(names, found, strict=True)
        return {name: self.columns[name].loaded(selected) for name, selected in pairs}


def _at_best(rule: RowRule, unknown: Sequence[ColumnElement[Any]]) -> ColumnElement[bool]:
    """A rule's condition, with what reads an unknown column decided in the caller's favour."""
    condition = rule.condition
    parts: Sequence[ColumnElement[Any]] = [condition]
    if isinstance(condition, sa.BooleanClauseList) and condition.operator is operators.and_:
        parts = condition.clauses
    known = [part for part in parts if set(unknown).isdisjoint(visitors.iterate(part))]
    if rule.forbids and len(known) < len(parts):
        return sa.false()
    return sa.and_(sa.true(), *known)


def _table(schema: str, name: str, columns: Iterable[str]) -> FromClause:
    """An alias of a table, with columns that need not be pinned."""
    return sa.table(name, *map(sa.column, sorted(columns)), schema=schema).alias()
