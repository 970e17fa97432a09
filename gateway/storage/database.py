"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

from sqlalchemy import URL, BigInteger, bindparam, event, exc, func, make_url, select
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from doorward.gateway.refusals import Reason, Refusal
from doorward.gateway.settings import Settings, SetupError

_WAIT_SECONDS = 10
_DRIVERS = {
    "sqlite": "sqlite+aiosqlite",
    "postgres": "postgresql+asyncpg",
    "postgresql": "postgresql+asyncpg",
}
_LOCK = select(func.pg_advisory_xact_lock(bindparam("key", type_=BigInteger)))


class Database:
    def __init__(self, url: str | URL) -> None:
        try:
            parsed = make_url(url)
            parsed = parsed.set(drivername=_DRIVERS[parsed.get_backend_name()])
        except (exc.ArgumentError, KeyError, ValueError):
            raise SetupError(
                "DOORWARD_DATABASE_URL must start with postgresql:// or sqlite:///"
            ) from None
        self.is_sqlite = parsed.get_backend_name() == "sqlite"
        if self.is_sqlite and parsed.database in (None, "", ":memory:"):
            raise SetupError("DOORWARD_DATABASE_URL must name a file: the audit trail is durable.")
        options: dict[str, Any] = {"connect_args": {"timeout": _WAIT_SECONDS}}
        if not self.is_sqlite:
            # The audit chain must see what the last holder of its lock committed.
            options["isolation_level"] = "READ COMMITTED"
            if "sslmode" in parsed.query:  # As hosting services spell it.
                options["connect_args"]["ssl"] = parsed.query["sslmode"]
                parsed = parsed.difference_update_query(["sslmode"])
        self.engine = create_async_engine(
            parsed,
            hide_parameters=True,
            pool_size=10,
            max_overflow=0,
            pool_timeout=_WAIT_SECONDS,
            query_cache_size=2000,
            **options,
        )
        # SQLite has one writer. Queueing here spares its busy handler's sleeps.
        self._writer: AbstractAsyncContextManager[Any] = nullcontext()
        if self.is_sqlite:
            self._writer = asyncio.Lock()
            event.listen(self.engine.sync_engine, "connect", _configure_sqlite)

    @asynccontextmanager
    async def read(self) -> AsyncIterator[AsyncConnection]:
        """A connection whose work is rolled back."""
        try:
            connection = await self.engine.connect()
        except Exception as error:  # noqa: BLE001 - drivers share no base for a failed connection
            raise _unavailable(error) from None
        try:
            yield connection
        except (exc.DBAPIError, OSError) as error:
            if isinstance(error, exc.DBAPIError) and not _is_outage(error):
                raise
            raise _unavailable(error) from None
        finally:
            await asyncio.shield(connection.close())

    @asynccontextmanager
    async def write(self, lock: str | None = None) -> AsyncIterator[AsyncConnection]:
        """A transaction that commits when the block ends, unless the block rolled it back."""
        async with self._writer, self.read() as connection:
            if self.is_sqlite:
                await connection.exec_driver_sql("BEGIN IMMEDIATE")
            if lock is not None:
                await self.lock(connection, lock)
            yield connection
            try:
                await connection.commit()
            except exc.DBAPIError:
                await connection.invalidate()  # Or it is pooled with its transaction still open.
                raise

    async def lock(self, connection: AsyncConnection, name: str) -> None:
        """Exclude every other writer that locks this name, until the transaction ends."""
        if not self.is_sqlite:
            key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
            await connection.execute(_LOCK, {"key": key})

    async def close(self) -> None:
        await self.engine.dispose()


def open_database(settings: Settings) -> Database:
    if settings.database_url:
        return Database(settings.database_url)
    settings.make_data_dir()
    return Database(URL.create("sqlite", database=str(settings.sqlite_file)))


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # `write` begins transactions itself.
    cursor = connection.cursor()
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()


def _is_outage(error: exc.DBAPIError) -> bool:
    sqlite = getattr(error.orig, "sqlite_errorname", "")
    return error.connection_invalidated or sqlite.startswith(
        ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR")
    )


def _unavailable(error: Exception) -> Refusal:
    logging.getLogger("doorward").error("The database is unavailable: %s", type(error).__name__)
    return Refusal(
        Reason.UNAVAILABLE,
        "The database is unavailable. Try again shortly.",
        headers={"Retry-After": "2"},
        cause=type(error).__name__,
    )
