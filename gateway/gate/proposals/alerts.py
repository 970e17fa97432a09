"""The optional webhook that tells a team of a request for approval.

An alert is due while its proposal's `alert_at` is set, so one survives a restart. It names the
tools and never their arguments. The request is in the inbox whether or not the alert arrives.
"""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from typing import Any

import aiohttp
from sqlalchemy import Row, select

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.proposals import table
from doorward.gateway.gate.proposals.approval import Approval
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.http_client import HttpClient
from doorward.gateway.infra.settings import Settings
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import proposals
from doorward.gateway.infra.webhook_signatures import signature, signing_key
from doorward.gateway.policy import Policy

SECRET = "DOORWARD_APPROVAL_WEBHOOK_SECRET"  # noqa: S105 - the variable's name
_AT_ONCE = 20
_TIMEOUT_SECONDS = 5
_FIRST_RETRY = timedelta(seconds=15)
_GIVE_UP_AFTER = timedelta(hours=1)


class Alerts:
    def __init__(self, settings: Settings, database: Database, trail: Trail, *, demo: bool) -> None:
        assert settings.approval_webhook_url is not None  # noqa: S101
        self._url = settings.approval_webhook_url
        self._key = signing_key(settings, SECRET, demo=demo)
        self._inbox = f"{settings.public_url}/inbox" if settings.public_url else None
        self._database = database
        self._trail = trail
        self._client = HttpClient(self._url, keep_alive=0)

    async def send_due(self, policy: Policy) -> None:
        c = proposals.c
        query = select(c.id, c.approval, c.expires_at, c.alert_at)
        query = query.where(table.IS_AWAITING_APPROVAL, c.alert_at <= datetime.now(UTC))
        due = await self._database.execute(query.order_by(c.alert_at).limit(_AT_ONCE))
        await asyncio.gather(*(self._send(policy, row) for row in due))

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _send(self, policy: Policy, row: Row[*tuple[Any, ...]]) -> None:
        """Tries once to send a request's alert. Each wait for the next try doubles the last.

        The worker that moves `alert_at` forward is the one that makes this try.
        """
        approval = Approval.model_validate_json(row.approval)
        now = datetime.now(UTC)
        age = now - approval.asked_at
        retry_at = now + max(age, _FIRST_RETRY) if age < _GIVE_UP_AFTER else None
        if not await self._move(row.id, row.alert_at, retry_at):
            return
        event = self._event(policy, row, approval)
        failure = await self._post(f"{row.id}-{len(approval.roles)}", json.dumps(event).encode())
        if failure is None and retry_at is not None:
            await self._move(row.id, retry_at, None)
        requester = Caller(approval.requester.without_roles(), policy, "api", address=None)
        details = {"cause": failure} if failure else {}
        outcome = "failed" if failure else "allowed"
        resource = ("proposal", row.id)
        await self._trail.record(requester.record("approval.alert", resource, details, outcome))

    async def _move(self, proposal_id: str, was: datetime, to: datetime | None) -> bool:
        update = proposals.update().where(
            proposals.c.id == proposal_id, proposals.c.alert_at == was
        )
        async with self._database.write() as db:
            return (await db.execute(update.values(alert_at=to))).rowcount > 0

    def _event(
        self, policy: Policy, row: Row[*tuple[Any, ...]], approval: Approval
    ) -> dict[str, object]:
        roles = approval.missing()
        text = f"A call of {', '.join(approval.tools)} waits for approval by {' and '.join(roles)}."
        return {
            "type": "approval.requested",
            "timestamp": approval.asked_at.isoformat(),
            "text": f"{text} {self._inbox}" if self._inbox else text,
            "data": {
                "id": row.id,
                "organisation": approval.requester.org_id,
                "requester": Masker(policy.fields).data(approval.requester.email),
                "tools": approval.tools,
                "waits_for": roles,
                "expires_at": row.expires_at.isoformat(),
            },
        }

    async def _post(self, webhook_id: str, body: bytes) -> str | None:
        """Returns why it failed, if it did. The answer's body is never read."""
        timestamp = str(int(datetime.now(UTC).timestamp()))
        headers = {
            "Content-Type": "application/json",
            "webhook-id": webhook_id,
            "webhook-timestamp": timestamp,
            "webhook-signature": signature(self._key, webhook_id, timestamp, body),
        }
        try:
            async with (
                asyncio.timeout(_TIMEOUT_SECONDS),
                await self._client.send("POST", self._url, headers, body) as response,
            ):
                return None if 200 <= response.status < 300 else f"status {response.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            return type(error).__name__
