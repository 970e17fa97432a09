"""One call's access to the database, and the checks on what it writes."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from typing import Any, NoReturn, TypeVar
from zoneinfo import ZoneInfo

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    FromClause,
    Select,
    inspect,
    literal,
    select,
)
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession
from sqlalchemy.orm import InstanceState, Session

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.rows.filtered_tables import FilteredTables, verdict_of
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.opt_outs import OPTED_OUT, mark_of
from doorward.gateway.policy import Location, Verdict
from doorward.tools import Id, Index, Letter, NotFound, RowType

SCOPE = "doorward_scope"
"""The execution option that ties a connection to its scope. The gateway's own queries unset it."""

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    """A stored row, identified by its type and its primary key."""

    type: RowType
    id: Id
    external_id: str = field(default="", compare=False)
    """Set if the row was found by an argument, and has an id from another system."""

    def __str__(self) -> str:
        return f"{self.type.name}:{self.id}"

    def is_in(self, source: FromClause) -> ColumnElement[bool]:
        """The condition that selects this row from its table, or from an alias of the table."""
        key = source.c[self.type.key.key]
        if isinstance(self.id, int):  # A caller's id may be too large for the column's own type.
            return key == literal(self.id, BigInteger)
        return key == self.id


class RowScope:
    """A database session that reads and writes only the rows that policy allows one caller.

    The compiler filters reads. A write is checked at the flush: a create after it, a delete before
    it, and an update both before and after.

    The scope is also the `Context` that a tool's handler receives, so it collects what the handler
    asks the gate to do: effects, letters, and starts and repeats of pipelines.
    """

    index: Index

    def __init__(
        self,
        connection: AsyncConnection,
        caller: Caller,
        view: FilteredTables,
        *,
        writable: bool,
    ) -> None:
        self._connection = connection
        self._pack = caller.policy.pack
        self._writable = writable
        self.principal = caller.principal
        self.now = datetime.now(ZoneInfo(self.principal.timezone))
        self.db = AsyncSession(
            connection,
            sync_session_class=_CheckedSession,
            join_transaction_mode="rollback_only",
            expire_on_commit=False,
            scope=self,
        )
        self.parameters = {**caller.policy.parameters(self.principal), view.key: None}
        self.view = view
        self.effects: list[str] = []
        self.letters: list[Letter] = []
        self.starts: list[tuple[str, Id, Id]] = []
        self.repeats: list[tuple[str, time | None]] = []
        self.untrusted = True
        self.changed: list[Row] = []
        self.flushing = False
        self.refusal: Refusal | None = None
        """The first refusal. It is raised again at the scope's end, in case a handler caught it."""
        self._found_opt_out = False
        self._checked_before: set[tuple[str, InstanceState[Any]]] = set()
        self._to_check_after: list[tuple[str, RowType, Any]] = []

    async def get(self, model: type[T], row_id: Id) -> T:
        found = await self.db.get(model, row_id)
        if found is None:
            raise NotFound(f"No such {self._pack.rows_by_model[model].noun}.")
        return found

    def effect(self, sentence: str) -> None:
        self.effects.append(sentence)

    def send(self, letter: Letter) -> None:
        self.letters.append(letter)

    async def has_opted_out(self, number: str) -> bool:
        """Whether the number has opted out. If so, a row rule's refusal of this call says that."""
        mark = await self.unfiltered(mark_of(self.principal.org_id, number))
        opted_out = mark is not None and bool(mark[0])
        self._found_opt_out |= opted_out
        return opted_out

    def start(self, pipeline: str, contact_id: Id, row_id: Id) -> None:
        self.starts.append((pipeline, contact_id, row_id))

    def repeat(self, pipeline: str, at: time | None) -> None:
        self.repeats.append((pipeline, at))

    async def judge(self, action: str, row: Row) -> Verdict | None:
        """Policy's verdict on a stored row, or None if there is no such row."""
        return await self._connection.run_sync(self._judge, action, row)

    async def require(self, action: str, row: Row) -> Location | None:
        """Returns the rule that allows an action on a stored row.

        Raises a `Refusal` if none does.
        """
        return await self._connection.run_sync(self._require, action, row)

    async def unfiltered(self, query: Select[*tuple[Any, ...]]) -> Sequence[Any] | None:
        """Runs one of the gateway's own queries without row filters, and returns its first row."""
        return (await self._connection.execute(query, execution_options={SCOPE: None})).first()

    def allowing(self, action: str, model: type) -> list[Location]:
        """The rules that could allow this principal the action on rows of a type."""
        _, rules = self.view.check(action, self._pack.rows_by_model[model])
        return [rule.location for rule in rules if not rule.forbids]

    def refuse(self, refusal: Refusal) -> NoReturn:
        self.refusal = self.refusal or refusal
        raise refusal

    def unsafe(self, what: str) -> NoReturn:
        """Stops a handler that did something which policy cannot check."""
        logging.getLogger("doorward").error("A handler was stopped: it %s.", what)
        message = "The tool tried something that policy cannot check. Nothing was changed."
        self.refuse(Refusal(Reason.INTERNAL, message, cause=f"the handler {what}"))

    def note_rollback(self) -> None:
        """Fails the call, because its transaction was rolled back while the scope was open."""
        message = "The tool gave up its transaction. Nothing was changed."
        self.refusal = self.refusal or Refusal(Reason.INTERNAL, message, cause="rolled back")

    def check_before_change(
        self, connection: Connection, action: str, state: InstanceState[Any]
    ) -> None:
        """Requires the action on the row as it is stored, once in each flush."""
        if (action, state) not in self._checked_before and state.identity is not None:
            self._check_change(
                connection, action, Row(self._writable_type(state), state.identity[0])
            )
            self._checked_before.add((action, state))

    def check_after_flush(self, action: str, state: InstanceState[Any]) -> None:
        """Queues a row, so that `after_flush` requires the action on its new values."""
        self._to_check_after.append((action, self._writable_type(state), state.obj()))

    def after_flush(self, connection: Connection) -> None:
        for action, row_type, written in self._to_check_after:
            (key,) = inspect(written).mapper.primary_key_from_instance(written)
            self._check_change(connection, action, Row(row_type, key))
        self._to_check_after.clear()
        self._checked_before.clear()

    def _writable_type(self, state: InstanceState[Any]) -> RowType:
        if not self._writable:
            self.unsafe("writes, but is declared as a read")
        if state.class_ not in self._pack.rows_by_model:
            self.unsafe(f"writes {state.class_.__name__}, which is not one of the pack's rows")
        return self._pack.rows_by_model[state.class_]

    def _require(self, connection: Connection, action: str, row: Row) -> Location | None:
        verdict = self._judge(connection, action, row) or Verdict(allowed=False, rule=None)
        if not verdict.allowed:
            message = f"Policy does not let you {action} this {row.type.noun}."
            if self._found_opt_out:
                message = f"{message} {OPTED_OUT}"
            cause = f"{action} {row}"
            self.refuse(Refusal(Reason.ROW_DENIED, message, rule=verdict.rule, cause=cause))
        return verdict.rule

    def _check_change(self, connection: Connection, action: str, row: Row) -> None:
        self._require(connection, action, row)
        if row not in self.changed:
            self.changed.append(row)

    def _judge(self, connection: Connection, action: str, row: Row) -> Verdict | None:
        query, rules = self.view.check(action, row.type)
        # Without the tables' key, the compiler leaves this query unfiltered.
        parameters = {**self.parameters, "row_id": row.id}
        del parameters[self.view.key]
        found = connection.execute(query, parameters, execution_options={SCOPE: None}).first()
        return None if found is None else verdict_of(rules, found)


async def lock_version(connection: AsyncConnection, row: Row) -> str:
    """Locks a row, and returns a digest that changes when any of its columns does."""
    query = select(row.type.table).where(row.type.key == row.id).with_for_update()
    found = (await connection.execute(query, execution_options={SCOPE: None})).first()
    return hashlib.sha256(repr(tuple(found or ())).encode()).hexdigest()


class _CheckedSession(Session):
    """A session whose every flush has the scope check the rows that it writes."""

    def __init__(self, scope: RowScope, **options: Any) -> None:
        super().__init__(**options)
        self._scope = scope

    def flush(self, objects: Sequence[Any] | None = None) -> None:
        if not (self.new or self.dirty or self.deleted):
            return
        connection = self.connection()
        for row in self.dirty:
            if self.is_modified(row, include_collections=False):
                self._scope.check_before_change(connection, "update", inspect(row))
        for row in self.deleted:
            self._scope.check_before_change(connection, "delete", inspect(row))
        self._scope.flushing = True
        try:
            super().flush()
        finally:
            self._scope.flushing = False
        self._scope.after_flush(connection)
