"""The fixed rules for what may be sent, which docs/concepts/threat-model.md lists.

They apply after the policy's rules, and can only refuse what those allowed.
"""

from sqlalchemy import exists, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents.omissions import REPEAT
from doorward.gateway.gate.caller import Caller, Work
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.agent_tables import outbox
from doorward.gateway.infra.storage.opt_outs import OPTED_OUT, mark_of
from doorward.tools import Actor, Id, Letter


async def require_may_send(
    db: AsyncConnection, caller: Caller, letter: Letter, *, held: bool
) -> None:
    """Refuses a message that breaks a rule. A `held` one is about to be shown to a person."""
    if await is_opted_out(db, caller.principal.org_id, letter):
        raise Refusal(Reason.FORBIDDEN, OPTED_OUT)
    work = caller.work
    if work is None:
        return
    if await repeats_a_message(db, work, letter):
        message = "This run has sent that very message already."
        raise Refusal(Reason.WRONG_STATE, message, cause=REPEAT)
    if held or work.approver:
        return
    if not may_send_unapproved(caller, letter):
        raise Refusal(Reason.FORBIDDEN, "A person must approve this message.")
    if await has_sent_this_turn(db, work, letter):
        raise Refusal(Reason.WRONG_STATE, "One message a turn goes out unapproved.")


async def is_opted_out(db: AsyncConnection, org_id: Id, letter: Letter) -> bool:
    return letter.medium == "sms" and bool(await db.scalar(mark_of(org_id, letter.to)))


def may_send_unapproved(caller: Caller, letter: Letter) -> bool:
    """Whether the message is to the thread's contact, on a channel that `send` makes autonomous."""
    agent = caller.principal
    opted_in = isinstance(agent, Actor) and letter.medium in agent.autonomous
    to_its_contact = letter.contact_id is not None and str(letter.contact_id) == caller.contact
    return opted_in and to_its_contact


async def repeats_a_message(db: AsyncConnection, work: Work, letter: Letter) -> bool:
    same_message = exists().where(
        outbox.c.run_id == work.run_id,
        outbox.c.recipient == letter.to,
        outbox.c.subject == letter.subject,
        outbox.c.body == letter.body,
    )
    return bool(await db.scalar(select(same_message)))


async def has_sent_this_turn(db: AsyncConnection, work: Work, letter: Letter) -> bool:
    """Whether the run's present turn has sent a message to the same address."""
    earlier_message = exists().where(
        outbox.c.run_id == work.run_id,
        outbox.c.recipient == letter.to,
        outbox.c.lease == work.lease,
    )
    return bool(await db.scalar(select(earlier_message)))
