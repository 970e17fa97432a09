"""Compares two revisions of policies/organisations.yaml, and finds what the file overlooks."""

from collections.abc import Iterator

from doorward.gateway.policy import Location, Policy
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.files.fields import normalize_name
from doorward.gateway.review.diff.changes import PolicyChange


def changes(old: Policy, new: Policy) -> Iterator[PolicyChange]:
    """Whatever is taken out of the file widens access."""
    tools = [name for name in new.schema.calls if name in old.schema.calls]
    before = dict(_guards(old, tools))
    after = dict(_guards(new, tools))
    for key, guard in before.items():
        if key not in after:
            yield PolicyChange("widens", "organisations", f"no longer kept apart {guard}")
    for key, guard in after.items():
        if key not in before:
            yield PolicyChange("tightens", "organisations", f"now kept apart {guard}")
    if old.organisations and new.organisations:
        for name in sorted(new.organisations.shared - old.organisations.shared):
            yield PolicyChange("widens", "organisations", f"{name} is now shared")
        for name in sorted(old.organisations.shared - new.organisations.shared):
            yield PolicyChange("tightens", "organisations", f"{name} is no longer shared")
        for tool in tools:
            did = old.organisations.of(tool).explain_missing
            does = new.organisations.of(tool).explain_missing
            if does and not did:
                yield PolicyChange(
                    "widens", "organisations", f"{tool} now explains what is missing"
                )
            elif did and not does:
                text = f"{tool} no longer explains what is missing"
                yield PolicyChange("tightens", "organisations", text)


def _guards(policy: Policy, tools: list[str]) -> Iterator[tuple[object, str]]:
    """Lists what the file enforces. Each guard has a key, which ignores spelling, and a text."""
    if policy.organisations is None:
        return
    file = policy.organisations.file
    for name in file.names:
        yield ("name", normalize_name(name)), f"by {name}"
    for name in file.fallback_names:
        yield ("fallback", normalize_name(name)), f"by the fallback {name}"
    for tool in tools:
        entry = policy.organisations.of(tool)
        guards = [f"by the argument {entry.argument} of {tool}"] if entry.argument else []
        if entry.field:
            guards.append(f"by the field {entry.field} of {tool}")
        for check in entry.checks:
            pairs = ", ".join(
                f"{name}={source}" for name, source in sorted(check.arguments.items())
            )
            guards.append(f"in {tool}, by {check.read}({pairs})")
            if not check.may_be_new:
                guards.append(f"in {tool}, where {check.read}({pairs}) finds no row")
        yield from ((guard, guard) for guard in guards)


def doubts(policy: Policy) -> Iterator[tuple[Location, str]]:
    """Finds writes, perhaps added later, that lack a check which others have for the same rows."""
    organisations = policy.organisations
    if organisations is None:
        return
    # These load most of the gateway, which `policy check` needs for no other folder.
    from doorward.gateway.backends.external.pinning.discovered import Offer
    from doorward.gateway.backends.external.pinning.tenancy import tenancy

    tools = [tool for tool in policy.pack.tools if isinstance(tool, OutsideTool)]
    used = {check.read for entry in organisations.file.tools.values() for check in entry.checks}
    for service in {tool.service for tool in tools if tool.name in used}:
        own = {tool.name: tool for tool in tools if tool.service == service}
        offers = {name: Offer(tool.pin, reads=not tool.writes) for name, tool in own.items()}
        for name, entry in tenancy(offers, next(iter(own.values())).via).entries.items():
            tool = own[name]
            reads = [check.read for check in entry.checks if check.read in used]
            if reads and tool.writes and not (tool.fetch or organisations.of(name).checks):
                text = f"{name} may reach another organisation's row: check it with {reads[0]}"
                yield organisations.location, text
