"""What a search needs of a detector, and the detector that the built-in ones are made from."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, Protocol

import regex

LOOK_BEHIND = 128
"""No detector reads further back from where it starts to match."""


class Hit(NamedTuple):
    """The span of a value. Its match began at `opening`, which is earlier if it has a label."""

    opening: int
    start: int
    end: int


class Detector(Protocol):
    kind: str
    folds: bool
    """Whether it reads digits, dashes and escapes as the ASCII that they stand for."""
    label: str
    """The words before a value by which it finds any value. It is empty if it reads no labels."""
    prose: re.Pattern[str] | None
    """This matches text in which no hit can start, whatever follows. A stream skips that text."""

    @property
    def may_be_in(self) -> Callable[[str], object]:
        """A quick test of a text that is not folded. It is true of every text with a hit."""

    def hits(self, text: str, position: int) -> Iterator[Hit]:
        """The hits from `position` on, in order and without overlap."""

    def undecided_from(self, text: str, position: int) -> int:
        """The first offset from `position` on at which more text could change what matches."""


class ShapeDetector:
    """Finds the values of a shape that pass a check.

    The shape is a verbose pattern of bounded length. Its group `value`, if it has one, is the value
    and the rest is its label. `checked_length` says how much of the value to keep: 0 rejects it.
    """

    def __init__(
        self,
        kind: str,
        shape: str,
        *,
        may_be_in: Callable[[str], object],
        checked_length: Callable[[regex.Match[str]], int] = lambda found: len(found[0]),
        prose: re.Pattern[str] | None = None,
        label: str = "",
        folds: bool = True,
    ) -> None:
        self.kind = kind
        self.folds = folds
        self.label = label
        self.prose = prose
        self.may_be_in = may_be_in
        self._shape = shape
        self._checked_length = checked_length

    @cached_property
    def _whole(self) -> regex.Pattern[str]:
        return regex.compile(self._shape, regex.VERBOSE)

    @cached_property
    def _unfinished(self) -> regex.Pattern[str]:
        """This never matches in full, so a search finds the first attempt that reaches the end."""
        return regex.compile(rf"(?>{self._shape})\Z.", regex.VERBOSE)

    def hits(self, text: str, position: int) -> Iterator[Hit]:
        if not self.may_be_in(text[position:]):
            return
        while found := self._whole.search(text, position, concurrent=True):
            position = found.start() + 1
            if length := self._checked_length(found):
                start = found.start("value" if found.groupdict().get("value") else 0)
                position = start + length
                yield Hit(found.start(), start, position)

    def undecided_from(self, text: str, position: int) -> int:
        if self.prose and (prose := self.prose.match(text, position)):
            position = prose.end()
        if position == len(text):
            return position
        found = self._unfinished.search(text, position, partial=True)
        return found.start() if found else len(text)
