"""Transactions on a user's own PostgreSQL or SQLite database. Nothing is created in it."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import URL, exc, func, make_url, select, text, true
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from doorward.gateway.backends.database import sqlite_connection
from doorward.gateway.backends.database.slots import POOL_SIZE, Slots
from doorward.gateway.backends.external.settings import variable
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.settings import Settings, SetupError
from doorward.gateway.infra.storage import postgres_errors
from doorward.gateway.infra.storage.postgres_url import PostgresUrl
from doorward.gateway.policy import Policy

_DEFAULT_SECONDS = 30
_RELEASE_SECONDS = 5
_SQLITE_LOCK_SECONDS = 5
_POOL = {"pool_size": POOL_SIZE, "max_overflow": 0, "hide_parameters": True}
_PINNED = {
    "standard_conforming_strings": "on",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "extra_float_digits": "1",
    "bytea_output": "hex",
}
_PINNED_FOR_READS = {
    "transaction_read_only": "on",
    # A write keeps the role's own path, which the database's triggers may rely on.
    "search_path": "pg_catalog, pg_temp",
    "jit": "off",  # Compiling a query cannot be cancelled.
}
# From PostgreSQL 19, an aggregate could run on rows that a rule's join has yet to remove.
_NO_EAGER_AGGREGATES = text(
    "CASE WHEN pg_catalog.current_setting('enable_eager_aggregate', true) = 'on' "
    "THEN pg_catalog.set_config('enable_eager_aggregate', 'off', true) END"
)


class Unreachable(Refusal):
    """The database cannot be reached. `problem` says why, for the operator alone."""

    def __init__(self, problem: str) -> None:
        message = "The database is unavailable. Try again shortly."
        super().__init__(Reason.UNAVAILABLE, message, headers={"Retry-After": "2"}, cause=problem)
        self.problem = problem


class ServiceDatabase:
    """One database, with a small pool of its own. A connection opens at the first transaction."""

    def __init__(self, url: str, setting: str) -> None:
        """`setting` is the variable or flag that holds the URL, for the message of an error."""
        self.setting = setting
        self._slots = Slots()
        self.dialect: Literal["postgresql", "sqlite"]
        self.file: Path | None = None
        if url.strip().lower().startswith("postgres"):
            self.dialect = "postgresql"
            self._for_reads = _postgres_engine(PostgresUrl.parse(url, setting))
            self._for_writes = self._for_reads
        else:
            self.dialect = "sqlite"
            self.file = _sqlite_file(url, setting)
            self._for_reads = _sqlite_engine(self.file, mode="ro")
            self._for_writes = _sqlite_engine(self.file, mode="rw")

    def reading(
        self, caller: Hashable = None, *, seconds: float = _DEFAULT_SECONDS, timezone: str = "UTC"
    ) -> AbstractAsyncContextManager[AsyncConnection]:
        """A read-only transaction, in which every table needs the name of its schema.

        The database ends a statement after `seconds`. No `caller` can take the whole pool.
        """
        return self._transaction(caller, seconds, timezone, writes=False)

    def writing(
        self,
        caller: Hashable = None,
        *,
        seconds: float = _DEFAULT_SECONDS,
        timezone: str = "UTC",
        one_snapshot: bool = False,
    ) -> AbstractAsyncContextManager[AsyncConnection]:
        """A transaction that is rolled back, unless the block commits it.

        With `one_snapshot` it is REPEATABLE READ. SQLite has one writer, and needs no such level.
        """
        return self._transaction(caller, seconds, timezone, writes=True, one_snapshot=one_snapshot)

    async def close(self) -> None:
        await self._for_reads.dispose()
        await self._for_writes.dispose()

    @asynccontextmanager
    async def _transaction(
        self,
        caller: Hashable,
        seconds: float,
        timezone: str,
        *,
        writes: bool,
        one_snapshot: bool = False,
    ) -> AsyncIterator[AsyncConnection]:
        connection = (self._for_writes if writes else self._for_reads).connect()
        free = await self._slots.take(caller)
        try:
            try:
                async with asyncio.timeout(max(seconds, _SQLITE_LOCK_SECONDS) + _RELEASE_SECONDS):
                    await connection.start()
                    if one_snapshot and self.dialect == "postgresql":
                        await connection.execution_options(isolation_level="REPEATABLE READ")
                    await self._begin(connection, seconds, timezone, writes=writes)
            except Exception as error:  # noqa: BLE001 - drivers' errors share no base
                raise self._unreachable(error) from None
            yield connection
        finally:
            await asyncio.shield(self._release(connection, free))

    async def _begin(
        self, connection: AsyncConnection, seconds: float, timezone: str, *, writes: bool
    ) -> None:
        if self.dialect == "sqlite":
            sqlite_connection.behind(driver_of(connection)).deadline = time.monotonic() + seconds
            await connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
            await connection.exec_driver_sql("PRAGMA schema_version")  # It reads the file.
            return
        milliseconds = str(math.ceil(seconds * 1000))
        pinned = {**_PINNED, "TimeZone": timezone, "statement_timeout": milliseconds}
        if not writes:
            pinned |= _PINNED_FOR_READS
        calls = [func.pg_catalog.set_config(name, value, true()) for name, value in pinned.items()]
        await connection.execute(select(*calls, _NO_EAGER_AGGREGATES))

    async def _release(self, connection: AsyncConnection, free: Callable[[], None]) -> None:
        """The slot stays taken until the database has ended the statement."""
        try:
            if connection.sync_connection is None:
                return
            async with asyncio.timeout(_RELEASE_SECONDS if self.dialect == "postgresql" else None):
                await connection.close()
        except Exception:  # noqa: BLE001 - a lost connection has nothing to roll back
            if not connection.closed:
                await connection.invalidate()
                await connection.close()
        finally:
            free()

    def _unreachable(self, error: Exception) -> Unreachable:
        cause = (error.orig or error) if isinstance(error, exc.DBAPIError) else error
        if self.file is None:
            problem = postgres_errors.explain(cause) or type(cause).__name__
        elif self.file.is_file():
            problem = str(cause)
        else:
            problem = f"there is no file {self.file}"
        logging.getLogger("doorward").error("%s cannot be used: %s.", self.setting, problem)
        return Unreachable(problem)


class ServiceDatabases:
    """The database of each service, by the URL in its DOORWARD_SERVICE_*_URL."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._databases: dict[str, ServiceDatabase] = {}

    def get(self, service: str) -> ServiceDatabase:
        """Raises a `SetupError` if the URL is missing or malformed. It does no I/O."""
        if service not in self._databases:
            setting = variable(service, "URL")
            url = self._settings.variables.get(setting)
            if not url:
                raise SetupError(f"{setting} is not set.")
            self._databases[service] = ServiceDatabase(url, setting)
        return self._databases[service]

    def check(self, policy: Policy) -> None:
        """Raises a `SetupError` unless each URL is well formed, and of its pin's dialect."""
        for service, declared in policy.databases.items():
            database = self.get(service)
            if database.dialect != declared.dialect:
                raise SetupError(
                    f"{database.setting} is a {database.dialect} URL, "
                    f"but {service} is pinned as {declared.dialect}."
                )

    async def aclose(self) -> None:
        while self._databases:
            await self._databases.popitem()[1].close()


