"""The shapes of what tools return."""

from typing import ClassVar, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

T = TypeVar("T")


class Result(BaseModel):
    """The base of every tool's output."""

    model_config = ConfigDict(frozen=True, from_attributes=True, extra="forbid")


class Item(Result):
    """Output that describes one row, and has its `id`.

    When a protected value inside it is revealed, the audit trail names that row.
    """

    of: ClassVar[type]


class Page(Result, Generic[T]):
    items: list[T]
    total: int
    next_cursor: str | None


class Receipt(Result):
    """The output of a write. The gateway shows `summary` to the user, with no model involved."""

    summary: str
