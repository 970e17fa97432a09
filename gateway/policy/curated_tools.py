"""Applies what a reviewer declares of a pinned tool: its name, its words and its arguments."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields, replace
from typing import Any, get_origin, get_type_hints

from doorward.gateway.policy.catalog.external_tool import OutsideTool, Pin
from doorward.gateway.policy.catalog.fixed_arguments import FixedArgument, schema_of, types_of
from doorward.gateway.policy.files.folder import TOOLS
from doorward.gateway.policy.files.tools import Declared
from doorward.gateway.policy.files.yaml_reader import Fault, unknown_names
from doorward.gateway.policy.problems import did_you_mean
from doorward.gateway.policy.types import Location
from doorward.tools import Principal

_MAX_TITLE = 100
_END_OF_SENTENCE = re.compile(r"(?<=\w\w\w)\.\s|\.$|\n")
_NOT_CLAIMS = ("now", "today", "roles", "assigned_roles")
"""The principal's fields that the clock or the grants change."""


def curated_pin(name: str, declared: Declared, pin: Pin) -> Pin:
    """The pin as this tool uses it: with the service's name for it, and its header arguments."""
    if declared.pinned_as not in (None, name):
        pin = pin.model_copy(update={"remote_name": pin.remote_name or declared.pinned_as})
    if not declared.headers:
        return pin
    properties = dict(pin.input_schema.get("properties", {}))
    for argument, header in declared.headers.items():
        properties.setdefault(argument, header_schema(header))
    return pin.model_copy(update={"input_schema": {**pin.input_schema, "properties": properties}})


def header_schema(header: str) -> dict[str, str]:
    return {"type": "string", "description": f"The {header} header"}


def title_of(declared: Declared, pin: Pin) -> str | None:
    """What a preview calls the tool. With none, the preview words the tool's name."""
    words = declared.description or pin.summary
    if words is None and pin.operation:
        # An older pin has its summary only as the first line of its description.
        has_words = pin.description != f"{pin.operation.method} {pin.operation.path}"
        words = pin.description if has_words else None
    sentence = _END_OF_SENTENCE.split((words or "").strip(), maxsplit=1)[0]
    title = " ".join(sentence.split())
    if len(title) > _MAX_TITLE:
        title = title[:_MAX_TITLE].rsplit(" ", 1)[0] + "\u2026"
    return title if _as_read(title) else None


def with_distinct_titles(
    tools: Collection[OutsideTool], others: Collection[str]
) -> list[OutsideTool]:
    """Adds its name to each title that reads like another tool's. `others` are the pack's names."""
    untitled = [*others, *(tool.name for tool in tools if not tool.title)]
    titles = [tool.title for tool in tools if tool.title]
    uses = Counter(map(_as_read, [*untitled, *titles]))
    distinct = []
    for tool in tools:
        # A title that ends in brackets could pass for another one with its name added.
        if tool.title and (uses[_as_read(tool.title)] > 1 or ")" in tool.title[-2:]):
            distinct.append(replace(tool, title=f"{tool.title} ({tool.name})"))
        else:
            distinct.append(tool)
    return distinct


def _as_read(title: str) -> str:
    return "".join(filter(str.isalnum, title.casefold()))


def fixed_arguments(
    tool: OutsideTool, declared: Declared, lines: Mapping[str, int]
) -> tuple[FixedArgument, ...]:
    """An operation may take one name twice, as in its path and its body. Then both are fixed.

    `argument_faults` reports the names that the tool lacks.
    """
    sent_as = tool.pin.operation.sent_as if tool.pin.operation else {}
    by_sent_name = {sent_as.get(key, key): key for key in declared.fixed}
    found = []
    for name, rule_name in _rule_names(tool).items():
        key = name if name in declared.fixed else by_sent_name.get(sent_as.get(name, name))
        if key is None:
            continue
        fixed = FixedArgument(
            name=name,
            rule_name=rule_name,
            claim=declared.fixed[key].claim,
            constant=declared.fixed[key].value,
            schema=schema_of(name, tool.pin.input_schema),
            location=Location(TOOLS, lines[key]),
        )
        found.append(fixed)
    return tuple(found)


def argument_faults(
    tool: OutsideTool, declared: Declared, principal: type[Principal]
) -> Iterator[Fault]:
    from doorward.gateway.policy.catalog.json_schema import Constraints

    for name in declared.fixed:
        known = _rule_names(tool)
        if name not in known:
            yield (
                ("fixed", name),
                f'{tool.name} has no argument "{name}"{did_you_mean(name, known)}',
            )
    for fixed in tool.fixed:
        if fixed.claim is not None:
            if message := _claim_fault(fixed, fixed.claim, principal):
                yield ("fixed", fixed.name, "claim"), message
        elif not Constraints(tool.pin.input_schema).allows(fixed.schema, fixed.constant):
            message = f'the pinned schema of "{fixed.name}" does not allow this value'
            if "string" in types_of(fixed.schema) and not isinstance(fixed.constant, str):
                message += ": put it in quotes"
            yield ("fixed", fixed.name, "value"), message
    if operation := tool.pin.operation:
        in_path = re.findall(r"\{([^{}]*)\}", operation.path)
        yield from unknown_names(("segments",), "path argument", declared.segments, in_path)
        for name in declared.headers.keys() & {*in_path, *operation.query}:
            yield ("headers", name), f'"{name}" is an argument in the URL: choose another name'


def _claim_fault(fixed: FixedArgument, claim: str, principal: type[Principal]) -> str | None:
    claims = [field.name for field in fields(principal) if field.name not in _NOT_CLAIMS]
    if claim not in claims:
        hint = did_you_mean(claim, claims) or ": use id, org_id, or one listed under `principal`"
        return f'no claim "{claim}"{hint}'
    hint_of_claim: Any = get_type_hints(principal)[claim]
    kinds = types_of(fixed.schema)
    if get_origin(hint_of_claim) is frozenset and kinds and "array" not in kinds:
        return f'the claim "{claim}" is a list, and "{fixed.name}" takes one value'
    return None


def _rule_names(tool: OutsideTool) -> Mapping[str, str]:
    """The name that rules use for each argument, by its name in the pin."""
    return {str(field.alias): name for name, field in tool.input.model_fields.items()}
