"""Writes what keeps a new tool safe once it is granted: rules, untrusted marks and checks."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from doorward.gateway.backends.external.pinning.nouns import shapes, words
from doorward.gateway.backends.external.pinning.tenancy import Tenancy
from doorward.gateway.backends.external.pinning.tool_profile import NAMES
from doorward.gateway.cli import starter_templates as templates
from doorward.gateway.cli.editing.yaml_text import indented, one_line, with_entries
from doorward.gateway.policy.catalog.external_tool import Pin
from doorward.gateway.policy.catalog.input_models import argument_names
from doorward.gateway.policy.files.fields import normalize_name, parse_classes
from doorward.gateway.policy.files.folder import FIELDS, ORGANISATIONS
from doorward.gateway.policy.files.organisations import OrganisationsFile, ToolEntry
from doorward.gateway.policy.files.yaml_reader import parse_yaml

_DESTINATION_WORDS = frozenset({"url", "uri", "href", "link", "host", "hostname", "domain"})
_DESTINATION_FORMATS = ("uri", "url", "iri", "uri-reference", "hostname", "ipv4", "ipv6")


def confirmations(rules: str, kinds: Mapping[str, str]) -> str:
    """The two rules that `init` starts with, for these tools alone, if the folder lacks them."""
    added = ""
    for template, kind in ((templates.WRITES, "write"), (templates.READS, "read")):
        names = [name for name in kinds if kinds[name] == kind]
        if names and _code(template.format(only="")) not in _code(rules):
            added += "\n" + template.format(only=f"call.tool in {_polar_list(names)} and ")
    return added


def destinations(rules: str, pins: Mapping[str, Pin]) -> str:
    """The rule for arguments that are addresses by their name or format, and have none yet."""
    names = set()
    for pin in pins.values():
        schemas = pin.input_schema.get("properties", {})
        for alias, name in argument_names(pin.input_schema).items():
            formats = (shape.get("format") for shape in shapes(schemas.get(alias)))
            is_named = not _DESTINATION_WORDS.isdisjoint(words(name)[-1:])
            if is_named or any(stated in _DESTINATION_FORMATS for stated in formats):
                names.add(name)
    start = _code(templates.DESTINATIONS.partition("{names}")[0])
    for listed in re.findall(rf"{re.escape(start)}(\[[^\]]*\]);", _code(rules)):
        names.difference_update(re.findall(r'"(\w+)"', listed))
    return templates.DESTINATIONS.format(names=json.dumps(sorted(names))) if names else ""


def denials(tenancy: Tenancy, pins: Mapping[str, Pin]) -> Iterator[str]:
    if tenancy.denied:
        yield templates.DENIAL.format(names=_polar_list(tenancy.denied))
    for name in sorted(tenancy.denied_arguments.keys() - set(tenancy.denied)):
        arguments = argument_names(pins[name].input_schema)
        for alias in tenancy.denied_arguments[name]:
            yield templates.ARGUMENT_DENIAL.format(name=name, argument=arguments[alias])


def with_untrusted(text: str, tools: Sequence[str]) -> str:
    """The text of fields.yaml, in which these tools' results count as untrusted."""
    if parse_classes(FIELDS, text).untrusted.all_tools:
        return text
    return with_entries(text, ("untrusted", "tools"), [f"- {one_line(name)}" for name in tools])


def with_organisations(text: str | None, tenancy: Tenancy) -> str:
    """The text of organisations.yaml with the new tools. An entry that is there already stays."""
    if text is None:
        text = templates.ORGANISATIONS.format(
            names=one_line(list(NAMES)), fallback_names=one_line(tenancy.fallback_names)
        )
    file = parse_yaml(ORGANISATIONS, text, OrganisationsFile).value
    listed = set(map(normalize_name, (*file.names, *file.fallback_names)))
    missing = [name for name in tenancy.found if normalize_name(name) not in listed]
    text = with_entries(text, ("fallback_names",), [f"- {one_line(name)}" for name in missing])
    lines = []
    for name, entry in tenancy.entries.items():
        if name not in file.tools:
            lines += [f"{one_line(name)}:", *indented(_entry_lines(entry))]
    return with_entries(text, ("tools",), lines)


