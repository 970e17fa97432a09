"""Validates a call's arguments, and finds out where their values came from."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from doorward.gateway.gate import overwrites, tool_schemas
from doorward.gateway.gate.calls import ArgumentReader, CallRequest, ValidCall
from doorward.gateway.gate.fixed_arguments import refuse_fixed, with_fixed
from doorward.gateway.gate.masking.placeholders import Placeholders
from doorward.gateway.gate.provenance.ledger import Ledger
from doorward.gateway.gate.provenance.origins import at_worst
from doorward.gateway.gate.rows.organisations import with_organisation
from doorward.gateway.gate.tool_traits import traits
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.strict_json import quotable, validate
from doorward.gateway.policy import Origins
from doorward.gateway.policy.decision_types import AnyTool, Decision


def validate_call(
    request: CallRequest, admission: Decision, read: ArgumentReader, ledger: Ledger | None
) -> ValidCall:
    """Refuses arguments that do not fit the tool, or that would write a mask over its value."""
    caller = request.caller
    tool = admission.tool
    assert tool is not None  # noqa: S101
    placeholders = request.placeholders
    is_new = request.confirms is None
    request.trace.enter("arguments")

    data = read()
    if is_new:
        data = tool_schemas.without_empty_nulls(tool, data, from_model=placeholders is not None)
        refuse_fixed(tool, data)
    if placeholders and not traits(tool).is_reply:
        data = _fill_placeholders(placeholders, tool, data)
    quoted_masks = overwrites.refuse_masks(caller, tool, data, nulls=is_new)
    strict = caller.channel == "api" and is_new  # Models write "12" for 12.
    filled = with_organisation(caller, tool, with_fixed(caller, tool, data))
    arguments = validate(tool.input, filled, strict=strict)
    request.trace.arguments = arguments
    origins = for_tool(tool, _origins(request, tool, data, ledger))
    request.trace.origins = origins
    return ValidCall(
        request=request,
        tool=tool,
        arguments=arguments,
        origins=origins,
        quoted_masks=quoted_masks,
        decision=admission,
        idempotency_key=request.id,
    )


def _fill_placeholders(
    placeholders: Placeholders, tool: AnyTool, data: Mapping[str, Any]
) -> dict[str, Any]:
    """Puts back the values that the user typed. A refusal names its argument."""
    bare = traits(tool).takes_bare_values
    filled: dict[str, Any] = {}
    for name, value in data.items():
        try:
            filled |= placeholders.fill({name: value}, bare=bare)
        except Refusal as refusal:
            message = f"The argument {quotable(name)} is refused. {refusal.message}"
            raise Refusal(refusal.reason, message) from None
    return filled


def for_tool(tool: AnyTool, origins: Origins) -> Origins:
    """No word is an address to a tool that can reach no host, such as `p.name` in a query."""
    if traits(tool).may_reach_hosts:
        return origins
    return origins._replace(unsourced_address=False)


def _origins(
    request: CallRequest, tool: AnyTool, data: Mapping[str, Any], ledger: Ledger | None
) -> Origins:
    if request.confirms:
        return request.confirms.origins
    if ledger:
        return ledger.origins(tool_schemas.given(tool, data))
    if request.caller.channel == "mcp":
        return at_worst(tool_schemas.given(tool, data))
    return Origins()  # A direct call is the user's own.


def as_held(call: ValidCall) -> dict[str, Any]:
    """The arguments as a proposal stores them.

    A null is there only if it was given, since it would clear a field at the confirmation.
    """
    data = call.arguments.model_dump(mode="json", warnings=False)
    if not traits(call.tool).dumps_exactly:
        _drop_absent(call.arguments, data)
    return data


def _drop_absent(value: Any, data: Any) -> None:
    if isinstance(value, BaseModel) and isinstance(data, dict):
        for name, item in value:
            if item is None and name not in value.model_fields_set:
                data.pop(name, None)
            else:
                _drop_absent(item, data.get(name))
    elif isinstance(value, dict) and isinstance(data, dict):
        _drop_absent(list(value.values()), list(data.values()))
    elif isinstance(value, list | tuple) and isinstance(data, list):
        for item, dumped in zip(value, data, strict=False):
            _drop_absent(item, dumped)
