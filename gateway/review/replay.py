"""Replay: decides each recorded call again under another policy."""

import json
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import ColumnElement
from sqlalchemy import Row as AuditRow

from doorward.gateway.agents.identities import as_agent
from doorward.gateway.gate.caller import ORGANISATION, Caller
from doorward.gateway.gate.rows.resolve import as_key
from doorward.gateway.gate.rows.scope import Row
from doorward.gateway.infra.audit.entries import ENTRIES, Entry, entry
from doorward.gateway.infra.audit.verify import records
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import audit_logs
from doorward.gateway.infra.workers import texts_of
from doorward.gateway.policy import Origins, Policy, PolicyError, clock
from doorward.gateway.policy.bounded_cache import BoundedCache
from doorward.gateway.policy.decision import decide_reveal
from doorward.gateway.policy.decision_types import RequestedCall, assumed_client_tools
from doorward.gateway.policy.language.types import FROM_ISO_TEXT, Type
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.review.partial_caller import PartialCaller, from_claims
from doorward.gateway.review.reevaluation.reevaluate import reevaluate, reevaluate_fields
from doorward.gateway.review.reevaluation.types import SAME, DecisionChange, RecordedCall
from doorward.tools import Pack, Principal

_MAX_REMEMBERED = 100_000
_DAMAGED = DecisionChange("unknown", "its record is damaged: run `doorward audit verify`")
_DECISIVE = (
    "tool",
    "reason",
    "revision",
    "channel",
    "roles",
    "kind",
    "agent",
    "contact",
    "handed_to",
    "arguments",
    *Origins._fields,
    "approvers",
    "totals",
    "cause",
    "tables",
    "protected",
    "class",
)


class Replay:
    def __init__(self, database: Database, pack: Pack, policy: Policy) -> None:
        """`pack` is as it was loaded, so that each earlier revision can add its own to it."""
        self._database = database
        self._policy = policy
        self._pack = pack
        self._revisions: dict[str, Policy | None] = {}
        self._people: dict[str, Principal | None] = {}

    async def run(self, since: datetime | None) -> AsyncIterator[tuple[Entry, str, DecisionChange]]:
        """Yields the record of each call and each shown value, its subject, and the change."""
        wanted: list[ColumnElement[bool]] = [audit_logs.c.action.in_(["tool.call", "value.reveal"])]
        if since:
            wanted.append(audit_logs.c.at >= since)
        known = BoundedCache[str, DecisionChange](_MAX_REMEMBERED)
        async for stored in records(self._database, *wanted, source=ENTRIES):
            record = entry(stored)
            if record.damaged or record.at is None:
                yield record, record.action, _DAMAGED
                continue
            details = record.details
            instant = _instant(record.at, details)
            facts = [details.get(name) for name in _DECISIVE]
            if self._policy.reads_clock or "now" in details:
                facts.append(instant.isoformat())
            key = json.dumps([stored.actor, stored.actor_id, stored.org_id, *facts])
            if key not in known:
                known[key] = await self._change(stored, details, instant)
            yield record, details.get("tool") or f"reveal {details.get('class')}", known[key]

    async def _change(
        self, record: AuditRow[Any], details: dict[str, Any], instant: datetime
    ) -> DecisionChange:
        is_call = record.action == "tool.call"
        policy = await self._revision(details["revision"]) if is_call else self._policy
        if policy is None:
            return DecisionChange("unknown", "the revision that judged it no longer loads")
        who = await self._caller(policy, record, details, instant)
        if who is None:
            return DecisionChange("unknown", "its user is gone or suspended")
        if is_call:
            recorded = _recorded_call(who, details)
            async with self._database.read() as db:
                change = await reevaluate(db, recorded, self._policy)
            if change is SAME and record.outcome == "allowed":
                return self._on_masked(recorded, details.get("protected"))
            return change
        reveal = decide_reveal(policy, who.principal, details["class"])
        if reveal.outcome == "undecided":
            return DecisionChange("unknown", f"{reveal.missing} is not kept")
        return SAME if reveal.outcome == "allowed" else DecisionChange("changed", "shown -> masked")

    def _on_masked(self, recorded: RecordedCall, protected: list[str] | None) -> DecisionChange:
        """Whether a masked value would be shown. A shown one has a record of its own.

        `protected` are the classes that the result held, or None if its record does not say.
        """
        who = recorded.who
        held = who.policy.fields.classes if protected is None else protected
        masked = [
            n for n in held if decide_reveal(who.policy, who.principal, n).outcome != "allowed"
        ]
        change = reevaluate_fields(recorded, masked, self._policy)
        if protected is None and change.result == "changed":
            return DecisionChange("unknown", f"{change.how}, if its result held one")
        return change

    async def _caller(
        self, policy: Policy, record: AuditRow[Any], details: dict[str, Any], instant: datetime
    ) -> PartialCaller | None:
        """The record's caller, with the roles that they had then."""
        roles = frozenset(details.get("roles", ()))
        channel = details.get("channel", "api")
        if self._pack.is_empty:
            return from_claims(policy, record.actor_id, record.org_id, roles, {}, channel, instant)
        agency = self._pack.agency
        agent = details.get("agent")
        find = self._pack.find_principal
        subject = record.actor
        if agency and agent and details["on_behalf_of"] == ORGANISATION:
            find = agency.find_organisation
            subject = record.org_id
        if subject not in self._people:
            async with self._database.read() as db:
                self._people[subject] = await find(db, subject)
        found = self._people[subject]
        if found is None or (str(found.id), str(found.org_id)) != (record.actor_id, record.org_id):
            return None
        found = replace(found, assigned_roles=roles, kind=details.get("kind", found.kind))
        found = clock.at_time(found, instant)
        if agent:
            found = as_agent(policy, found, agent, details.get("contact"))
            found = replace(found, assigned_roles=roles)
        return PartialCaller(Caller(policy.with_roles(found), policy, channel, None))

    async def _revision(self, revision: str) -> Policy | None:
        if revision not in self._revisions:
            texts = await texts_of(self._database, revision)
            try:
                self._revisions[revision] = compile_policy(texts, self._pack) if texts else None
            except PolicyError:
                self._revisions[revision] = None
        return self._revisions[revision]


