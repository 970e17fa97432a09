"""Keeps the arguments and the result of an external tool within the caller's organisation."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from itertools import product
from math import prod
from typing import Any

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.fixed_arguments import for_fetch
from doorward.gateway.gate.rows.tenants import OrganisationFilter, Owner
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.offload import offload
from doorward.gateway.policy import Location
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.catalog.fixed_arguments import as_schema_type
from doorward.gateway.policy.files.fields import normalize_name
from doorward.gateway.policy.files.organisations import Check

MAX_CHECKED_ROWS = 100
Read = Callable[[OutsideTool, Mapping[str, Any]], Awaitable[Any]]
"""Sends a read to its service, and gives the answer."""


def own_rows(caller: Caller, tool: OutsideTool, answer: Any) -> tuple[Any, list[Location]]:
    """The answer without other organisations' rows, and the policy line that was applied."""
    organisations = caller.policy.organisations
    if organisations is None:
        return answer, []
    filtered = OrganisationFilter(organisations, tool.name, str(caller.principal.org_id)).apply(
        answer
    )
    if filtered.owner is Owner.OTHER:
        cause = f"the row is not their organisation's: {organisations.location}"
        raise Refusal(Reason.NOT_FOUND, "No such row.", cause=cause)
    if filtered.owner is Owner.NOBODY:
        return filtered.value, []
    return filtered.value, [organisations.location]


def with_organisation(caller: Caller, tool: object, data: Mapping[str, Any]) -> Mapping[str, Any]:
    """Fills in the user's organisation where a tool takes one and the call gives none.

    Without it, a service might count, change or delete the rows of every organisation.
    """
    organisations = caller.policy.organisations
    if organisations is None or not isinstance(tool, OutsideTool):
        return data
    org_id = str(caller.principal.org_id)
    filled = dict(data)
    for field in tool.input.model_fields.values():
        name = str(field.alias)
        names_organisation = (
            normalize_name(name) in organisations.names
            or name == organisations.of(tool.name).argument
        )
        if names_organisation and data.get(name) is None:
            filled[name] = as_schema_type(
                org_id, tool.pin.input_schema.get("properties", {}).get(name)
            )
    return filled


async def judge_references(
    read: Read, caller: Caller, tool: OutsideTool, arguments: dict[str, Any]
) -> None:
    """Refuses a call that refers to a row of another organisation."""
    organisations = caller.policy.organisations
    assert organisations is not None  # noqa: S101
    for check in organisations.of(tool.name).checks:
        reader = caller.policy.pack.tools_by_name[check.read]
        assert isinstance(reader, OutsideTool)  # noqa: S101
        for asked in _fetches(check, arguments):
            filled = with_organisation(caller, reader, for_fetch(caller, reader, asked))
            try:
                answer = await read(reader, filled)
            except Refusal as refusal:
                if check.may_be_new and refusal.reason is Reason.NOT_FOUND:
                    continue
                raise
            await offload(partial(_require_own, caller, reader, answer, check), answer)


def _require_own(caller: Caller, reader: OutsideTool, answer: Any, check: Check) -> None:
    """Refuses unless the answer is the caller's. An empty answer does not show whose a row is."""
    organisations = caller.policy.organisations
    assert organisations is not None  # noqa: S101
    if _is_empty(answer) and check.may_be_new:
        return
    filtered = OrganisationFilter(organisations, reader.name, str(caller.principal.org_id)).apply(
        answer
    )
    if filtered.owner is Owner.OTHER or filtered.changed or _is_empty(answer):
        cause = f"{reader.name} finds no such row of their organisation"
        raise Refusal(Reason.NOT_FOUND, "No such row.", cause=cause)


def _is_empty(answer: Any) -> bool:
    if isinstance(answer, dict):
        return all(map(_is_empty, answer.values()))
    return answer is None or answer == []


def _fetches(check: Check, arguments: dict[str, Any]) -> list[dict[str, Any]]:
    """The read's arguments for each row that the call refers to. An absent id refers to none."""
    values = [_values_at(arguments, source.split(".")) for source in check.arguments.values()]
    if prod(map(len, values)) > MAX_CHECKED_ROWS:
        message = f"A call can refer to {MAX_CHECKED_ROWS} rows at most. Split it."
        raise Refusal(Reason.TOO_LARGE, message)
    return [dict(zip(check.arguments, one, strict=True)) for one in product(*values)]


def _values_at(value: Any, path: list[str]) -> list[Any]:
    if isinstance(value, list):
        return [found for item in value for found in _values_at(item, path)]
    if not path:
        return [] if value is None else [value]
    if isinstance(value, dict):
        return _values_at(value.get(path[0]), path[1:])
    return []
