"""Tells a database that has gone silent from one that is only busy.

A time limit on each statement could not: a long report, or a wait for a lock, looks the same. So
when no work has ended for a moment, a new connection asks whether the server answers at all.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

# Time is counted in ticks of the event loop, so that a stall of our own is not the server's.
_TICK_SECONDS = 0.1
_PROBE_AFTER_TICKS = 3
_SILENT_AFTER_TICKS = 15


class LivenessProbe:
    """Aborts the work that waits on the server, once the server has gone silent."""

    def __init__(self, answers: Callable[[], Awaitable[bool]], patience: int | None = None) -> None:
        """`patience` is the seconds of silence to bear, for a server that is slow to wake."""
        self._silent_after = max(_SILENT_AFTER_TICKS, (patience or 0) / _TICK_SECONDS)
        self._answers = answers
        self._aborts: dict[object, Callable[[], None]] = {}
        self._quiet_ticks = 0
        self._watching: asyncio.Task[None] | None = None

    @property
    def silent(self) -> bool:
        return self._quiet_ticks >= self._silent_after

    def watch(self, work: object, abort: Callable[[], None]) -> None:
        """Calls `abort` if the server goes silent before `forget(work)`."""
        self._aborts[work] = abort
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())

    def forget(self, work: object) -> None:
        self._aborts.pop(work, None)

    @asynccontextmanager
    async def connecting(self) -> AsyncIterator[None]:
        """Raises `TimeoutError` if the server is silent, or goes silent during the block."""
        if self.silent:
            raise TimeoutError
        async with asyncio.timeout(None) as limit:
            self.watch(limit, lambda: limit.reschedule(0))
            try:
                yield
            finally:
                self.forget(limit)

    def heard(self) -> None:
        """Notes that the server has just answered."""
        self._quiet_ticks = 0

    async def stop(self) -> None:
        if self._watching and self._watching.cancel():
            await asyncio.wait([self._watching])

    async def _watch(self) -> None:
        probe = None
        try:
            while self._aborts or self.silent:
                await asyncio.sleep(_TICK_SECONDS)
                self._quiet_ticks += 1
                if self._quiet_ticks >= _PROBE_AFTER_TICKS and (probe is None or probe.done()):
                    probe = asyncio.create_task(self._probe())
                while self.silent and self._aborts:
                    _, abort = self._aborts.popitem()
                    abort()
        finally:
            self._quiet_ticks = 0
            if probe:
                probe.cancel()

    async def _probe(self) -> None:
        if await self._answers():
            self.heard()
