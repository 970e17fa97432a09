"""The calls that a run meant to make and did not. A run that has one never ends as `done`.

They are kept in the run's `data`. Every function that writes needs a transaction that holds the
organisation's lock, and a run that was read in that transaction.
"""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import Row
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.infra.storage.agent_tables import runs

_KEY = "omissions"
REPEAT = "repeat"
"""The `cause` of refusing a call that the run has made already, which leaves nothing undone."""
MAX_OMISSIONS = 50
"""The most that one run keeps. Its timeline still has every refusal."""


class Omission(BaseModel):
    id: str
    tool: str
    why: str
    arguments: dict[str, Any] | None = None
    """Masked. Without them, a person cannot make the call in the agent's place."""
    step: int | None = None
    """Which of a pipeline's writes it is."""
    plan_step: int = 0
    is_correctable: bool = False
    """Whether its arguments were wrong, so that a later call of the tool makes up for it."""
    state: Literal["open", "claimed", "done"] = "open"
    """`claimed` while a person's call is under way, and for good if its outcome is unknown."""
    proposal: str | None = None
    """The person's own call, once it waits for their confirmation."""

    def in_words(self) -> str:
        return f"{tool_in_words(self.tool)}: {self.why}"


def tool_in_words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def reason_in_words(tool: str, message: str) -> str:
    """Returns a refusal's message with the tool's name in words."""
    if "_" not in tool:
        return message
    return message.replace(tool, f'"{tool_in_words(tool)}"')


def of(run: Row[Any]) -> list[Omission]:
    return [Omission.model_validate(stored) for stored in run.data.get(_KEY, ())]


def outstanding(run: Row[Any]) -> list[Omission]:
    return [omission for omission in of(run) if omission.state != "done"]


def with_omissions(run: Row[Any], omissions: Sequence[Omission]) -> dict[str, Any]:
    """Returns the run's `data` with these omissions in place of its own."""
    return {**run.data, _KEY: [omission.model_dump() for omission in omissions[:MAX_OMISSIONS]]}


async def store(db: AsyncConnection, run: Row[Any], omissions: Sequence[Omission]) -> Row[Any]:
    """Replaces the run's omissions, and returns the run as it then is."""
    update = runs.update().where(runs.c.id == run.id).values(data=with_omissions(run, omissions))
    return (await db.execute(update.returning(runs))).one()
