"""Stored conversations. They hold masked text only, and `ownership` says who reaches them."""

import json
import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal
from uuid import uuid4

from pydantic import BaseModel
from pydantic_core import to_json
from sqlalchemy import Row, Text, bindparam, case, cast, column, func, select, text
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.chat.messages import AssistantMessage, UserMessage
from doorward.gateway.chat.question import MAX_HISTORY, Question
from doorward.gateway.chat.stored_responses import delete_idle
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.ownership import (
    CLOSED_CONVERSATION,
    lost_roles,
    recording_refusals,
    require_roles,
    roles_of,
)
from doorward.gateway.gate.proposals.answers import Settlement
from doorward.gateway.gate.results import Decision
from doorward.gateway.infra.audit.trail import Record, Trail, unlinked
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import (
    attached_tools,
    conversations,
    is_id,
    messages,
    proposals,
    reasoning,
)
from doorward.tools import Page

_CLOSED_TITLE = "Closed conversation"
_PAGE = 100
_TITLE_LENGTH = 80
_HISTORY_CHARACTERS = 2_000_000
_IS_UNTITLED = conversations.c.title == ""
_NEWEST_FIRST = messages.c.id.desc()
_LATEST = (
    select(
        *messages.c["id", "role", "content", "untrusted"],
        cast(messages.c.calls, Text).label("calls"),  # A JSON column would lose the fast path.
        conversations.c.roles,
        func.count().over().label("total"),
        func.sum(func.length(messages.c.content)).over(order_by=_NEWEST_FIRST).label("characters"),
    )
    .outerjoin_from(conversations, messages)
    .where(conversations.c.id == bindparam("id"), conversations.c.owner == bindparam("owner"))
    .order_by(_NEWEST_FIRST)
    .limit(MAX_HISTORY)
    .subquery()
)
_HISTORY = (
    select(_LATEST)
    .where(func.coalesce(_LATEST.c.characters, 0) <= _HISTORY_CHARACTERS)
    .order_by(_LATEST.c.id.desc())
)
# All of `save` in one statement of PostgreSQL. The count makes it take the chain's lock last.
_SAVE = text("""
    WITH made AS (
        INSERT INTO doorward_conversations (id, owner, title, roles, created_at, updated_at)
        SELECT CAST(:id AS text), :owner, :title, CAST(:roles AS text),
            CAST(:now AS timestamptz), :now
        WHERE :new RETURNING id
    ), touched AS (
        UPDATE doorward_conversations SET updated_at = :now,
        title = coalesce(nullif(title, ''), :title), roles = CASE
            WHEN CAST(roles AS jsonb) @> CAST(:roles AS jsonb) THEN roles
            ELSE (
                SELECT CAST(json_agg(DISTINCT held) AS text)
                FROM jsonb_array_elements_text(CAST(roles AS jsonb) || CAST(:roles AS jsonb)) held
            )
        END
        WHERE id = :id RETURNING id
    ), added AS (
        INSERT INTO doorward_messages
            (conversation_id, role, content, calls, interrupted, untrusted, created_at)
        SELECT kept.id, role, content, calls, interrupted, untrusted, :now
        FROM (TABLE made UNION ALL TABLE touched) AS kept,
            json_populate_recordset(CAST(NULL AS doorward_messages), :turn) WITH ORDINALITY AS turn
        ORDER BY turn.ordinality RETURNING id
    )
    SELECT audit_logs_append(:lock, :records) AS seq FROM (SELECT count(*) FROM added) AS counted
""").columns(column("seq"))


@dataclass(frozen=True)
class StoredMessage:
    """A message as it is stored. Its fields are columns of the messages table."""

    role: Literal["user", "assistant"]
    content: str
    calls: Sequence[Decision] = ()
    interrupted: bool = False
    untrusted: bool = False
    """Whether a reply was written after the conversation had seen untrusted text."""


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
    closed: bool = False
    """It was made under a role that you have lost. It can only be deleted, and has no own title."""


class Conversation(Heading):
    messages: list[Message]
    """The latest, oldest first."""
    next_cursor: str | None
    """The cursor of the messages before these."""


