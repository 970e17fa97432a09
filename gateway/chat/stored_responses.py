"""Stored responses, which a client continues by an id in place of sending the conversation.

Each holds what its request added and what was answered, masked. It names the response before it,
so a conversation can branch. `ownership` says who reaches one.
"""

import re
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any
from uuid import uuid4

from pydantic import BaseModel, TypeAdapter
from sqlalchemy import Delete, Row, Select, bindparam, case, func, literal_column, select

from doorward.gateway.chat.events import Answer, Event, Finish, Tokens
from doorward.gateway.chat.messages import AssistantMessage, Message
from doorward.gateway.chat.question import MAX_HISTORY
from doorward.gateway.chat.response_items import (
    StoredItem,
    StoredReply,
    masked_call,
    masked_items,
    typed_values,
    without_echoes,
)
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.ownership import (
    CLOSED_CONVERSATION,
    recording_refusals,
    require_roles,
    roles_of,
)
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.offload import offload
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import responses

_MAX_CHARACTERS = 4_000_000
"""Once this much of a conversation is loaded, its earlier responses are left out."""
_RESPONSE_ID = re.compile(r"resp_([0-9a-f]{32})")
_ITEM_ID = re.compile(r"msg_([0-9a-f]{32})|fc_([0-9a-f]{32})_([0-9]{1,2})")
_ITEMS = TypeAdapter(list[StoredItem])
_INSERT = responses.insert().values({c.name: bindparam(c.name) for c in responses.c})


@dataclass(frozen=True, kw_only=True)
class ResponseHeading:
    model: str
    previous_id: str | None
    id: str = field(default_factory=lambda: f"resp_{uuid4().hex}")
    created_at: int = field(default_factory=lambda: int(time.time()))


class StoredOutput(BaseModel):
    model: str
    messages_before: int
    """How many messages the responses before it hold."""
    typed: dict[str, str]
    """The `typed_values` of its input. A later result that repeats one is masked by them."""
    reply: StoredReply
    finish: Finish
    usage: Tokens


@dataclass(frozen=True, kw_only=True)
class Earlier:
    """The conversation up to and with one response."""

    messages: Sequence[Message] = ()
    typed: Mapping[str, str] = field(default_factory=dict)
    first_id: str | None = None
    not_loaded: int = 0
    """How many messages came before these, in a conversation that is too long to load."""


def item_id(response_id: str, call: int | None = None) -> str:
    """The id of a response's text, or of one of its calls."""
    key = _key(response_id)
    return f"msg_{key}" if call is None else f"fc_{key}_{call}"


def delete_idle(before: datetime) -> Delete:
    """Deletes the conversations whose latest response is older, with all their branches."""
    latest = func.max(responses.c.created_at)
    idle = select(responses.c.first_id).group_by(responses.c.first_id).correlate(None)
    idle = idle.having(latest < int(before.timestamp()))
    return responses.delete().where(responses.c.first_id.in_(idle))


def _chain() -> Select[*tuple[Any, ...]]:
    """One of an owner's responses and those before it, oldest first, within the bounds."""
    size = func.length(responses.c.input) + func.length(responses.c.output)
    chain = (
        select(responses, literal_column("1").label("depth"), size.label("size"))
        .where(responses.c.id == bindparam("id"), responses.c.owner == bindparam("owner"))
        .cte(recursive=True)
    )
    before = select(responses, chain.c.depth + 1, chain.c.size + size).where(
        responses.c.id == chain.c.previous_id,
        chain.c.depth < MAX_HISTORY,
        chain.c.size < _MAX_CHARACTERS,
    )
    chain = chain.union_all(before)
    return select(chain).order_by(chain.c.depth.desc())


_CHAIN = _chain()


