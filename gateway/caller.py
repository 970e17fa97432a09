"""Who is calling, by which way, and under which revision of the policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote
from uuid import uuid4

from doorward.gateway.audit.trail import Record
from doorward.gateway.policy import Channel, Location, Policy
from doorward.tools import Principal


@dataclass(frozen=True)
class Caller:
    principal: Principal
    policy: Policy
    """Taken once for a request, so that all of its calls see one revision."""
    channel: Channel
    address: str | None
    conversation_id: str | None = None
    client_tools: frozenset[str] = frozenset()
    """The tools that the client says it can run."""

    @property
    def owner(self) -> str:
        """The key under which this principal's conversations, proposals and quotas are kept."""
        org = quote(str(self.principal.org_id), safe="")  # Ids may be any text.
        return f"{self.principal.kind}/{org}/{self.principal.id}"

    @property
    def lock(self) -> str:
        """An organisation's writes take turns, so a handler's check still holds when it writes."""
        return f"org/{self.principal.org_id}"

    @cached_property
    def reveals(self) -> Mapping[str, Location]:
        return self.policy.reveals(self.principal)

    def record(
        self,
        action: str,
        resource: tuple[str, str | None] | None,
        details: Mapping[str, object],
        outcome: str = "allowed",
        record_id: str | None = None,
    ) -> Record:
        resource_type, resource_id = resource or (None, None)
        about = resource_type, resource_id, details, outcome, record_id or uuid4().hex
        return Record(action, self.principal, self.address, *about)