def driver_of(connection: AsyncConnection) -> Any:
    """The connection of asyncpg or aiosqlite, which is in the same transaction."""
    return connection.sync_connection.connection.driver_connection  # type: ignore[union-attr]


def _postgres_engine(url: PostgresUrl) -> AsyncEngine:
    import asyncpg

    from doorward.gateway.infra.storage.channel_binding import BoundChannel

    channel = BoundChannel(url.parameters)

    async def connect() -> Any:
        # Each query is planned for its own values, and no statement outlives a schema change.
        arguments = url.for_asyncpg() | {"statement_cache_size": 0}
        if url.binds_channel:
            return await channel.connect(arguments)
        return await asyncpg.connect(**arguments)

    options = {"async_creator_fn": connect, "prepared_statement_cache_size": 0}
    return create_async_engine(
        "postgresql+asyncpg://", connect_args=options, pool_pre_ping=True, **_POOL
    )


def _sqlite_file(url: str, setting: str) -> Path:
    try:
        parsed = make_url(url.strip())
    except (exc.ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.get_backend_name() != "sqlite":
        raise SetupError(f"{setting} must start with postgresql:// or sqlite:///")
    if not parsed.database or parsed.database == ":memory:" or parsed.host:
        raise SetupError(f"{setting} must name a file, as in sqlite:///shop.db")
    return Path(parsed.database).expanduser().absolute()


def _sqlite_engine(file: Path, mode: str) -> AsyncEngine:
    """Neither mode creates a file that is missing."""
    import aiosqlite

    async def connect() -> Any:
        return await aiosqlite.connect(
            f"{file.as_uri()}?mode={mode}",
            uri=True,
            timeout=_SQLITE_LOCK_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=0,
            factory=sqlite_connection.SqliteConnection,
        )

    url = URL.create("sqlite+aiosqlite", database=str(file))
    return create_async_engine(url, async_creator=connect, **_POOL)
