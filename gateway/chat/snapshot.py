"""A few figures for the prompt and the greeting, read through the gate like any other call."""

import asyncio
import hashlib
import time
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from doorward.gateway.chat import memory
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.gate import Gate
from doorward.gateway.infra.errors import as_refusal
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.policy.bounded_cache import BoundedCache
from doorward.gateway.policy.catalog.builtin_tools import PERSONALIZE
from doorward.tools import Glance, Pack

_FRESH_SECONDS = 60
_MAX_CACHED = 10_000


@dataclass(frozen=True, kw_only=True)
class Preference:
    """How the user wants to be answered."""

    text: str
    untrusted: bool
    """Whether an outsider may have worded it."""


class Notice(BaseModel):
    """An alert, with the typed commands that act on it."""

    text: str
    open: str | None
    """The command that shows what it is about."""
    clear: str | None
    """The command that marks that as read."""


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    lines: list[str]
    """Figures for the system prompt."""
    notices: list[Notice]
    """What needs the user's attention, for the greeting."""
    version: str
    """What `Snapshots.version` gave just before it was taken."""
    preferences: list[Preference]
    taken_at: float
    """A reading of `time.monotonic`."""


class Snapshots:
    """Takes each user's snapshot, and caches it for a minute."""

    def __init__(self, pack: Pack, gate: Gate, database: Database) -> None:
        self._pack = pack
        self._gate = gate
        self._database = database
        self._cache = BoundedCache[Hashable, Snapshot](_MAX_CACHED)

    async def recent(self, caller: Caller) -> Snapshot:
        snapshot = self._cache.get(_key(caller))
        if snapshot is None or time.monotonic() - snapshot.taken_at > _FRESH_SECONDS:
            return await self.take(caller)
        return snapshot

    def forget(self, caller: Caller) -> None:
        self._cache.pop(_key(caller), None)

    async def version(self, caller: Caller) -> str:
        """A digest that changes with a watched alert. It calls no tool, and records nothing."""
        reader = _reader(caller)
        watches = [glance.watch for glance in self._glances(reader) if glance.watch]
        if not watches:
            return ""
        async with (
            self._database.read() as db,
            self._gate.scopes.open(db, reader, writable=False) as scope,
        ):
            found = [(await scope.db.execute(watch(reader.principal))).all() for watch in watches]
        return hashlib.sha256(repr(found).encode()).hexdigest()[:16]

    def _glances(self, reader: Caller) -> list[Glance[Any, Any]]:
        admitted = reader.admitted_tools()
        return [
            glance
            for glance in self._pack.snapshot
            if glance.tool in admitted
            if not glance.tool.writes
            # Nobody asked for this read, so it must not use up a quota or pass for a check.
            if glance.tool.name not in reader.policy.totals_listing
        ]

    async def take(self, caller: Caller) -> Snapshot:
        reader = _reader(caller)
        version = await self.version(caller)
        admitted = reader.admitted_tools()
        glances = self._glances(reader)
        calls = [
            self._gate.call(reader, glance.tool.name, dict(glance.arguments).copy)
            for glance in glances
        ]
        answers = await asyncio.gather(*calls)
        preferences = []
        if PERSONALIZE in admitted:
            notes = await memory.visible(self._database, caller)
            preferences = [Preference(text=note.text, untrusted=note.untrusted) for note in notes]
        lines = []
        notices = []
        for glance, answer in zip(glances, answers, strict=True):
            if answer.data is None:
                continue
            try:
                result = glance.tool.output.model_validate(answer.data)
                line = glance.line(result)
                alert = glance.alert(result) if glance.alert else None
            except Exception as error:  # noqa: BLE001 - a turn can do without one line
                as_refusal(error)
                continue
            if line:
                lines.append(line)
            if alert:
                notices.append(_notice(alert, glance, can_clear=glance.clear in admitted))
        snapshot = Snapshot(
            lines=lines,
            notices=notices,
            version=version,
            preferences=preferences,
            taken_at=time.monotonic(),
        )
        self._cache[_key(caller)] = snapshot
        return snapshot


def _reader(caller: Caller) -> Caller:
    return replace(caller, channel="snapshot", only=None)


def _notice(text: str, glance: Glance[Any, Any], *, can_clear: bool) -> Notice:
    needs_arguments = any(field.is_required() for field in glance.tool.input.model_fields.values())
    return Notice(
        text=text,
        open=None if needs_arguments else f"/{glance.tool.name}",
        clear=f"/{glance.clear.name}" if glance.clear and can_clear else None,
    )


def _key(caller: Caller) -> Hashable:
    """A change of role or of policy makes a new snapshot at once."""
    return caller.principal, caller.policy.revision
