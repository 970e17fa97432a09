"""Finds the read that shows who owns each row that a tool refers to by id."""

import re
from collections.abc import Iterator
from dataclasses import replace

from doorward.gateway.backends.external.openapi_request import SLOT
from doorward.gateway.backends.external.pinning import nouns
from doorward.gateway.backends.external.pinning.nouns import Reference
from doorward.gateway.backends.external.pinning.tool_profile import (
    ToolProfile,
    is_about_organisations,
    is_standard_name,
    names_an_organisation,
)
from doorward.gateway.policy.files.fields import normalize_name
from doorward.gateway.policy.files.organisations import Check, ToolEntry


class ServiceProfile:
    """Relates a service's tools to each other, to find the read that can check each id."""

    def __init__(
        self, tools: list[ToolProfile], *, can_fetch: bool, has_organisations: bool
    ) -> None:
        self._has_organisations = has_organisations
        reads = [tool for tool in tools if tool.only_reads]
        self.may_have_organisations = not reads or any(tool.rows == "unknown" for tool in reads)
        self._owned = {t.subject[-1] for t in reads if t.subject and t.rows == "owned"}
        self._owned |= {t.subject[-1] for t in tools if t.subject and _takes_an_organisation(t)}
        self._common = {t.subject[-1] for t in reads if t.subject and t.rows == "common"}
        self._common -= self._owned
        self._nouns = {tool.subject[-1] for tool in reads if tool.subject}
        operations = (tool.offer.pin.operation for tool in reads)
        self._read_routes = {_route(operation.path) for operation in operations if operation}
        readers = [tool for tool in tools if can_fetch and tool.offer.reads]
        self._blind = {reader.name for reader in readers if reader.cannot_show_the_owner}
        self._by_path: dict[str, ToolProfile] = {}
        for reader in readers:
            operation = reader.offer.pin.operation
            if operation and _is_addressed(reader):
                self._by_path[_route(operation.path)] = reader
        self._by_noun: dict[str, list[tuple[ToolProfile, Reference]]] = {}
        for reader in sorted(readers, key=lambda tool: len(tool.subject)):
            if key := _key_argument(reader):
                self._by_noun.setdefault(reader.subject[-1], []).append((reader, key))

    def entry(self, tool: ToolProfile) -> ToolEntry:
        argument = tool.organisation_argument
        lists_organisations = argument is None and is_about_organisations(tool.subject)
        if argument and is_standard_name(argument):
            argument = None  # The gateway finds it without being told.
        return ToolEntry(
            argument=argument,
            field="id" if lists_organisations else None,
            checks=tuple(c for c in self._checks(tool).values() if c.read not in self._blind),
            explain_missing=self._finds_nothing_owned(tool),
        )

    def _finds_nothing_owned(self, tool: ToolProfile) -> bool:
        """Whether a read that can miss is never one of a row that names an organisation.

        Its result's schema decides. Without one, a read by a row's key may be of such a row.
        A file or a plain text is no row.
        """
        if not tool.only_reads or not tool.offer.pin.input_schema.get("properties"):
            return False
        if tool.rows == "owned" or is_about_organisations(tool.subject):
            return False
        if tool.rows == "common" or nouns.is_described(tool.offer.result):
            return True
        if _answers_with_a_file(tool):
            return True
        is_of_owned_rows = not self._owned.isdisjoint(tool.subject[-1:])
        return not (is_of_owned_rows or nouns.row_keys(tool.name, tool.offer.pin))

    def lacks_a_check(self, tool: ToolProfile) -> bool:
        """Whether a read fetches a row that the tool refers to, but cannot show whose it is."""
        return any(check.read in self._blind for check in self._checks(tool).values())

    def is_exposed(self, tool: ToolProfile) -> bool:
        """Whether a call could reach another organisation's row unnoticed."""
        if _takes_a_query(tool) and not tool.organisation_argument:
            return True
        if tool.organisation_argument or (tool.only_reads and tool.rows == "owned"):
            return False
        checks = self._checks(tool)
        is_new = nouns.creates(tool.name, tool.offer.pin)
        slots = nouns.slot_nouns(tool.offer.pin).keys()
        ids = [one for one in tool.references if one.is_id and one.source not in checks]
        # What lies under a row that is checked is taken to be part of it.
        if slots & checks.keys():
            ids = [one for one in ids if one.noun and one.source not in slots]
        if is_new:
            ids = [one for one in ids if one.noun or one.is_required]
        unchecked = [(reference, self._noun(tool, reference)) for reference in ids]
        if tool.only_reads:
            # The rows that it returns are filtered, but not those that only belong to them.
            own_noun = tool.subject[-1:] if _may_return_the_row(tool) else []
            return any(noun in self._owned and noun not in own_noun for _, noun in unchecked)
        if any(noun in self._owned for _, noun in unchecked):
            return True
        if checks:
            return False
        about = [
            noun
            for reference, noun in unchecked
            if reference.is_required and (not reference.noun or noun in tool.subject)
        ]
        if about:
            return any(noun not in self._common for noun in about)
        return self._changes_a_collection(tool)

    def exposing_arguments(self, tool: ToolProfile) -> list[str]:
        """The optional arguments that expose a tool, if it is safe without them."""
        by_argument: dict[str, list[Reference]] = {}
        for reference in tool.references:
            by_argument.setdefault(reference.source.partition(".")[0], []).append(reference)
        required = _required_arguments(tool)
        always = [one for name in by_argument if name in required for one in by_argument[name]]
        if self.is_exposed(replace(tool, references=always)):
            return []
        return [
            name
            for name, references in by_argument.items()
            if self.is_exposed(replace(tool, references=[*always, *references]))
        ]

    def _changes_a_collection(self, tool: ToolProfile) -> bool:
        """Whether a write is about rows that organisations own, and is not a plain create."""
        if self._owned.isdisjoint(tool.subject):
            return False
        operation = tool.offer.pin.operation
        if operation is None:
            return not nouns.says_create(tool.name)
        if operation.method != "POST":
            return True
        last_segment = operation.path.rstrip("/").rpartition("/")[2]
        is_a_collection = _route(operation.path) in self._read_routes or (
            len(nouns.words(last_segment)) == 1 and tool.subject[-1] in self._owned
        )
        return not (is_a_collection or nouns.says_create(last_segment))

    def unchecked_ids(self, tool: ToolProfile) -> list[str]:
        """The ids in a write for which no read was found, though they may be of any row."""
        if tool.only_reads:
            return []
        checks = self._checks(tool)
        slots = nouns.slot_nouns(tool.offer.pin)
        return [
            reference.source
            for reference in tool.references
            if reference.is_id and reference.source not in checks and reference.source not in slots
            if self._noun(tool, reference) not in self._common
        ]

    def _checks(self, tool: ToolProfile) -> dict[str, Check]:
        """The checks that a tool needs, by the argument that each one is for."""
        if tool.only_reads and tool.rows == "owned":
            return {}
        checks = {}
        for reference in tool.references:
            found = next(self._readers(tool, reference), None)
            if found is None:
                continue
            reader, arguments = found
            if reader is not tool:
                checks[reference.source] = Check(
                    read=reader.name,
                    arguments=arguments,
                    may_be_new=self._may_be_new(tool, reference),
                )
        return checks

    def _readers(
        self, tool: ToolProfile, reference: Reference
    ) -> Iterator[tuple[ToolProfile, dict[str, str]]]:
        """The reads that would show whose the row is, each with its arguments."""
        operation = tool.offer.pin.operation
        slot = f"{{{reference.source}}}"
        if operation and slot in operation.path:
            prefix = operation.path.partition(slot)[0] + slot
            if reader := self._by_path.get(_route(prefix)):
                assert reader.offer.pin.operation  # noqa: S101
                slots = SLOT.findall(reader.offer.pin.operation.path)
                if reader.rows != "common":
                    yield reader, dict(zip(slots, SLOT.findall(prefix), strict=True))
                return
        for reader, key in self._by_noun.get(self._noun(tool, reference), ()):
            field = reference.source.rpartition(".")[2]
            is_same_key = normalize_name(field) == normalize_name(key.source)
            is_bare_noun = nouns.words(reference.source) == reader.subject[-1:]
            by_key = reader.rows == "owned" and (is_same_key or is_bare_noun)
            by_id = reader.rows != "common" and reference.is_id and key.is_id
            if by_key or by_id:
                yield reader, {key.source: reference.source}

    def _noun(self, tool: ToolProfile, reference: Reference) -> str:
        """The kind of row meant. For a bare `id`, that is its object, or else the subject."""
        if reference.noun:
            return reference.noun
        holders = nouns.words(reference.source.rpartition(".")[0])
        known = [word for word in (*tool.subject, *holders) if word in self._nouns | self._owned]
        return (known or tool.subject or [""])[-1]

    def _may_be_new(self, tool: ToolProfile, reference: Reference) -> bool:
        operation = tool.offer.pin.operation
        if operation and operation.method == "PUT" and not self._has_organisations:
            return operation.path.rstrip("/").endswith(f"{{{reference.source}}}")
        is_its_own = self._noun(tool, reference) in tool.subject[-1:]
        return is_its_own and nouns.creates(tool.name, tool.offer.pin)


