"""The console's own connections, so that no search can keep a call waiting for one."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from sqlalchemy import exc, func, select, true
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.database import Database

CONNECTIONS = 2
_QUERY_CANCELED = "57014"


class ConsolePool(Database):
    """A small pool for reading. Both the wait for a connection and its use have a time limit."""

    seconds: float = 5

    def __init__(self, database: Database) -> None:
        super().__init__(database.given_url)
        self._free = asyncio.Semaphore(CONNECTIONS)

    @asynccontextmanager
    async def read(self) -> AsyncIterator[AsyncConnection]:
        try:
            async with asyncio.timeout(self.seconds):
                await self._free.acquire()
        except TimeoutError:
            raise _busy("The console is busy. Try again shortly.") from None
        try:
            async with super().read() as connection, self._time_limit(connection):
                yield connection
        except exc.DBAPIError as error:
            if not _was_stopped(error):
                raise
            raise _busy("That search took too long. Narrow it, or try again shortly.") from None
        finally:
            self._free.release()

    @asynccontextmanager
    async def _time_limit(self, connection: AsyncConnection) -> AsyncIterator[None]:
        """The database itself stops the statement, so that it no longer uses a processor."""
        if not self.is_sqlite:
            limit = f"{round(self.seconds * 1000)}ms"
            await connection.execute(select(func.set_config("statement_timeout", limit, true())))
            yield
            return
        driver: Any = (await connection.get_raw_connection()).driver_connection
        watchdog = asyncio.create_task(self._interrupt(driver))
        try:
            yield
        finally:
            watchdog.cancel()

    async def _interrupt(self, driver: Any) -> None:
        while True:  # An interrupt between two statements stops neither.
            await asyncio.sleep(self.seconds)
            await driver.interrupt()


def _was_stopped(error: exc.DBAPIError) -> bool:
    on_sqlite = getattr(error.orig, "sqlite_errorname", None) == "SQLITE_INTERRUPT"
    return on_sqlite or getattr(error.orig, "sqlstate", None) == _QUERY_CANCELED


def _busy(message: str) -> Refusal:
    return Refusal(Reason.UNAVAILABLE, message, headers={"Retry-After": "5"})