def renamed(tenancy: Tenancy, names: Mapping[str, str], new: Collection[str]) -> Tenancy:
    """The plan for the `new` tools alone, with every tool under its name in the folder."""

    def each(tools: Sequence[str]) -> list[str]:
        return [names[tool] for tool in tools if tool in new]

    def checked(entry: ToolEntry) -> ToolEntry:
        checks = (one.model_copy(update={"read": names[one.read]}) for one in entry.checks)
        return entry.model_copy(update={"checks": tuple(checks)})

    ids = (one.partition(".") for one in tenancy.unchecked_ids)
    selectors = tenancy.denied_arguments
    return replace(
        tenancy,
        tools=each(tenancy.tools),
        entries={names[tool]: checked(one) for tool, one in tenancy.entries.items() if tool in new},
        denied=each(tenancy.denied),
        denied_arguments={names[tool]: selectors[tool] for tool in selectors if tool in new},
        unchecked=each(tenancy.unchecked),
        unchecked_ids=[f"{names[tool]}.{source}" for tool, _, source in ids if tool in new],
        common=each(tenancy.common),
    )


def tenancy_notes(tenancy: Tenancy, listed: Callable[[Sequence[str]], str]) -> Iterator[str]:
    """Says what the folder does about organisations, and where it falls short."""
    yield _how_kept_apart(tenancy, listed)
    if tenancy.doubtful:
        yield f"If {' or '.join(tenancy.doubtful)} names an organisation, add it to `names` there."
    if tenancy.denied:
        yield (
            "Denied in policies.polar, since no read that the gateway can run tells whose row they "
            f"would reach: {listed(tenancy.denied)}."
        )
    if tenancy.denied_arguments:
        pairs = tenancy.denied_arguments.items()
        uses = [f"{tool} with {' or '.join(arguments)}" for tool, arguments in pairs]
        yield f"Denied, since the gateway could not tell whose a row is: {listed(uses)}."
    if tenancy.unchecked_ids:
        yield (
            "No read was found for these ids, so they are sent unchecked. Give `checks` to each "
            f"that can be another organisation's row: {listed(tenancy.unchecked_ids)}."
        )


def _how_kept_apart(tenancy: Tenancy, listed: Callable[[Sequence[str]], str]) -> str:
    """One message: what is kept apart, what is not, and whether the user must act."""
    where = "policies/organisations.yaml"
    kept = "Rows that have org_id, tenant_id or the like are kept apart"
    if tenancy.found:
        kept = f"Organisations are kept apart by {listed(tenancy.found)}"
    shared = sorted({*tenancy.unchecked, *tenancy.common})
    if not shared:
        return f"{kept}: see {where}."
    return (
        f"{kept}, but not in these tools, where the gateway cannot tell whose a row is: "
        f"{listed(shared)}. If your users are all of one organisation, or may share those rows, "
        "there is nothing to do. Otherwise the service must keep them apart itself, "
        f"or you must say how in {where}."
    )


def _entry_lines(entry: ToolEntry) -> Iterator[str]:
    settings = entry.model_dump(mode="json", exclude_defaults=True)
    checks = settings.pop("checks", [])
    yield from (f"{key}: {one_line(value)}" for key, value in settings.items())
    if checks:
        yield "checks:"
    yield from (f"  - {one_line(check)}" for check in checks)


def _polar_list(names: Sequence[str]) -> str:
    if len(names) <= 2:
        return json.dumps(names)
    return "[\n" + ",\n".join(f'    "{name}"' for name in names) + "\n]"


def _code(rules: str) -> str:
    """Rules without their comments and white space."""
    return re.sub(r"#.*|\s", "", rules)