def _answers_with_a_file(tool: ToolProfile) -> bool:
    """An MCP tool's text does not count, since it is often a row written as JSON."""
    result = tool.offer.result
    if tool.offer.pin.operation is None or not isinstance(result, dict):
        return False
    return result.get("type") in ("string", "file")


def _takes_a_query(tool: ToolProfile) -> bool:
    """Whether the tool takes SQL or GraphQL, which chooses its own fields and rows."""
    pin = tool.offer.pin
    arguments = {normalize_name(name) for name in pin.input_schema.get("properties", {})}
    names_a_language = re.search(r"sql|graphql", f"{tool.name} {pin.description}", re.IGNORECASE)
    return "sql" in arguments or ("query" in arguments and bool(names_a_language))


def _may_return_the_row(tool: ToolProfile) -> bool:
    """Whether a read with no schema would give the row itself, and not its file or its history."""
    operation = tool.offer.pin.operation
    if tool.rows != "unknown":
        return False
    if operation and SLOT.search(operation.path):
        return operation.path.rstrip("/").endswith("}")
    return nouns.sounds_like_a_read(tool.name)


def _takes_an_organisation(tool: ToolProfile) -> bool:
    return any(map(names_an_organisation, nouns.field_names(tool.offer.pin.input_schema)))


def _route(path: str) -> str:
    return SLOT.sub("{}", path).rstrip("/")


def _required_arguments(tool: ToolProfile) -> set[str]:
    """The arguments that a call must give, without the organisation, which the gateway gives."""
    return set(tool.offer.pin.input_schema.get("required", ())) - {tool.organisation_argument}


def _is_addressed(tool: ToolProfile) -> bool:
    """Whether its path alone says which row a read gives."""
    slots = nouns.slot_nouns(tool.offer.pin)
    return bool(slots) and _required_arguments(tool) <= slots.keys()


def _key_argument(reader: ToolProfile) -> Reference | None:
    """The one argument by which a read fetches a row of its subject, if there is one."""
    for reference in reader.references:
        is_its_own = reader.subject and reference.noun in ("", reader.subject[-1])
        if is_its_own and _required_arguments(reader) == {reference.source}:
            return reference
    return None
