"""Matches a schema's patterns without holding up the process, whatever the text.

pydantic's engine takes linear time, but holds the GIL and has no look-around. The `regex` package
backtracks, but releases the GIL and takes a time limit.
"""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache

import regex
from pydantic_core import SchemaError, SchemaValidator, core_schema

from doorward.gateway.policy.catalog.ecma_regex import translate

_SECONDS_PER_VALUE = 0.02
_SECONDS_PER_TEXT = 20e-6
_SECONDS_PER_CHARACTER = 1e-6
_SHORT_TEXT = 4096
_LONGEST_FOR_A_GROUP = 131_072
"""Backtracking keeps up to 200 bytes for each repeat of a group."""

# With a large count, the linear engine can take over a microsecond for each character.
_SLOW_IF_LINEAR = re.compile(r"[{,]\d{2,}[,}]")
_REPEATED_GROUP = re.compile(r"\)[*+{]")
_DOLLAR_OR_LITERAL = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\$", re.DOTALL)

_seconds_left: ContextVar[float] = ContextVar("seconds_left")


class TooCostly(Exception):
    """A pattern was given up. That is neither a match nor a mismatch: `not` would allow one."""


@contextmanager
def time_limit() -> Iterator[None]:
    """All the patterns that are matched in this block share one allowance of CPU time."""
    token = _seconds_left.set(_SECONDS_PER_VALUE)
    try:
        yield
    finally:
        _seconds_left.reset(token)


class Pattern:
    """An ECMA-262 pattern. The constructor raises `ValueError` for one that cannot be read."""

    def __init__(self, written: str) -> None:
        try:
            source = translate(written)
        except ValueError:
            raise ValueError("a pattern cannot be read: it has a bad \\u escape") from None
        self._linear: Callable[[str], bool] | None = None
        self._backtracking = None
        self._repeats_a_group = _REPEATED_GROUP.search(source) is not None
        with suppress(SchemaError):
            self._linear = SchemaValidator(core_schema.str_schema(pattern=source)).isinstance_python
        if self._linear and not _SLOW_IF_LINEAR.search(source):
            return
        try:
            self._backtracking = regex.compile(_with_strict_end(source))
        except regex.error as error:
            if self._linear is None:
                raise ValueError(f"a pattern cannot be read: {error}") from None

    def is_in(self, text: str) -> bool:
        """Call it under `time_limit`."""
        if self._linear and (self._backtracking is None or len(text) <= _SHORT_TEXT):
            return self._linear(text)
        if self._repeats_a_group and len(text) > _LONGEST_FOR_A_GROUP:
            raise TooCostly
        return self._search_in_time(text)

    def _search_in_time(self, text: str) -> bool:
        assert self._backtracking is not None  # noqa: S101
        allowed = _seconds_left.get() + _SECONDS_PER_TEXT + _SECONDS_PER_CHARACTER * len(text)
        deadline = time.thread_time() + allowed
        # The package's clock also counts other threads, so it may stop a search too early.
        while (seconds := deadline - time.thread_time()) > 0:
            with suppress(TimeoutError):
                found = self._backtracking.search(text, timeout=seconds, concurrent=True)
                _seconds_left.set(deadline - time.thread_time())
                return found is not None
        raise TooCostly


@lru_cache(4096)
def compiled(source: str) -> Pattern:
    return Pattern(source)


def _with_strict_end(source: str) -> str:
    """Makes $ match only at the end. Python's also matches before a final line break."""
    if source.startswith("(?m"):
        return source
    return _DOLLAR_OR_LITERAL.sub(lambda token: r"\Z" if token[0] == "$" else token[0], source)
