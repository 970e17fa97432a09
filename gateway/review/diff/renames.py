"""Finds renamed tools, so that each is compared with itself under its old name."""

from collections import defaultdict
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel

from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.external_tool import OutsideTool

M = TypeVar("M", bound=BaseModel)
NewNames = Mapping[str, str]
"""The new name of each renamed tool, by its old name."""


def renamed_tools(old: Policy, new: Policy) -> NewNames:
    """A tool is renamed if its name goes, and one new name comes, for one tool of a service."""
    gone = _only_in(old, new)
    added = _only_in(new, old)
    return {
        names[0]: added[remote][0]
        for remote, names in gone.items()
        if len(names) == len(added.get(remote, ())) == 1
    }


def _only_in(policy: Policy, other: Policy) -> Mapping[tuple[str, str], list[str]]:
    found = defaultdict(list)
    for tool in policy.pack.tools:
        if isinstance(tool, OutsideTool) and tool.name not in other.pack.tools_by_name:
            found[tool.service, tool.pin.remote_name or tool.name].append(tool.name)
    return found


def with_new_names(old: Policy, names: NewNames) -> Policy:
    """The old revision with the new names in the files that are compared key by key.

    Its rules and grants keep the old names, so it cannot decide a call.
    """
    if not names:
        return old
    schema = copy(old.schema)
    schema.calls = {names.get(tool, tool): of for tool, of in old.schema.calls.items()}
    totals = {key: _in(total, names, "tools") for key, total in old.limits.totals.items()}
    untrusted = _in(old.fields.untrusted, names, "tools", "except_tools")
    marks = (entry.rpartition(".") for entry in untrusted.fields)
    marked = tuple(names.get(tool, tool) + dot + field for tool, dot, field in marks)
    untrusted = untrusted.model_copy(update={"fields": marked})
    organisations = old.organisations
    if organisations:
        entries = {}
        for tool, entry in organisations.file.tools.items():
            checks = tuple(_in(check, names, "read") for check in entry.checks)
            entries[names.get(tool, tool)] = entry.model_copy(update={"checks": checks})
        file = organisations.file.model_copy(update={"tools": entries})
        organisations = replace(organisations, file=file)
    return replace(
        old,
        schema=schema,
        limits=old.limits.model_copy(update={"totals": totals}),
        fields=old.fields.model_copy(update={"untrusted": untrusted}),
        pages={page: _renamed(tools, names) for page, tools in old.pages.items()},
        organisations=organisations,
    )


def _in(model: M, names: NewNames, *keys: str) -> M:
    return model.model_copy(update={key: _renamed(getattr(model, key), names) for key in keys})


def _renamed(tools: Any, names: NewNames) -> Any:
    """Takes a tool's name, or a collection of names."""
    if isinstance(tools, str):
        return names.get(tools, tools)
    return type(tools)(names.get(tool, tool) for tool in tools)
