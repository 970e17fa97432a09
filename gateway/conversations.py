"""Stored conversations. They hold masked text only, and only their owner reaches them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_core import to_json
from sqlalchemy import Row, bindparam, column, func, select, text
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.audit.trail import Record, Trail, unlinked
from doorward.gateway.caller import Caller
from doorward.gateway.decisions import Decision
from doorward.gateway.refusals import Reason, Refusal
from doorward.gateway.storage.database import Database
from doorward.gateway.storage.tables import conversations, is_id, messages, proposals
from doorward.tools import Page

_PAGE = 100
_TITLE = 80
_HISTORY = (
    select(messages.c.role, messages.c.content, messages.c.untrusted)
    .outerjoin_from(conversations, messages)
    .where(conversations.c.id == bindparam("id"), conversations.c.owner == bindparam("owner"))
    .order_by(messages.c.id.desc())
    .limit(_PAGE)
)
# All of `save` in one statement of PostgreSQL. The count makes it take the chain's lock last.
_SAVE = text("""
    WITH made AS (
        INSERT INTO doorward_conversations (id, owner, title, created_at, updated_at)
        SELECT CAST(:id AS text), :owner, :title, CAST(:now AS timestamptz), :now
        WHERE :new RETURNING id
    ), touched AS (
        UPDATE doorward_conversations SET updated_at = :now WHERE id = :id RETURNING id
    ), added AS (
        INSERT INTO doorward_messages
            (conversation_id, role, content, calls, interrupted, untrusted, created_at)
        SELECT kept.id, role, content, calls, interrupted, untrusted, :now
        FROM (TABLE made UNION ALL TABLE touched) AS kept,
            json_populate_recordset(CAST(NULL AS doorward_messages), :said) WITH ORDINALITY AS said
        ORDER BY said.ordinality RETURNING id
    )
    SELECT audit_logs_append(:lock, :records) AS seq FROM (SELECT count(*) FROM added) AS counted
""").columns(column("seq"))


@dataclass(frozen=True)
class Said:
    role: Literal["user", "assistant"]
    content: str
    calls: Sequence[Decision] = ()
    interrupted: bool = False
    untrusted: bool = False
    """A reply that was written after the conversation had seen untrusted text."""


class Message(BaseModel):
    id: int
    role: Literal["user", "assistant"]
    content: str
    calls: list[Decision]
    interrupted: bool
    created_at: datetime


class Heading(BaseModel):
    id: str
    title: str
    created_at: datetime
    updated_at: datetime


class Conversation(Heading):
    messages: list[Message]
    """The latest, oldest first."""
    next_cursor: str | None
    """For the messages before these."""


class Conversations:
    def __init__(self, database: Database, trail: Trail) -> None:
        self._database, self._trail = database, trail

    async def page(self, caller: Caller, skip: int) -> Page[Heading]:
        own = select(conversations).where(conversations.c.owner == caller.owner)
        newest = own.order_by(conversations.c.updated_at.desc(), conversations.c.id)
        async with self._database.read() as db:
            total = await db.scalar(select(func.count()).select_from(own.subquery())) or 0
            rows = await db.execute(newest.offset(skip).limit(_PAGE))
        return Page[Heading](
            items=[Heading(**row._mapping) for row in rows],
            total=total,
            next_cursor=str(skip + _PAGE) if skip + _PAGE < total else None,
        )

    async def read(self, caller: Caller, conversation_id: str, before: int = 0) -> Conversation:
        query = select(messages).where(messages.c.conversation_id == conversation_id)
        if before:
            query = query.where(messages.c.id < before)
        async with self._database.read() as db:
            heading = await _own(db, caller, conversation_id)
            rows = (await db.execute(query.order_by(messages.c.id.desc()).limit(_PAGE + 1))).all()
        return Conversation(
            **heading._mapping,
            messages=[Message(**row._mapping) for row in reversed(rows[:_PAGE])],
            next_cursor=str(rows[_PAGE - 1].id) if len(rows) > _PAGE else None,
        )

    async def history(self, caller: Caller, conversation_id: str) -> list[Said]:
        """The latest messages, oldest first."""
        own = {"id": conversation_id if is_id(conversation_id) else "", "owner": caller.owner}
        if not (rows := (await self._database.execute(_HISTORY, own)).all()):
            raise _missing()
        return [Said(r.role, r.content, untrusted=r.untrusted) for r in reversed(rows) if r.role]

    async def delete(self, caller: Caller, conversation_id: str) -> None:
        """Its proposals go with it, since they quote it. The audit trail keeps their decisions."""
        async with self._database.write() as db:
            await _own(db, caller, conversation_id)
            await db.execute(
                proposals.delete().where(proposals.c.conversation_id == conversation_id)
            )
            await db.execute(conversations.delete().where(conversations.c.id == conversation_id))
            record = caller.record("conversation.delete", ("chatbot_session", conversation_id), {})
            await self._trail.append(db, [record])

    async def prune(self, before: datetime) -> dict[str, int]:
        idle = {
            "proposals": proposals.delete().where(proposals.c.expires_at < before),
            "conversations": conversations.delete().where(conversations.c.updated_at < before),
        }
        async with self._database.write() as db:
            counts = {what: (await db.execute(old)).rowcount for what, old in idle.items()}
            record = Record.of_gateway("data.prune", ("data", None), {"before": before, **counts})
            await self._trail.append(db, [record])
        return counts

    async def save(self, caller: Caller, said: Sequence[Said], record: Record, new: bool) -> None:
        """A turn and its record, together."""
        assert caller.conversation_id is not None  # noqa: S101
        now, title = datetime.now(UTC), " ".join(said[0].content.split())[:_TITLE]
        heading = {"id": caller.conversation_id, "owner": caller.owner, "title": title}
        if not self._database.is_sqlite:
            turn = {"now": now, "new": new, "said": to_json([*map(vars, said)]).decode()}
            await self._database.execute(_SAVE, heading | turn | unlinked([record]))
            return
        async with self._database.write() as db:
            if new:
                times = {"created_at": now, "updated_at": now}
                await db.execute(conversations.insert(), heading | times)
            await add_messages(db, caller.conversation_id, said)
            await self._trail.append(db, [record])


async def add_messages(db: AsyncConnection, conversation_id: str, said: Sequence[Said]) -> None:
    """Nothing is added to a conversation that was deleted meanwhile."""
    now = datetime.now(UTC)
    touch = conversations.update().where(conversations.c.id == conversation_id)
    if (await db.execute(touch.values(updated_at=now))).rowcount:
        rows = [
            vars(one)
            | {"calls": [call.model_dump(mode="json") for call in one.calls]}
            | {"conversation_id": conversation_id, "created_at": now}
            for one in said
        ]
        await db.execute(messages.insert(), rows)


async def _own(db: AsyncConnection, caller: Caller, conversation_id: str) -> Row[Any]:
    query = select(conversations).where(
        conversations.c.id == conversation_id, conversations.c.owner == caller.owner
    )
    row = (await db.execute(query)).first() if is_id(conversation_id) else None
    if row is None:
        raise _missing()
    return row


def _missing() -> Refusal:
    return Refusal(Reason.NOT_FOUND, "You have no such conversation.")
