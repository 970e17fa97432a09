"""Metering each model call by organisation and feature, and the gates of a tier."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel
from sqlalchemy import func, select
from sqlalchemy.dialects import postgresql, sqlite

from doorward.gateway.caller import Caller
from doorward.gateway.chat.budget import compact, tokens
from doorward.gateway.policy import Policy
from doorward.gateway.providers import Model, ProposedCall, Text, Usage
from doorward.gateway.refusals import Reason, Refusal
from doorward.gateway.storage.database import Database
from doorward.gateway.storage.tables import usage

_SECONDS = 2
"""Counts are written, and those of other workers are read, this often."""
_COUNTS = ("calls", "prompt_tokens", "completion_tokens")


class Spent(BaseModel):
    day: date
    feature: str
    calls: int
    prompt_tokens: int
    completion_tokens: int


class Statement(BaseModel):
    tier: str | None
    features: list[str]
    tokens_per_day: int | None
    today: date
    items: list[Spent]


def require(policy: Policy, org_id: object, feature: str) -> None:
    if feature not in policy.limits.tier(org_id).features:
        raise Refusal(Reason.NOT_GRANTED, f'The feature "{feature}" is off for this organisation.')


def _today(caller: Caller) -> date:
    return datetime.now(ZoneInfo(caller.principal.timezone)).date()


class Meter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unwritten: dict[tuple[str, date, str], Counter[str]] = defaultdict(Counter)
        self._totals: dict[tuple[str, date], int] = {}
        self._read_at = 0.0
        self._writing: asyncio.Task[None] | None = None
        self._one_write = asyncio.Lock()

    async def admit(self, caller: Caller) -> None:
        """Asked before a turn, and not within one, so that no turn stops between two writes."""
        budget = caller.policy.limits.tier(caller.principal.org_id).tokens_per_day
        if budget is not None and await self._spent(caller) >= budget:
            message = f"This organisation has used its {budget:,} tokens for today."
            raise Refusal(Reason.RATE_LIMITED, message, headers={"x-should-retry": "false"})

    def count(self, caller: Caller, feature: str, read: int = 0, written: int = 0) -> None:
        key = str(caller.principal.org_id), _today(caller)
        self._unwritten[*key, feature].update(dict(zip(_COUNTS, (1, read, written), strict=True)))
        if key in self._totals:
            self._totals[key] += read + written
        if self._writing is None:
            self._writing = asyncio.create_task(self._write_soon())

    async def statement(self, caller: Caller, days: int) -> Statement:
        await self.write()
        limits, org, today = caller.policy.limits, str(caller.principal.org_id), _today(caller)
        query = select(usage).where(usage.c.org_id == org, usage.c.day > today - timedelta(days))
        rows = await self._database.execute(query.order_by(usage.c.day.desc(), usage.c.feature))
        return Statement(
            tier=limits.tier_name(org),
            features=sorted(limits.tier(org).features),
            tokens_per_day=limits.tier(org).tokens_per_day,
            today=today,
            items=[Spent.model_validate(row, from_attributes=True) for row in rows],
        )

    async def write(self) -> None:
        async with self._one_write:
            if not (taken := {key: +counts for key, counts in sorted(self._unwritten.items())}):
                return
            insert: Any = (sqlite if self._database.is_sqlite else postgresql).insert(usage)
            sums = {name: usage.c[name] + insert.excluded[name] for name in _COUNTS}
            rows = [
                dict(zip(usage.c.keys(), (*key, *(counts[n] for n in _COUNTS)), strict=True))
                for key, counts in taken.items()
            ]
            async with self._database.write() as db:
                await db.execute(insert.on_conflict_do_update(usage.primary_key, set_=sums), rows)
            for key, counts in taken.items():
                self._unwritten[key] -= counts
                if not self._unwritten[key]:
                    del self._unwritten[key]

    async def close(self) -> None:
        with suppress(Refusal):
            await self.write()
        if self._writing:
            self._writing.cancel()

    async def _write_soon(self) -> None:
        while self._unwritten:
            await asyncio.sleep(_SECONDS)
            with suppress(Refusal):  # The counts wait for the database.
                await self.write()
        self._writing = None

    async def _spent(self, caller: Caller) -> int:
        if time.monotonic() - self._read_at > _SECONDS:
            self._totals, self._read_at = {}, time.monotonic()
        key = str(caller.principal.org_id), _today(caller)
        if (total := self._totals.get(key)) is None:
            query = select(func.sum(usage.c.prompt_tokens + usage.c.completion_tokens))
            query = query.where(usage.c.org_id == key[0], usage.c.day == key[1])
            async with self._one_write:
                total = int((await self._database.execute(query)).scalar() or 0)
                own = (counts for at, counts in self._unwritten.items() if at[:2] == key)
                total += sum(counts.total() - counts["calls"] for counts in own)
            self._totals[key] = total
        return total


@dataclass(frozen=True)
class Metered:
    """The model, as one caller uses it for one feature. Nothing else reaches a provider."""

    model: Model
    meter: Meter
    caller: Caller
    feature: str

    async def complete(
        self,
        messages: Sequence[Mapping[str, Any]],
        tools: Sequence[Any],
        *,
        stream: bool,
        **more: Any,
    ) -> AsyncGenerator[Text | ProposedCall | Usage, None]:
        """A reply that is cut short, or whose provider does not count, is estimated."""
        counted, said = (0, 0), ""
        try:
            async with aclosing(
                self.model.complete(messages, tools, stream=stream, **more)
            ) as reply:
                async for event in reply:
                    if isinstance(event, Usage):
                        counted = event.prompt_tokens, event.completion_tokens
                    else:
                        said += event.text if isinstance(event, Text) else event.arguments
                    yield event
        finally:
            if said and not any(counted):
                counted = tokens(compact([messages, tools])), tokens(said)
            self.meter.count(self.caller, self.feature, *counted)


async def metered(model: Model, meter: Meter, caller: Caller, feature: str) -> Metered:
    await meter.admit(caller)
    return Metered(model, meter, caller, feature)