class Conversations:
    def __init__(self, database: Database, trail: Trail) -> None:
        self._database = database
        self._trail = trail

    async def start(self, caller: Caller) -> Heading:
        """An empty conversation. Its first message gives it a title, and a place in the list."""
        now = datetime.now(UTC)
        heading = Heading(id=uuid4().hex, title="", created_at=now, updated_at=now)
        insert = conversations.insert().values(
            **heading.model_dump(exclude={"closed"}), owner=caller.owner, roles=roles_of(caller)
        )
        async with self._database.write() as db:
            await db.execute(insert)
        return heading

    async def page(self, caller: Caller, skip: int) -> Page[Heading]:
        own = select(conversations).where(conversations.c.owner == caller.owner, ~_IS_UNTITLED)
        newest = own.order_by(conversations.c.updated_at.desc(), conversations.c.id)
        async with self._database.read() as db:
            total = await db.scalar(select(func.count()).select_from(own.subquery())) or 0
            rows = await db.execute(newest.offset(skip).limit(_PAGE))
        return Page[Heading](
            items=[_heading(caller, row) for row in rows],
            total=total,
            next_cursor=str(skip + _PAGE) if skip + _PAGE < total else None,
        )

    async def read(self, caller: Caller, conversation_id: str, before: int = 0) -> Conversation:
        """One page of a conversation. It is returned only once the reading is recorded."""
        query = select(messages).where(messages.c.conversation_id == conversation_id)
        if before:
            query = query.where(messages.c.id < before)
        query = query.order_by(messages.c.id.desc()).limit(_PAGE + 1)
        attempt = self._attempt(caller, "conversation.read", conversation_id)
        async with attempt, self._database.read() as db:
            heading = await _own(db, caller, conversation_id)
            require_roles(caller, heading.roles, CLOSED_CONVERSATION)
            rows = (await db.execute(query)).all()
        resource = "chatbot_session", conversation_id
        details = {"messages": len(rows[:_PAGE])}
        await self._trail.record(caller.record("conversation.read", resource, details))
        return Conversation(
            **heading._mapping,
            messages=[Message(**row._mapping) for row in reversed(rows[:_PAGE])],
            next_cursor=str(rows[_PAGE - 1].id) if len(rows) > _PAGE else None,
        )

    async def with_history(self, caller: Caller, question: Question) -> Question:
        """The question with the latest messages of the conversation that it continues."""
        conversation_id = question.conversation_id or ""
        own = {"id": conversation_id if is_id(conversation_id) else "", "owner": caller.owner}
        async with self._attempt(caller, "conversation.continue", conversation_id):
            rows = (await self._database.execute(_HISTORY, own)).all()
            if not rows:
                raise _missing()
            require_roles(caller, rows[0].roles, CLOSED_CONVERSATION)
        history: list[UserMessage | AssistantMessage] = []
        called_tools: list[str] = []
        for row in reversed(rows):  # A conversation with no messages has one row, with no role.
            called_tools += (call["tool"] for call in json.loads(row.calls or "[]") or ())
            if row.role == "user":
                history.append(UserMessage(row.content))
            elif row.role == "assistant":
                history.append(AssistantMessage(row.content, stored=True, untrusted=row.untrusted))
        return replace(
            question,
            history=history,
            not_loaded=rows[0].total - len(rows),
            called_tools=called_tools,
        )

    async def delete(self, caller: Caller, conversation_id: str) -> None:
        """Deletes a conversation and its proposals, which quote it. Their audit records stay."""
        attempt = self._attempt(caller, "conversation.delete", conversation_id)
        async with attempt, self._database.write() as db:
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
            "responses": delete_idle(before),
            "attached tools": attached_tools.delete().where(attached_tools.c.seen_at < before),
            "reasoning fields": reasoning.delete().where(reasoning.c.expires_at < int(time.time())),
        }
        async with self._database.write() as db:
            counts = {what: (await db.execute(old)).rowcount for what, old in idle.items()}
            record = Record.of_gateway("data.prune", ("data", None), {"before": before, **counts})
            await self._trail.append(db, [record])
        return counts

    async def save(
        self, caller: Caller, turn: Sequence[StoredMessage], record: Record, *, new: bool
    ) -> None:
        """Stores a turn's messages and its audit record in one transaction."""
        assert caller.conversation_id is not None  # noqa: S101
        now = datetime.now(UTC)
        title = " ".join(turn[0].content.split(maxsplit=_TITLE_LENGTH))[:_TITLE_LENGTH]
        heading = {
            "id": caller.conversation_id,
            "owner": caller.owner,
            "title": title,
            "roles": roles_of(caller),
        }
        if not self._database.is_sqlite:
            rows = to_json([vars(message) for message in turn]).decode()
            values = {"now": now, "new": new, "turn": rows}
            await self._database.execute(_SAVE, heading | values | unlinked([record]))
            return
        async with self._database.write() as db:
            if new:
                times = {"created_at": now, "updated_at": now}
                await db.execute(conversations.insert(), heading | times)
            await _add_messages(db, caller, caller.conversation_id, turn, title)
            await self._trail.append(db, [record])

    def _attempt(self, caller: Caller, action: str, key: str) -> AbstractAsyncContextManager[None]:
        return recording_refusals(
            self._database, self._trail, caller, action, "chatbot_session", key
        )


async def _add_messages(
    db: AsyncConnection,
    caller: Caller,
    conversation_id: str,
    added: Sequence[StoredMessage],
    first_title: str = "",
) -> None:
    """Nothing is added to a conversation that was deleted meanwhile."""
    now = datetime.now(UTC)
    update = conversations.update().where(conversations.c.id == conversation_id)
    title = case((_IS_UNTITLED, first_title), else_=conversations.c.title)
    touch = update.values(updated_at=now, title=title)
    old_roles = await db.scalar(touch.returning(conversations.c.roles))
    if old_roles is None:
        return
    roles = roles_of(caller, old_roles)
    if roles != old_roles:
        await db.execute(update.values(roles=roles))
    rows = [
        {
            **vars(message),
            "calls": [call.model_dump(mode="json") for call in message.calls],
            "conversation_id": conversation_id,
            "created_at": now,
        }
        for message in added
    ]
    await db.execute(messages.insert(), rows)


async def add_settlement(
    db: AsyncConnection, caller: Caller, conversation_id: str | None, settlement: Settlement
) -> None:
    """A proposal that is settled by its own route still gets an answer in its conversation."""
    if conversation_id and caller.channel == "api":
        message = StoredMessage(
            role="assistant",
            content=settlement.text,
            calls=settlement.calls,
            untrusted=settlement.untrusted,
        )
        await _add_messages(db, caller, conversation_id, [message])


def _heading(caller: Caller, row: Row[Any]) -> Heading:
    heading = Heading(**row._mapping)
    if lost_roles(caller, row.roles):
        return heading.model_copy(update={"title": _CLOSED_TITLE, "closed": True})
    return heading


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
