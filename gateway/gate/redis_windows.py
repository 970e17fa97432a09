"""Moving windows in Redis, which all workers share."""

import asyncio

from limits import RateLimitItemPerMinute
from limits.aio import storage, strategies
from limits.errors import StorageError

from doorward.gateway.gate.rate_windows import WindowsUnavailableError
from doorward.gateway.infra.settings import SetupError

_TIMEOUT_SECONDS = 2


class _PerMinute(RateLimitItemPerMinute):
    def key_for(self, *identifiers: bytes | str | int | float) -> str:
        """The library's key holds the limit, so an edit of the number would start a new count."""
        return "/".join(map(str, identifiers))


class RedisWindows:
    def __init__(self, url: str) -> None:
        if not url.startswith(("redis://", "rediss://")):
            raise SetupError("DOORWARD_REDIS_URL must start with redis:// or rediss://")
        self._storage = storage.RedisStorage(
            f"async+{url}",
            implementation="redispy",
            wrap_exceptions=True,
            key_prefix="doorward",
            # The client's own timeout would start a task for each command.
            socket_timeout=None,  # type: ignore[arg-type]
            max_connections=10_000,
        )
        self._limiter = strategies.MovingWindowRateLimiter(self._storage)

    async def hit(self, key: str, limit: int) -> float | None:
        rate = _PerMinute(limit)
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                if await self._limiter.hit(rate, key):
                    return None
                return (await self._limiter.get_window_stats(rate, key)).reset_time
        except (StorageError, TimeoutError):
            raise WindowsUnavailableError from None

    async def ready(self) -> bool:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                return bool(await self._storage.check())
        except TimeoutError:
            return False
