"""Counts each model call by organisation and feature, and enforces a tier's limits."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel
from sqlalchemy import BigInteger, bindparam, cast, func, select
from sqlalchemy.dialects import postgresql, sqlite

from doorward.gateway.chat.context_window import request_tokens, tokens
from doorward.gateway.chat.model_request import ModelRequest
from doorward.gateway.chat.providers import Cost, Model, ModelError, ModelEvent
from doorward.gateway.chat.providers.text import whole_characters
from doorward.gateway.gate.caller import Caller
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import usage
from doorward.gateway.policy import Policy

_SYNC_SECONDS = 2
"""Counts are written, and those of other workers are read, this often."""
_NEAR_BUDGET = 1_000_000
"""Within this many tokens of a budget's end, each count is written and read at once."""
_COUNTS = ("calls", "prompt_tokens", "completion_tokens")
_TOKENS_OF_DAY = select(
    cast(func.sum(usage.c.prompt_tokens + usage.c.completion_tokens), BigInteger)
).where(usage.c.org_id == bindparam("org"), usage.c.day == bindparam("today"))


@dataclass
class _Total:
    """An organisation's tokens of one day, as last read, plus those counted here since."""

    day: date
    tokens: int
    read_at: float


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
    """Refuses if the organisation's tier lacks this feature."""
    if feature not in policy.limits.tier(org_id).features:
        raise Refusal(Reason.NOT_GRANTED, f'The feature "{feature}" is off for this organisation.')


def _today(caller: Caller) -> date:
    return datetime.now(ZoneInfo(caller.principal.timezone)).date()


def _budget(caller: Caller) -> int | None:
    return caller.policy.limits.tier(caller.principal.org_id).tokens_per_day


class Meter:
    """Keeps counts in memory, and adds them to the usage table in batches."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._unwritten: dict[tuple[str, date, str], Counter[str]] = defaultdict(Counter)
        self._totals: dict[str, _Total] = {}
        self._add = _add_statement(on_sqlite=database.is_sqlite)
        self._writer: asyncio.Task[None] | None = None
        self._write_lock = asyncio.Lock()

    async def admit(self, caller: Caller) -> None:
        """Refuses if the day's budget is spent.

        It is asked before a turn, and not within one, so that no turn stops between two writes.
        """
        budget = _budget(caller)
        if budget is not None and await self._spent(caller, budget) >= budget:
            message = f"This organisation has used its {budget:,} tokens for today."
            raise Refusal(Reason.RATE_LIMITED, message, headers={"x-should-retry": "false"})

    async def count(self, caller: Caller, feature: str, read: int, written: int) -> None:
        """Counts one call. Near the budget's end it is durable on return, so no kill undoes it."""
        org = str(caller.principal.org_id)
        counts = self._unwritten[org, _today(caller), feature]
        counts.update(calls=1, prompt_tokens=read, completion_tokens=written)
        if known := self._totals.get(org):
            known.tokens += read + written
        if self._writer is None:
            self._writer = asyncio.create_task(self._write_soon())
        budget = _budget(caller)
        if budget is not None and (known is None or known.tokens + _NEAR_BUDGET >= budget):
            await asyncio.shield(self._try_write())

    async def statement(self, caller: Caller, days: int) -> Statement:
        await self.write()
        limits = caller.policy.limits
        org = str(caller.principal.org_id)
        today = _today(caller)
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
        async with self._write_lock:
            for key in list(self._unwritten):
                counts = self._unwritten[key].copy()
                org, day, feature = key
                row = {"org_id": org, "day": day, "feature": feature}
                values = row | {name: counts[name] for name in _COUNTS}
                parameters = {f"new_{name}": value for name, value in values.items()}
                await self._database.change(self._add, parameters)
                self._unwritten[key] -= counts
                if not self._unwritten[key]:
                    del self._unwritten[key]

    async def close(self) -> None:
        await self._try_write()
        if self._writer:
            self._writer.cancel()

    async def _write_soon(self) -> None:
        while self._unwritten:
            await asyncio.sleep(_SYNC_SECONDS)
            await self._try_write()
        self._writer = None

    async def _try_write(self) -> None:
        with suppress(Refusal):  # The counts wait for the database.
            await self.write()

    async def _spent(self, caller: Caller, budget: int) -> int:
        org = str(caller.principal.org_id)
        day = _today(caller)
        known = self._totals.get(org)
        if known is not None and known.day == day:
            is_recent = time.monotonic() - known.read_at <= _SYNC_SECONDS
            if is_recent and known.tokens + _NEAR_BUDGET < budget:
                return known.tokens
        async with self._write_lock:
            stored = await self._database.execute(_TOKENS_OF_DAY, {"org": org, "today": day})
            unwritten = sum(
                counts["prompt_tokens"] + counts["completion_tokens"]
                for key, counts in self._unwritten.items()
                if key[:2] == (org, day)
            )
            total = int(stored.scalar() or 0) + unwritten
            self._totals[org] = _Total(day=day, tokens=total, read_at=time.monotonic())
        return total


def _add_statement(*, on_sqlite: bool) -> Any:
    insert: Any = (sqlite if on_sqlite else postgresql).insert(usage)
    insert = insert.values({column: bindparam(f"new_{column.name}") for column in usage.c})
    sums = {name: usage.c[name] + insert.excluded[name] for name in _COUNTS}
    return insert.on_conflict_do_update(usage.primary_key, set_=sums)


@dataclass(frozen=True)
class MeteredModel:
    """The model, as one caller uses it for one feature. Nothing else reaches a provider."""

    model: Model
    meter: Meter
    caller: Caller
    feature: str

    async def complete(self, request: ModelRequest) -> AsyncGenerator[ModelEvent, None]:
        """Every model that is tried is counted, however its reply ends."""
        costs: list[Cost] = []
        try:
            async with aclosing(self.model.complete(request, on_cost=costs.append)) as reply:
                async for event in reply:
                    yield event
        except ModelError as error:
            if error.code == "model_truncated":  # Its text is still a reply, which has a usage.
                yield costs[-1].reported
            raise
        finally:
            read = sum(cost.reported.prompt_tokens or request_tokens(request) for cost in costs)
            written = sum(_written(cost) for cost in costs)
            await self.meter.count(self.caller, self.feature, read, written)


def _written(cost: Cost) -> int:
    """The provider's count, or an estimate where it gave none, or only one from half way."""
    reported = cost.reported.completion_tokens
    if reported and cost.is_final:
        return reported
    text = whole_characters("".join(cost.generated))
    return max(reported, tokens(text)) if text else reported


async def metered(model: Model, meter: Meter, caller: Caller, feature: str) -> MeteredModel:
    """The model for one turn. It refuses the turn if the day's budget is spent."""
    await meter.admit(caller)
    return MeteredModel(model=model, meter=meter, caller=caller, feature=feature)
