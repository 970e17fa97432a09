"""What the decision is asked, and what it answers. The decision itself is in decision.py."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from doorward.gateway.policy.engine import Policy
from doorward.gateway.policy.language import tree
from doorward.gateway.policy.language.types import plain
from doorward.gateway.policy.types import Channel, Location, Origins, TotalValues
from doorward.tools import Arguments, Principal, Tool

AnyTool = Tool[Any, Any]
Outcome = Literal["allowed", "denied", "pending", "undecided"]
"""A pending call waits for a confirmation or an approval. An undecided one lacks a fact."""


class Check(StrEnum):
    """The checks of a decision, in their order. The audit trail stores these values."""

    TOOL = "tool"
    ALLOWLIST = "allowlist"
    SCOPE = "scope"
    GRANT = "grant"
    TIER = "tier"
    NARROWING = "narrowing"
    CLIENT = "client"
    FIXED = "fixed"
    RULES = "rules"
    ORGANISATION = "organisation"
    CONFIRMATION = "confirmation"
    APPROVAL = "approval"
    ROW = "row"
    REVEAL = "reveal"


@dataclass(frozen=True, kw_only=True)
class RequestedCall:
    """A call, as far as it is known."""

    name: str
    """The name of a tool, or one of its aliases."""
    channel: Channel | None
    """None if it is unknown."""
    arguments: Arguments | Mapping[str, Any] | None = None
    """The validated arguments, with each name of a row resolved to its id.

    A mapping has only the arguments that are known, as plain values under the names that rules use.
    """
    origins: Origins | None = None
    """None if they are unknown."""
    totals: TotalValues = field(default_factory=dict)
    """The totals that are known."""
    clock: Mapping[str, Any] = field(default_factory=dict)
    """The `hour` or the `weekday`, where it does not follow from the principal's `now`."""
    only: frozenset[str] | None = None
    """The tools to which a page or a kind of turn narrows the caller, if one does."""
    client_tools: frozenset[str] | None = frozenset()
    """The tools that the client says it can run. None if they are unknown."""
    confirmed: bool = False
    """Whether a person has already said yes to this very call."""
    approved: frozenset[str] = frozenset()
    """The roles for which a second person has approved this very call."""


def assumed_client_tools(name: str, channel: Channel) -> frozenset[str]:
    """Only a chat's client can run tools. A prediction takes it to have the one in question."""
    return frozenset([name] if channel == "chat" else [])


@dataclass(frozen=True)
class PartialPrincipal:
    """A principal of whom only some fields are known. Its kind and its roles always are."""

    known: Mapping[str, Any]
    """The known fields, as plain values."""

    @classmethod
    def of(
        cls, policy: Policy, principal: Principal, without: Iterable[str] = ()
    ) -> "PartialPrincipal":
        """A whole principal, less the fields in `without`."""
        declared_roles = principal.assigned_roles.intersection(policy.pack.roles)
        principal = replace(principal, assigned_roles=declared_roles)
        fields = policy.schema.principal.fields
        unknown = set(without)
        names = [name for name in fields if name not in unknown]
        return cls({name: plain(getattr(principal, name), fields[name]) for name in names})

    @classmethod
    def with_roles(cls, policy: Policy, known: Mapping[str, Any]) -> "PartialPrincipal":
        """Adds the fields that follow from `assigned_roles` and from an agent's name."""
        implied = policy.grants.implied
        roles = {role for assigned in known["assigned_roles"] for role in implied[assigned]}
        derived = policy.agents.derived(known.get("agent")) if policy.agents.all else {}
        return cls({**known, **derived, "roles": sorted(roles)})


AnyPrincipal = Principal | PartialPrincipal


class Step(NamedTuple):
    """What one check made of a call."""

    check: Check
    outcome: Outcome
    rules: tuple[Location, ...] = ()
    """The lines that settle it. If it is undecided, the lines that still could."""
    passes_if: tree.Expr = True
    """What must hold of the unknown facts for the check to pass."""
    missing: str | None = None
    """If it is undecided, one of the facts that it turns on."""
    argument: str | None = None
    """The argument that it refuses or turns on, if it is about one."""
    role: str | None = None
    """The role whose approval it is about. A decision has one such step for each role."""

    @property
    def rule(self) -> Location | None:
        return self.rules[0] if self.rules else None


class RowCheck(NamedTuple):
    """An action that the principal must be allowed on a row that the call names."""

    action: str
    type_name: str
    argument: str | None
    """The argument that names a stored row. None for a row that a service must be asked for."""


@dataclass(frozen=True)
class Decision:
    name: str
    """The tool's own name, also if it was called by an alias."""
    tool: AnyTool | None
    """None if there is no such tool."""
    trace: tuple[Step, ...]
    """The checks that were made, in order. The first denial ends it."""
    deciding: Step
    """The step that denies the call, else the first undecided one, else the one that holds it.

    For a call that is allowed, it is the grant.
    """

    @property
    def outcome(self) -> Outcome:
        return self.deciding.outcome

    @property
    def reason(self) -> Check:
        return self.deciding.check

    @property
    def rule(self) -> Location | None:
        return self.deciding.rule

    @property
    def remainder(self) -> tuple[Step, ...]:
        """The checks that the known facts did not settle."""
        return tuple(step for step in self.trace if step.outcome == "undecided")

    @property
    def approvals(self) -> Mapping[str, Step]:
        """The step of each role whose approval the call needs, or may need."""
        return {step.role: step for step in self.trace if step.role and step.outcome != "allowed"}

    def step(self, check: Check) -> Step | None:
        """The check's step, or None if the decision ended before it or it does not apply."""
        return next((step for step in self.trace if step.check is check), None)
