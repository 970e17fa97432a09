"""The lines of an explanation. Each puts one step of the decision into words."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

from doorward.gateway.gate.refusals import names_another_organisation
from doorward.gateway.gate.totals import is_protected
from doorward.gateway.infra.errors import Reason, Refusal, cite
from doorward.gateway.infra.strict_json import quotable
from doorward.gateway.policy import Location, Policy
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.catalog.fixed_arguments import FixedArgument
from doorward.gateway.policy.decision import decide_reveal, decide_row, decide_shown, row_checks
from doorward.gateway.policy.decision_facts import by_rule_names, fixed_values, known_fields
from doorward.gateway.policy.decision_types import AnyPrincipal, AnyTool, Check, RequestedCall, Step
from doorward.gateway.policy.files.grants import FEATURES
from doorward.gateway.policy.language import tree
from doorward.gateway.policy.language.ambiguity import meets_ambiguity
from doorward.gateway.policy.language.to_text import phrase
from doorward.gateway.policy.problems import did_you_mean
from doorward.gateway.review.partial_caller import PartialCaller

Outcome = Literal["allowed", "denied", "pending", "failed", "unknown"]

_NOT_ADMITTED = {
    Check.ALLOWLIST: "{name} is not among this agent's tools in agents.yaml",
    Check.SCOPE: "a tool of the scope {scope} is not for a {kind}",
    Check.GRANT: "no role of theirs has {name}",
    Check.TIER: "{name} is not in their tier",
    Check.NARROWING: "{name} is not among the tools of this page or turn",
    Check.CLIENT: "the client runs {name}, and only a chat's client can",
}


class Nearest(BaseModel):
    rule: str
    failed: list[str]
    """Its conditions that do not hold."""


class Finding(BaseModel):
    layer: str
    outcome: Outcome
    says: str
    rule: str | None = None
    nearest: Nearest | None = None
    sql: str | None = None
    """The condition that a pack's rows must meet."""
    statement: str | None = None
    """What a database is sent for a query."""
    values: dict[str, str] | None = None
    """The value of each of the statement's placeholders."""


def ok(layer: str, says: str, rule: Location | None = None) -> Finding:
    return Finding(layer=layer, outcome="allowed", says=says, rule=cite(rule))


def condition_at(policy: Policy, subject: tree.Subject, at: Location | None) -> str:
    for rule in policy.rules.get(subject, ()):
        if rule.location == at:
            return "a rule always forbids it" if rule.condition is True else phrase(rule.condition)
    return "a rule failed"


def can_never_write(policy: Policy, principal: AnyPrincipal, tool: AnyTool) -> bool:
    """Whether a pack's tool declares a change to its target that no rule can allow."""
    if isinstance(tool, OutsideTool) or tool.target is None:
        return False
    if tool.action not in ("create", "update", "delete"):  # Any other is judged on named rows only.
        return False
    return decide_row(policy, principal, tool.action, tool.target.__name__).outcome == "denied"


def of_identity(who: PartialCaller) -> Finding:
    principal = who.caller.principal
    roles = ", ".join(sorted(principal.assigned_roles)) or "no role"
    inherited = ", ".join(sorted(principal.roles - principal.assigned_roles))
    inherits = f", and inherits {inherited}" if inherited else ""
    return ok("identity", f"{principal.email or 'someone'} has {roles}{inherits}")


def of_admission(who: PartialCaller, name: str, step: Step) -> Finding:
    """`name` is a tool's own name, or a permission such as `@console`."""
    policy = who.policy
    tool = policy.pack.tools_by_name.get(name)
    if step.outcome == "allowed":
        runs_in_client = isinstance(tool, OutsideTool) and tool.via == "client"
        where = ", for a client that offers it" if runs_in_client else ""
        return ok("grant", f"{name} is granted{where}", step.rule)
    if step.outcome == "undecided":
        says = f"{name} is in their tier only if {phrase(step.passes_if)}"
        return Finding(layer="grant", outcome="unknown", says=says)
    if step.check is Check.TOOL:
        hint = did_you_mean(name, [*policy.pack.tools_by_name, *FEATURES])
        says = f'there is no tool "{quotable(name)}"{hint}'
        return Finding(layer="grant", outcome="denied", says=says)
    scope = tool.scope if tool else "assistant"
    says = _NOT_ADMITTED[step.check].format(name=name, scope=scope, kind=who.caller.principal.kind)
    nearest = _nearest_grant(policy, name) if step.check is Check.GRANT else None
    return Finding(layer="grant", outcome="denied", says=says, nearest=nearest)


def _nearest_grant(policy: Policy, name: str) -> Nearest | None:
    holders = [role for role, tools in policy.grants.table.items() if name in tools]
    if not holders:
        return None
    first = policy.grants.lines(holders, name)[0]
    return Nearest(rule=str(first.location), failed=[f"the role {' or '.join(holders)}"])


def of_refusal(refusal: Refusal) -> Finding:
    """The line for arguments that are refused, or that name no one row."""
    says = " ".join([refusal.message, *(f"#{candidate.id}" for candidate in refusal.candidates)])
    layer = "arguments" if refusal.reason is Reason.INVALID else "rows"
    outcome: Outcome = "denied" if refusal.reason is Reason.NOT_FOUND else "failed"
    return Finding(layer=layer, outcome=outcome, says=says)


def of_fixed(who: PartialCaller, fixed: FixedArgument) -> Finding:
    says = f"{fixed.name} is fixed to {fixed.source}"
    known = [value for _, value in fixed_values([fixed], who.principal)]
    outcome: Outcome = "allowed"
    if not known:
        outcome = "unknown"
        says += ", which was not given"
    elif known == [None]:
        outcome = "denied"
        says += ", which they lack"
    return Finding(layer="arguments", outcome=outcome, says=says, rule=cite(fixed.location))


