"""A person's actions on a message or a call that has no contact: assigning and dismissing it."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents.inbox.visibility import RunVisibility, has_id, not_yours
from doorward.gateway.agents.messaging.unassigned import RESOURCE, WAITING, Unassigned
from doorward.gateway.agents.messaging.webhooks import InboundWebhooks
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.text import markdown
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.agent_tables import unassigned as table
from doorward.gateway.infra.storage.database import Database


@dataclass(frozen=True)
class Assigning:
    _database: Database
    _trail: Trail
    _unassigned: Unassigned
    _visibility: RunVisibility
    _webhooks: InboundWebhooks

    async def assign(self, person: Caller, key: str, name_or_id: int | str) -> str:
        """Handles a message as if the chosen contact had sent it, and returns a receipt.

        The choice commits first, so that two people cannot put the message in two threads. It stays
        in the inbox until it is stored, and assigning it again finishes what a crash interrupted.
        """
        update = table.update().where(table.c.id == key)
        async with (
            self._visibility.recording_denial(person, "inbound.assign", RESOURCE, key),
            self._database.write(person.lock) as db,
        ):
            row = await self._find_waiting(db, person, key)
            contact, name = await self._visibility.find_contact(db, person, name_or_id)
            if row.contact not in (None, contact):
                raise Refusal(Reason.WRONG_STATE, "That is being assigned to another contact.")
            await db.execute(update.values(contact=contact))
            record = person.record("inbound.assign", (RESOURCE, key), {"contact": contact})
            await self._trail.append(db, [record])
        try:
            await self._webhooks.receive_as(person.policy, contact, self._unassigned.event(row))
        except Refusal as refusal:
            if refusal.status < 500 and row.contact is None:  # Nothing was stored.
                async with self._database.write(person.lock) as db:
                    await db.execute(update.where(WAITING).values(contact=None))
            raise
        async with self._database.write(person.lock) as db:
            await _close(db, key, "assigned")
        return f"Assigned to {markdown.escape(name)}."

    async def dismiss(self, person: Caller, key: str) -> None:
        async with (
            self._visibility.recording_denial(person, "inbound.dismiss", RESOURCE, key),
            self._database.write(person.lock) as db,
        ):
            await self._find_waiting(db, person, key)
            await _close(db, key, "dismissed")
            await self._trail.append(db, [person.record("inbound.dismiss", (RESOURCE, key), {})])

    async def _find_waiting(self, db: AsyncConnection, person: Caller, key: str) -> Row[Any]:
        visible = await self._visibility.visible_unassigned(db, person, has_id(table, key))
        row = (await db.execute(select(table).where(visible))).first()
        if row is None:
            raise not_yours()
        if row.state != "waiting":
            raise Refusal(Reason.WRONG_STATE, f"That was {row.state} already.")
        return row


async def _close(db: AsyncConnection, key: str, state: str) -> None:
    """Deletes a message's text. Its row stays, so that a sender's retry does not bring it back."""
    await db.execute(
        table.update().where(table.c.id == key).values(state=state, text="", sealed=None)
    )
