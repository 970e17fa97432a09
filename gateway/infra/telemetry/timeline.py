"""The id of the request under way, and when each of its parts ran."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from secrets import token_hex
from time import time_ns

Attributes = dict[str, str | int]


@dataclass(slots=True)
class Span:
    """One timed part of a request.

    Its name and attributes come from code or policy, never from a caller, a model or a row.
    """

    name: str
    attributes: Attributes = field(default_factory=dict)
    start: int = field(default_factory=time_ns)
    end: int = 0
    parts: Sequence["Span"] = ()
    failed: bool = False


@dataclass(slots=True)
class Timeline:
    id: str = field(default_factory=lambda: token_hex(16))
    start: int = field(default_factory=time_ns)
    spans: list[Span] = field(default_factory=list)


CURRENT: ContextVar[Timeline | None] = ContextVar("timeline", default=None)


def note(span: Span) -> None:
    """Adds a span that ends now."""
    if timeline := CURRENT.get():
        span.end = time_ns()
        timeline.spans.append(span)


@contextmanager
def timed(name: str, **attributes: str | int) -> Iterator[Attributes]:
    span = Span(name, attributes, failed=True)
    try:
        yield attributes
        span.failed = False
    finally:
        note(span)
