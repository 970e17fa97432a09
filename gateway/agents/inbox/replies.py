"""A person's actions on what a contact wrote: answering in their own words, and dismissing it."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import Row, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import threads
from doorward.gateway.agents.identities import agency_of
from doorward.gateway.agents.inbox.models import Draft
from doorward.gateway.agents.inbox.thread_views import visible_threads
from doorward.gateway.agents.inbox.visibility import RunVisibility, has_id, not_yours
from doorward.gateway.agents.runs import Runs
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.gate import Gate
from doorward.gateway.gate.proposals.confirmation import Confirmations
from doorward.gateway.gate.proposals.store import Proposals
from doorward.gateway.gate.results import CallResult
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.storage.agent_tables import inbound, requests
from doorward.gateway.infra.storage.database import Database
from doorward.tools import Medium

_RESOURCE = "inbound"


class Replied(BaseModel):
    outcome: Literal["queued", "awaiting_approval"]
    receipt: str
    letters: list[Draft]
    """Exactly what is sent, with its protected values masked."""


@dataclass(frozen=True)
class Replies:
    _database: Database
    _visibility: RunVisibility
    _gate: Gate
    _proposals: Proposals
    _confirmations: Confirmations
    _runs: Runs

    async def send(self, person: Caller, key: str, text: str, channel: Medium | None) -> Replied:
        """Makes the pack's call for a reply as the person. Asking for it is their confirmation."""
        async with (
            self._visibility.recording_denial(person, "inbound.reply", _RESOURCE, key),
            self._database.read() as db,
        ):
            message = await self._find_current(db, person, key)
        tool, arguments = agency_of(person.policy).reply(channel or message.channel, text)
        arguments = {**arguments, "contact_id": f"#{message.contact}"}
        person = replace(person, replying_to=message.id)
        result = await self._gate.call(person, tool.name, arguments.copy)
        if result.refusal:
            raise result.refusal
        if result.held is None:
            return _replied("queued", result.in_words(), result)
        proposal = await self._proposals.propose(person, [result.held])
        attempt = await self._confirmations.confirm(person, proposal.id)
        if isinstance(attempt.answer, Refusal):
            async with self._database.read() as db:
                await threads.require_current(db, message.id)  # It says more than "stale" does.
            raise attempt.answer
        if attempt.waiting is None:
            return _replied("queued", attempt.answer.receipt, result)
        await self._keep_for_approval(person, message, proposal.id)
        return _replied("awaiting_approval", attempt.answer.receipt, result)

    async def _keep_for_approval(self, person: Caller, message: Row[Any], proposal_id: str) -> None:
        """Makes a reply that waits for a second person the one draft of its thread."""
        why = f"{person.principal.name} has written a reply."
        try:
            async with self._database.write(person.lock) as db:
                await threads.require_current(db, message.id)
                await threads.withdraw_drafts(db, self._runs, message.org_id, message.contact, why)
                update = inbound.update().where(inbound.c.id == message.id)
                await db.execute(update.values(proposal_id=proposal_id))
        except Refusal:
            await self._proposals.cancel(person, proposal_id)
            raise

    async def is_message(self, key: str) -> bool:
        found = await self._database.execute(select(inbound.c.id).where(has_id(inbound, key)))
        return found.first() is not None

    async def dismiss(self, person: Caller, key: str) -> None:
        """Takes a contact's messages out of the inbox, until they write again."""
        why = f"{person.principal.name} chose to send no reply."
        async with (
            self._visibility.recording_denial(person, "inbound.dismiss", _RESOURCE, key),
            self._database.write(person.lock) as db,
        ):
            message = await self._find_current(db, person, key)
            await threads.dismiss(db, message.org_id, message.contact)
            await threads.withdraw_drafts(db, self._runs, message.org_id, message.contact, why)
            details = {"contact": message.contact}
            record = person.record("inbound.dismiss", (_RESOURCE, message.id), details)
            await self._runs.trail.append(db, [record])

    async def _find_current(self, db: AsyncConnection, person: Caller, key: str) -> Row[Any]:
        """Returns a contact's newest message, by its id or that of a request of its run."""
        of_request = inbound.c.id.in_(select(requests.c.run_id).where(has_id(requests, key)))
        wanted = has_id(inbound, key) | of_request
        if not await self._visibility.contact_names_in(db, person, inbound, wanted):
            raise not_yours()
        message = (await db.execute(select(inbound).where(wanted))).one()
        visible = await visible_threads(db, self._visibility, person, message.contact)
        await threads.require_current(db, message.id)  # An answered thread is visible to nobody.
        if not visible:
            raise not_yours()
        return message


def _replied(
    outcome: Literal["queued", "awaiting_approval"], receipt: str, result: CallResult
) -> Replied:
    letters = [Draft.model_validate(letter, from_attributes=True) for letter in result.letters]
    return Replied(outcome=outcome, receipt=receipt, letters=letters)
