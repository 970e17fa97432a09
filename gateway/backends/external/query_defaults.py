"""Decides which of a read's query defaults are sent.

A service may refuse a mix of its own defaults, as GitHub does for `type` with `visibility`. So a
default is sent only if policy judges it, and the service must then read that very value.
"""

from collections.abc import Mapping
from typing import Any

from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.engine import Policy
from doorward.gateway.policy.tenancy import named_by_arguments
from doorward.tools import Arguments


def without_unjudged_defaults(
    policy: Policy, tool: OutsideTool, valid: Arguments, arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """`arguments` is `valid` under the pin's names, with each default filled in."""
    sent = dict(arguments)
    query = tool.pin.operation.query if tool.pin.operation else ()
    required = tool.pin.input_schema.get("required", ())
    for rule_name, field in type(valid).model_fields.items():
        name = str(field.alias)
        is_default = name in sent and rule_name not in valid.model_fields_set
        is_optional = name in query and name not in required
        if (
            is_default
            and is_optional
            and not _is_judged(policy, tool, rule_name, {name: sent[name]})
        ):
            del sent[name]
    return sent


def _is_judged(policy: Policy, tool: OutsideTool, rule_name: str, default: dict[str, Any]) -> bool:
    if rule_name in policy.arguments_read.get(tool.name, ()) or tool.name in policy.totals_listing:
        return True
    declared = policy.organisations
    if declared is None:
        return False
    return bool(
        declared.of(tool.name).checks or any(named_by_arguments(declared, tool.name, default))
    )
