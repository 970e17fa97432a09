"""Compares the tools that clients attach with their pins, and remembers them for a reviewer.

`doorward tools` reads what is remembered. Nothing here changes what a model is offered.
"""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from pydantic_core import to_json
from sqlalchemy import select
from sqlalchemy.dialects import postgresql, sqlite

from doorward.gateway.backends.external.client_tools import runs_in_client
from doorward.gateway.backends.external.pinning.discovered import MAX_PIN, client_pin
from doorward.gateway.chat.events import ToolNotice, ToolStatus
from doorward.gateway.chat.model_request import ToolDefinition
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.rate_limits import Limiter
from doorward.gateway.infra.offload import offload
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import attached_tools
from doorward.gateway.policy.bounded_cache import BoundedCache
from doorward.gateway.policy.catalog.external_tool import OutsideTool, Pin

MAX_REMEMBERED = 1000
"""The most tools in the table. The one that was seen longest ago makes room."""
MAX_OF_ONE_USER = 500
_LONGEST_NAME = 64
_SAMPLES = ("default", "const", "enum", "example", "examples")
"""The keywords of a schema that hold values of the argument."""


@dataclass(frozen=True)
class _Seen:
    """What a worker keeps of a definition, so that it is read only once."""

    name: str
    """Masked."""
    pins: frozenset[bytes]
    """The digests of the pins that it equals: as it was sent, and masked."""


class AttachedTools:
    def __init__(self, database: Database, limiter: Limiter) -> None:
        self._database = database
        self._limiter = limiter
        self._seen = BoundedCache[bytes, _Seen](10 * MAX_REMEMBERED)

    async def notice(self, caller: Caller, tools: Sequence[ToolDefinition]) -> list[ToolNotice]:
        """Remembers the definitions that are new today, and says which differ from policy."""
        if not tools:
            return []
        now = datetime.now(UTC)
        keys = await offload(lambda: [_digest([now.date(), tool]) for tool in tools], tools)
        seen = {key: self._seen[key] for key in keys if key in self._seen}
        new = {key: tool for key, tool in zip(keys, tools, strict=True) if key not in seen}
        if new:
            seen |= await self._remember(caller, new, now)
        admitted = {tool.name for tool in caller.admitted_tools()}
        notices = []
        for key, tool in zip(keys, tools, strict=True):
            if status := _status(caller, tool.name, seen[key], admitted):
                notices.append(ToolNotice(name=seen[key].name, status=status))
        return notices

    async def _remember(
        self, caller: Caller, new: Mapping[bytes, ToolDefinition], now: datetime
    ) -> dict[bytes, _Seen]:
        masker = Masker(caller.policy.fields)
        read = await offload(lambda: {key: _read(masker, tool) for key, tool in new.items()}, new)
        seen = {key: found for key, (found, _) in read.items()}
        definitions = {found.name: text for found, text in read.values()}
        if await self._limiter.may_store_tools(caller):
            await self._store(caller, definitions, now)
            self._seen.update(seen)
        return seen

    async def _store(self, caller: Caller, definitions: Mapping[str, str], now: datetime) -> None:
        rows = [
            {"name": name, "definition": text, "owner": caller.owner, "seen_at": now}
            for name, text in list(definitions.items())[:MAX_OF_ONE_USER]
        ]
        insert: Any = (sqlite if self._database.is_sqlite else postgresql).insert(attached_tools)
        upsert = insert.on_conflict_do_update(
            attached_tools.primary_key,
            set_={name: insert.excluded[name] for name in ("definition", "owner", "seen_at")},
        )
        newest = select(attached_tools.c.name).order_by(attached_tools.c.seen_at.desc())
        own = newest.where(attached_tools.c.owner == caller.owner)
        async with self._database.write("attached tools") as db:
            await db.execute(upsert, rows)
            for surplus in (own.offset(MAX_OF_ONE_USER), newest.offset(MAX_REMEMBERED)):
                await db.execute(attached_tools.delete().where(attached_tools.c.name.in_(surplus)))
        if definitions.keys() - caller.policy.pack.tools_by_name.keys():
            message = "A client attached tools that policy does not know: `doorward tools status`."
            logging.getLogger("doorward").warning(message)


def _status(caller: Caller, name: str, seen: _Seen, admitted: set[str]) -> ToolStatus | None:
    tool = caller.policy.pack.tools_by_name.get(name)
    if tool is None:
        return "unknown"
    if not runs_in_client(tool):
        return "name_taken"
    if name not in admitted:
        return "not_granted"
    return None if _pin_digest(tool) in seen.pins else "changed"


def _read(masker: Masker, tool: ToolDefinition) -> tuple[_Seen, str]:
    """What to keep of a definition, and its text for the table. Too large a one has no text."""
    name = masker.text(tool.name[: 2 * _LONGEST_NAME])
    sent = {"description": tool.description, "parameters": tool.parameters}
    if len(to_json(sent)) > MAX_PIN:
        return _Seen(name, frozenset()), ""
    masked = _masked(masker, sent)
    pins = (client_pin({"name": tool.name, **form}) for form in (sent, masked))
    digests = frozenset(_digest_of_pin(pin) for pin in pins if pin is not None)
    return _Seen(name, digests), json.dumps(masked)


def _masked(masker: Masker, schema: Any, argument: str = "") -> Any:
    """Masks a schema's texts and sample values. An argument that is called `ssn` stays one."""
    if isinstance(schema, str):
        return masker.text(schema)
    if isinstance(schema, list):
        return [_masked(masker, item, argument) for item in schema]
    if not isinstance(schema, Mapping):
        return schema
    masked = {}
    for key, value in schema.items():
        if key in ("properties", "$defs") and isinstance(value, Mapping):
            inner = {masker.text(name): _masked(masker, part, name) for name, part in value.items()}
        elif key in _SAMPLES:
            (inner,) = masker.data({argument: value}).values()
        else:
            inner = _masked(masker, value, argument)
        masked[masker.text(key)] = inner
    return masked


@lru_cache(2048)
def _pin_digest(tool: OutsideTool) -> bytes:
    return _digest_of_pin(tool.pin)


def _digest_of_pin(pin: Pin) -> bytes:
    return _digest(json.dumps([pin.description, pin.input_schema], sort_keys=True))


def _digest(value: object) -> bytes:
    return hashlib.sha256(to_json(value)).digest()
