"""The origins of a call whose conversation the gateway cannot see, such as an MCP host's."""

from collections.abc import Mapping
from typing import Any

from doorward.gateway.gate.provenance.sources import Sources
from doorward.gateway.policy import Origins


def at_worst(given: Mapping[str, tuple[Any, Any]]) -> Origins:
    """Assumes that no argument has a trusted source. Each is given as its value and its schema."""
    values = [value for value, _schema in given.values()]
    return Origins(
        seen_untrusted=True,
        unsourced=list(given),
        unsourced_address=not Sources().contains_addresses(values),
    )
