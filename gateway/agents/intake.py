"""What webhooks bring: checking the signature, storing it through the gate, and waking work."""

import base64
import hmac
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import AwareDatetime, BaseModel, Field
from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import runs, triggers
from doorward.gateway.agents.identities import acting, agency_of
from doorward.gateway.caller import Caller
from doorward.gateway.gate import Gate
from doorward.gateway.identity.tokens import unauthenticated
from doorward.gateway.keys import Keys
from doorward.gateway.limits import Limiter
from doorward.gateway.masking.placeholders import Placeholders
from doorward.gateway.masking.values import Masker
from doorward.gateway.policy import Policy
from doorward.gateway.policy.agents import INTAKE
from doorward.gateway.provenance.ledger import Ledger
from doorward.gateway.refusals import Reason, Refusal
from doorward.gateway.settings import Settings, SetupError
from doorward.gateway.storage.agent_tables import runs as table
from doorward.gateway.storage.database import Database
from doorward.tools import Actor, Medium, Tool

WEBHOOK_SECRET = "DOORWARD_WEBHOOK_SECRET"  # noqa: S105 - the variable's name
_TOLERANCE_SECONDS = 300
_Short = Annotated[str, Field(min_length=1, max_length=200)]


class Delivery(BaseModel):
    id: Annotated[str, Field(min_length=1, max_length=128)]
    """The sender's own. What repeats one changes nothing."""
    organisation: int | _Short
    contact: _Short
    """A mail address or a phone number."""


class InboundMessage(Delivery):
    channel: Medium
    text: Annotated[str, Field(min_length=1, max_length=8000)]


class EndedCall(Delivery):
    transcript: Annotated[str, Field(min_length=1, max_length=60_000)]
    seconds: Annotated[int, Field(ge=0, le=86_400)] = 0
    ended_at: AwareDatetime | None = None


class Received(BaseModel):
    runs: list[str]


def signing_key(settings: Settings, *, demo: bool) -> bytes | None:
    if WEBHOOK_SECRET not in settings.variables:
        return None
    secret = settings.secret(WEBHOOK_SECRET, demo=demo)
    try:
        encoded = secret.startswith("whsec_")
        return base64.b64decode(secret[6:], validate=True) if encoded else secret.encode()
    except ValueError:
        raise SetupError(f"{WEBHOOK_SECRET} starts with whsec_, but is not Base64.") from None


def verify(key: bytes | None, headers: Mapping[str, str], body: bytes) -> None:
    """By the Standard Webhooks scheme."""
    if key is None:
        raise unauthenticated(f"Webhooks are off, since {WEBHOOK_SECRET} is not set.")
    name, at, given = (headers.get(f"webhook-{h}", "") for h in ("id", "timestamp", "signature"))
    wanted = b"v1," + base64.b64encode(hmac.digest(key, f"{name}.{at}.".encode() + body, "sha256"))
    if not any(hmac.compare_digest(wanted, one) for one in given.encode().split()):
        raise unauthenticated("The webhook's signature is missing or wrong.")
    if not (at.isascii() and at.isdecimal() and abs(time.time() - float(at)) <= _TOLERANCE_SECONDS):
        raise unauthenticated(f"The webhook's timestamp is over {_TOLERANCE_SECONDS} s off.")


@dataclass(frozen=True)
class Intake:
    _database: Database
    _gate: Gate
    _limiter: Limiter
    _runs: runs.Runs
    _keys: Keys

    async def message(self, policy: Policy, message: InboundMessage) -> Received:
        """If the gateway stops between storing and waking, the sender's retry does the rest."""
        said = {"channel": message.channel, "text": message.text}
        intake, _ = await self._store(policy, message, agency_of(policy).receive, said)
        org, agent = intake.principal.org_id, policy.agents.replies
        if agent is None or "replies" not in policy.limits.tier(org).features:
            return Received(runs=[])
        run: dict[str, Any] = runs.whose(intake) | {
            "id": self._keys.digest("runs", f"message {org} {intake.contact} {message.id}")[:32],
            "agent": agent,
            "feature": "replies",
            "goal": f"The contact wrote: {Masker(policy.fields).text(message.text)}",
            "untrusted": True,
            "data": {"channel": message.channel},
        }
        cap = policy.limits.agents.replies_per_contact_per_day
        async with self._database.write(intake.lock) as db:
            if await runs.get(db, run["id"]) is None and await _replies_today(db, intake) >= cap:
                return Received(runs=[])
            return Received(runs=[await self._runs.start(db, run, "The contact wrote.")])

    async def call_ended(self, policy: Policy, call: EndedCall) -> Received:
        if (tool := agency_of(policy).receive_call) is None:
            raise Refusal(Reason.NOT_FOUND, "This pack keeps no calls.")
        said = call.model_dump(mode="json", exclude={*Delivery.model_fields})
        intake, stored = await self._store(policy, call, tool, said)
        actor, started = intake.principal, []
        assert isinstance(actor, Actor) and actor.contact_id is not None  # noqa: S101
        if triggers.PIPELINES in policy.limits.tier(actor.org_id).features:
            about = actor.contact_id, stored["id"]
            async with self._database.write(intake.lock) as db:
                for name in policy.agents.after_a_call:
                    started.append((await triggers.start(db, self._runs, intake, name, *about))[0])
        return Received(runs=started)

    async def _store(
        self, policy: Policy, event: Delivery, tool: Tool[Any, Any], arguments: Mapping[str, Any]
    ) -> tuple[Caller, Mapping[str, Any]]:
        agency = agency_of(policy)
        if INTAKE not in policy.agents.services:
            raise Refusal(Reason.NOT_GRANTED, f"policies/agents.yaml has no service {INTAKE}.")
        whose = await agency.find_organisation(self._database, str(event.organisation))
        found = whose and await agency.find_contact(self._database, whose.org_id, event.contact)
        if whose is None or found is None:
            raise Refusal(Reason.NOT_FOUND, "No one contact of that organisation has that address.")
        intake = acting(policy, whose, INTAKE, str(found))
        await self._limiter.charge_call(intake)
        await self._runs.jobs.start()
        ledger = Ledger(policy.fields.untrusted, Placeholders(policy.fields))
        ledger.seen_untrusted = True
        given = {**arguments, "contact_id": f"#{found}", "external_id": f"{found}/{event.id}"}
        passage = await self._gate.call(intake, tool.name, given.copy, ledger=ledger)
        if passage.result is None:
            held = Refusal(
                Reason.FORBIDDEN, f"Policy holds {tool.name}, and nobody is there to ask."
            )
            raise passage.refusal or held
        return intake, passage.result


async def _replies_today(db: AsyncConnection, intake: Caller) -> int:
    """Two machines that answer each other would never stop."""
    thread = table.c.org_id == str(intake.principal.org_id), table.c.contact == intake.contact
    recent = table.c.feature == "replies", table.c.created_at > datetime.now(UTC) - timedelta(1)
    return await db.scalar(select(func.count()).where(*thread, *recent)) or 0
