"""Opens row scopes, and hooks into SQLAlchemy so that no statement escapes the open scope."""

from collections.abc import AsyncIterator, Hashable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from sqlalchemy import Connection, event, inspect
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine
from sqlalchemy.orm import Mapper, class_mapper

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.rows.compiler import ScopedCompiler
from doorward.gateway.gate.rows.filtered_tables import FilteredTables
from doorward.gateway.gate.rows.scope import SCOPE, RowScope
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.storage.database import discard
from doorward.gateway.policy.bounded_cache import BoundedCache
from doorward.tools import Pack

_MAX_CACHED = 512


class RowScopes:
    """Installs the filtering compiler and the hooks on an engine, and opens scopes on it."""

    def __init__(self, engine: AsyncEngine, pack: Pack) -> None:
        _refuse_unchecked_writes(pack)
        self._tables = BoundedCache[Hashable, FilteredTables](_MAX_CACHED)
        dialect = engine.dialect
        bases = (ScopedCompiler, dialect.statement_compiler)
        dialect.statement_compiler = type(ScopedCompiler.__name__, bases, {})
        event.listen(engine.sync_engine, "before_execute", _add_scope_parameters, retval=True)
        event.listen(engine.sync_engine, "before_cursor_execute", _refuse_unsafe_statement)
        event.listen(engine.sync_engine, "commit", _refuse_commit)
        event.listen(engine.sync_engine, "rollback", _note_rollback)

    @asynccontextmanager
    async def open(
        self, connection: AsyncConnection, caller: Caller, *, writable: bool
    ) -> AsyncIterator[RowScope]:
        """Restricts the connection to the caller's rows for the duration of the block.

        If the block ends without an error, all of its writes are flushed, and policy allowed each
        one.
        """
        scope = RowScope(connection, caller, self.tables_for(caller), writable=writable)
        sync_connection = connection.sync_connection
        assert sync_connection is not None  # noqa: S101
        outer_scope = sync_connection.get_execution_options().get(SCOPE)
        sync_connection.execution_options(**{SCOPE: scope})
        try:
            yield scope
            await scope.db.flush()
        finally:
            scope.db.sync_session.expunge_all()
            sync_connection.execution_options(**{SCOPE: outer_scope})
        if scope.refusal is not None:
            raise scope.refusal

    def tables_for(self, caller: Caller) -> FilteredTables:
        policy = caller.policy
        principal = caller.principal
        key = policy.revision, policy.shape(principal), frozenset(caller.reveals)
        if key not in self._tables:
            self._tables[key] = FilteredTables(policy, principal)
        return self._tables[key]


def _open_scope(connection: Connection) -> RowScope | None:
    scope: RowScope | None = connection.get_execution_options().get(SCOPE)
    return scope


def _add_scope_parameters(
    _connection: Connection,
    statement: Any,
    multiparams: Any,
    params: Any,
    options: Mapping[str, Any],
) -> tuple[Any, Any, Any]:
    """Gives a read the principal's values, and the key by which the compiler finds its filters."""
    scope: RowScope | None = options.get(SCOPE)
    if scope is None or multiparams or getattr(statement, "is_dml", False):
        return statement, multiparams, params
    return statement, multiparams, {**params, **scope.parameters}


def _refuse_unsafe_statement(
    connection: Connection, _cursor: Any, _sql: str, _values: Any, context: Any, _many: bool
) -> None:
    """Stops a statement that the compiler could not filter, and a write outside a flush."""
    options = context.execution_options if context else connection.get_execution_options()
    scope: RowScope | None = options.get(SCOPE)
    if scope is None:
        return
    compiled = getattr(context, "compiled", None)
    if not isinstance(compiled, ScopedCompiler):
        scope.unsafe("runs text SQL")
    if compiled.unsafe_reason:
        scope.unsafe(f"runs a statement that {compiled.unsafe_reason}")
    if compiled.writes and not scope.flushing:
        scope.unsafe("runs a bulk write")


def _refuse_commit(connection: Connection) -> None:
    """Stops a handler's commit. The gate commits, after it has added the call's audit record."""
    if scope := _open_scope(connection):
        discard(connection)  # After a failed commit, SQLAlchemy would pool it unrolled-back.
        scope.unsafe("commits")


def _note_rollback(connection: Connection) -> None:
    if scope := _open_scope(connection):
        scope.note_rollback()


def _refuse_unchecked_writes(pack: Pack) -> None:
    """Rejects relationships that a flush writes without an event, which no hook could check."""
    for row in (*pack.rows, *(pack.agency.rows if pack.agency else ())):
        for relation in class_mapper(row.model).relationships:
            if not relation.viewonly and (relation.post_update or relation.secondary is not None):
                raise SetupError(f"{relation} uses post_update or secondary: make it viewonly.")


# A flush also changes rows that were not dirty when it began, such as the children of a parent.
@event.listens_for(Mapper, "before_update")
def _before_update(_mapper: Mapper[Any], connection: Connection, row: Any) -> None:
    scope = _open_scope(connection)
    if scope and scope.db.is_modified(row, include_collections=False):
        scope.check_before_change(connection, "update", inspect(row))
        scope.check_after_flush("update", inspect(row))


@event.listens_for(Mapper, "before_delete")
def _before_delete(_mapper: Mapper[Any], connection: Connection, row: Any) -> None:
    if scope := _open_scope(connection):
        scope.check_before_change(connection, "delete", inspect(row))


@event.listens_for(Mapper, "before_insert")
def _before_insert(_mapper: Mapper[Any], connection: Connection, row: Any) -> None:
    if scope := _open_scope(connection):
        scope.check_after_flush("create", inspect(row))
