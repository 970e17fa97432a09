"""Fills in the arguments that tools.yaml fixes, so that no caller chooses them."""

from collections.abc import Mapping
from typing import Any

from doorward.gateway.gate.caller import Caller
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.strict_json import quotable
from doorward.gateway.policy.catalog.external_tool import fixed_of
from doorward.gateway.policy.catalog.fixed_arguments import FixedArgument
from doorward.gateway.policy.decision_facts import fixed_values
from doorward.gateway.policy.decision_types import AnyTool

LACKS_CLAIM = "a fixed argument lacks its claim"
"""What the trail says of such a refusal, which comes before any rule is read."""


def refuse_fixed(tool: AnyTool, data: Mapping[str, Any]) -> None:
    """Refuses a new call that gives a fixed argument, even with the right value."""
    for fixed in fixed_of(tool):
        if fixed.name in data:
            message = f"{quotable(fixed.name)}: the gateway sets this argument. Leave it out."
            raise Refusal(Reason.INVALID, message)


def with_fixed(caller: Caller, tool: AnyTool, data: Mapping[str, Any]) -> Mapping[str, Any]:
    """The values are those of this moment. They replace the ones that a held call has."""
    if not fixed_of(tool):
        return data
    filled = dict(data)
    for fixed, value in fixed_values(fixed_of(tool), caller.principal):
        if value is None:
            raise _lacks_claim(fixed)
        filled[fixed.name] = value
    return filled


def for_fetch(caller: Caller, reader: AnyTool, asked: Mapping[str, Any]) -> Mapping[str, Any]:
    """The arguments of the read that fetches a call's row.

    If the read is fixed to another value than the call has, it would fetch a different row.
    """
    filled = with_fixed(caller, reader, asked)
    if any(str(filled[name]) != str(value) for name, value in asked.items()):
        cause = f"the row is outside what {reader.name} is fixed to"
        raise Refusal(Reason.NOT_FOUND, "No such row.", cause=cause)
    return filled


def _lacks_claim(fixed: FixedArgument) -> Refusal:
    message = (
        f'This tool takes {quotable(fixed.name)} from the claim "{fixed.claim}", which you lack.'
    )
    return Refusal(Reason.FORBIDDEN, message, rule=fixed.location, cause=LACKS_CLAIM)
