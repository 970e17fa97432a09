"""Inbound webhooks: checking their signatures, storing their events, and starting runs."""

import hmac
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from pydantic import BaseModel
from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import runs, threads, triggers
from doorward.gateway.agents.identities import acting, agency_of
from doorward.gateway.agents.messaging.events import Delivery, EndedCall, Inbound, InboundMessage
from doorward.gateway.agents.messaging.opt_outs import OptOuts, is_opt_out
from doorward.gateway.agents.messaging.unassigned import Unassigned
from doorward.gateway.agents.runs import RunKind
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.gate import Gate
from doorward.gateway.gate.identity.tokens import unauthenticated
from doorward.gateway.gate.masking.placeholders import Placeholders
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.provenance.ledger import Ledger
from doorward.gateway.gate.rate_limits import Limiter
from doorward.gateway.infra import webhook_signatures
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.offload import offload
from doorward.gateway.infra.settings import Settings
from doorward.gateway.infra.storage.agent_tables import runs as table
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.policy import Policy
from doorward.gateway.policy.files.agents import INTAKE
from doorward.tools import Actor, Tool

WEBHOOK_SECRET = "DOORWARD_WEBHOOK_SECRET"  # noqa: S105 - the variable's name
_TOLERANCE_SECONDS = 300
_LONGEST_GOAL = 8000


class Received(BaseModel):
    runs: list[str]


def signing_key(settings: Settings, *, demo: bool) -> bytes | None:
    if WEBHOOK_SECRET not in settings.variables:
        return None
    return webhook_signatures.signing_key(settings, WEBHOOK_SECRET, demo=demo)


def verify(key: bytes | None, headers: Mapping[str, str], body: bytes) -> None:
    """Checks a request's signature and timestamp, by the Standard Webhooks scheme."""
    if key is None:
        raise unauthenticated(f"Webhooks are off, since {WEBHOOK_SECRET} is not set.")
    webhook_id = headers.get("webhook-id", "")
    timestamp = headers.get("webhook-timestamp", "")
    signatures = headers.get("webhook-signature", "").encode().split()
    expected = webhook_signatures.signature(key, webhook_id, timestamp, body).encode()
    if not any(hmac.compare_digest(expected, signature) for signature in signatures):
        raise unauthenticated("The webhook's signature is missing or wrong.")
    is_number = timestamp.isascii() and timestamp.isdecimal()
    if not is_number or abs(time.time() - float(timestamp)) > _TOLERANCE_SECONDS:
        raise unauthenticated(f"The webhook's timestamp is over {_TOLERANCE_SECONDS} s off.")


