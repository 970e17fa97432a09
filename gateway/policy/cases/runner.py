"""Runs a test case against the decision.

A field that a case omits is unknown, and the case passes only if it would for every value of that
field. Then the gaps are filled, and the compiled rules and oso must both agree with the decision.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from doorward.gateway.policy import clock
from doorward.gateway.policy.cases.defaults import call_of, principal_of, row_of
from doorward.gateway.policy.cases.reader import Case
from doorward.gateway.policy.catalog.external_tool import has_no_effect
from doorward.gateway.policy.decision import decide, decide_permission, decide_reveal, decide_row
from doorward.gateway.policy.decision_facts import with_fixed_values
from doorward.gateway.policy.decision_types import (
    Check,
    PartialPrincipal,
    RequestedCall,
    Step,
    assumed_client_tools,
)
from doorward.gateway.policy.engine import Policy
from doorward.gateway.policy.files.folder import LIMITS, ORGANISATIONS
from doorward.gateway.policy.language.ambiguity import holds_calls
from doorward.gateway.policy.language.oso_reference import Reference, Rejected
from doorward.gateway.policy.language.oso_values import Ambiguous
from doorward.gateway.policy.language.tree import Rule
from doorward.gateway.policy.organisation_rules import in_own_organisation
from doorward.gateway.policy.problems import did_you_mean
from doorward.gateway.policy.types import Call, Origins
from doorward.tools import Principal

_ENTRIES = {
    Check.ROW: ("forbid", "allow"),
    Check.RULES: ("forbid_call",),
    Check.CONFIRMATION: ("needs_confirmation",),
    Check.APPROVAL: ("needs_approval",),
    Check.REVEAL: ("reveal",),
}
"""The Polar rules that each check reads."""
_WITHOUT_A_RULE = {
    Check.ALLOWLIST: "the allowlist in agents.yaml",
    Check.SCOPE: "the tool's scope",
    Check.TIER: "the tier",
    Check.NARROWING: "the page",
    Check.FIXED: "`fixed` in tools.yaml",
    Check.ORGANISATION: "organisations.yaml",
}

SqlCheck = Callable[[Policy, PartialPrincipal, Mapping[str, Any]], str | None]
"""Says why a call's SQL is refused, or gives None. The checker is in a higher layer."""


@dataclass(frozen=True)
class Result:
    case: Case
    deciding: Sequence[Rule]
    """The rules that decided it. Any one of them would have been enough."""
    failure: str | None


def replay(
    policy: Policy, case: Case, reference: Reference | None, sql_check: SqlCheck | None = None
) -> Result:
    failure = _undeclared_name(policy, case)
    if failure:
        return Result(case=case, deciding=(), failure=failure)
    if case.asks == "row":
        forbids = policy.rules.get(("forbid", *case.about), ())
        row = in_own_organisation(forbids, case.given["row"], case.given["actor"].get("org_id"))
        case = replace(case, given={**case.given, "row": row})
    principal = PartialPrincipal.with_roles(policy, case.given["actor"])
    step, trace = _ask(policy, principal, case)
    may_run = case.asks == "call" and step.outcome in ("allowed", "pending")
    if may_run and sql_check and (refusal := sql_check(policy, principal, case.given["call"])):
        if case.expect != "denied" or case.rule:
            failure = f"its SQL is refused, which is `denied` with no `rule`: {refusal}"
        return Result(case=case, deciding=(), failure=failure)
    steps = [held for held in trace if held.outcome == step.outcome == "pending"] or [step]
    deciding = [rule for each in steps for rule in _rules_of(policy, principal, case, each)]
    approvers = sorted(each.role for each in steps if each.role)
    if step.outcome == "undecided":
        failure = f"{step.rule} reads {step.missing}, which the case must give"
    elif step.outcome != case.expect or not _is_named(case.rule, deciding):
        expected = f'by "{case.rule}"' if case.rule else "by no rule"
        rules = " and ".join(str(rule.location) for rule in deciding)
        actual = rules or _WITHOUT_A_RULE.get(step.check, "no rule")
        failure = f"expected {case.expect} {expected}, but it is {step.outcome} by {actual}"
    elif case.approvers is not None and sorted(case.approvers) != approvers:
        expected = " and ".join(case.approvers) or "nobody"
        actual = " and ".join(approvers) or "nobody"
        failure = f"expected approval by {expected}, but it needs approval by {actual}"
    else:
        with suppress(Ambiguous):  # oso is asked last, and has no answer then.
            failure = next(_disagreements(policy, principal, case, trace, reference), None)
    return Result(case=case, deciding=deciding, failure=failure)


def _undeclared_name(policy: Policy, case: Case) -> str | None:
    if case.tier is not None and case.tier not in policy.limits.tiers:
        return f'no tier "{case.tier}"{did_you_mean(case.tier, policy.limits.tiers)}'
    if case.page is not None and case.page not in policy.pages:
        return f'no page "{case.page}"{did_you_mean(case.page, policy.pages)}'
    return None


