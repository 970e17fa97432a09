"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sqlalchemy import (
    URL,
    BigInteger,
    Connection,
    Executable,
    Result,
    Text,
    bindparam,
    event,
    exc,
    func,
    make_url,
    select,
    true,
)
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.settings import Settings, SetupError
from doorward.gateway.infra.storage import postgres_errors
from doorward.gateway.infra.storage.fast_path import CompiledStatement, SingleStatementPool
from doorward.gateway.infra.storage.liveness import LivenessProbe
from doorward.gateway.infra.storage.postgres_url import PostgresUrl
from doorward.gateway.policy.language import sql_arithmetic

if TYPE_CHECKING:
    from doorward.gateway.infra.storage.channel_binding import BoundChannel

_SETTING = "DOORWARD_DATABASE_URL"
_WAIT_SECONDS = 10
_PROBE_SECONDS = 5
_ABANDONED_SECONDS = 30
_OUT_OF_SERVICE = ("08", "25", "28", "3D", "53", "57", "58")  # Classes of SQLSTATE.
# The server ends an idle holder of the lock. Otherwise one lost host would stop all writes.
_LOCK = select(
    func.set_config("idle_in_transaction_session_timeout", bindparam("idle", type_=Text), true()),
    func.pg_advisory_xact_lock(bindparam("key", type_=BigInteger)),
)


class Unavailable(Refusal):
    """The database cannot be reached. `problem` says why, for the operator, if that is known."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(
            Reason.UNAVAILABLE,
            "The database is unavailable. Try again shortly.",
            headers={"Retry-After": "2"},
            cause=type(error).__name__,
        )
        self.problem = postgres_errors.explain(error)


class Database:
    def __init__(self, url: str | URL) -> None:
        self.given_url = url
        options: dict[str, Any]
        text = url if isinstance(url, str) else url.render_as_string(hide_password=False)
        self.is_sqlite = not text.strip().lower().startswith("postgres")
        if self.is_sqlite:
            self.url = _sqlite_url(url)
            options = {"connect_args": {"timeout": _WAIT_SECONDS}}
        else:
            self._postgres = PostgresUrl.parse(text, _SETTING)
            self.url = URL.create("postgresql+asyncpg")
            cached = int(self._postgres.parameters.get("prepared_statement_cache_size", 100))
            options = {
                "connect_args": {
                    "async_creator_fn": self._open,
                    "prepared_statement_cache_size": cached,
                },
                # The audit chain must see what the last holder of its lock committed.
                "isolation_level": "READ COMMITTED",
            }
        self.engine = create_async_engine(
            self.url,
            hide_parameters=True,
            pool_size=10,
            max_overflow=0,
            pool_timeout=_WAIT_SECONDS,
            query_cache_size=2000,
            **options,
        )
        self._probe: LivenessProbe | None = None
        self._fast_path: SingleStatementPool | None = None
        # SQLite has one writer. Queueing here spares its busy handler's sleeps.
        self._writer: AbstractAsyncContextManager[Any] = nullcontext()
        if self.is_sqlite:
            self._writer = asyncio.Lock()
            event.listen(self.engine.sync_engine, "connect", _configure_sqlite)
        else:
            self._probe = LivenessProbe(self._answers, self._postgres.connect_timeout)
            self._fast_path = SingleStatementPool(self.engine.dialect, self._open, self._probe)

    @property
    def libpq_url(self) -> URL:
        """The URL of a PostgreSQL database, with its options as libpq spells them."""
        return self._postgres.for_libpq()

    async def check_settings(self) -> None:
        """Connects once, so that a command reports a wrong URL as that, and not as an outage."""
        if self.is_sqlite:
            return
        try:
            async with self._connecting(), self.engine.connect():
                pass
        except Exception as error:  # noqa: BLE001 - drivers share no base for a failed connection
            if problem := postgres_errors.mistake(_from_driver(error)):
                raise SetupError(f"Check {_SETTING}: {problem}.") from None
            raise _unavailable(error) from None

    async def execute(
        self, statement: Executable, parameters: Mapping[str, Any] | None = None, /
    ) -> Result[*tuple[Any, ...]]:
        """Runs one statement in a transaction of its own.

        On PostgreSQL, a simple one with `parameters` takes the fast path, and is compiled once.
        """
        if self._fast_path and parameters:
            compiled = self._fast_path.compile(statement)
            if compiled.usable:
                return await _execute_fast(self._fast_path, compiled, parameters)
        async with self.read() as connection:
            return await connection.execute(statement, parameters)

    async def change(
        self, statement: Executable, parameters: Mapping[str, Any], /
    ) -> Result[*tuple[Any, ...]]:
        """Runs and commits one statement that writes. It costs far less than `write`.

        Its columns and parameters must have the simple types that `SingleStatementPool` takes.
        """
        if self._fast_path and not self._fast_path.compile(statement).usable:
            raise TypeError("This statement would be rolled back. Run it in `write`.")
        async with self._writer:  # Outside `write`, SQLite commits each statement.
            return await self.execute(statement, parameters)

    @asynccontextmanager
    async def read(self) -> AsyncIterator[AsyncConnection]:
        """A connection whose work is rolled back."""
        connection = await self._connect()
        probe = self._probe
        driver: Any = None
        if probe:
            driver = connection.sync_connection.connection.driver_connection  # type: ignore[union-attr]
            probe.watch(connection, driver.terminate)
        try:
            yield connection
        except Exception as error:
            # A caller may have wrapped the driver's error, so the connection is asked too.
            lost = driver and driver.is_closed() and "discarded" not in _options(connection)
            if lost or _is_outage(error):
                raise _unavailable(error) from None
            raise
        else:
            if probe and not driver.is_closed():
                probe.heard()
        finally:
            await asyncio.shield(self._release(connection))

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
                if self.is_sqlite:  # Or it is pooled with its transaction still open.
                    await connection.invalidate()
                raise
            callback = _options(connection).get("after_commit")
            if callback:
                callback()

    async def lock(self, connection: AsyncConnection, name: str) -> None:
        """Excludes every other writer that locks this name, until the transaction ends."""
        if not self.is_sqlite:
            await connection.execute(
                _LOCK, {"key": lock_key(name), "idle": f"{_ABANDONED_SECONDS}s"}
            )

    async def close(self) -> None:
        await self.engine.dispose()
        if self._fast_path:
            self._fast_path.close()
        if self._probe:
            await self._probe.stop()

    def _connecting(self) -> AbstractAsyncContextManager[None]:
        return self._probe.connecting() if self._probe else nullcontext()

    async def _connect(self) -> AsyncConnection:
        try:
            async with self._connecting():
                return await self.engine.connect()
        except Exception as error:  # noqa: BLE001 - drivers share no base for a failed connection
            raise _unavailable(error) from None

    async def _release(self, connection: AsyncConnection) -> None:
        try:
            await connection.close()
        except Exception:  # noqa: BLE001 - a lost connection has nothing to roll back
            if not connection.closed:  # It may have been lost on its way back to the pool.
                await connection.invalidate()
                await connection.close()
        finally:
            if self._probe:
                self._probe.forget(connection)

    async def _open(self, **changes: Any) -> Any:
        """Opens a connection of asyncpg's, for the engine, the fast path or the probe."""
        import asyncpg

        arguments = self._postgres.for_asyncpg() | changes
        if self._postgres.binds_channel:
            return await self._bound_channel.connect(arguments)
        return await asyncpg.connect(**arguments)

    @cached_property
    def _bound_channel(self) -> "BoundChannel":
        from doorward.gateway.infra.storage.channel_binding import BoundChannel

        return BoundChannel(self._postgres.parameters)

    async def _answers(self) -> bool:
        """Whether the server answers a new connection. A refusal is an answer too."""
        with suppress(Exception):
            try:
                connection = await self._open(timeout=_PROBE_SECONDS)
            except TimeoutError:
                return False
            connection.terminate()
        return True


