"""Compares two revisions of tools.yaml and the pins, and finds what the declarations overlook."""

import json
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any

from doorward.gateway.policy import Location, Policy
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.curated_tools import header_schema
from doorward.gateway.policy.files.folder import TOOLS
from doorward.gateway.policy.files.tools import Declarations, Declared
from doorward.gateway.policy.files.yaml_reader import parse_yaml
from doorward.gateway.review.diff.changes import Effect, PolicyChange, effect_of
from doorward.gateway.review.diff.renames import NewNames

_MAX_QUOTED = 300
_ABSENT = object()
_LISTS = ("headers", "segments", "pass_unmasked")
_KINDS = ("write", "read", "no_effect")
"""From the one that is confirmed most often."""


def changes(old: Policy, new: Policy, new_names: NewNames) -> Iterator[PolicyChange]:
    """What a new tool or role may do is reported with the grants and the rules."""
    before = _declarations(old)
    after = _declarations(new)
    for role in sorted({*before.roles} ^ {*after.roles}):
        added = role in after.roles
        summary = f"a token's role {role} {'now' if added else 'no longer'} counts"
        yield PolicyChange(effect_of(widens=added), "identity", summary)
    yield from _claim_changes(before.principal, after.principal)
    for row in sorted(before.rows.keys() & after.rows.keys()):
        for name in sorted(before.rows[row].keys() & after.rows[row].keys()):
            was = before.rows[row][name]
            now = after.rows[row][name]
            if was != now:
                yield _change("unknown", f"the type of {row}.{name} changes", was, now)
    old_entries = before.tools
    new_entries = after.tools
    old_tools = {new_names.get(name, name): tool for name, tool in _tools(old).items()}
    new_tools = _tools(new)
    for name in old_tools | new_tools:
        if name in old_tools and name in new_tools:
            old_tool = old_tools[name]
            if old_tool.name != name:
                yield _rename(old, old_tool.name, name)
            yield from _pin_changes(old_tool, new_tools[name])
            yield from _fixed_changes(old_tool, new_tools[name])
            old_entry = _with_new_reader(old_entries[old_tool.name][1], new_names)
            yield from _declaration_changes(name, old_entry, new_entries[name][1])
        elif name in new_tools:
            details = [("pin", _quoted(new_tools[name].description))]
            details += [("fixed", f"{one.name} to {one.source}") for one in new_tools[name].fixed]
            if new_tools[name].no_effect:
                summary = f"{name} is declared as having no effect, so it is never confirmed"
                yield PolicyChange("widens", "tools", summary, details)
            else:
                summary = f"{name} is declared, as a {new_tools[name].kind}"
                yield PolicyChange("neutral", "tools", summary, details)
            yield from _list_changes(name, Declared(kind="read"), new_entries[name][1])
        else:
            yield PolicyChange("neutral", "tools", f"{name} is no longer declared")


def doubts(policy: Policy) -> Iterator[tuple[Location, str]]:
    """A write with no target is usual, unless its arguments name a row that a read would judge."""
    tools = _tools(policy).values()
    if not tools:
        return
    document = parse_yaml(TOOLS, policy.texts[TOOLS], Declarations)
    for tool in tools:
        at = Location(TOOLS, document.line(("services", tool.service, "tools", tool.name)))
        operation = tool.pin.operation
        if not tool.writes and operation and operation.method in ("PUT", "PATCH", "DELETE"):
            yield at, f"{tool.name} is declared a read, but it sends {operation.method}"
        if not tool.writes or tool.fetch or tool.via == "client":
            continue
        for read in tools:
            if read.rows and not read.writes and _names_the_row_of(tool, read):
                text = f"{tool.name} may reach a {read.rows.type_name} that {read.name} hides"
                yield at, f"{text}: give it a `target` and a `fetch`"
                break


def _names_the_row_of(write: OutsideTool, read: OutsideTool) -> bool:
    own = write.pin.operation
    other = read.pin.operation
    if own and other and not own.path.startswith(other.path):
        return False  # Many resources call their argument `id`.
    keys = _required(read)
    return read.service == write.service and bool(keys) and keys <= _required(write)


def _required(tool: OutsideTool) -> set[str]:
    return set(tool.pin.input_schema.get("required", ()))


def _declarations(policy: Policy) -> Declarations:
    return parse_yaml(TOOLS, policy.texts.get(TOOLS, "{}"), Declarations).value


def _tools(policy: Policy) -> dict[str, OutsideTool]:
    return {tool.name: tool for tool in policy.pack.tools if isinstance(tool, OutsideTool)}


