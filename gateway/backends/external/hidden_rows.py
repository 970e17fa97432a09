"""Withholds a service's error where it could quote a hidden row, or tell one from a missing one.

- A read of one row under row rules or an organisation check answers "No such row" for any 4xx
  but 401 and 429, unless it has `explain_missing` and no `returns`.
- Other tools with `returns` give only the code and the arguments at fault. A refused create, or
  a write that returns its own `target`, keeps its text.
- In a folder with organisations.yaml, a read with no `returns` or `explain_missing` answers "No
  such row" for a 404. A read by a row's key also does for a 403, a 409 or an MCP tool error.
- An error that names another organisation gives only its code.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from doorward.gateway.backends.external.mcp_results import returns_a_list
from doorward.gateway.backends.external.pinning import nouns
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.rows.returned import judge, no_such_row
from doorward.gateway.gate.rows.tenants import OrganisationFilter, Owner
from doorward.gateway.infra.errors import Reason, Refusal, ServiceError
from doorward.gateway.policy.catalog.external_tool import OutsideTool

# Services answer for a missing row, or for one that they hide themselves, with any of these.
_ABOUT_THE_ROW = (Reason.NOT_FOUND, Reason.INVALID, Reason.WRONG_STATE, Reason.SERVICE_REFUSED)


def screened(caller: Caller, tool: OutsideTool, error: ServiceError) -> Refusal:
    """The refusal that the caller may see of the tool's own error."""
    if _hides_rows(caller, tool):
        if not (tool.writes or _lists(tool)):
            return of_a_lookup(error)
        if not _explains_a_create(caller, tool, error):
            return _withheld(error, _arguments_named(tool, error))
    organisations = caller.policy.organisations
    if organisations is None:
        return error
    is_explained = tool.writes or organisations.of(tool.name).explain_missing
    if not is_explained and _may_be_about_an_owned_row(tool, error):
        return of_a_lookup(error)
    own_only = OrganisationFilter(organisations, tool.name, str(caller.principal.org_id))
    with suppress(Refusal):
        filtered = own_only.apply(error.unmasked)
        if filtered.owner is not Owner.OTHER and filtered.value == error.unmasked:
            return error
    return _withheld(error)


def of_a_lookup(error: ServiceError) -> Refusal:
    """The refusal for a read of one row that policy might have hidden."""
    if error.reason not in _ABOUT_THE_ROW:
        return _withheld(error)
    refusal = no_such_row()
    refusal.cause = error.cause
    return refusal


def _withheld(error: ServiceError, named: Sequence[str] = ()) -> ServiceError:
    if error.unmasked is not None:
        error.unmasked = None
        error.message += " Its own words are withheld, as they may tell of rows hidden from you."
    if named:
        error.message += f" They name these arguments: {', '.join(named)}."
    return error


def _arguments_named(tool: OutsideTool, error: ServiceError) -> list[str]:
    """The pinned names in a complaint about arguments. They help to mend it, and show no row."""
    if error.reason is not Reason.INVALID:
        return []
    words = set(re.findall(r"[\w-]+", str(error.unmasked).casefold()))
    names = tool.pin.input_schema.get("properties", ())
    return [name for name in names if name.casefold() in words]


def _hides_rows(caller: Caller, tool: OutsideTool) -> bool:
    """Whether policy declares that the tool's answers can be of rows that the caller may not read.

    That is not so for a write that answers with its `target`, which was found readable before.
    """
    if tool.rows:
        target = tool.fetch.tool.rows if tool.fetch else None
        return target is None or target.type_name != tool.rows.type_name
    organisations = caller.policy.organisations
    if organisations is None or tool.writes or organisations.of(tool.name).explain_missing:
        return False
    entries = organisations.file.tools.values()
    checks_rows = any(check.read == tool.name for entry in entries for check in entry.checks)
    return checks_rows or organisations.of(tool.name).field is not None


def _lists(tool: OutsideTool) -> bool:
    operation = tool.pin.operation
    if operation and operation.path.endswith(("}", "}/", "}.json")):
        return False
    return returns_a_list(tool)


def _may_be_about_an_owned_row(tool: OutsideTool, error: ServiceError) -> bool:
    """Whether a read might have said "No such row", had it found another organisation's."""
    if error.reason is Reason.NOT_FOUND:
        return True
    if error.reason is Reason.INVALID and tool.via != "mcp":  # MCP has no code for "not found".
        return False
    is_a_lookup = bool(nouns.row_keys(tool.name, tool.pin)) and not _lists(tool)
    return is_a_lookup and error.reason in _ABOUT_THE_ROW


def _explains_a_create(caller: Caller, tool: OutsideTool, error: ServiceError) -> bool:
    """Whether a write that names no row of its type was refused without quoting a hidden one."""
    if not tool.writes or tool.rows is None:
        return False
    if tool.via != "mcp" and error.reason not in (Reason.INVALID, Reason.WRONG_STATE):
        return False
    type_name = tool.rows.type_name
    own_kinds = {*nouns.words(type_name), *nouns.subject(tool.name, tool.pin)[-1:]}
    is_by_key = not own_kinds.isdisjoint(nouns.row_keys(tool.name, tool.pin))
    if is_by_key and not nouns.creates(tool.name, tool.pin):
        return False
    rows = _objects_with_an_id(error.unmasked)
    return all(judge(caller, "read", type_name, row).outcome == "allowed" for row in rows)


def _objects_with_an_id(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        if "id" in value:
            yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _objects_with_an_id(item)