async def _execute_fast(
    pool: SingleStatementPool, compiled: CompiledStatement, parameters: Mapping[str, Any]
) -> Result[*tuple[Any, ...]]:
    values = compiled.bind(parameters)
    try:
        return compiled.result(await pool.fetch(compiled.sql, values))
    except Exception as error:
        sqlstate = getattr(error, "sqlstate", None)  # With none, the server never answered.
        if not sqlstate or sqlstate.startswith(_OUT_OF_SERVICE):
            raise _unavailable(error) from None
        raise


def discard(connection: Connection) -> None:
    """Closes a connection for good, in a way that is not taken for an outage."""
    connection.execution_options(discarded=True).invalidate()


async def after_commit(connection: AsyncConnection, then: Callable[[], None]) -> None:
    """Has `write` call `then` once it has committed this connection's transaction."""
    await connection.execution_options(after_commit=then)


def _options(connection: AsyncConnection) -> Mapping[str, Any]:
    sync = connection.sync_connection
    return {} if sync is None else sync.get_execution_options()


def lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)


def open_database(settings: Settings) -> Database:
    if settings.database_url:
        return Database(settings.database_url)
    settings.make_data_dir()
    return Database(URL.create("sqlite", database=str(settings.sqlite_file)))


def _sqlite_url(url: str | URL) -> URL:
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.get_backend_name() != "sqlite":
        raise SetupError(f"{_SETTING} must start with postgresql:// or sqlite:///")
    if parsed.database in (None, "", ":memory:"):
        raise SetupError(f"{_SETTING} must name a file: the audit trail is durable.")
    return parsed.set(drivername="sqlite+aiosqlite")


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # `write` begins transactions itself.
    cursor = connection.cursor()
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()
    sql_arithmetic.install_on_sqlite(connection)


def _is_outage(error: Exception) -> bool:
    if not isinstance(error, exc.DBAPIError):
        return isinstance(error, OSError)
    sqlite = getattr(error.orig, "sqlite_errorname", "")
    return error.connection_invalidated or sqlite.startswith(
        ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR")
    )


def _from_driver(error: Exception) -> BaseException:
    return (error.orig or error) if isinstance(error, exc.DBAPIError) else error


def _unavailable(error: Exception) -> Refusal:
    refusal = Unavailable(_from_driver(error))
    cause = f"{refusal.cause} ({refusal.problem})" if refusal.problem else refusal.cause
    logging.getLogger("doorward").error("The database is unavailable: %s", cause)
    return refusal