def _claim_changes(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[PolicyChange]:
    """A token is refused if it lacks a claim that is needed, or has one of another type."""
    for name in {**before, **after}:
        was = before.get(name)
        now = after.get(name)
        if was != now:
            stricter = was in (None, f"{now}?")
            summary = f"what a token needs as the claim {name} changes"
            yield _change("tightens" if stricter else "widens", summary, was, now, "identity")


def _pin_changes(old: OutsideTool, new: OutsideTool) -> Iterator[PolicyChange]:
    """The same call may now mean something else, and the model reads every word of it."""
    if (old.service, old.via) != (new.service, new.via):
        was = f"{old.service}, via {old.via}"
        now = f"{new.service}, via {new.via}"
        yield _change("widens", f"{new.name} goes to another service", was, now)
    for path, was, now in _differences("", _pinned(old), _pinned(new)):
        yield _change("widens", f"the pin of {new.name} changes at {path}", was, now)


def _pinned(tool: OutsideTool) -> dict[str, Any]:
    """Its pin, without the parts that `pinned_as` and `headers` add."""
    pinned = tool.pin.model_dump()
    pinned["remote_name"] = tool.pin.remote_name or tool.name
    properties = pinned["input_schema"].setdefault("properties", {})
    for argument, header in tool.headers.items():
        if properties[argument] == header_schema(header):
            del properties[argument]
    return pinned


def _rename(old: Policy, was: str, now: str) -> PolicyChange:
    """What the new name may do, and the old one could not, is reported with the calls."""
    totals = [name for name, total in old.limits.totals.items() if was in total.tools]
    details = [("note", f"its calls count from now on in {', '.join(totals)}")] if totals else []
    return PolicyChange("neutral", "tools", f"{was} is renamed to {now}", details)


def _with_new_reader(entry: Declared, new_names: NewNames) -> Declared:
    if entry.fetch is None or entry.fetch.tool not in new_names:
        return entry
    fetch = entry.fetch.model_copy(update={"tool": new_names[entry.fetch.tool]})
    return entry.model_copy(update={"fetch": fetch})


def _fixed_changes(old: OutsideTool, new: OutsideTool) -> Iterator[PolicyChange]:
    """Another value reaches what the old one did not, so only a newly fixed argument tightens."""
    before = {fixed.name: fixed.source for fixed in old.fixed}
    after = {fixed.name: fixed.source for fixed in new.fixed}
    for name in before | after:
        subject = f"{name} of {new.name}"
        if name not in before:
            yield PolicyChange("tightens", "tools", f"{subject} is now fixed to {after[name]}")
        elif name not in after:
            yield PolicyChange("widens", "tools", f"{subject} is no longer fixed to {before[name]}")
        elif before[name] != after[name]:
            details = [("was", before[name]), ("now", after[name])]
            yield PolicyChange("widens", "tools", f"{subject} is fixed to another value", details)


def _list_changes(name: str, old: Declared, new: Declared) -> Iterator[PolicyChange]:
    """Each entry of these keys lets more through."""
    for key in _LISTS:
        was = getattr(old, key)
        now = getattr(new, key)
        if _entries(was) != _entries(now):
            effect = effect_of(widens=bool(_entries(now) - _entries(was)))
            yield _change(effect, f"`{key}` of {name} changes", was or None, now or None)


def _entries(listed: Mapping[str, str] | tuple[str, ...]) -> set[object]:
    return set(listed.items() if isinstance(listed, Mapping) else listed)


def _differences(path: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            below = f"{path}.{key}" if path else key
            yield from _differences(below, old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif _ABSENT in (old, new) or not _is_same_json(old, new):
        yield path, old, new


def _is_same_json(old: Any, new: Any) -> bool:
    """Unlike `==`, this tells `true` from 1."""
    return json.dumps(old, sort_keys=True) == json.dumps(new, sort_keys=True)


def _declaration_changes(name: str, old: Declared, new: Declared) -> Iterator[PolicyChange]:
    skipped = {"scope", "keep"}  # A scope is part of the grant, which the solver compares.
    skipped |= {"pinned_as", "fixed", *_LISTS}
    yield from _list_changes(name, old, new)
    if not (old.returns and new.returns):
        skipped.add("at")
    if not (old.target and new.target):
        skipped.add("action")
    after = new.model_dump(exclude=skipped)
    for key, was in old.model_dump(exclude=skipped).items():
        now = after[key]
        if was == now:
            continue
        effect: Effect = "unknown"
        if key == "kind":
            effect = effect_of(widens=_KINDS.index(new.kind) > _KINDS.index(old.kind))
        elif key == "description":
            effect = "widens"  # As with a pin: the model acts on it, and a preview shows it.
        elif key in ("returns", "target", "fetch") and None in (was, now):
            effect = effect_of(widens=now is None)
        yield _change(effect, f"`{key}` of {name} changes", was, now)
    if old.returns and new.returns and {*old.keep} != {*new.keep}:
        effect = "widens" if {*new.keep} - {*old.keep} else "tightens"
        yield _change(effect, f"`keep` of {name} changes", old.keep, new.keep)


def _change(effect: Effect, summary: str, was: Any, now: Any, topic: str = "tools") -> PolicyChange:
    before = _quoted(was, now)
    after = _quoted(now, was)
    return PolicyChange(effect, topic, summary, [("was", before), ("now", after)])


def _quoted(value: Any, other: Any = None) -> str:
    """Writes a value as JSON. A long one is cut to where it first differs from the other."""
    text = _as_json(value)
    if len(text) <= _MAX_QUOTED:
        return text
    pairs = zip(text, _as_json(other), strict=False)
    same = list(takewhile(lambda pair: pair[0] == pair[1], pairs))
    start = max(0, len(same) - 40)
    excerpt = f"{text[start : start + _MAX_QUOTED]}… (see the file)"
    return f"…{excerpt}" if start else excerpt


def _as_json(value: Any) -> str:
    return "absent" if value in (None, _ABSENT) else json.dumps(value)
