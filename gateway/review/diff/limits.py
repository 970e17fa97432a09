"""Compares two revisions of policies/limits.yaml."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import get_args

from doorward.gateway.policy import Policy
from doorward.gateway.policy.cases.defaults import principal_of
from doorward.gateway.policy.files.limits import Limits, Rate, Tier
from doorward.gateway.review.diff.changes import (
    PolicyChange,
    effect_of,
    limit_changes,
    membership_changes,
    other_changes,
)

_UPPER_LIMITS = (
    "model_calls_per_turn",
    "client_prompt_characters",
    "confirm_within_seconds",
    "approve_within_seconds",
)
_COMPARED = (
    "default",
    "roles",
    "demo",
    "agents",
    "queries",
    "tiers",
    "default_tier",
    "organisations",
    "totals",
    *_UPPER_LIMITS,
)


def changes(old: Policy, new: Policy) -> Iterator[PolicyChange]:
    before = old.limits
    after = new.limits
    for rate in get_args(Rate):
        yield from _rate_changes(old, new, rate)
    for key in _UPPER_LIMITS:
        yield from limit_changes(key, "anyone, at ", getattr(before, key), getattr(after, key))
    if before.tool_tokens != after.tool_tokens:  # It changes what is offered, not what is allowed.
        summary = f"tool_tokens goes from {before.tool_tokens} to {after.tool_tokens}"
        yield PolicyChange("neutral", "limits", summary)
    if before.demo != after.demo:
        yield PolicyChange("neutral", "limits", "the rates of `doorward demo` change")
    for key, now in after.agents:
        was = getattr(before.agents, key)
        yield from limit_changes(f"agents.{key}", "any agent, at ", was, now)
    for key, now in after.queries:
        was = getattr(before.queries, key)
        yield from limit_changes(f"queries.{key}", "any query, at ", was, now)
    yield from other_changes("limits", "", before, after, compared=(*_COMPARED, "tool_tokens"))
    yield from other_changes(
        "limits", "default.", before.default, after.default, compared=get_args(Rate)
    )
    yield from _tier_changes(before, after)


def _rate_changes(old: Policy, new: Policy, rate: Rate) -> Iterator[PolicyChange]:
    """Compares single roles only, since a mix of roles gets the highest rate among them."""
    assignments = [[role] for role in new.schema.pack.roles]
    by_rates: dict[tuple[int, int], list[list[str]]] = defaultdict(list)
    for assigned in [*assignments, []]:
        actor = principal_of(new.schema, {"assigned_roles": assigned})
        by_rates[old.limits.rate(actor, rate), new.limits.rate(actor, rate)].append(assigned)
    for (was, now), group in by_rates.items():
        who = "everyone"
        if len(by_rates) > 1:
            who = ", ".join(roles[0] if roles else "someone with no role" for roles in group)
        case = f"actor.assigned_roles = {json.dumps(group[0])}, at number "
        yield from limit_changes(f"{rate} for {who}", case, was, now)


def _tier_changes(old: Limits, new: Limits) -> Iterator[PolicyChange]:
    named = sorted({*old.organisations, *new.organisations})
    for org in [*named, None]:
        who = f"organisation {org}" if org else "an organisation of the default tier"
        before = old.tier(org)
        after = new.tier(org)
        yield from membership_changes("limits", who, "the feature", before.features, after.features)
        was = _daily_tokens(before)
        now = _daily_tokens(after)
        if was != now:
            summary = f"tokens_per_day of {who} goes from {was} to {now}"
            yield PolicyChange(effect_of(widens=now > was), "limits", summary)


def _daily_tokens(tier: Tier) -> float:
    return math.inf if tier.tokens_per_day is None else tier.tokens_per_day
