"""What the gate needs from the layers above it. server/assembly.py passes these in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.calls import ValidCall
from doorward.gateway.gate.held_call import HeldCall
from doorward.gateway.gate.masking.table import ColumnSource
from doorward.gateway.gate.media import Media
from doorward.gateway.gate.rows.scope import Row, RowScope
from doorward.gateway.policy.decision_types import AnyTool
from doorward.tools import Letter, Result


class TakesEffect(Enum):
    """When an executor's work takes effect, relative to the call's audit record."""

    WITH_RECORD = auto()
    """In the gateway's own transaction. It can be rehearsed and rolled back."""
    BEFORE_RECORD = auto()
    """In another system, for good. The gate records the intent of a write before it is sent."""
    AFTER_RECORD = auto()
    """In the caller's hands. The gate hands over the allowed call once it is recorded."""


@dataclass(frozen=True, kw_only=True)
class Output:
    """What an executor did, before any masking."""

    result: Result | None
    """None if the call has not run, since the caller is to run it."""
    effects: Sequence[str] = ()
    """What it did, in the sentences that a preview shows."""
    changed: Sequence[Row] = ()
    letters: Sequence[Letter] = ()
    """The messages that go out if it commits. They are masked already."""
    media: Sequence[Media] = ()
    """The bytes that policy passes on unmasked. `result` describes each."""
    sources: Sequence[ColumnSource] = ()
    """If `result` is a table, where each of its columns comes from."""
    is_from_policy: bool = False
    """Whether `result` only quotes the policy folder, and so holds nothing to mask."""


class Executor(Protocol):
    """Runs one kind of tool. Only the gate calls it, and any exception refuses the call.

    `db` is the call's transaction if the executor takes effect `WITH_RECORD`, and else None.
    """

    takes_effect: TakesEffect
    is_cancellable: bool = False
    """Whether a call that runs elsewhere is stopped when its caller leaves. No write may be."""

    def handles(self, tool: AnyTool) -> bool:
        """The gate uses the first executor that says yes."""

    def is_available(self, tool: AnyTool) -> bool:
        """Whether the tool is worth offering now. It must answer without I/O."""
        return True

    async def prepare(self, call: ValidCall) -> None:
        """Does what must not wait inside a transaction. The call may still be denied."""
        return

    async def judge_rows(self, db: AsyncConnection | None, call: ValidCall) -> Mapping[str, str]:
        """Loads the rows that the call is about, and refuses unless policy allows its action.

        It returns digests of whatever else must not change before a confirmation.
        """
        return {}

    async def describe(self, call: ValidCall) -> Sequence[str]:
        """What a held call would do, in the sentences that its preview shows. It changes nothing.

        The gate asks this where it cannot rehearse the call in its own transaction.
        """
        return ()

    async def shows_effects_to(self, person: Caller, held: HeldCall) -> bool:
        """Whether an approver may read the rows that those sentences quote."""
        return True

    async def execute(self, db: AsyncConnection | None, call: ValidCall) -> Output:
        """Runs the call once, and returns only rows that the caller may read."""


class Effects(Protocol):
    """Keeps what follows from a write (letters, pipeline starts, a run's journal) with it."""

    async def prepare(self, call: ValidCall) -> None:
        """Does what must not wait inside a transaction."""

    async def accept(self, db: AsyncConnection, call: ValidCall, scope: RowScope) -> list[Letter]:
        """Takes up or refuses what a handler asked for, and returns its letters, masked."""

    async def save(
        self, db: AsyncConnection, call: ValidCall, letters: Sequence[Letter], summary: str
    ) -> None:
        """Adds to the transaction of a write that is no rehearsal."""

    async def before_sending(self, call: ValidCall) -> None:
        """Notes a write that is about to be sent to another system, or refuses it."""