class StoredResponses:
    def __init__(self, database: Database, trail: Trail, keys: Keys) -> None:
        self._database = database
        self._trail = trail
        self._keys = keys

    async def earlier(self, caller: Caller, response_id: str | None) -> Earlier:
        """The conversation that a request continues, if it continues one."""
        if not response_id:
            return Earlier()
        async with self._attempt(caller, "response.continue", _key(response_id)):
            own = {"id": _key(response_id), "owner": caller.owner}
            rows = (await self._database.execute(_CHAIN, own)).all()
            if not rows:
                raise _missing()
            for row in rows:
                require_roles(caller, row.roles, CLOSED_CONVERSATION)
        oldest = rows[0]
        is_cut = oldest.previous_id is not None
        if is_cut and oldest.depth < MAX_HISTORY and oldest.size < _MAX_CHARACTERS:
            message = "An earlier response of that conversation was deleted, so it cannot go on."
            raise Refusal(Reason.NOT_FOUND, message)
        texts = [(row.input, row.output) for row in rows]
        return await offload(partial(_earlier, texts, oldest.first_id), texts)

    async def joined(
        self, caller: Caller, earlier: Earlier, sent: Sequence[Message]
    ) -> list[Message]:
        """The whole conversation. A value that is masked in its stored part is in the rest too."""
        mask = partial(without_echoes, caller, self._keys, earlier.typed, sent)
        return [*earlier.messages, *await offload(mask, sent if earlier.typed else ())]

    async def referenced(
        self, caller: Caller, item_ids: Sequence[str]
    ) -> dict[str, AssistantMessage]:
        """The text or the call that each `item_id` names."""
        if not item_ids:
            return {}
        places = {given: _place(given) for given in item_ids}
        keys = [places[given][0] for given in item_ids]
        rows = await self._own(caller, "response.continue", keys)
        if sum(rows[key].size for key in keys) > _MAX_CHARACTERS:
            message = f"The items that it refers to are over {_MAX_CHARACTERS} characters."
            raise Refusal(Reason.TOO_LARGE, message)
        outputs = {key: row.output for key, row in rows.items()}
        return await offload(partial(_items, places, outputs), outputs)

    async def storing(
        self,
        events: AsyncGenerator[Event, None],
        caller: Caller,
        heading: ResponseHeading,
        earlier: Earlier,
        sent: Sequence[Message],
    ) -> AsyncGenerator[Event, None]:
        """Passes a turn's events on. It is stored before its answer, and not if it fails."""
        async with aclosing(events):
            async for event in events:
                if isinstance(event, Answer):
                    row = partial(self._row, caller, heading, earlier, sent, event)
                    await self._database.change(_INSERT, await offload(row, sent, earlier, event))
                yield event

    async def read(self, caller: Caller, response_id: str) -> tuple[ResponseHeading, StoredOutput]:
        """A response is returned only once the reading is recorded."""
        key = _key(response_id)
        row = (await self._own(caller, "response.read", [key]))[key]
        await self._trail.record(caller.record("response.read", ("response", key), {}))
        output = StoredOutput.model_validate_json(row.output)
        heading = ResponseHeading(
            id=response_id,
            model=output.model,
            created_at=row.created_at,
            previous_id=row.previous_id and f"resp_{row.previous_id}",
        )
        return heading, output

    async def delete(self, caller: Caller, response_id: str) -> None:
        key = _key(response_id)
        own = responses.delete().where(responses.c.id == key, responses.c.owner == caller.owner)
        async with self._attempt(caller, "response.delete", key), self._database.write() as db:
            if not (await db.execute(own)).rowcount:
                raise _missing()
            await self._trail.append(db, [caller.record("response.delete", ("response", key), {})])

    async def _own(self, caller: Caller, action: str, keys: Sequence[str]) -> dict[str, Row[Any]]:
        """The caller's responses, without their input. It refuses if any is out of reach.

        Several outputs that are too large together are not loaded.
        """
        size = func.length(responses.c.output)
        fits = (func.sum(size).over() <= _MAX_CHARACTERS) | (func.count().over() == 1)
        query = select(
            *responses.c["id", "roles", "previous_id", "created_at"],
            size.label("size"),
            case((fits, responses.c.output)).label("output"),
        ).where(responses.c.id.in_(keys), responses.c.owner == caller.owner)
        rows = {row.id: row for row in await self._database.execute(query)}
        for key in dict.fromkeys(keys):
            async with self._attempt(caller, action, key):
                if key not in rows:
                    raise _missing()
                require_roles(caller, rows[key].roles, CLOSED_CONVERSATION)
        return rows

    def _row(
        self,
        caller: Caller,
        heading: ResponseHeading,
        earlier: Earlier,
        sent: Sequence[Message],
        answer: Answer,
    ) -> dict[str, Any]:
        typed = typed_values(caller, self._keys, sent)
        sent = without_echoes(caller, self._keys, {**earlier.typed, **typed}, sent)
        masker = Masker(caller.policy.fields)
        reply = StoredReply(
            text=answer.to_store.text,
            calls=[masked_call(masker, call) for call in answer.to_store.tool_calls],
            stored=True,
            untrusted=answer.to_store.untrusted,
        )
        output = StoredOutput(
            model=masker.numbers(heading.model),
            messages_before=earlier.not_loaded + len(earlier.messages),
            typed=typed,
            reply=reply,
            finish=answer.finish_reason,
            usage=answer.usage,
        )
        items = masked_items(caller, self._keys, earlier.messages, sent)
        return {
            "id": _key(heading.id),
            "owner": caller.owner,
            "roles": roles_of(caller),
            "previous_id": _key(heading.previous_id) if heading.previous_id else None,
            "first_id": earlier.first_id or _key(heading.id),
            "input": _ITEMS.dump_json(items).decode(),
            "output": output.model_dump_json(),
            "created_at": heading.created_at,
        }

    def _attempt(self, caller: Caller, action: str, key: str) -> AbstractAsyncContextManager[None]:
        return recording_refusals(self._database, self._trail, caller, action, "response", key)


def _key(response_id: str) -> str:
    """The key of a response's row. It is empty for an id that is none of the gateway's."""
    found = _RESPONSE_ID.fullmatch(response_id)
    return found[1] if found else ""


def _place(given: str) -> tuple[str, int | None]:
    """The key of an item's response, and its number if it is a call."""
    found = _ITEM_ID.fullmatch(given)
    if found is None:
        return "", None
    return (found[1], None) if found[1] else (found[2], int(found[3]))


def _earlier(rows: Sequence[tuple[str, str]], first_id: str) -> Earlier:
    """`rows` has the input and the output of each response, oldest first."""
    outputs = [StoredOutput.model_validate_json(output) for _, output in rows]
    messages: list[Message] = []
    for (sent, _), output in zip(rows, outputs, strict=True):
        messages += [item.message() for item in _ITEMS.validate_json(sent)]
        messages.append(output.reply.message())
    return Earlier(
        messages=messages,
        typed={digest: mask for output in outputs for digest, mask in output.typed.items()},
        first_id=first_id,
        not_loaded=outputs[0].messages_before,
    )


def _items(
    places: dict[str, tuple[str, int | None]], outputs: dict[str, str]
) -> dict[str, AssistantMessage]:
    items = {}
    for given, (key, call) in places.items():
        reply = StoredOutput.model_validate_json(outputs[key]).reply.message()
        if call is None:
            items[given] = replace(reply, tool_calls=())
        elif call < len(reply.tool_calls):
            items[given] = replace(reply, content="", tool_calls=(reply.tool_calls[call],))
        else:
            raise _missing()
    return items


def _missing() -> Refusal:
    message = "You have no such response. One that was sent with `store: false` is not kept."
    return Refusal(Reason.NOT_FOUND, message)
