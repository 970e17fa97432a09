"""Checks the settings of the parts that a policy can turn on. Nothing is sent."""

from collections.abc import AsyncIterator
from typing import Literal

from doorward.gateway.agents.messaging.transports import MessageTransports
from doorward.gateway.agents.messaging.webhooks import WEBHOOK_SECRET, signing_key
from doorward.gateway.backends.documents.embedding import require_extra
from doorward.gateway.chat.voice import UNSET, target
from doorward.gateway.cli.database import stored
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.settings import Settings, SetupError
from doorward.gateway.policy import Policy
from doorward.gateway.policy.files.grants import VOICE

_Found = tuple[Literal["ok", "off", "FAIL"], str]
_PGVECTOR = "SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'"


async def results(settings: Settings, policy: Policy) -> AsyncIterator[tuple[str, _Found]]:
    agents = bool(policy.agents.all)
    for subject, wanted, check in (
        ("sending", agents, _sending),
        ("webhooks", agents, _webhooks),
        ("documents", policy.library, _documents),
        ("voice", policy.grants.lines(policy.pack.roles, VOICE), _voice),
    ):
        try:
            if wanted:
                yield subject, await check(settings)
        except SetupError as error:
            yield subject, ("FAIL", str(error))


async def _sending(settings: Settings) -> _Found:
    transports = MessageTransports(settings)
    ways = {"Mail": transports.smtp, "Texts": transports.sms}
    lines = (
        f"{what}: {'a carrier is set' if way else 'the local outbox'}."
        for what, way in ways.items()
    )
    return "ok" if any(ways.values()) else "off", " ".join(lines)


async def _webhooks(settings: Settings) -> _Found:
    if signing_key(settings, demo=False):
        return "ok", f"Signed with {WEBHOOK_SECRET}."
    return "off", f"{WEBHOOK_SECRET} is not set."


async def _documents(settings: Settings) -> _Found:
    try:
        require_extra()
    except Refusal:
        return "off", "To upload and search, run `pip install '.[documents]'` in the checkout."
    try:
        async with stored(settings) as (database, _), database.read() as db:
            if not (database.is_sqlite or (await db.exec_driver_sql(_PGVECTOR)).scalar()):
                return "off", "The PostgreSQL server lacks pgvector."
    except Exception:  # noqa: BLE001 - the database's own finding says what is wrong
        return "off", "Not checked until the database works."
    return "ok", "The embedding model is loaded at the first upload or search."


async def _voice(settings: Settings) -> _Found:
    return ("ok", "A speech provider is set.") if target(settings) else ("FAIL", UNSET)
