"""The origins of a call, where they follow from its channel or its tool."""

from collections.abc import Mapping
from typing import Any

from doorward.gateway.gate.provenance.sources import Sources
from doorward.gateway.gate.tool_traits import traits
from doorward.gateway.policy import Origins
from doorward.gateway.policy.decision_types import AnyTool


def at_worst(given: Mapping[str, tuple[Any, Any]]) -> Origins:
    """Assumes that no argument has a trusted source, as when an MCP host keeps the conversation.

    Each argument is given as its value and its schema.
    """
    values = [value for value, _schema in given.values()]
    return Origins(
        seen_untrusted=True,
        unsourced=list(given),
        unsourced_address=not Sources().contains_addresses(values),
    )


def for_tool(tool: AnyTool, origins: Origins) -> Origins:
    """No word is an address to a tool that can reach no host, such as `p.name` in a query."""
    if traits(tool).may_reach_hosts:
        return origins
    return origins._replace(unsourced_address=False)
