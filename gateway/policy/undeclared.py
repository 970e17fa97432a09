"""Finds the tools that are pinned but not declared, as when tools.yaml was cut down by hand.

Such a tool is off. What rules and organisations.yaml say of it has no effect, and is no error.
"""

import json
from contextlib import suppress

from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.catalog.input_models import argument_names
from doorward.gateway.policy.files.folder import PINS, TOOLS, Texts
from doorward.gateway.policy.language.pruning import Gone
from doorward.tools import Pack


def undeclared(texts: Texts, pack: Pack) -> Gone:
    """A renamed tool is declared, so a rule that still has its old name stays an error."""
    if PINS not in texts or TOOLS not in texts:
        return Gone()
    outside = [tool for tool in pack.tools if isinstance(tool, OutsideTool)]
    in_use = {(tool.service, tool.pin.remote_name or tool.name) for tool in outside}
    tools = set()
    declared = set(pack.tools_by_name)
    arguments = set[str]()
    for service, pins in json.loads(texts[PINS])["services"].items():
        for name, pin in pins.items():
            if (service, pin.get("remote_name") or name) in in_use:
                declared.add(name)
                continue
            tools.add(name)
            with suppress(AttributeError, TypeError, ValueError):  # Its schema is unchecked.
                arguments.update(argument_names(pin["input_schema"]).values())
    if not tools:
        return Gone()
    return Gone(tools=tools - declared, arguments=arguments - all_arguments(pack))


def all_arguments(pack: Pack) -> set[str]:
    return {name for tool in pack.tools for name in tool.input.model_fields}