def _ask(policy: Policy, principal: PartialPrincipal, case: Case) -> tuple[Step, Sequence[Step]]:
    """The step that decides a case, and every step that was taken."""
    name = case.about[0]
    if case.asks == "call":
        for fixed in policy.fixed.get(name, ()):
            if fixed.rule_name in case.given["call"]["args"]:
                # The gate refuses a caller who gives it, even with the right value.
                step = Step(Check.FIXED, "denied", (fixed.location,), argument=fixed.name)
                return step, [step]
        decision = decide(policy.in_tier(case.tier), principal, _requested_call(policy, case))
        return decision.deciding, decision.trace
    if case.asks == "row":
        step = decide_row(policy, principal, case.about[1], name, case.given["row"])
    elif case.asks == "reveal":
        step = decide_reveal(policy, principal, name)
    else:
        step = decide_permission(policy, principal, name)
    return step, [step]


def _requested_call(policy: Policy, case: Case) -> RequestedCall:
    call = case.given["call"]
    return RequestedCall(
        name=call["tool"],
        channel=call["channel"],
        arguments=call["args"],
        origins=Origins(**{name: call[name] for name in Origins._fields}),
        totals=call["totals"],
        clock={name: call[name] for name in clock.CALL_FIELDS if name in call},
        only=None if case.page is None else policy.pages[case.page],
        client_tools=assumed_client_tools(call["tool"], call["channel"]),
    )


def _rules_of(policy: Policy, principal: PartialPrincipal, case: Case, step: Step) -> list[Rule]:
    """The rules or grant lines that a step cites, with their text."""
    if step.check is Check.GRANT:
        return policy.grants.lines(principal.known["roles"], case.about[0])
    about = (*case.about, step.role) if step.role else case.about
    subjects = [(entry, *about) for entry in _ENTRIES.get(step.check, ())]
    rules = [rule for subject in subjects for rule in policy.rules.get(subject, ())]
    return [rule for rule in rules if rule.location in step.rules]


def _is_named(named: str | None, deciding: Sequence[Rule]) -> bool:
    if named is None:
        return not deciding
    piece = _words(named)
    return any(named == str(rule.location) or piece in _words(rule.text) for rule in deciding)


def _words(text: str) -> str:
    """The text without its line breaks, or the marks that continue a comment."""
    return " ".join(word for word in text.split() if word != "#")


def _disagreements(
    policy: Policy,
    principal: PartialPrincipal,
    case: Case,
    trace: Sequence[Step],
    reference: Reference | None,
) -> Iterator[str]:
    """Asks the compiled rules, which the gate runs, and oso, with the gaps of a case filled."""
    if any(step.check is Check.FIXED and step.outcome == "denied" for step in trace):
        return  # No rule was read.
    schema = policy.schema
    name = case.about[0]
    actor = principal_of(schema, principal.known)
    target: Any = None
    holds: dict[str, bool] = {}
    passes: dict[Check, bool] = {}
    if case.asks == "row":
        target = row_of(schema, name, case.given["row"])
        verdict = policy.judge_row(actor, case.about[1], name, target)
        holds["forbid"] = not verdict.allowed and verdict.rule is not None
        if not holds["forbid"]:
            holds["allow"] = verdict.allowed
        passes[Check.ROW] = verdict.allowed
        if verdict.rule and verdict.rule.file == ORGANISATIONS:
            reference = None  # oso does not have the rules that follow from that file.
    elif case.asks == "call":
        arguments = with_fixed_values(policy, principal, name, case.given["call"]["args"])
        target = call_of(schema, name, {**case.given["call"], "args": arguments})
        forbidding = policy.forbidding(actor, target)
        if forbidding and holds_calls(policy.rules, forbidding):
            reference = None  # Such a rule forbids only an ambiguous address.
        holds["forbid_call"] = forbidding is not None
        holds["needs_confirmation"] = policy.confirming(actor, target) is not None
        passes[Check.RULES] = not holds["forbid_call"]
        is_exempt = has_no_effect(policy.pack.tools_by_name.get(name))
        passes[Check.CONFIRMATION] = is_exempt or not holds["needs_confirmation"]
    elif case.asks == "reveal":
        holds["reveal"] = name in policy.reveals(actor)
        passes[Check.REVEAL] = holds["reveal"]

    for step in trace:
        if step.role:
            yield from _approval_disagreements(policy, actor, target, step, reference)
        elif step.check in passes and passes[step.check] != (step.outcome == "allowed"):
            stopped = "pending" if step.check is Check.CONFIRMATION else "denied"
            actual = "allowed" if passes[step.check] else stopped
            yield f"the rules say {case.expect}, but the engine says {actual}"
    if reference is None:
        return
    if any(rule.file == LIMITS for step in trace for rule in step.rules):
        del holds["forbid_call"]  # oso does not have the rules that follow from a total.
    for entry, ours in holds.items():
        try:
            if reference.holds((entry, *case.about), actor, target) != ours:
                yield f"oso disagrees: it finds that {'no' if ours else 'some'} {entry} rule holds"
        except Rejected as error:
            yield f"oso disagrees: it fails on {entry} with {error}"


def _approval_disagreements(
    policy: Policy, actor: Principal, call: Call, step: Step, reference: Reference | None
) -> Iterator[str]:
    role = str(step.role)
    is_needed = step.outcome == "pending"
    if (policy.approving(actor, call, role) is not None) != is_needed:
        yield f"the rules and the engine disagree on approval by {role}"
    subject = ("needs_approval", call.tool, role)
    try:
        if reference and reference.holds(subject, actor, call) != is_needed:
            yield f"oso disagrees on approval by {role}"
    except Rejected as error:
        yield f"oso disagrees: it fails on needs_approval with {error}"
