"""The one declaration of a tool, from which every schema and listing is made."""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Generic, Literal, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr
from sqlalchemy import ColumnElement

from doorward.tools._results import Receipt, Result

Kind = Literal["read", "write", "request"]
Scope = Literal["shared", "assistant", "agent"]
_DEFAULT_ACTIONS = {"read": "read", "write": "update", "request": "create"}

Ref = (
    Annotated[StrictInt, Field(ge=0, le=2**63 - 1)]
    | Annotated[StrictStr, Field(min_length=1, max_length=200)]
)
"""An id, a name or "#12" as the caller gives it. Rules and handlers only ever see the row's id."""


class Arguments(BaseModel):
    """The base of every tool's input. A field named `*_cents` is previewed as money."""

    model_config = ConfigDict(frozen=True, extra="forbid")


@dataclass(frozen=True, eq=False)
class RefersTo:
    """Marks an argument as naming a row: `Annotated[Ref | None, RefersTo(Invoice)]`.

    When a name matches several rows, those that meet `prefer` (the open ones, say) win.
    """

    model: type
    prefer: ColumnElement[bool] | None = None


@dataclass(frozen=True)
class InCents:
    """Marks an argument whose name lacks `_cents` as money: `Annotated[int | None, InCents()]`."""


@dataclass(frozen=True)
class NotShown:
    """Marks a field that means nothing to a person: `Annotated[float, NotShown()]`.

    A typed command's reply leaves it out, and a preview has a check code in its place. Models and
    programs still get it, so this protects nothing.
    """


A = TypeVar("A", bound=Arguments)
R = TypeVar("R", bound=Result)


@dataclass(frozen=True, eq=False)
class Tool(Generic[A, R]):
    """Made by the `tool` decorator, which explains the fields."""

    name: str
    description: str
    kind: Kind
    scope: Scope
    target: type | None
    action: str
    input: type[A]
    output: type[R]
    handler: Callable[[Any, A], Awaitable[R]]
    reveal_if: Callable[[A], bool] | None
    sends: bool = field(default=False, kw_only=True)
    aliases: Sequence[str] = field(default=(), kw_only=True)

    @property
    def writes(self) -> bool:
        return self.kind != "read"

    @cached_property
    def refs(self) -> Mapping[str, RefersTo]:
        """The arguments that name rows."""
        return {
            name: mark
            for name, argument in self.input.model_fields.items()
            for mark in argument.metadata
            if isinstance(mark, RefersTo)
        }

    @cached_property
    def amounts(self) -> frozenset[str]:
        """The arguments that are marked `InCents`."""
        fields = self.input.model_fields
        return frozenset(name for name in fields if InCents() in fields[name].metadata)

    @cached_property
    def not_shown(self) -> frozenset[str]:
        """The arguments that are marked `NotShown`."""
        fields = self.input.model_fields
        return frozenset(name for name in fields if NotShown() in fields[name].metadata)


def tool(
    kind: Kind,
    *,
    target: type | None = None,
    action: str | None = None,
    scope: Scope = "shared",
    reveal_if: Callable[[Any], bool] | None = None,
    sends: bool = False,
    aliases: Sequence[str] = (),
) -> Callable[[Callable[[Any, A], Awaitable[R]]], Tool[A, R]]:
    """Declares `async def name(ctx, args: Input) -> Output` as a tool, described by its docstring.

    `kind`: a `request` is a write that then waits for someone else's approval.
    `target`, `action`: the row type that the tool is about, and what it does to it (by default
        `read`, `update` for a write and `create` for a request). Policy must allow that action on
        each argument that refers to a row of that type. Other rows that arguments name must be
        readable.
    `reveal_if`: when it is false of the arguments, protected values stay masked for everyone.
    `sends`: it is a write that calls `ctx.send`, `ctx.start` or `ctx.repeat`.
    `aliases`: other names by which it can be called. Policy and the trail use only its real name.

    A handler has no effect outside `ctx`, since a write is also run to make its preview.
    """

    def declare(handler: Callable[[Any, A], Awaitable[R]]) -> Tool[A, R]:
        name = handler.__name__
        hints = get_type_hints(handler)
        _, arguments = inspect.signature(handler).parameters
        if not re.fullmatch(r"[a-zA-Z0-9_]{1,64}", name):
            raise TypeError(f"{name}: a tool's name is at most 64 ASCII letters, digits and _")
        if not handler.__doc__:
            raise TypeError(f"{name} needs a docstring: it is the description that the model reads")
        if kind != "read" and not issubclass(hints["return"], Receipt):
            raise TypeError(f"{name} writes, so it must return a Receipt")
        return Tool(
            name=name,
            description=" ".join(handler.__doc__.split()),
            kind=kind,
            scope=scope,
            target=target,
            action=action or _DEFAULT_ACTIONS[kind],
            input=hints[arguments],
            output=hints["return"],
            handler=handler,
            reveal_if=reveal_if,
            sends=sends and kind != "read",
            aliases=tuple(aliases),
        )

    return declare
