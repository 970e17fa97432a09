"""Compares two revisions of policies/fields.yaml."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from doorward.gateway.policy import Policy
from doorward.gateway.policy.files.fields import LAST4, FieldClass, Fields, normalize_name
from doorward.gateway.policy.files.hosts import includes
from doorward.gateway.review.diff.changes import (
    Effect,
    PolicyChange,
    effect_of,
    example,
    other_changes,
)


def changes(old: Policy, new: Policy) -> Iterator[PolicyChange]:
    yield from _protection_changes(old.fields, new.fields, _pinned(old) ^ _pinned(new))
    for (was, now), values in protected_by_both(old.fields, new.fields).items():
        what = f"{now} values" if was == now else ", ".join(values)
        yield from _class_changes(
            old.fields.with_default[was], new.fields.with_default[now], what, values
        )
    compared = ["classes", "untrusted", "trusted_hosts"]
    yield from other_changes("fields", "", old.fields, new.fields, compared=compared)
    yield from _untrusted_changes(old, new)
    yield from _trusted_host_changes(old.fields, new.fields)


def protected_by_both(old: Fields, new: Fields) -> Mapping[tuple[str, str], list[str]]:
    """Groups the values that both revisions protect by their old and their new class."""
    before = _class_of_each_value(old, spelt_as_in=new)
    after = _class_of_each_value(new, spelt_as_in=new)
    groups = defaultdict(list)
    for value in before:
        if value in after:
            groups[before[value], after[value]].append(value)
    return groups


def _class_of_each_value(fields: Fields, *, spelt_as_in: Fields) -> Mapping[str, str]:
    spellings = {}
    for field_class in [*fields.classes.values(), *spelt_as_in.classes.values()]:
        for name in field_class.names:
            spellings[normalize_name(name)] = name
    return {
        **{f"the column {column}": name for column, name in fields.by_column.items()},
        **{f"the field {spellings[field]}": name for field, name in fields.by_name.items()},
        **{f"a detected {kind}": name for kind, name in fields.by_kind.items()},
    }


def _pinned(policy: Policy) -> set[str]:
    rows = [row for row in policy.pack.rows if row.service]
    return {f"the column {row.name}.{column.key}" for row in rows for column in row.table.c}


def _protection_changes(old: Fields, new: Fields, unshared: set[str]) -> Iterator[PolicyChange]:
    """Reports the values that only one revision protects.

    The `unshared` columns are pinned in only one, so the other does not show them either.
    """
    before = _class_of_each_value(old, spelt_as_in=new)
    after = _class_of_each_value(new, spelt_as_in=new)
    for value in sorted((before.keys() ^ after.keys()) - unshared):
        case = f"{value}, for someone to whom nothing is revealed"
        if value in before:
            details = example(case, old=_appearance(old.with_default[before[value]]), new="shown")
            yield PolicyChange("widens", "fields", f"{value} is no longer protected", details)
        else:
            details = example(case, old="shown", new=_appearance(new.with_default[after[value]]))
            yield PolicyChange("tightens", "fields", f"{value} is now protected", details)


def _class_changes(
    old: FieldClass, new: FieldClass, what: str, values: Sequence[str]
) -> Iterator[PolicyChange]:
    if old.mask != new.mask:
        effect: Effect = "neutral"
        if _disclosure(new) != _disclosure(old):
            effect = effect_of(widens=_disclosure(new) > _disclosure(old))
        case = f"{values[0]} that ends in 6789, for someone to whom it is not revealed"
        details = example(case, old=_appearance(old), new=_appearance(new))
        yield PolicyChange(effect, "fields", f"the mask of {what} changes", details)
    if old.model_may_read != new.model_may_read:
        summary = f"the model {'gains' if new.model_may_read else 'loses'} sight of {what}"
        case = f"{values[0]}, in a chat with someone to whom it is revealed"
        details = example(case, old=_what_the_model_reads(old), new=_what_the_model_reads(new))
        yield PolicyChange(effect_of(widens=new.model_may_read), "fields", summary, details)
    compared = ["columns", "names", "detect", "patterns", "mask", "model_may_read"]
    yield from other_changes("fields", f"{what}: ", old, new, compared=compared)


def _appearance(field_class: FieldClass) -> str:
    masked = field_class.masked("6789")
    return "left out" if masked is None else f"masked as {masked}"


def _disclosure(field_class: FieldClass) -> int:
    """Ranks a mask: it shows nothing, that there is a value, or also its last four digits."""
    if field_class.mask is None:
        return 0
    return 2 if field_class.mask.endswith(LAST4) else 1


def _what_the_model_reads(field_class: FieldClass) -> str:
    return "the model reads it" if field_class.model_may_read else "the model reads a placeholder"


def _untrusted_changes(old: Policy, new: Policy) -> Iterator[PolicyChange]:
    """Compares tool by tool, so that neither a new spelling nor a removed tool counts."""
    before = old.fields.untrusted
    after = new.fields.untrusted
    tools = [name for name in new.schema.calls if name in old.schema.calls]
    field_names = [entry.rpartition(".")[2] for entry in [*before.fields, *after.fields]]
    spellings = {normalize_name(name): name for name in field_names}

    changed: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for tool in tools:
        if (tool in before.tools) != (tool in after.tools):
            changed[tool in before.tools, "the result"].append(tool)
        elif tool not in after.tools:
            for name in sorted(before.fields_of(tool) ^ after.fields_of(tool)):
                changed[name in before.fields_of(tool), f"the field {spellings[name]}"].append(tool)
    for (now_trusted, what), names in changed.items():
        whose = "every tool" if names == tools else ", ".join(names)
        when = "no longer" if now_trusted else "now"
        summary = f"{what} of {whose} is {when} marked as untrusted"
        yield PolicyChange(effect_of(widens=now_trusted), "fields", summary)

    if before.all_tools != after.all_tools:
        when = "now" if after.all_tools else "no longer"
        summary = f"a tool that is added later is {when} marked as untrusted"
        yield PolicyChange(effect_of(widens=before.all_tools), "fields", summary)
    for tool in after.except_tools:
        if tool not in tools:
            yield PolicyChange("widens", "fields", f"the new tool {tool} is marked as trusted")
    compared = ["all_tools", "except_tools", "tools", "fields"]
    yield from other_changes("fields", "untrusted.", before, after, compared=compared)


def _trusted_host_changes(old: Fields, new: Fields) -> Iterator[PolicyChange]:
    """An entry counts only if the other revision does not already cover it."""
    for host in sorted(set(new.trusted_hosts)):
        if not any(includes(pattern, host) for pattern in old.trusted_hosts):
            yield PolicyChange("widens", "fields", f"the host {host} is now trusted")
    for host in sorted(set(old.trusted_hosts)):
        if not any(includes(pattern, host) for pattern in new.trusted_hosts):
            yield PolicyChange("tightens", "fields", f"the host {host} is no longer trusted")
