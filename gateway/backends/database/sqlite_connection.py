"""A connection to a user's SQLite file, which can be stopped from another thread."""

import asyncio
import math
import sqlite3
import time
from collections.abc import Callable
from typing import Any, TypeVar

from doorward.gateway.backends.database.stored_numbers import without_numbers
from doorward.gateway.policy.language import sql_values

_STEPS_BETWEEN_CHECKS = 100_000

T = TypeVar("T")


class SqliteConnection(sqlite3.Connection):
    """A connection that changes no setting stored in the file, such as the journal's mode."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.deadline = math.inf
        """The `time.monotonic()` after which a statement is interrupted."""
        self.set_progress_handler(self._is_late, _STEPS_BETWEEN_CHECKS)
        self.text_factory = _decode
        self.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        self.execute("PRAGMA foreign_keys=ON")
        sql_values.install_on_sqlite(self)
        self.create_function("doorward_blanked", 1, without_numbers, deterministic=True)

    def stop(self) -> None:
        """Ends the running statement, or one that is about to start."""
        self.deadline = 0
        self.interrupt()

    def _is_late(self) -> bool:
        return time.monotonic() > self.deadline


def _decode(text: bytes) -> str:
    """The default would raise an error that quotes the text."""
    return text.decode(errors="replace")


def behind(driver: Any) -> SqliteConnection:
    """The connection that aiosqlite runs in its thread."""
    connection: SqliteConnection = driver._conn
    return connection


async def run(driver: Any, work: Callable[[SqliteConnection], T]) -> T:
    """Runs `work` in aiosqlite's thread. If this is cancelled, its statement is stopped."""
    connection = behind(driver)
    try:
        result: T = await driver._execute(work, connection)
    except asyncio.CancelledError:
        connection.stop()
        raise
    return result
