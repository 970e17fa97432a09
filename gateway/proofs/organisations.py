"""What changed in policies/organisations.yaml. Whatever is taken out of it widens access."""

from collections.abc import Iterator

from doorward.gateway.policy import Policy
from doorward.gateway.policy.fields import fold
from doorward.gateway.proofs.changes import Change


def changes(old: Policy, new: Policy) -> Iterator[Change]:
    tools = [name for name in new.schema.calls if name in old.schema.calls]
    before = dict(_guards(old, tools))
    after = dict(_guards(new, tools))
    for key, guard in before.items():
        if key not in after:
            yield Change("widens", "organisations", f"no longer kept apart {guard}")
    for key, guard in after.items():
        if key not in before:
            yield Change("tightens", "organisations", f"now kept apart {guard}")


def _guards(policy: Policy, tools: list[str]) -> Iterator[tuple[object, str]]:
    """Each thing that the file enforces: a key that ignores its spelling, and its description."""
    if policy.organisations is None:
        return
    file = policy.organisations.file
    for name in file.names:
        yield ("name", fold(name)), f"by {name}"
    for name in file.fallback_names:
        yield ("fallback", fold(name)), f"by the fallback {name}"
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