@dataclass(frozen=True)
class InboundWebhooks:
    """Stores each event through the gate, as the service `intake`, and starts its runs."""

    _database: Database
    _gate: Gate
    _limiter: Limiter
    _runs: runs.Runs
    _keys: Keys
    _unassigned: Unassigned
    _opt_outs: OptOuts
    _has_model: bool

    async def receive(self, policy: Policy, event: Inbound) -> Received:
        """Stores an event in its contact's thread, or as unassigned if it has no single contact."""
        organisation = await self._find_organisation(policy, event)
        org_id = organisation.org_id
        await self._opt_outs.apply_message(agency_of(policy), org_id, event)  # Before any limit.
        if await self._unassigned.has(org_id, event):
            return Received(runs=[])
        contact = await agency_of(policy).find_contact(self._database, org_id, event.contact)
        if contact is not None:
            return await self._handle(acting(policy, organisation, INTAKE, str(contact)), event)
        service = acting(policy, organisation, INTAKE, None)
        await self._limiter.charge_call(service)
        await self._unassigned.add(service, event)
        return Received(runs=[])

    async def receive_as(self, policy: Policy, contact: str, event: Inbound) -> Received:
        """Stores an event in the thread that a person chose."""
        organisation = await self._find_organisation(policy, event)
        return await self._handle(acting(policy, organisation, INTAKE, contact), event)

    async def _find_organisation(self, policy: Policy, event: Inbound) -> Actor:
        """Returns the event's organisation. An event that could never be stored is refused."""
        agency = agency_of(policy)
        if isinstance(event, EndedCall) and agency.receive_call is None:
            raise Refusal(Reason.NOT_FOUND, "This pack keeps no calls.")
        if INTAKE not in policy.agents.services:
            raise Refusal(Reason.NOT_GRANTED, f"policies/agents.yaml has no service {INTAKE}.")
        organisation = await agency.find_organisation(self._database, str(event.organisation))
        if organisation is None:
            raise Refusal(Reason.NOT_FOUND, "There is no such organisation.")
        return organisation

    async def _handle(self, service: Caller, event: Inbound) -> Received:
        """Stores an event, then starts its runs. After a crash between, the sender's retry does."""
        if isinstance(event, EndedCall):
            return await self._handle_call(service, event)
        return await self._handle_message(service, event)

    async def _handle_message(self, service: Caller, message: InboundMessage) -> Received:
        """Puts a message in the inbox, and starts a run that drafts replies if one may start."""
        policy = service.policy
        org_id = service.principal.org_id
        arguments = {"channel": message.channel, "text": message.text}
        stored = await self._store(service, message, agency_of(policy).receive, arguments)
        key = self._keys.digest("runs", f"message {org_id} {service.contact} {message.id}")[:32]
        masked = await offload(partial(Masker(policy.fields).text, message.text), message.text)
        wants_answer = not is_opt_out(message)
        unanswered = {
            "id": key,
            "org_id": str(org_id),
            "contact": service.contact,
            "channel": message.channel,
            "text": masked,
            "row_id": str(stored["id"]) if "id" in stored else None,
            "state": "waiting" if wants_answer else "dismissed",
        }
        run = runs.identity_columns(service) | {
            "id": key,
            "agent": policy.agents.replies,
            "feature": RunKind.REPLY,
            "goal": _goal(masked),
            "untrusted": True,
            "data": {"channel": message.channel},
        }
        async with self._database.write(service.lock) as db:
            if await runs.get(db, key):
                return Received(runs=[key])
            if await threads.get(db, key):
                return Received(runs=[])
            await threads.add(db, self._runs, unanswered)
            if not (wants_answer and self._has_model and await _may_draft(db, service)):
                return Received(runs=[])
            await self._runs.start(db, run, "The contact wrote.")
        return Received(runs=[key])

    async def _handle_call(self, service: Caller, call: EndedCall) -> Received:
        policy = service.policy
        tool = agency_of(policy).receive_call
        assert tool is not None  # noqa: S101
        arguments = call.model_dump(mode="json", exclude=set(Delivery.model_fields))
        stored = await self._store(service, call, tool, arguments)
        actor = service.principal
        assert isinstance(actor, Actor) and actor.contact_id is not None  # noqa: S101
        if RunKind.PIPELINE not in policy.limits.tier(actor.org_id).features:
            return Received(runs=[])
        started = []
        async with self._database.write(service.lock) as db:
            for pipeline in policy.agents.after_a_call:
                run_id, _ = await triggers.start(
                    db, self._runs, service, pipeline, actor.contact_id, stored["id"]
                )
                started.append(run_id)
        return Received(runs=started)

    async def _store(
        self, service: Caller, event: Delivery, tool: Tool[Any, Any], arguments: Mapping[str, Any]
    ) -> Any:
        """Calls the pack's tool that stores the event, and returns its result."""
        policy = service.policy
        contact = service.contact
        await self._limiter.charge_call(service)
        await self._runs.jobs.start()
        ledger = Ledger(policy.fields.untrusted, Placeholders(policy.fields))
        ledger.seen_untrusted = True
        given = {**arguments, "contact_id": f"#{contact}", "external_id": f"{contact}/{event.id}"}
        result = await self._gate.call(service, tool.name, given.copy, ledger=ledger)
        if result.refusal:
            raise result.refusal
        if result.data is None:
            message = f"Policy holds {tool.name}, and nobody is there to ask."
            raise Refusal(Reason.FORBIDDEN, message)
        return result.data


def _goal(masked: str) -> str:
    """Returns a reply run's goal. A long mail is cut only here: the history has all of it."""
    if not masked.strip():
        return "The contact sent a message with no text, such as a picture."
    more = "…" if len(masked) > _LONGEST_GOAL else ""
    return f"The contact wrote: {masked[:_LONGEST_GOAL]}{more}"


async def _may_draft(db: AsyncConnection, service: Caller) -> bool:
    policy = service.policy
    features = policy.limits.tier(service.principal.org_id).features
    if policy.agents.replies is None or RunKind.REPLY not in features:
        return False
    # Without a limit, two machines that answer each other would never stop.
    return await _replies_today(db, service) < policy.limits.agents.replies_per_contact_per_day


async def _replies_today(db: AsyncConnection, service: Caller) -> int:
    """Counts the reply runs of the last 24 hours in the service's thread."""
    query = select(func.count()).where(
        table.c.org_id == str(service.principal.org_id),
        table.c.contact == service.contact,
        table.c.feature == RunKind.REPLY,
        table.c.created_at > datetime.now(UTC) - timedelta(days=1),
    )
    return await db.scalar(query) or 0
