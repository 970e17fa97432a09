"""Rate limits, counted in this process or, for several workers, in Redis."""

import logging
import math
import time

from limits import RateLimitItem, RateLimitItemPerDay, RateLimitItemPerMinute
from limits.aio import storage, strategies
from limits.errors import StorageError

from doorward.gateway.caller import Caller
from doorward.gateway.policy.limits import Rate
from doorward.gateway.refusals import Reason, Refusal
from doorward.gateway.settings import SetupError
from doorward.gateway.telemetry.timeline import timed

_REDIS_SECONDS = 1


class Limiter:
    def __init__(self, redis_url: str | None) -> None:
        self._windows: strategies.RateLimiter
        if redis_url is None:
            # The in-process moving window slows down with every user. The fixed one does not.
            self._windows = strategies.FixedWindowRateLimiter(storage.MemoryStorage())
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
            await self._charge(caller, "messages_per_minute", RateLimitItemPerMinute)
            await self._charge(caller, "messages_per_day", RateLimitItemPerDay)

    async def charge_call(self, caller: Caller) -> None:
        with timed("limits"):
            await self._charge(caller, "calls_per_minute", RateLimitItemPerMinute)

    async def ready(self) -> bool:
        return bool(await self._windows.storage.check())

    async def _charge(self, caller: Caller, rate: Rate, period: type[RateLimitItem]) -> None:
        limit = period(caller.policy.limits.rate(caller.principal, rate))
        try:
            if await self._windows.hit(limit, rate, caller.owner):
                return
            window = await self._windows.get_window_stats(limit, rate, caller.owner)
        except StorageError:
            logging.getLogger("doorward").error("Redis is unavailable")
            message = "Rate limits cannot be checked. Try again shortly."
            raise Refusal(Reason.UNAVAILABLE, message, headers={"Retry-After": "2"}) from None
        wait = max(1, math.ceil(window.reset_time - time.time()))
        headers = {"Retry-After": str(wait)}
        if wait > 60:
            headers["x-should-retry"] = "false"  # Or an SDK sleeps for hours.
        message = f"The limit is {limit.amount} {rate.replace('_', ' ')}. Try again in {wait} s."
        raise Refusal(Reason.RATE_LIMITED, message, headers=headers)
