"""policies/organisations.yaml: where tools and tables name an organisation, to keep each apart."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from sqlalchemy import Column

from doorward.gateway.policy.catalog.database_rows import DatabaseRow
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.files.fields import columns_named, normalize_name
from doorward.gateway.policy.files.yaml_reader import (
    Fault,
    Path,
    Strict,
    blank_as_empty,
    parse_yaml,
    unknown_names,
)
from doorward.gateway.policy.problems import did_you_mean
from doorward.gateway.policy.types import Location
from doorward.tools import Pack

_Name = Annotated[str, Field(pattern=r"[^\W_]")]


class Check(Strict):
    """A read that fetches a row which a call refers to, to see whose it is."""

    read: str
    """The tool that fetches the row."""
    arguments: dict[str, str] = Field(min_length=1)
    """For each of the read's arguments, the call's argument. Dots lead into an object."""
    may_be_new: bool = False
    """Whether the call goes ahead if the service has no such row."""


class ToolEntry(Strict):
    argument: str | None = None
    """An argument that names an organisation in this tool alone, as `id` does in /orgs/{id}."""
    field: _Name | None = None
    """A field that names an organisation in this tool's result alone."""
    checks: tuple[Check, ...] = ()
    """Reads that fetch the rows which a call refers to, to see whose they are. Such a read needs
    no grant, cannot be one that the client runs, and fetches up to 100 rows."""
    explain_missing: bool = False
    """The read finds nothing that an organisation owns, so its "not found" is passed on."""

    @property
    def guards(self) -> bool:
        return bool(self.argument or self.field or self.checks)


class OrganisationsFile(Strict):
    names: tuple[_Name, ...] = Field(min_length=1)
    """The fields and arguments that name an organisation, at any depth. `org_id` also covers
    `orgId`."""
    fallback_names: tuple[_Name, ...] = ()
    """These count only in an object that neither has one of `names` nor is inside one that has."""
    shared: tuple[str, ...] = ()
    """The row types of a database that are not kept apart."""
    tools: Annotated[dict[str, ToolEntry], BeforeValidator(blank_as_empty)] = Field(
        default_factory=dict
    )
    """What applies to one tool alone, by its name."""

    def columns_of(self, row: DatabaseRow) -> list[Column[Any]]:
        """The columns of a table that name its row's organisation."""
        if row.name in self.shared:
            return []
        named = columns_named(row, {*map(normalize_name, self.names)})
        return named or columns_named(row, {*map(normalize_name, self.fallback_names)})


_NO_ENTRY = ToolEntry()


@dataclass(frozen=True)
class Organisations:
    file: OrganisationsFile
    location: Location
    """The line of `names`, which decisions cite."""
    tool_locations: Mapping[str, Location]

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(map(normalize_name, self.file.names))

    @cached_property
    def fallback_names(self) -> frozenset[str]:
        return frozenset(map(normalize_name, self.file.fallback_names))

    @cached_property
    def shared(self) -> frozenset[str]:
        return frozenset(self.file.shared)

    def columns_of(self, row: DatabaseRow) -> list[Column[Any]]:
        return self.file.columns_of(row)

    def of(self, tool: str) -> ToolEntry:
        return self.file.tools.get(tool, _NO_ENTRY)

    def for_tool(self, tool: str) -> object:
        """All in the file that bears on one tool's calls, to compare with another revision's."""
        return self.names, self.fallback_names, self.of(tool)


def parse_organisations(
    name: str, text: str, pack: Pack, undeclared: Collection[str] = ()
) -> Organisations:
    """The entry of a tool that is pinned but `undeclared` waits until the tool is declared."""
    document = parse_yaml(name, text, OrganisationsFile)
    file = document.value
    outside = {tool.name: tool for tool in pack.tools if isinstance(tool, OutsideTool)}
    tables = {row.name for row in pack.rows if row.service}
    document.refuse(unknown_names(("shared",), "database row type", file.shared, tables))
    document.refuse(
        (("tools", tool, *where), message)
        for tool, entry in file.tools.items()
        if tool not in undeclared
        for where, message in _check_entry(tool, entry, outside)
    )
    return Organisations(
        file=file,
        location=Location(name, document.line(("names",))),
        tool_locations={
            tool: Location(name, document.line(("tools", tool))) for tool in file.tools
        },
    )


def _check_entry(
    name: str, entry: ToolEntry, outside: Mapping[str, OutsideTool]
) -> Iterator[Fault]:
    tool = outside.get(name)
    if tool is None:
        yield (), f'no outside tool "{name}"{did_you_mean(name, outside)}'
        return
    if entry.argument is not None:
        yield from _check_argument(("argument",), tool, entry.argument)
    for index, check in enumerate(entry.checks):
        where = ("checks", index)
        reader = outside.get(check.read)
        if reader is None:
            hint = did_you_mean(check.read, outside)
            advice = f"declare it in tools.yaml, with no grant, since it checks {name}"
            yield where, f'no outside tool "{check.read}": {advice}{hint}'
        elif reader.writes:
            yield where, f"{reader.name} must be a read, since it runs with no confirmation"
        elif reader.via == "client":
            yield where, f"the client runs {reader.name}, so the gateway cannot fetch with it"
        else:
            for target, source in check.arguments.items():
                yield from _check_argument(where, reader, target)
                yield from _check_argument(where, tool, source.partition(".")[0])


def _check_argument(where: Path, tool: OutsideTool, name: str) -> Iterator[Fault]:
    known = [str(field.alias) for field in tool.input.model_fields.values()]
    if name not in known:
        yield where, f'{tool.name} has no argument "{name}"{did_you_mean(name, known)}'
