"""The properties in which kinds of tool differ. The gate asks for these, never for the kind."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from doorward.gateway.gate.text import money
from doorward.gateway.policy.catalog.builtin_tools import BuiltinTool
from doorward.gateway.policy.catalog.database_tool import DatabaseTool, QueryResult
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.catalog.fixed_arguments import without_arguments
from doorward.gateway.policy.catalog.input_models import takes_null
from doorward.gateway.policy.decision_types import AnyTool


@dataclass(frozen=True, kw_only=True)
class ToolTraits:
    """The defaults are those of a pack's tool."""

    nullable: frozenset[str]
    """The arguments for which null is a value."""
    pinned_schema: Mapping[str, Any] | None = None
    """The schema that a reviewer accepted, less the fixed arguments.

    Without one, the schema is made from the tool's input model.
    """
    title: str | None = None
    """What a preview calls it, if not by its name."""
    url_arguments: frozenset[str] = frozenset()
    """The arguments that go in a URL's query or a header, which have no way to hold a null."""
    replaced_fields: tuple[str, ...] = ()
    """The fields that it may clear when they are left out, since it replaces its whole row."""
    changes_existing: bool = False
    """Whether it is known to act on a row that exists, whatever its name suggests."""
    fetches_target: bool = False
    """Whether the row that it writes is fetched first, although no argument refers to it."""
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The "Type.column" that each name stands for, in the row that it writes."""
    currency: str | None = money.DOLLARS
    """The currency of its amounts where no field names one."""
    dumps_exactly: bool = False
    """Whether a dump of its arguments already tells a null from an absent argument."""
    takes_bare_values: bool = False
    """Whether an argument that is only a placeholder becomes only its value."""
    stores_masked_text: bool = False
    """Whether it stores only masked text, so that a mask in an argument overwrites nothing."""
    quotes_answer: bool = False
    """Whether its receipt holds another system's answer."""
    gives_table: bool = False
    """Whether its result is `{columns, rows, truncated}`."""
    may_reach_hosts: bool = True
    """Whether an address in its arguments could make anything go to that address."""
    row_type: str | None = None
    """What the rows of its result are called, if they come from another system."""
    is_reply: bool = False
    """Whether its arguments are a reply. Their placeholders stay in, for the reply's filter."""


@lru_cache(2048)
def traits(tool: AnyTool) -> ToolTraits:
    if isinstance(tool, OutsideTool):
        return _of_outside_tool(tool)
    if isinstance(tool, DatabaseTool):
        row = tool.row
        return ToolTraits(
            columns={one.name: f"{row.name}.{one.key}" for one in row.table.c} if row else {},
            nullable=takes_null(tool.input),
            changes_existing=tool.operation == "update",
            fetches_target=tool.operation == "update",
            currency=None,
            dumps_exactly=True,
            takes_bare_values=True,
            gives_table=tool.output is QueryResult,
            may_reach_hosts=tool.writes,
        )
    fields = tool.input.model_fields
    nullable = (
        field.alias or name for name, field in fields.items() if _is_optional(field.annotation)
    )
    return ToolTraits(
        nullable=frozenset(nullable), stores_masked_text=isinstance(tool, BuiltinTool)
    )


def _of_outside_tool(tool: OutsideTool) -> ToolTraits:
    hidden = {fixed.name for fixed in tool.fixed}
    common = ToolTraits(
        title=tool.title,
        row_type=tool.rows.type_name if tool.rows else tool.name,
        nullable=takes_null(tool.input),
        pinned_schema={"type": "object", **without_arguments(tool.pin.input_schema, hidden)},
        fetches_target=tool.fetch is not None,
        currency=None,
        dumps_exactly=True,
        takes_bare_values=True,
        quotes_answer=True,
        is_reply=tool.no_effect,
    )
    operation = tool.pin.operation
    if operation is None:
        return common
    in_query = frozenset({*operation.query, *tool.headers})
    names = (field.alias or name for name, field in tool.input.model_fields.items())
    in_body = [
        name for name in names if name not in in_query and f"{{{name}}}" not in operation.path
    ]
    return replace(
        common,
        nullable=common.nullable - in_query,
        url_arguments=in_query,
        replaced_fields=tuple(in_body) if operation.method == "PUT" else (),
        changes_existing=operation.method != "POST",
    )


def _is_optional(hint: Any) -> bool:
    try:
        TypeAdapter(hint).validate_python(None)
    except ValidationError:
        return False
    return True
