"""The console's check of the chain, whose cost does not grow with the trail."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel, Field

from doorward.gateway.infra.audit import verify
from doorward.gateway.infra.audit.verify import START, Position, Walk
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.storage.database import Database

_SLICE = 10_000
"""One check reads at most this many new records, and this many older ones."""
_FRESH = timedelta(minutes=1)
_FRESH_WHILE_BEHIND = timedelta(seconds=1)


class ChainState(BaseModel):
    intact: bool = Field(description="Whether the records that were checked showed no problem.")
    problem: str | None = None
    checked_at: datetime
    checked_through: int = Field(description="The records after this one are not checked yet.")
    newest: int
    archived_through: int = Field(description="The records up to this one left for an archive.")
    all_checked_since: datetime = Field(description="No checked record was last read before this.")


class Chain:
    """Checks the records that are new since its last check, and a slice of the older ones in turn.

    All viewers share one result. A problem stops both walks, so each later check meets it again.
    """

    def __init__(self, database: Database, keys: Keys) -> None:
        self._database = database
        self._keys = keys
        self._checking = asyncio.Lock()
        self._state: ChainState | None = None
        self._origin = START
        self._checked = START
        self._rechecked = START
        self._round_began = datetime.now(UTC)
        self._all_checked_since = self._round_began

    async def state(self) -> ChainState:
        async with self._checking:
            if self._state is None or _is_stale(self._state):
                self._state = await self._check()
            return self._state

    async def _check(self) -> ChainState:
        began = datetime.now(UTC)
        if self._checked == START:
            self._round_began = began
            self._all_checked_since = began
        newest = await verify.newest_seq(self._database)
        problem = None
        try:
            with suppress(verify.ArchivedMeanwhile):  # The next check starts after the archive.
                self._origin = await verify.origin(self._database, self._keys)
                seen_before = self._checked.seq
                self._checked = await self._advance(self._checked, newest)
                if self._checked.seq >= newest:
                    await self._recheck(seen_before, began)
        except verify.BrokenChain as broken:
            problem = str(broken)
        return ChainState(
            intact=problem is None,
            problem=problem,
            checked_at=datetime.now(UTC),
            checked_through=self._checked.seq,
            newest=newest,
            archived_through=self._origin.seq,
            all_checked_since=self._all_checked_since,
        )

    async def _recheck(self, through: int, now: datetime) -> None:
        """Reads the next slice of the records up to `through`, and starts again after the last."""
        if self._rechecked == START:
            self._round_began = now
        self._rechecked = await self._advance(self._rechecked, through)
        if self._rechecked.seq >= through:
            self._rechecked = START
            self._all_checked_since = self._round_began

    async def _advance(self, position: Position, through: int) -> Position:
        if position.seq < self._origin.seq:
            position = self._origin
        await verify.require_held(self._database, position, self._origin)
        last = min(through, position.seq + _SLICE)
        return await verify.check(self._database, Walk(position), last)


def _is_stale(state: ChainState) -> bool:
    is_behind = state.intact and state.checked_through < state.newest
    fresh = _FRESH_WHILE_BEHIND if is_behind else _FRESH
    return datetime.now(UTC) - state.checked_at > fresh
