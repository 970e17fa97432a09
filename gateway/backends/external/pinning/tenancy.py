"""Works out, from a service's definitions, what keeps its organisations apart.

The gateway filters results and arguments by itself. What it must be told is which read shows whose
a row is, where a call gives only the row's id.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from doorward.gateway.backends.external.pinning import nouns
from doorward.gateway.backends.external.pinning.discovered import Offer
from doorward.gateway.backends.external.pinning.service_profile import ServiceProfile
from doorward.gateway.backends.external.pinning.tool_profile import (
    NAMES,
    ORGANISATION_NOUNS,
    ToolProfile,
    names_an_organisation,
    profile,
)
from doorward.gateway.policy.files.fields import normalize_name
from doorward.gateway.policy.files.organisations import ToolEntry

_FALLBACK_NAMES = (*ORGANISATION_NOUNS, "org_uuid", "tenant_uuid")
_MAY_NAME_AN_ORGANISATION = re.compile(r"(workspace|company|account|team) id")
_CHOOSES_FIELDS = re.compile(
    r"((include|exclude|select|return|opt) )?(field|column)( mask)?|select|projection|exclude|omit"
)


@dataclass(frozen=True)
class Tenancy:
    """What `doorward init` writes into the policy, or warns of, to keep organisations apart."""

    tools: list[str]
    """The chosen tools, and the reads that their checks use."""
    found: list[str]
    """The fields and arguments that name an organisation."""
    doubtful: list[str]
    """The fields that may name one, in a service where none surely does."""
    fallback_names: list[str]
    entries: dict[str, ToolEntry]
    denied: list[str]
    """The tools that could reach another organisation's row, with no read to tell."""
    denied_arguments: dict[str, list[str]]
    """By tool, the optional arguments that could reach such a row, or omit a result's owner."""
    unchecked: list[str]
    """The tools that are not denied, though no read shows whose rows they reach."""
    unchecked_ids: list[str]
    """The ids that a write which is not denied sends without a check, as `tool.argument`."""
    common: list[str]
    """The reads whose rows name no organisation, in a service where others do."""


def tenancy(
    offers: Mapping[str, Offer], via: str, chosen: Collection[str] | None = None
) -> Tenancy:
    """Plans for the `chosen` tools and the reads that check them. The others are only evidence."""
    tools = [profile(name, offer) for name, offer in offers.items()]
    schemas = (schema for o in offers.values() for schema in (o.result, o.pin.input_schema))
    fields = sorted({name for schema in schemas for name in nouns.field_names(schema)})
    found = [name for name in fields if names_an_organisation(name)]
    has_organisations = bool(found) or any(tool.organisation_argument for tool in tools)
    service = ServiceProfile(tools, can_fetch=via != "client", has_organisations=has_organisations)

    entries = _entries(service, tools, offers if chosen is None else chosen)
    tools = [tool for tool in tools if tool.name in entries]
    exposed = [tool.name for tool in tools if service.is_exposed(tool)]
    listed = {normalize_name(name) for name in (*NAMES, *_FALLBACK_NAMES)}
    others = {normalize_name(name): name for name in found if normalize_name(name) not in listed}
    doubtful = [
        name for name in fields if _MAY_NAME_AN_ORGANISATION.fullmatch(" ".join(nouns.words(name)))
    ]
    common = [
        tool.name
        for tool in tools
        if tool.only_reads and tool.rows == "common" and not tool.organisation_argument
        if not entries[tool.name].guards and tool.name not in exposed
    ]
    exposing = {t.name: service.exposing_arguments(t) for t in tools if t.name in exposed}
    risky = {t.name: [*_field_selectors(t), *exposing.get(t.name, ())] for t in tools}
    denied = [name for name in exposed if has_organisations and not exposing[name]]
    unchecked = exposed if service.may_have_organisations else []
    if has_organisations:
        unchecked = [t.name for t in tools if t.name not in exposed and service.lacks_a_check(t)]
    return Tenancy(
        tools=list(entries),
        found=found,
        doubtful=[] if has_organisations else doubtful,
        fallback_names=[*_FALLBACK_NAMES, *others.values()],
        entries={name: entry for name, entry in entries.items() if entry != ToolEntry()},
        denied=denied,
        denied_arguments={name: risky[name] for name in risky if has_organisations and risky[name]},
        unchecked=unchecked,
        unchecked_ids=[
            f"{tool.name}.{source}"
            for tool in tools
            if has_organisations and tool.name not in denied
            for source in service.unchecked_ids(tool)
            if source.partition(".")[0] not in risky[tool.name]
        ],
        common=common if has_organisations else [],
    )


def _entries(
    service: ServiceProfile, tools: list[ToolProfile], chosen: Collection[str]
) -> dict[str, ToolEntry]:
    by_name = {tool.name: tool for tool in tools}
    entries = {}
    waiting = list(chosen)
    while waiting:
        name = waiting.pop()
        if name not in entries:
            entries[name] = service.entry(by_name[name])
            waiting += (check.read for check in entries[name].checks)
    return dict(sorted(entries.items()))


def _field_selectors(tool: ToolProfile) -> list[str]:
    if tool.rows == "common" or tool.organisation_argument or not tool.only_reads:
        return []
    arguments = tool.offer.pin.input_schema.get("properties", {})
    return [name for name in arguments if _CHOOSES_FIELDS.fullmatch(" ".join(nouns.words(name)))]