def _instant(recorded_at: datetime, details: dict[str, Any]) -> datetime:
    """When the call was judged. If no rule read the time, only the record's own is kept."""
    return datetime.fromisoformat(details["now"]) if "now" in details else recorded_at


def _recorded_call(who: PartialCaller, details: dict[str, Any]) -> RecordedCall:
    policy = who.policy
    name = details.get("tool", "")
    arguments = {}
    rows = {}
    if tool := policy.pack.tools_by_name.get(name):
        types = policy.schema.calls[name].fields["args"].fields
        for argument, value in details.get("arguments", {}).items():
            if value is not None and argument in tool.refs:
                row_type = policy.pack.rows_by_model[tool.refs[argument].model]
                value = as_key(row_type, str(value))
                if value is not None:
                    rows[argument] = Row(row_type, value)
            elif argument in types:
                value = _as_judged(value, types[argument])
            arguments[argument] = value
    channel = who.caller.channel
    call = RequestedCall(
        name=name,
        channel=channel,
        arguments=arguments,
        origins=Origins(**{name: details[name] for name in Origins._fields if name in details}),
        totals={total: Decimal(value) for total, value in details.get("totals", {}).items()},
        client_tools=assumed_client_tools(name, channel),
    )
    is_person = who.caller.principal.kind == "user"
    return RecordedCall(
        who=who,
        call=call,
        reason=details["reason"],
        rows=rows,
        approvers=details.get("approvers", ()),
        cause=details.get("cause"),
        tables=details.get("tables", ()),
        may_be_narrowed=channel == "chat" if is_person else "handed_to" in details,
    )


def _as_judged(value: Any, expected: Type) -> Any:
    """A recorded value, in the type in which rules saw it."""
    if isinstance(value, list):
        return [_as_judged(item, expected.item) for item in value]
    if isinstance(value, dict):
        known = expected.fields
        return {key: _as_judged(item, known[key]) for key, item in value.items() if key in known}
    if isinstance(value, str) and expected.kind in FROM_ISO_TEXT:
        return FROM_ISO_TEXT[expected.kind](value)
    return value
