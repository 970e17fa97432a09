"""What the inbox shows of the work that a run left undone."""

from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel
from sqlalchemy import Row, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import omissions, schedules
from doorward.gateway.agents.omissions import Omission, tool_in_words
from doorward.gateway.agents.runs import Run
from doorward.gateway.chat.compact_json import compact
from doorward.gateway.gate.caller import Caller
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.agent_tables import outbox
from doorward.gateway.infra.strict_json import validate
from doorward.gateway.policy.catalog.builtin_tools import SCHEDULE, NewSchedule

MAY_HAVE_GONE = "It may have arrived, so it is not sent again. Ask the contact before you write."
_MAY_HAVE_RUN = "A person's call for it was begun, and may have taken effect."


class NotDone(BaseModel):
    what: str
    why: str
    details: dict[str, str]
    """The call's arguments or the message's parts, under names for people."""
    action: str | None = None
    """The route under `/api/v1/` to which you may POST, to have it done with your own rights."""


def refused(person: Caller, run: Run) -> list[NotDone]:
    return [_of_omission(person, run, omission) for omission in omissions.outstanding(run)]


async def undelivered(db: AsyncConnection, run_ids: Collection[str]) -> dict[str, list[NotDone]]:
    """Lists, for each run, its messages that did not arrive or may not have."""
    found: dict[str, list[NotDone]] = defaultdict(list)
    query = select(outbox).where(
        outbox.c.run_id.in_(run_ids), outbox.c.state.in_(["failed", "unknown", "withdrawn"])
    )
    for message in await db.execute(query.order_by(outbox.c.created_at)):
        parts = {"To": message.recipient, "Subject": message.subject, "Message": message.body}
        why = f"{message.cause[:1].upper()}{message.cause[1:]}." if message.cause else ""
        item = NotDone(
            what="Send a text" if message.medium == "sms" else "Send an e-mail",
            why=f"{why} {MAY_HAVE_GONE}" if message.state == "unknown" else why,
            details={name: text for name, text in parts.items() if text},
            action=f"outbox/{message.id}/retry" if can_resend(message) else None,
        )
        found[message.run_id].append(item)
    return found


def can_resend(message: Row[Any]) -> bool:
    return bool(message.state == "failed" and message.contact is not None)


def later_work(person: Caller, arguments: dict[str, Any]) -> tuple[str, datetime]:
    """Returns the instruction of a refused schedule, and the time at which it is first due."""
    from croniter import croniter

    wanted = validate(NewSchedule, arguments, strict=False)
    now = datetime.now(ZoneInfo(person.principal.timezone))
    if wanted.at is None:
        times = croniter(schedules.valid_cron(wanted.cron or ""), now)
        return wanted.instruction, times.get_next(datetime)
    at = wanted.at if wanted.at.tzinfo else wanted.at.replace(tzinfo=now.tzinfo)
    if at > datetime.now(UTC) + schedules.MAX_DELAY:
        raise Refusal(Reason.INVALID, "That is more than a year away.")
    return wanted.instruction, max(at, now)


def _of_omission(person: Caller, run: Run, omission: Omission) -> NotDone:
    item = NotDone(what=tool_in_words(omission.tool), why=omission.why, details={})
    if omission.arguments is None:
        return item
    if omission.tool == SCHEDULE.name:
        try:
            instruction, at = later_work(person, omission.arguments)
        except Refusal:
            return item
        when = schedules.time_in_words(at, person.principal.timezone)
        item.details = {"Instruction": instruction, "If you approve": f"It is done once, {when}"}
        is_granted = True
    else:
        item.details = _in_words(run, omission.arguments)
        is_granted = any(tool.name == omission.tool for tool in person.admitted_tools())
    if omission.state == "claimed":
        item.why = f"{item.why} {_MAY_HAVE_RUN}"
    elif is_granted:
        item.action = f"runs/{run.id}/not-done/{omission.id}"
    return item


def _in_words(run: Run, arguments: dict[str, Any]) -> dict[str, str]:
    """Names the arguments. The thread's own contact is left out, since the card names them."""
    return {
        tool_in_words(name): value if isinstance(value, str) else compact(value)
        for name, value in arguments.items()
        if value is not None and not (name == "contact_id" and str(value) == run.contact)
    }
