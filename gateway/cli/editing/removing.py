"""Removes tools, or a whole service, from every file of a policy folder that names them."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from pydantic import RootModel

from doorward.gateway.backends.external.pinning.lock import lock_text
from doorward.gateway.backends.external.settings import ENDINGS, variable
from doorward.gateway.cli.editing.adding import databases_of, declarations, pins_of
from doorward.gateway.cli.editing.database.protected_columns import without_gone_columns
from doorward.gateway.cli.editing.draft import ENV
from doorward.gateway.cli.editing.env_text import without_variables
from doorward.gateway.cli.editing.left_out import LEFT_OUT, LeftOut, left_out_text, read_left_out
from doorward.gateway.cli.editing.yaml_text import Place, without_entries
from doorward.gateway.cli.output import some_of
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.policy.catalog.external_tool import Pin
from doorward.gateway.policy.declared_tools import extend
from doorward.gateway.policy.files import folder
from doorward.gateway.policy.files.agents import Agents
from doorward.gateway.policy.files.organisations import OrganisationsFile
from doorward.gateway.policy.files.tools import Declarations
from doorward.gateway.policy.files.yaml_reader import parse_yaml
from doorward.gateway.policy.language.pruning import Gone, without_names
from doorward.gateway.policy.loading import with_agency
from doorward.gateway.policy.problems import did_you_mean
from doorward.gateway.policy.undeclared import all_arguments, undeclared
from doorward.tools import Pack

_GRANT = re.compile(r'[#\s]*"?p"?\s*[,;\t][^,;\t]+[,;\t]\s*"?([\w-]+)', re.IGNORECASE)


def remove_tools(
    files: dict[str, str], pack: Pack, patterns: Sequence[str], service: str | None
) -> list[str]:
    """Changes the texts in `files`, and returns the removed tools' names.

    With no patterns, the whole service goes.
    """
    file = declarations(files, pack)
    pins = pins_of(files)
    if service is not None and service not in file.services:
        known = ", ".join(file.services) or "none"
        raise SetupError(f"{folder.TOOLS} has no service {service}. It has {known}.")
    places = _places(file, pins)
    candidates = [name for name, (owner, _) in places.items() if service in (None, owner)]
    tools = _matching(patterns, candidates) if patterns else set(candidates)
    whole = None if patterns else service
    _refuse_if_needed(files, file, tools)

    before = _pack(files, pack)
    arguments = {*all_arguments(before), *undeclared(folder.Texts(files), before).arguments}
    records = read_left_out(files)
    in_use = {places[name] for name in file.tools if name not in tools}
    remote_names: dict[str, set[str]] = {}
    for owner, pinned in {places[name] for name in tools} - in_use:
        if pin := pins.get(owner, {}).pop(pinned, None):  # A database's tool has no pin.
            remote_names.setdefault(owner, set()).add(pin.remote_name or pinned)
    for owner, names in remote_names.items():
        records.setdefault(owner, LeftOut()).leave(names)
    if whole:
        pins.pop(whole, None)
        records.pop(whole, None)
    databases = databases_of(files)
    if whole and whole in databases:
        tables = databases.pop(whole).tables
        files[folder.FIELDS], _ = without_gone_columns(files[folder.FIELDS], {}, tables)
    if whole and ENV in files:
        files[ENV] = without_variables(files[ENV], [variable(whole, one) for one in ENDINGS])
    files[folder.PINS] = lock_text(pins, databases)
    files[LEFT_OUT] = left_out_text(records)
    declared = {("services", places[name][0], "tools", name) for name in tools}
    files[folder.TOOLS] = without_entries(
        files[folder.TOOLS], lambda place, _: place in declared or place == ("services", whole)
    )

    after = _pack(files, pack)
    arguments -= {*all_arguments(after), *undeclared(folder.Texts(files), after).arguments}
    gone = Gone(tools=tools, actions=before.actions - after.actions, arguments=arguments)
    for name, text in files.items():
        files[name] = _without_mentions(name, text, gone)
    return sorted(tools)


def _places(
    file: Declarations, pins: Mapping[str, Mapping[str, Pin]]
) -> dict[str, tuple[str, str]]:
    """The service and the pin of each tool, also of one that is pinned but no longer declared."""
    declared = {
        name: (owner, pinned)
        for owner, service in file.services.items()
        for name, pinned in service.pinned_names.items()
    }
    in_use = set(declared.values())
    others = {name: (owner, name) for owner in pins for name in pins[owner]}
    return {name: place for name, place in others.items() if place not in in_use} | declared


def _matching(patterns: Sequence[str], names: Collection[str]) -> set[str]:
    tools = set()
    for pattern in patterns:
        found = [name for name in names if fnmatchcase(name, pattern)]
        if not found:
            hint = did_you_mean(pattern, names) or ". For a whole service, give --service."
            raise SetupError(f'No outside tool is called "{pattern}"{hint} Nothing was written.')
        tools.update(found)
    return tools


def _refuse_if_needed(files: Mapping[str, str], file: Declarations, tools: set[str]) -> None:
    """Removing a read from a check or a `fetch` would leave the other tool unguarded."""
    users: dict[str, set[str]] = {}
    for name, reader in _reads_used(files, file):
        if reader in tools and name not in tools:
            users.setdefault(reader, set()).add(name)
    if users:
        lines = [f"{some_of(sorted(users[one]))} cannot be judged without {one}." for one in users]
        advice = "Remove those too, or only take the read's grant away. Nothing was written."
        raise SetupError("\n".join([*lines[:10], advice]))


def _reads_used(files: Mapping[str, str], file: Declarations) -> Iterator[tuple[str, str]]:
    declared = file.tools
    for name, (_, tool) in declared.items():
        if tool.fetch:
            yield name, tool.fetch.tool
    if text := files.get(folder.ORGANISATIONS):
        entries = parse_yaml(folder.ORGANISATIONS, text, OrganisationsFile).value.tools
        for name in sorted(entries.keys() & declared.keys()):
            yield from ((name, check.read) for check in entries[name].checks)


def _pack(files: Mapping[str, str], pack: Pack) -> Pack:
    extended, _databases = extend(with_agency(pack, Agents()), folder.Texts(files))
    return extended


def _without_mentions(name: str, text: str, gone: Gone) -> str:
    if name in (folder.POLAR, folder.INVARIANTS):
        return without_names(text, gone)
    if name == folder.GRANTS:
        lines = ((line, _GRANT.match(line)) for line in text.splitlines(keepends=True))
        return "".join(line for line, grant in lines if not grant or grant[1] not in gone.tools)
    if name == folder.ORGANISATIONS:
        return _without(name, text, lambda place, _: len(place) == 2 and place[1] in gone.tools)
    if name in (folder.FIELDS, folder.LIMITS, folder.PAGES, folder.AGENTS):
        return _without(name, text, lambda place, value: _lists_a_tool(place, value, gone))
    if name.startswith("policies/tests/"):
        return _without(name, text, lambda place, value: _is_its_case(place, value, gone))
    return text


def _without(name: str, text: str, is_unwanted: Callable[[Place, Any], bool]) -> str:
    parse_yaml(name, text, RootModel[Any])  # It reports a file that is not YAML.
    return without_entries(text, is_unwanted)


def _lists_a_tool(place: Place, value: Any, gone: Gone) -> bool:
    """Whether an entry is a removed tool in a list of tools, or a total of such tools alone."""
    if place[0] == "totals" and len(place) == 2 and isinstance(value, dict):
        return all(tool in gone.tools for tool in value.get("tools") or [None])
    if not isinstance(value, str) or not isinstance(place[-1], int):
        return False
    if place[:2] == ("untrusted", "fields"):
        return value.rpartition(".")[0] in gone.tools
    return value in gone.tools and ("pages" in place or str(place[-2]).endswith("tools"))


def _is_its_case(place: Place, case: Any, gone: Gone) -> bool:
    if place[0] != "cases" or len(place) != 2 or not isinstance(case, dict):
        return False
    call = case.get("call")
    if isinstance(call, dict):
        return str(call.get("tool")) in gone.tools
    return str(case.get("action")) in gone.actions