def of_total(policy: Policy, name: str, value: Decimal | int) -> Finding:
    total = policy.limits.totals[name]
    shown = "protected" if is_protected(policy, total) else value
    return ok("totals", f"with this call, {name} is {shown}: {total}")


def of_call_rules(who: PartialCaller, tool: AnyTool, call: RequestedCall, step: Step) -> Finding:
    if step.outcome == "allowed":
        return ok("rules", "no forbid_call holds")
    if step.outcome == "undecided":
        says = f"forbidden if {phrase(tree.negate(step.passes_if))}"
        return Finding(layer="rules", outcome="unknown", says=says)
    says = f"forbidden, since {condition_at(who.policy, ('forbid_call', tool.name), step.rule)}"
    if _is_ambiguous(who, tool, call, step.rule):
        says += ". The address or path is ambiguous, which always denies"
    return Finding(layer="rules", outcome="denied", says=says, rule=cite(step.rule))


def _is_ambiguous(
    who: PartialCaller, tool: AnyTool, call: RequestedCall, at: Location | None
) -> bool:
    """Whether the `forbid_call` that is written there meets an ambiguous address in the call."""
    known = {
        "actor": known_fields(who.policy, who.principal),
        "call": {"args": by_rule_names(call.arguments or {})},
    }
    for rule in who.policy.rules.get(("forbid_call", tool.name), ()):
        with suppress(Exception):  # The decision has denied by a rule that fails.
            if (
                rule.location == at
                and tree.partial_eval(meets_ambiguity(rule.condition), known) is True
            ):
                return True
    return False


def of_organisation(who: PartialCaller, tool: AnyTool, step: Step) -> Iterator[Finding]:
    """What organisations.yaml makes of a call, as far as is known without its service."""
    organisations = who.policy.organisations
    assert organisations is not None  # noqa: S101
    if step.outcome == "undecided":
        says = "denied unless the organisation that it names is theirs"
        yield Finding(layer="rows", outcome="unknown", says=says, rule=cite(step.rule))
    if step.outcome == "denied":
        says = names_another_organisation(step, who.caller.principal.org_id).message
        yield Finding(layer="rows", outcome="denied", says=says, rule=cite(step.rule))
    for check in organisations.of(tool.name).checks:
        yield Finding(
            layer="rows",
            outcome="unknown",
            says=f"denied if the row from {check.read} is another organisation's",
            rule=cite(organisations.tool_locations[tool.name]),
        )
    yield ok("rows", "other organisations' rows are left out", organisations.location)


def of_outside_rows(who: PartialCaller, tool: OutsideTool) -> Iterator[Finding]:
    """The service is not asked, so what turns on one of its rows is unknown."""
    for action, name, _ in row_checks(tool):
        assert tool.fetch is not None  # noqa: S101
        yield of_unread_row(who, action, name, f"from {tool.fetch.tool.name}")
    if tool.rows:
        yield of_readable_rows(who, tool.rows.type_name)


def of_unread_row(who: PartialCaller, action: str, name: str, which: str) -> Finding:
    """An action on one row that only its service has. `which` follows the row type's name."""
    step = decide_row(who.policy, who.principal, action, name)
    if step.outcome == "allowed":
        return ok("rows", f"may {action} any {name}")
    if step.outcome == "denied":
        says = f"no rule lets them {action} any {name}"
        return Finding(layer="rows", outcome="denied", says=says)
    says = f"may {action} the {name} {which} if {phrase(step.passes_if)}"
    return Finding(layer="rows", outcome="unknown", says=says)


def of_readable_rows(who: PartialCaller, name: str) -> Finding:
    step = decide_row(who.policy, who.principal, "read", name)
    if step.outcome == "undecided":
        return ok("rows", f"read {name}: only if {phrase(step.passes_if)}")
    return ok("rows", f"read {name}: {'all' if step.outcome == 'allowed' else 'none'}")


def of_confirmation(step: Step) -> Finding:
    """The line for a call that is held, or may be."""
    if step.outcome == "undecided":
        says = f"it waits for a yes if {phrase(tree.negate(step.passes_if))}"
        return Finding(layer="confirmation", outcome="unknown", says=says)
    says = "it waits for the user's yes"
    return Finding(layer="confirmation", outcome="pending", says=says, rule=cite(step.rule))


def of_approval(step: Step) -> Finding:
    """The line for a call that waits for someone with the step's role, or may."""
    says = f"it waits for approval by another person with the role {step.role}"
    if step.outcome == "undecided":
        says += f" if {phrase(tree.negate(step.passes_if))}"
        return Finding(layer="approval", outcome="unknown", says=says)
    return Finding(layer="approval", outcome="pending", says=says, rule=cite(step.rule))


def of_field_class(
    who: PartialCaller, tool: AnyTool, call: RequestedCall, field_class: str
) -> Finding:
    shown = decide_shown(who.policy, who.principal, tool, call, field_class)
    if shown.outcome == "allowed":
        return ok("fields", f"{field_class} may be shown", shown.rule)
    if shown.outcome == "undecided":
        return ok("fields", f"{field_class} is masked unless {phrase(shown.passes_if)}")
    if decide_reveal(who.policy, who.principal, field_class).outcome == "allowed":
        return ok("fields", f"{field_class} is masked in this call, though they may see it")
    return ok("fields", f"{field_class} is masked")
