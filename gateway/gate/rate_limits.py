"""Rate limits. A minute's are counted in this process or in Redis, and a day's in the database."""

import logging
import math
import time
from collections.abc import Collection

from limits import RateLimitItem, RateLimitItemPerMinute
from limits.aio import storage, strategies
from limits.errors import StorageError

from doorward.gateway.gate.caller import Caller
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.storage.quotas import Quotas
from doorward.gateway.infra.telemetry.timeline import timed
from doorward.gateway.policy.bounded_cache import BoundedCache
from doorward.gateway.policy.files.limits import Rate

_REDIS_SECONDS = 1
_RESULTS_PER_MESSAGE = 20
_MAX_ANSWERED = 100_000
_POLLS_PER_MINUTE = 120
_NEW_TOOLS = RateLimitItemPerMinute(20)


class _PerMinute(RateLimitItemPerMinute):
    def key_for(self, *identifiers: bytes | str | int | float) -> str:
        """The library's key holds the limit, so an edit of the number would start a new count."""
        return "/".join(map(str, identifiers))


class _InProcessWindows(strategies.FixedWindowRateLimiter):
    async def hit(self, item: RateLimitItem, *identifiers: str, cost: int = 1) -> bool:
        """A refused request is not counted, so a raised limit holds at once."""
        if not await self.test(item, *identifiers, cost=cost):
            return False
        return await super().hit(item, *identifiers, cost=cost)


class Limiter:
    """Charges a caller for a message or a call, and refuses one that is over its limit."""

    def __init__(self, redis_url: str | None, quotas: Quotas, *, demo: bool = False) -> None:
        self._demo = demo
        self._quotas = quotas
        self._answered = BoundedCache[str, bool](_MAX_ANSWERED)
        self._windows: strategies.RateLimiter
        if redis_url is None:
            # The in-process moving window slows down with every user. The fixed one does not.
            self._windows = _InProcessWindows(storage.MemoryStorage())
        elif redis_url.startswith(("redis://", "rediss://")):
            shared = storage.RedisStorage(
                f"async+{redis_url}",
                implementation="redispy",
                wrap_exceptions=True,
                key_prefix="doorward",
                socket_timeout=_REDIS_SECONDS,
                socket_connect_timeout=_REDIS_SECONDS,
                max_connections=10_000,
            )
            self._windows = strategies.MovingWindowRateLimiter(shared)
        else:
            raise SetupError("DOORWARD_REDIS_URL must start with redis:// or rediss://")

    async def charge_message(self, caller: Caller) -> None:
        """The minute comes first, so that a refused burst costs none of the day's quota."""
        with timed("limits"):
            await self._charge_minute(caller, "messages_per_minute")
            await self._charge_day(caller)

    async def charge_call(self, caller: Caller) -> None:
        with timed("limits"):
            await self._charge_minute(caller, "calls_per_minute")

    async def charge_poll(self, caller: Caller) -> None:
        """Polls have a window of their own, so that an open page spends none of a user's calls."""
        calls = self._rate(caller, "calls_per_minute")
        with timed("limits"):
            await self._hit(caller, "polls_per_minute", max(calls, _POLLS_PER_MINUTE))

    async def charge_request(self, caller: Caller) -> None:
        """Charges a request that may be a message or bring results, before its body is read."""
        with timed("limits"):
            await self._charge_minute(caller, "messages_per_minute", "calls_per_minute")

    async def charge_results(self, caller: Caller, call_ids: Collection[str]) -> None:
        """Charges a request that only brings the results of calls that the client was handed.

        It counts as a message if a result came before, or after the day's share of results.
        """
        if not any(call_id in self._answered for call_id in call_ids):
            self._answered.update(dict.fromkeys(call_ids, True))
            messages = self._rate(caller, "messages_per_day")
            if await self._quotas.take(f"results/{caller.owner}", messages * _RESULTS_PER_MESSAGE):
                return
        await self.charge_message(caller)

    async def may_store_tools(self, caller: Caller) -> bool:
        """Counts a request whose attached tools are new. Past the limit, they are not stored."""
        try:
            return await self._windows.hit(_NEW_TOOLS, "attached_tools", caller.owner)
        except StorageError:
            return False

    async def ready(self) -> bool:
        return bool(await self._windows.storage.check())

    def _rate(self, caller: Caller, rate: Rate) -> int:
        limits = caller.policy.limits
        if self._demo and rate in limits.demo:
            return limits.demo[rate]
        return limits.rate(caller.principal, rate)

    async def _charge_minute(self, caller: Caller, *rates: Rate) -> None:
        """Counts a request against one rate, or in a window of its own against the sum of two."""
        amount = sum(self._rate(caller, rate) for rate in rates)
        rate = rates[0] if len(rates) == 1 else "chat_requests_per_minute"
        await self._hit(caller, rate, amount)

    async def _hit(self, caller: Caller, rate: str, amount: int) -> None:
        limit = _PerMinute(amount)
        try:
            if await self._windows.hit(limit, rate, caller.owner):
                return
            window = await self._windows.get_window_stats(limit, rate, caller.owner)
        except StorageError:
            logging.getLogger("doorward").error("Redis is unavailable")
            message = "Rate limits cannot be checked. Try again shortly."
            raise Refusal(Reason.UNAVAILABLE, message, headers={"Retry-After": "2"}) from None
        raise _limited(rate, limit.amount, window.reset_time)

    async def _charge_day(self, caller: Caller) -> None:
        limit = self._rate(caller, "messages_per_day")
        if not await self._quotas.take(caller.owner, limit):
            raise _limited("messages_per_day", limit, await self._quotas.resets_at(caller.owner))


def _limited(rate: str, limit: int, resets_at: float) -> Refusal:
    wait = max(1, math.ceil(resets_at - time.time()))
    headers = {"Retry-After": str(wait)}
    if wait > 60:
        headers["x-should-retry"] = "false"  # Otherwise an SDK would sleep for hours.
    message = f"The limit is {limit} {rate.replace('_', ' ')}. Try again in {wait} s."
    return Refusal(Reason.RATE_LIMITED, message, headers=headers)
