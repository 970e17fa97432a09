"""Infers from one tool's definition whether its rows and arguments name an organisation."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from doorward.gateway.backends.external.pinning import nouns
from doorward.gateway.backends.external.pinning.discovered import Offer
from doorward.gateway.backends.external.pinning.nouns import Reference
from doorward.gateway.policy.files.fields import normalize_name

ORGANISATION_NOUNS = ("org", "organisation", "organization", "tenant")
NAMES = tuple(f"{noun}_id" for noun in ORGANISATION_NOUNS)
_ANY_NOUN = "|".join(ORGANISATION_NOUNS)
_NAMES_AN_ORGANISATION = re.compile(
    rf"(\w+ )*({_ANY_NOUN}) (id|uuid|guid)|({_ANY_NOUN})( (slug|key|code|name))?"
)
RowOwnership = Literal["owned", "common", "unknown"]
"""A tool's rows name an organisation, name none, or have no schema that would tell."""


@dataclass(frozen=True)
class ToolProfile:
    """What a tool's definition suggests about the rows that it reaches."""

    name: str
    offer: Offer
    rows: RowOwnership
    subject: list[str]
    organisation_argument: str | None
    """The argument that limits the call to one organisation. A field of an OpenAPI body cannot."""
    references: list[Reference]

    @property
    def only_reads(self) -> bool:
        """Goes by the name too: an MCP server need not mark its reads, and a client cannot."""
        is_unmarked = self.offer.pin.operation is None and nouns.sounds_like_a_read(self.name)
        return self.offer.reads or is_unmarked

    @cached_property
    def cannot_show_the_owner(self) -> bool:
        """Whether only a list deep inside its row names an organisation, which no check reads."""
        if self.rows != "owned" or any(map(is_standard_name, nouns.field_names(self.offer.result))):
            return False
        return not any(map(names_an_organisation, nouns.own_field_names(self.offer.result)))


def profile(name: str, offer: Offer) -> ToolProfile:
    subject = nouns.subject(name, offer.pin)
    argument = _organisation_argument(offer, subject)
    references = [
        reference
        for reference in nouns.references(offer.pin)
        if reference.source != argument and reference.noun not in ORGANISATION_NOUNS
    ]
    return ToolProfile(
        name=name,
        offer=offer,
        rows=_row_ownership(offer),
        subject=subject,
        organisation_argument=argument,
        references=references,
    )


def names_an_organisation(name: str) -> bool:
    normalized = normalize_name(name)
    if normalized.endswith("s") and normalized[:-1] in ORGANISATION_NOUNS:
        return False  # A plural names a list of rows.
    return bool(_NAMES_AN_ORGANISATION.fullmatch(" ".join(nouns.words(name))))


def is_standard_name(name: str) -> bool:
    """Whether the name is one of `NAMES`, in any case style."""
    return any(normalize_name(name) == normalize_name(standard) for standard in NAMES)


def is_about_organisations(subject: list[str]) -> bool:
    return bool(subject) and subject[-1] in ORGANISATION_NOUNS


def _row_ownership(offer: Offer) -> RowOwnership:
    fields = list(nouns.field_names(offer.result))
    if any(map(names_an_organisation, fields)):
        return "owned"
    # A schema may describe only a wrapper, such as {"result": text}.
    return "common" if any(nouns.words(name)[-1:] == ["id"] for name in fields) else "unknown"


def _organisation_argument(offer: Offer, subject: list[str]) -> str | None:
    operation = offer.pin.operation
    for slot, noun in nouns.slot_nouns(offer.pin).items():
        if noun in ORGANISATION_NOUNS or names_an_organisation(slot.partition("_or_")[0]):
            return slot
    schema = offer.pin.input_schema
    arguments = operation.query if operation else schema.get("properties", {})
    scoping = [name for name in arguments if is_standard_name(name)]
    scoping += [
        name
        for name in arguments
        if name in ORGANISATION_NOUNS and name in schema.get("required", ())
    ]
    if "id" in arguments and is_about_organisations(subject):
        scoping.append("id")
    return scoping[0] if scoping else None
