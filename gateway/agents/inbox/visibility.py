"""The fixed rules for who may see and settle agents' work (docs/concepts/threat-model.md).

A member's agent works for that member alone. The work of an organisation's agent is seen by its
managers who look after the thread's contact, and by whoever started it. Policy supplies the
inputs: agents.yaml names the managers, and the row rules say which contacts a person may read.
"""

import re
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Row, Table, and_, or_, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents.identities import agency_of, contact_row_type
from doorward.gateway.agents.messaging.unassigned import candidates_of
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.ownership import lost_roles
from doorward.gateway.gate.rows.hooks import RowScopes
from doorward.gateway.gate.rows.resolve import as_key, resolve
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage import agent_tables as tables
from doorward.gateway.policy.decision import decide_permission
from doorward.gateway.policy.files.agents import INTAKE
from doorward.gateway.policy.files.grants import CONSOLE
from doorward.tools import RefersTo

CLOSED = "This work was done under a role that you no longer hold."
_NOT_THEIRS = "not theirs"
_GATEWAY_ID = re.compile("[a-z]{20}|[0-9a-f]{32}")
_IDS_PER_QUERY = 5000


def manages(person: Caller, agent: str) -> bool:
    """Whether the person may give the agent work. Everyone manages their own member's agent."""
    declared = person.policy.agents.all[agent]
    return declared.role is None or not person.principal.roles.isdisjoint(declared.managers)


def manages_intake(person: Caller) -> bool:
    """Whether the person manages the service `intake`. With no managers named, `@console` does."""
    intake = person.policy.agents.services.get(INTAKE)
    if intake and intake.managers:
        return manages(person, INTAKE)
    return decide_permission(person.policy, person.principal, CONSOLE).outcome == "allowed"


def is_closed(person: Caller, run: Row[*tuple[Any, ...]]) -> bool:
    """Whether the person has lost a role that the run had, or the one that manages its agent."""
    if run.agent in person.policy.agents.all and not manages(person, run.agent):
        return True
    return bool(lost_roles(person, run.roles))


def visible_work(person: Caller, table: Table, contacts: Collection[str]) -> ColumnElement[bool]:
    """Selects the runs or schedules that a person sees, who looks after these contacts.

    The work of an agent that is no longer declared stays visible to whoever started it.
    """
    work = table.c
    person_id = str(person.principal.id)
    managed = [agent for agent in person.policy.agents.all if manages(person, agent)]
    of_organisation = work.member_id.is_(None)
    for_person = work.member_id == person_id
    started_by_person = and_(of_organisation, work.started_by == person_id)
    managed_thread = and_(of_organisation, work.agent.in_(managed), work.contact.is_not(None))
    return and_(
        _of_organisation(person, table),
        _in_no_other_thread(table, contacts),
        or_(for_person, started_by_person, managed_thread),
    )


def visible_messages(person: Caller, contacts: Collection[str]) -> ColumnElement[bool]:
    """Selects the outbox rows that the person sent, and those of the runs that they see."""
    outbox = tables.outbox
    is_sender = outbox.c.sender_id == str(person.principal.id)
    sent_by_person = and_(_of_organisation(person, outbox), is_sender)
    visible_runs = select(tables.runs.c.id).where(visible_work(person, tables.runs, contacts))
    sent_by_run = outbox.c.run_id.in_(visible_runs)
    return and_(_in_no_other_thread(outbox, contacts), or_(sent_by_person, sent_by_run))


def _of_organisation(person: Caller, table: Table) -> ColumnElement[bool]:
    return table.c.org_id == str(person.principal.org_id)


def _in_no_other_thread(table: Table, contacts: Collection[str]) -> ColumnElement[bool]:
    return or_(table.c.contact.is_(None), table.c.contact.in_(list(contacts)))


def require_not_closed(person: Caller, run: Row[Any]) -> None:
    if is_closed(person, run):
        raise Refusal(Reason.FORBIDDEN, CLOSED, cause=_NOT_THEIRS)


def not_yours() -> Refusal:
    """The one refusal for what is another's and for what does not exist."""
    return Refusal(Reason.NOT_FOUND, "There is nothing of yours with that id.", cause=_NOT_THEIRS)


def has_id(table: Table, key: str) -> ColumnElement[bool]:
    """Selects a row by an id from a URL. Text that can be no id is not sent to the database."""
    is_plain = key.isascii() and key.isalnum()
    return table.c.id == (key if is_plain else "")


def _in_batches(keys: list[Any]) -> list[list[Any]]:
    return [keys[start : start + _IDS_PER_QUERY] for start in range(0, len(keys), _IDS_PER_QUERY)]


