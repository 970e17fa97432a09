"""Runs a single statement on PostgreSQL in one round trip, as its own transaction.

Every request runs a few. Through SQLAlchemy's engine, even in autocommit mode, each costs six times
the CPU, which adds 12 to 53% to a turn. Those are medians of interleaved rounds with and without
this path.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from typing import Any, cast

from sqlalchemy import ARRAY, Boolean, Date, Dialect, Executable, Integer, Result, String, Uuid
from sqlalchemy.engine.result import IteratorResult, SimpleResultMetaData
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.types import NullType

from doorward.gateway.infra.storage.liveness import LivenessProbe

_CONNECTIONS = 5
_SIMPLE_TYPES = (ARRAY, Boolean, Date, Integer, NullType, String, Uuid)


class CompiledStatement:
    """A statement's SQL, with SQLAlchemy's conversions of its parameters and columns."""

    def __init__(self, dialect: Dialect, statement: Executable) -> None:
        compiled = cast(SQLCompiler, cast(Any, statement).compile(dialect=dialect))
        self._compiled = compiled
        self.sql = compiled.string
        columns = compiled._result_columns
        types = [column.type for column in columns]
        types += [bind.type for bind in compiled.binds.values()]
        sql_varies = compiled.post_compile_params or compiled.literal_execute_params
        self.usable = not sql_varies and all(isinstance(one, _SIMPLE_TYPES) for one in types)
        """Whether it has only simple types, and the same SQL for all values."""
        if self.usable:
            self._binds = [
                (name, compiled.binds[name].type.dialect_impl(dialect).bind_processor(dialect))
                for name in compiled.positiontup or ()
            ]
            read = [c.type.dialect_impl(dialect).result_processor(dialect, None) for c in columns]
            self._columns = SimpleResultMetaData([c.keyname for c in columns], _processors=read)

    def bind(self, values: Mapping[str, Any]) -> list[Any]:
        given = self._compiled.construct_params(dict(values))
        return [convert(given[name]) if convert else given[name] for name, convert in self._binds]

    def result(self, records: list[Any]) -> Result[*tuple[Any, ...]]:
        return IteratorResult(self._columns, map(tuple, records))


class SingleStatementPool:
    """A few asyncpg connections that never hold a transaction open."""

    def __init__(
        self, dialect: Dialect, connect: Callable[[], Awaitable[Any]], probe: LivenessProbe
    ) -> None:
        self.compile = lru_cache(256)(lambda statement: CompiledStatement(dialect, statement))
        self._connect = connect
        self._probe = probe
        self._idle: list[Any] = []
        self._slots = asyncio.Semaphore(_CONNECTIONS)

    async def fetch(self, sql: str, values: list[Any]) -> list[Any]:
        async with self._slots:
            connection = await self._connection()
            self._probe.watch(connection, connection.terminate)
            try:
                records: list[Any] = await connection.fetch(sql, *values)
            except BaseException:
                connection.terminate()
                raise
            finally:
                self._probe.forget(connection)
            self._probe.heard()
            self._idle.append(connection)
        return records

    def close(self) -> None:
        while self._idle:
            self._idle.pop().terminate()

    async def _connection(self) -> Any:
        if self._probe.silent:
            raise TimeoutError
        while self._idle:
            connection = self._idle.pop()
            if not connection.is_closed():
                return connection
        async with self._probe.connecting():
            connection = await self._connect()
            await connection.execute("SET default_transaction_isolation = 'read committed'")
        return connection
