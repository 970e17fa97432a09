"""Counts requests in windows of one minute."""

import time
from collections import OrderedDict
from dataclasses import dataclass
from typing import Protocol

_SECONDS = 60


class WindowsUnavailableError(Exception):
    """The store of the counts did not answer."""


class Windows(Protocol):
    async def hit(self, key: str, limit: int) -> float | None:
        """Counts one request, or returns the time at which the full window has room again.

        A refused request is not counted, so a raised limit holds at once.
        """

    async def ready(self) -> bool: ...


@dataclass(slots=True)
class _Window:
    ends_at: float
    count: int = 0


class InProcessWindows:
    """Fixed windows, each of which opens with its first request. The oldest come first."""

    def __init__(self) -> None:
        self._open: OrderedDict[str, _Window] = OrderedDict()

    async def hit(self, key: str, limit: int) -> float | None:
        now = time.time()
        while self._open and next(iter(self._open.values())).ends_at <= now:
            self._open.popitem(last=False)
        if key not in self._open:
            self._open[key] = _Window(ends_at=now + _SECONDS)
        window = self._open[key]
        if window.count >= limit:
            return window.ends_at
        window.count += 1
        return None

    async def ready(self) -> bool:
        return True
