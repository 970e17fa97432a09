"""Compares two revisions' decisions of one call, in the checks that every kind of tool has."""

from collections.abc import Iterable
from dataclasses import dataclass

from doorward.gateway.infra.errors import Reason
from doorward.gateway.policy.decision import decide_row
from doorward.gateway.policy.decision_types import Check, Decision
from doorward.gateway.policy.language import tree
from doorward.gateway.review.partial_caller import PartialCaller
from doorward.gateway.review.reevaluation.types import (
    REDECLARED,
    DecisionChange,
    RecordedCall,
    changed,
    unknown,
)

_NOT_ADMITTED = {
    Check.TOOL: "not granted",
    Check.ALLOWLIST: "not on the allowlist",
    Check.SCOPE: "outside the tool's scope",
    Check.GRANT: "not granted",
    Check.TIER: "not in the tier",
    Check.NARROWING: "not on the page",
    Check.CLIENT: "not offered by the client",
}
_STATES = {
    Check.RULES: ("not forbidden", "forbidden"),
    Check.CONFIRMATION: ("runs at once", "waits for a yes"),
}
"""What to call a call that passes a check, and one that the check stops."""
_STOPPED = {
    Check.RULES: (Reason.FORBIDDEN,),
    Check.CONFIRMATION: (Reason.NEEDS_CONFIRMATION, Reason.CONFIRMED),
}
"""The recorded reasons which show that a check stopped a call."""


@dataclass(frozen=True)
class Revision:
    """One side of a comparison."""

    who: PartialCaller
    decision: Decision

    @property
    def not_admitted(self) -> Check | None:
        """The check that denies the caller the tool, if one does."""
        decision = self.decision
        if decision.outcome == "denied" and decision.reason in _NOT_ADMITTED:
            return decision.reason
        return None

    def allowed_rows(self, type_name: str, action: str) -> tree.Expr:
        return decide_row(self.who.policy, self.who.principal, action, type_name).passes_if

    def typed_rows(self, type_name: str, action: str) -> object:
        """`allowed_rows` with the types that it reads, since a value of another type denies."""
        condition = self.allowed_rows(type_name, action)
        return condition, [(path.type.kind, path.type.nullable) for path in tree.paths(condition)]

    def narrowings(self) -> set[str]:
        """The pages, or for an agent the agents that it may hand work to, that have the tool."""
        policy = self.who.policy
        tool = self.decision.name
        if self.who.caller.principal.kind == "user":
            return {page for page, tools in policy.pages.items() if tool in tools}
        return {name for name in policy.agents.agents if policy.agents.permits(name, tool)}

    def has_pipelines(self) -> bool:
        return "pipelines" in self.who.policy.limits.tier(self.who.caller.principal.org_id).features


@dataclass(frozen=True, kw_only=True)
class Comparison:
    recorded: RecordedCall
    old: Revision
    new: Revision
    is_redeclared: bool

    def redefined_total(self) -> str | None:
        """A total on which the new decision turns, and whose name had another meaning."""
        before = self.old.who.policy.limits.totals
        after = self.new.who.policy.limits.totals
        for step in self.new.decision.remainder:
            for path in tree.paths(step.passes_if):
                match path:
                    case tree.Path("call", ("totals", name)) if name in before:
                        if not before[name].same_as(after[name]):
                            return name
        return None

    def on_admission(self) -> DecisionChange | None:
        was = self.old.not_admitted
        now = self.new.not_admitted
        if was is Check.NARROWING and now is Check.NARROWING:
            return REDECLARED if self.is_redeclared else self.on_narrowing()
        grants = (self.old.decision.step(Check.GRANT), self.new.decision.step(Check.GRANT))
        if was and not now:
            return changed(f"{_NOT_ADMITTED[was]} -> granted", *grants)
        if now and not was:
            return changed(
                f"granted -> {_NOT_ADMITTED[now]}", grants[0], self.new.decision.deciding
            )
        return None

    def on_narrowing(self) -> DecisionChange | None:
        was = self.old.narrowings()
        now = self.new.narrowings()
        could_flip = now - was if self.old.not_admitted else was - now
        if self.recorded.may_be_narrowed and could_flip:
            return unknown("its page or turn is not kept, and the tools of one differ")
        return None

    def on_check(self, check: Check) -> DecisionChange | None:
        was = self.old.decision.step(check)
        now = self.new.decision.step(check)
        if was is None or now is None or was.passes_if == now.passes_if:
            return None
        if now.outcome == "undecided":
            return unknown(f"{now.missing} is not kept")
        is_stopped = now.outcome != "allowed"
        was_stopped = was.outcome != "allowed"
        if was.outcome == "undecided":  # The record says how it came out.
            was_stopped = self.recorded.reason in _STOPPED[check]
        if was_stopped == is_stopped:
            return None
        passes, stopped = _STATES[check]
        how = f"{passes} -> {stopped}" if is_stopped else f"{stopped} -> {passes}"
        return changed(how, was, now)

    def on_holds(self) -> DecisionChange | None:
        return self.on_check(Check.CONFIRMATION) or self._on_approvals()

    def _on_approvals(self) -> DecisionChange | None:
        if "denied" in (self.old.decision.outcome, self.new.decision.outcome):
            return None
        old = self.old.decision.approvals
        new = self.new.decision.approvals
        was = {
            role
            for role, step in old.items()
            if step.outcome == "pending" or role in self.recorded.approvers
        }
        now = set()
        for role, step in new.items():
            is_unchanged = role in old and old[role].passes_if == step.passes_if
            if step.outcome == "undecided" and not is_unchanged:
                return unknown(f"{step.missing} is not kept")
            if step.outcome == "pending" or role in was:
                now.add(role)
        if was == now:
            return None
        role = min(was ^ now)
        how = f"{_approval_by(was)} -> {_approval_by(now)}"
        return changed(how, old.get(role), new.get(role))


def _approval_by(roles: Iterable[str]) -> str:
    return f"approval by {' and '.join(sorted(roles))}" if roles else "no approval"
