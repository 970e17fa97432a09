"""Who is calling, on which channel, and under which revision of the policy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import quote
from uuid import uuid4

from doorward.gateway.gate.memo import Memo
from doorward.gateway.infra.audit.trail import Record
from doorward.gateway.policy import Channel, Location, Policy, clock
from doorward.gateway.policy.decision import admitted_tools
from doorward.gateway.policy.decision_types import AnyTool, RequestedCall
from doorward.gateway.policy.files.agents import name_of
from doorward.tools import Actor, Principal

ORGANISATION = "organisation"
"""What a record gives as `on_behalf_of` when an agent acts for no member."""


@dataclass(frozen=True)
class Work:
    """The run for which an agent or a service calls."""

    run_id: str
    lease: str | None = None
    """Names one turn. Once the run has moved on or ended, that turn can write nothing."""
    handed_to: str | None = None
    approver: Principal | None = None
    step: int | None = None
    """Which of a pipeline's writes this is."""
    started_by: str | None = None
    """The id of the person who gave the work, if one did."""


@dataclass(frozen=True)
class Caller:
    principal: Principal
    policy: Policy
    """It is taken once for a request, so that all of its calls see one revision."""
    channel: Channel
    address: str | None
    conversation_id: str | None = None
    client_tools: frozenset[str] = frozenset()
    """The tools that the client says it can run."""
    only: frozenset[str] | None = None
    """Narrows the tools: to a page's, or to those that suit a turn of an agent."""
    work: Work | None = None
    settled: frozenset[str] = frozenset()
    """The digests of the calls that the user has confirmed or declined in this task."""
    subject: str | None = None
    """What their token calls them, which is how a pack finds them again."""
    replying_to: str | None = None
    """The id of the contact's message that a person answers. It must still be the newest."""

    @cached_property
    def owner(self) -> str:
        """The key under which this principal's conversations, proposals and quotas are kept."""
        org = quote(str(self.principal.org_id), safe="")  # Ids may be any text.
        agent = name_of(self.principal)
        kind = f"{self.principal.kind}:{agent}" if agent else self.principal.kind
        return f"{kind}/{org}/{self.principal.id}"

    @property
    def contact(self) -> str | None:
        """The id of the contact in whose thread an agent works."""
        if not isinstance(self.principal, Actor) or self.principal.contact_id is None:
            return None
        return str(self.principal.contact_id)

    @property
    def lock(self) -> str:
        """An organisation's writes take turns, so a handler's check still holds when it writes."""
        return f"org/{self.principal.org_id}"

    @cached_property
    def reveals(self) -> Mapping[str, Location]:
        return self.policy.reveals(self.principal)

    @cached_property
    def memo(self) -> Memo:
        return Memo(self.policy.memos, self.owner)

    def at_present(self) -> "Caller":
        """A turn may have begun minutes ago, and each of its calls is judged at its own time."""
        if not self.policy.reads_clock:
            return self
        return replace(self, principal=clock.at_time(self.principal))

    def requested(self, name: str) -> RequestedCall:
        """This caller's call of a tool, as the decision takes it before any argument is read."""
        return RequestedCall(
            name=name, channel=self.channel, only=self.only, client_tools=self.client_tools
        )

    def admitted_tools(self) -> list[AnyTool]:
        return admitted_tools(
            self.policy, self.principal, only=self.only, client_tools=self.client_tools
        )

    def record(
        self,
        action: str,
        resource: tuple[str, str | None] | None,
        details: Mapping[str, object],
        outcome: str = "allowed",
        record_id: str | None = None,
    ) -> Record:
        resource_type, resource_id = resource or (None, None)
        agent = name_of(self.principal)
        if agent:
            details = {**details, **self._agent_details(agent)}
        return Record(
            action=action,
            actor=self.principal,
            address=self.address,
            resource_type=resource_type,
            resource_id=resource_id,
            details=details,
            outcome=outcome,
            id=record_id or uuid4().hex,
        )

    def _agent_details(self, agent: str) -> Mapping[str, object]:
        member = self.principal.on_behalf_of
        work = self.work or Work("")
        found = {
            "agent": agent,
            "on_behalf_of": ORGANISATION if member is None else self.principal.email,
            "contact": self.contact,
            "run": work.run_id,
            "handed_to": work.handed_to,
            "approved_by": work.approver.email if work.approver else None,
        }
        return {name: value for name, value in found.items() if value}