@dataclass(frozen=True)
class RunVisibility:
    """Applies the rules that need the database."""

    _scopes: RowScopes
    _trail: Trail

    async def contact_names(
        self, db: AsyncConnection, person: Caller, ids: Iterable[str | None]
    ) -> Mapping[str, str]:
        """Returns the names, by id, of those of the contacts whom the person looks after."""
        row_type = contact_row_type(person.policy)
        assert row_type.names is not None  # noqa: S101
        looked_after = row_type.names.where(agency_of(person.policy).looked_after)
        keys = [as_key(row_type, contact) for contact in set(ids) if contact is not None]
        names: dict[str, str] = {}
        async with self._scopes.open(db, person, writable=False) as scope:
            for some in _in_batches(keys):
                query = looked_after.where(row_type.key.in_(some))
                for row in await scope.db.execute(query):
                    names[str(row[0])] = str(row[1])
        return names

    async def contact_names_in(
        self, db: AsyncConnection, person: Caller, table: Table, *where: ColumnElement[bool]
    ) -> Mapping[str, str]:
        """Returns `contact_names` for the contacts of the organisation's rows in a table."""
        query = select(table.c.contact).where(_of_organisation(person, table), *where).distinct()
        return await self.contact_names(db, person, await db.scalars(query))

    async def hidden_messages(
        self, db: AsyncConnection, person: Caller, row_ids: Iterable[str | None]
    ) -> set[str]:
        """Returns the ids, among those of the pack's messages, that the person may not read."""
        model = agency_of(person.policy).receive.target
        if model is None:
            return set()
        row_type = person.policy.pack.rows_by_model[model]
        hidden = {row_id for row_id in row_ids if row_id is not None}
        keys = [as_key(row_type, row_id) for row_id in hidden]
        async with self._scopes.open(db, person, writable=False) as scope:
            for some in _in_batches(keys):
                readable = select(row_type.key).where(row_type.key.in_(some))
                hidden.difference_update(map(str, await scope.db.scalars(readable)))
        return hidden

    async def find_contact(
        self, db: AsyncConnection, person: Caller, name_or_id: int | str
    ) -> tuple[str, str]:
        """Returns the id and the masked name of a contact whom the person looks after."""
        agency = agency_of(person.policy)
        reference = RefersTo(agency.contact, prefer=agency.looked_after)
        async with self._scopes.open(db, person, writable=False) as scope:
            resolved = await resolve(scope, person.policy.pack, "contact", reference, name_or_id)
        contact = str(resolved[0].id)
        names = await self.contact_names(db, person, [contact])
        if not names:
            raise Refusal(Reason.NOT_FOUND, "That is not a contact of yours.")
        return contact, Masker(person.policy.fields).text(names[contact])

    async def find_work(
        self, db: AsyncConnection, person: Caller, table: Table, key: str
    ) -> Row[Any]:
        """Returns a run or a schedule. A hidden one and a missing one get the same refusal."""
        wanted = has_id(table, key)
        contacts = await self.contact_names_in(db, person, table, wanted)
        query = select(table).where(wanted, visible_work(person, table, contacts))
        row = (await db.execute(query)).first()
        if row is None:
            raise not_yours()
        return row

    async def visible_unassigned(
        self, db: AsyncConnection, person: Caller, among: ColumnElement[bool]
    ) -> ColumnElement[bool]:
        """Selects the unassigned messages that the person sees.

        Whoever manages `intake` sees all of the organisation's. Anyone else must look after every
        contact who has the sender's address.
        """
        table = tables.unassigned
        of_organisation = and_(_of_organisation(person, table), among)
        if manages_intake(person):
            return of_organisation
        query = select(table.c.candidates).where(of_organisation).distinct()
        groups = {row.candidates: set(candidates_of(row)) for row in await db.execute(query)}
        everyone = set[str]().union(*groups.values())
        looked_after = await self.contact_names(db, person, everyone) if everyone else {}
        visible_groups = [
            stored for stored, group in groups.items() if group and group.issubset(looked_after)
        ]
        return and_(of_organisation, table.c.candidates.in_(visible_groups))

    @asynccontextmanager
    async def recording_denial(
        self, person: Caller, action: str, resource_type: str, key: str
    ) -> AsyncIterator[None]:
        """Records the action as denied if the block finds that its object is not the person's.

        Enter it before the block's transaction, which the refusal rolls back.
        """
        try:
            yield
        except Refusal as refusal:
            if refusal.cause == _NOT_THEIRS:
                # The key comes from a URL, and arbitrary text must not reach the trail.
                resource_id = key if _GATEWAY_ID.fullmatch(key) else None
                details = {"reason": refusal.code}
                record = person.record(action, (resource_type, resource_id), details, "denied")
                await self._trail.record(record)
            raise
