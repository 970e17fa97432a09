"""Counts each user's messages of the day. The count is in the database, so it outlasts restarts."""

import time
from typing import Any

from sqlalchemy import BigInteger, Column, Table, Text, bindparam, case, func, select, true
from sqlalchemy.dialects import postgresql, sqlite

from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import metadata

_DAY_SECONDS = 86_400

quotas = Table(
    "doorward_quotas",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("used", BigInteger, nullable=False),
    Column("resets_at", BigInteger, nullable=False),  # Seconds since the epoch.
)

_OWNER = bindparam("user", type_=Text)
_RESETS_AT = select(quotas.c.resets_at).where(quotas.c.owner == _OWNER)


class Quotas:
    """A user's day starts with their first message, and lasts 24 hours."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._take = _take_statement(on_sqlite=database.is_sqlite)

    async def take(self, owner: str, limit: int) -> bool:
        """Counts one message, unless `limit` were counted already. It is exact across workers."""
        values = {"user": owner, "most": limit, "now": int(time.time())}
        counted = await self._database.change(self._take, values)
        return counted.first() is not None

    async def resets_at(self, owner: str) -> int:
        found = await self._database.execute(_RESETS_AT, {"user": owner})
        return int(found.scalar() or 0)


def _take_statement(*, on_sqlite: bool) -> Any:
    """An upsert that returns a row only if it counted the message."""
    now = bindparam("now", type_=BigInteger)
    ended = quotas.c.resets_at <= now
    insert: Any = (sqlite if on_sqlite else postgresql).insert(quotas)
    upsert = insert.values(owner=_OWNER, used=1, resets_at=now + _DAY_SECONDS)
    upsert = upsert.on_conflict_do_update(
        quotas.primary_key,
        set_={
            "used": case((ended, 1), else_=quotas.c.used + 1),
            "resets_at": case((ended, insert.excluded.resets_at), else_=quotas.c.resets_at),
        },
        where=ended | (quotas.c.used < bindparam("most", type_=BigInteger)),
    )
    if on_sqlite:
        return upsert.returning(quotas.c.used)
    # The turn need not wait for the disk here: the commit of its audit record flushes this one.
    return upsert.returning(func.set_config("synchronous_commit", "off", true()))
