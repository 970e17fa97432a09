"""Rate limits. A minute's are counted in this process or in Redis, and a day's in the database."""

import logging
import math
import time
from collections.abc import Collection

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.rate_windows import InProcessWindows, Windows, WindowsUnavailableError
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.quotas import Quotas
from doorward.gateway.infra.telemetry.timeline import timed
from doorward.gateway.policy.bounded_cache import BoundedCache
from doorward.gateway.policy.files.limits import Rate

_RESULTS_PER_MESSAGE = 20
_MAX_ANSWERED = 100_000
_POLLS_PER_MINUTE = 120
_NEW_TOOLS_PER_MINUTE = 20


class Limiter:
    """Charges a caller for a message or a call, and refuses one that is over its limit."""

    def __init__(self, redis_url: str | None, quotas: Quotas, *, demo: bool = False) -> None:
        self._demo = demo
        self._quotas = quotas
        self._answered = BoundedCache[str, bool](_MAX_ANSWERED)
        self._own_windows = InProcessWindows()
        self._windows: Windows = self._own_windows
        if redis_url is not None:
            from doorward.gateway.gate.redis_windows import RedisWindows

            self._windows = RedisWindows(redis_url)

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
            await _charge(self._windows, caller, "polls_per_minute", max(calls, _POLLS_PER_MINUTE))

    async def charge_request(self, caller: Caller) -> None:
        """Charges a request that may be a message or bring results, before its body is read.

        Each worker keeps this count for itself. The workers share the count of what it turns out
        to be, so a turn needs one round trip to Redis.
        """
        limit = self._chat_requests(caller)
        await _charge(self._own_windows, caller, "chat_requests_per_minute", limit)

    async def charge_results(self, caller: Caller, call_ids: Collection[str]) -> None:
        """Charges a request that only brings the results of calls that the client was handed.

        It counts as a message if a result came before, or after the day's share of results.
        """
        with timed("limits"):
            await _charge(self._windows, caller, "results_per_minute", self._chat_requests(caller))
        if not any(call_id in self._answered for call_id in call_ids):
            self._answered.update(dict.fromkeys(call_ids, True))
            messages = self._rate(caller, "messages_per_day")
            if await self._quotas.take(f"results/{caller.owner}", messages * _RESULTS_PER_MESSAGE):
                return
        await self.charge_message(caller)

    async def may_store_tools(self, caller: Caller) -> bool:
        """Counts a request whose attached tools are new. Past the limit, they are not stored."""
        key = f"attached_tools/{caller.owner}"
        try:
            return await self._windows.hit(key, _NEW_TOOLS_PER_MINUTE) is None
        except WindowsUnavailableError:
            return False

    async def ready(self) -> bool:
        return await self._windows.ready()

    def _rate(self, caller: Caller, rate: Rate) -> int:
        limits = caller.policy.limits
        if self._demo and rate in limits.demo:
            return limits.demo[rate]
        return limits.rate(caller.principal, rate)

    def _chat_requests(self, caller: Caller) -> int:
        return self._rate(caller, "messages_per_minute") + self._rate(caller, "calls_per_minute")

    async def _charge_minute(self, caller: Caller, rate: Rate) -> None:
        await _charge(self._windows, caller, rate, self._rate(caller, rate))

    async def _charge_day(self, caller: Caller) -> None:
        limit = self._rate(caller, "messages_per_day")
        if not await self._quotas.take(caller.owner, limit):
            raise _limited("messages_per_day", limit, await self._quotas.resets_at(caller.owner))


async def _charge(windows: Windows, caller: Caller, rate: str, limit: int) -> None:
    try:
        full_until = await windows.hit(f"{rate}/{caller.owner}", limit)
    except WindowsUnavailableError:
        logging.getLogger("doorward").error("Redis is unavailable")
        message = "Rate limits cannot be checked. Try again shortly."
        raise Refusal(Reason.UNAVAILABLE, message, headers={"Retry-After": "2"}) from None
    if full_until is not None:
        raise _limited(rate, limit, full_until)


def _limited(rate: str, limit: int, resets_at: float) -> Refusal:
    wait = max(1, math.ceil(resets_at - time.time()))
    headers = {"Retry-After": str(wait)}
    if wait > 60:
        headers["x-should-retry"] = "false"  # Otherwise an SDK would sleep for hours.
    message = f"The limit is {limit} {rate.replace('_', ' ')}. Try again in {wait} s."
    return Refusal(Reason.RATE_LIMITED, message, headers=headers)
