"""Withholds a service's error where it could quote a hidden row, or tell one from a missing one."""

import re
from collections.abc import Sequence
from contextlib import suppress

from doorward.gateway.backends.external.mcp_results import returns_a_list
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.rows.returned import no_such_row
from doorward.gateway.gate.rows.tenants import OrganisationFilter, Owner
from doorward.gateway.gate.text.identifiers import split_identifier
from doorward.gateway.infra.errors import Reason, Refusal, ServiceError
from doorward.gateway.policy.catalog.external_tool import OutsideTool

# Services answer for a missing row, or for one that they hide themselves, with any of these.
_ABOUT_THE_ROW = (Reason.NOT_FOUND, Reason.INVALID, Reason.WRONG_STATE, Reason.SERVICE_REFUSED)
_FILE_WORDS = frozenset({"file", "files", "filename", "filepath", "path", "paths", "directory"})


def screened(caller: Caller, tool: OutsideTool, error: ServiceError) -> Refusal:
    """The refusal that the caller may see of the tool's own error."""
    if _hides_rows(caller, tool):
        if tool.writes or _lists(tool):
            return _withheld(error, _arguments_named(tool, error))
        return of_a_lookup(error)
    organisations = caller.policy.organisations
    if organisations is None:
        return error
    # Any read may turn out to return another organisation's row, and then says "No such row".
    if error.reason is Reason.NOT_FOUND and not (tool.writes or _reads_files(tool)):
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
    if organisations is None or tool.writes:
        return False
    entries = organisations.file.tools.values()
    checks_rows = any(check.read == tool.name for entry in entries for check in entry.checks)
    return checks_rows or organisations.of(tool.name).field is not None


def _lists(tool: OutsideTool) -> bool:
    operation = tool.pin.operation
    if operation and operation.path.endswith(("}", "}/", "}.json")):
        return False
    return returns_a_list(tool)


def _reads_files(tool: OutsideTool) -> bool:
    names = [tool.name, *tool.pin.input_schema.get("required", ())]
    return any(_FILE_WORDS.intersection(split_identifier(name)) for name in names)
