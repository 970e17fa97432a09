"""Adds lines for tools to tools.yaml and grants.csv, and leaves the rest as it is."""

import re
from collections.abc import Iterable, Mapping, Sequence

import yaml

from doorward.gateway.backends.external.client_tools import is_hand_off_name, is_output_name
from doorward.gateway.cli.editing.yaml_text import indented, one_line, with_entries
from doorward.gateway.policy.catalog.external_tool import Pin
from doorward.gateway.policy.files.yaml_reader import LOADER

KIND_NOTES = {
    "write": "make it a read if you know that it changes nothing",
    "read": "it is not confirmed",
    "no_effect": "it only takes the typed output, or hands off to another agent",
}


def guess_kind(name: str, pin: Pin) -> str:
    """A tool is a write, unless a framework made it. `transfer_to_savings` may well move money."""
    says_hand_off = re.search(r"hand.?off|\bagent\b", pin.description, re.IGNORECASE)
    hands_off = is_hand_off_name(name) and says_hand_off and not pin.input_schema.get("properties")
    return "no_effect" if is_output_name(name) or hands_off else "write"


def with_service(text: str, service: str, via: str, tools: Sequence[str]) -> str:
    """The text of tools.yaml with these lines of tools, in a service that is added if need be."""
    declared = (yaml.load(text, LOADER) or {}).get("services") or {}  # noqa: S506
    if service in declared:
        return with_entries(text, ("services", service, "tools"), tools)
    lines = [f"via: {via}", "tools:", *indented(tools)]
    return with_entries(text, ("services", service), lines)


def with_tools(text: str, service: str, kinds: Mapping[str, str]) -> str:
    """The text of tools.yaml with these tools of a client."""
    lines = [
        f"{one_line(name)}: {{kind: {kind}}} # {KIND_NOTES[kind]}" for name, kind in kinds.items()
    ]
    return with_service(text, service, "client", lines)


def with_grants(text: str, roles: Iterable[str], tools: Iterable[str]) -> str:
    """The text of grants.csv with a line for each role and tool that lacks one."""
    present = {line.replace(" ", "") for line in text.splitlines()}
    wanted = [f"p, {role}, {tool}" for tool in tools for role in roles]
    added = [line for line in wanted if line.replace(" ", "") not in present]
    return "\n".join([*text.splitlines(), *added]) + "\n"
