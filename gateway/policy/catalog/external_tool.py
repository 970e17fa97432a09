"""A tool that runs outside the gateway, as the policy folder declares and pins it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from doorward.gateway.policy.catalog.fixed_arguments import FixedArgument
from doorward.gateway.policy.catalog.operation import Operation
from doorward.tools import Receipt, Result, Tool

Via = Literal["openapi", "mcp", "client"]


class Pin(BaseModel, frozen=True, extra="forbid"):
    """What a reviewer accepted. A model reads this, never what the service says today."""

    description: str
    input_schema: dict[str, Any]
    """It has no references left in it."""
    operation: Operation | None = None
    digest: str | None = None
    """The digest of the whole definition that an MCP server gave."""
    remote_name: str | None = Field(None, min_length=1)
    """What the service calls it, if not the same."""
    summary: str | None = None
    """The operation's own title, which a preview shows."""


_Parts = Annotated[list[dict[str, Any]], Field(exclude_if=lambda parts: not parts)]


class Data(Result):
    data: Any = None
    attachments: _Parts = []  # noqa: RUF012
    """The resources, links and media of an MCP result that are passed on."""
    left_out: _Parts = []  # noqa: RUF012
    """Those that are not, each with its reason."""
    next_page: dict[str, Any] | str | None = Field(default=None, exclude_if=lambda way: way is None)
    """The same tool's arguments for the next page, or why there are none."""


class DataReceipt(Receipt):
    data: Any = None
    attachments: _Parts = []  # noqa: RUF012
    left_out: _Parts = []  # noqa: RUF012


@dataclass(frozen=True)
class Rows:
    """Where a result holds its rows, which row rules then filter."""

    type_name: str
    at: Sequence[str]
    """The keys that lead to the list, or to the one row. Empty if that is the result itself."""
    keep: Sequence[str]
    """The keys beside them that are passed on too. Others, such as a total, may tell too much."""


@dataclass(frozen=True)
class Fetch:
    """How to get the row that a write is about, so that it can be judged first."""

    tool: "OutsideTool"
    """A read that returns one row of the write's `target`."""
    arguments: Mapping[str, str]
    """For each of its arguments, the write's argument that gives the value."""


@dataclass(frozen=True, eq=False)
class OutsideTool(Tool[Any, Any]):
    """A tool of a service. Its `input` uses the pin's names, and its `handler` is never called."""

    service: str
    via: Via
    pin: Pin
    """The lock file's pin, with the header arguments and, if it is renamed, its `remote_name`."""
    rows: Rows | None = None
    fetch: Fetch | None = None
    many: bool | None = None
    """Whether an MCP tool's text blocks are the items of a list, if policy says."""
    no_effect: bool = False
    """Whether the client only takes its arguments as an answer, or switches to another agent."""
    title: str | None = None
    """What a preview and a receipt call it, if not by its name. No other tool has this title."""
    fixed: tuple[FixedArgument, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    """The header in which each of these arguments is sent."""
    segments: frozenset[str] = frozenset()
    """The path arguments that may hold several segments."""
    pass_unmasked: frozenset[str] = frozenset()
    """The kinds of an MCP result's parts that are passed on although they cannot be masked."""


def fixed_of(tool: object) -> tuple[FixedArgument, ...]:
    return tool.fixed if isinstance(tool, OutsideTool) else ()


def has_no_effect(tool: object) -> bool:
    return isinstance(tool, OutsideTool) and tool.no_effect
