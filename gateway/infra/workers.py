"""What each worker runs, kept in the database for the console and `doorward policy status`."""

import asyncio
import os
import socket
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.infra.audit.trail import Record, Trail
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import revisions, workers
from doorward.gateway.policy import Policy
from doorward.gateway.policy.files.folder import Texts

_HEARTBEAT = timedelta(seconds=5)
_GONE_AFTER = 3 * _HEARTBEAT
_SHADOW_FIELDS = {"shadow", "shadow_refused"}


class Refused(BaseModel):
    revision: str
    problems: list[str]


class Worker(BaseModel):
    name: str
    revision: str
    since: datetime
    refused: Refused | None = None
    """The revision in its folder, while that one is refused."""
    shadow: str | None = None
    shadow_refused: Refused | None = None


class WorkerRegistry:
    """Keeps this worker's row up to date, and records each revision that it loads or refuses."""

    def __init__(self, database: Database, trail: Trail, policy: Policy) -> None:
        self._database = database
        self._trail = trail
        name = f"{socket.gethostname()}:{os.getpid()}:{id(self):x}"
        self.worker = Worker(name=name, revision=policy.revision, since=datetime.now(UTC))

    async def load(self, policy: Policy) -> None:
        """Records a revision and keeps its files. Only then may it decide anything."""
        now = datetime.now(UTC)
        worker = self.worker.model_copy(
            update={"revision": policy.revision, "since": now, "refused": None}
        )
        is_this = revisions.c.revision == policy.revision
        async with self._database.write("revisions") as db:
            if not await db.scalar(select(revisions.c.revision).where(is_this)):
                tests = policy.texts.tests
                texts = {name: text for name, text in policy.texts.items() if name not in tests}
                await db.execute(revisions.insert().values(revision=policy.revision, texts=texts))
            await _store(db, worker)
            await self._trail.append(db, [self._record(policy.revision, "allowed")])
        self.worker = self.worker.model_copy(update=worker.model_dump(exclude=_SHADOW_FIELDS))

    async def refuse(self, refused: Refused | None) -> None:
        if refused and refused != self.worker.refused:
            await self._trail.record(self._record(refused.revision, "denied", refused.problems))
        await self.note(refused=refused)

    async def note(self, **changes: object) -> None:
        self.worker = self.worker.model_copy(update=changes)
        async with self._database.write("revisions") as db:
            await _store(db, self.worker)

    async def heartbeat(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT.total_seconds())
            with suppress(Refusal):  # The outage is logged where it is met.
                await self.note()

    async def leave(self) -> None:
        with suppress(Refusal):
            async with self._database.write() as db:
                await db.execute(workers.delete().where(workers.c.name == self.worker.name))

    def _record(self, revision: str, outcome: str, problems: list[str] | None = None) -> Record:
        details: dict[str, object] = {"worker": self.worker.name}
        if problems:
            details["problems"] = problems
        return Record.of_gateway("policy.load", ("policy", revision), details, outcome)


async def running(database: Database) -> list[Worker]:
    query = select(workers.c.state).where(workers.c.seen_at > datetime.now(UTC) - _GONE_AFTER)
    async with database.read() as db:
        states = await db.scalars(query.order_by(workers.c.name))
    return [Worker.model_validate_json(state) for state in states]


async def texts_of(database: Database, revision: str) -> Texts | None:
    """The files of a revision that has run, without its cases."""
    async with database.read() as db:
        texts = await db.scalar(select(revisions.c.texts).where(revisions.c.revision == revision))
    return None if texts is None else Texts(texts)


async def _store(db: AsyncConnection, worker: Worker) -> None:
    now = datetime.now(UTC)
    gone = (workers.c.name == worker.name) | (workers.c.seen_at < now - _GONE_AFTER)
    await db.execute(workers.delete().where(gone))
    row = {"name": worker.name, "seen_at": now, "state": worker.model_dump_json()}
    await db.execute(workers.insert(), row)
