"""Shares a database's few connections among callers."""

import asyncio
from collections.abc import Callable, Hashable
from weakref import WeakValueDictionary

from doorward.gateway.infra.errors import Reason, Refusal

POOL_SIZE = 6
PER_CALLER = 2
WAIT_SECONDS = 3.0


class Slots:
    """Admits `POOL_SIZE` transactions at once, and `PER_CALLER` of one caller."""

    def __init__(self) -> None:
        self._all = asyncio.Semaphore(POOL_SIZE)
        self._by_caller: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    async def take(self, caller: Hashable) -> Callable[[], None]:
        """Waits briefly for a slot, or refuses. It returns the function that frees the slot."""
        own = self._by_caller.setdefault(caller, asyncio.Semaphore(PER_CALLER))
        taken: list[asyncio.Semaphore] = []

        def free() -> None:
            while taken:
                taken.pop().release()

        try:
            async with asyncio.timeout(WAIT_SECONDS):
                for semaphore in (own, self._all):
                    await semaphore.acquire()
                    taken.append(semaphore)
        except TimeoutError:
            refusal = _busy(is_own_fault=not taken)
            free()
            raise refusal from None
        except asyncio.CancelledError:
            free()
            raise
        return free


def _busy(*, is_own_fault: bool) -> Refusal:
    headers = {"Retry-After": "2"}
    if is_own_fault:
        message = f"You have {PER_CALLER} queries running already. Try again when one has ended."
        return Refusal(Reason.RATE_LIMITED, message, headers=headers)
    message = "The database is busy with other queries. Try again shortly."
    return Refusal(Reason.UNAVAILABLE, message, headers=headers, cause="the pool is full")
