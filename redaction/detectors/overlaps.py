"""Decides which value each character belongs to, where the values of a text overlap."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from .._finding import Found


class Overlaps:
    """Takes the values of one text by their start, the longest first, and gives them apart.

    The outermost value is kept. A pattern's match is the exception: it is cut around a value of
    another class, so that whoever may see the match does not see that value too.
    """

    def __init__(self, patterns: Collection[str], classes: Mapping[str, str]) -> None:
        """`patterns` has the kinds that are patterns, and `classes` the class of each kind."""
        self._patterns = patterns
        self._classes = classes
        self._position = 0
        self._open: list[Found] = []  # The matches that may still be cut, the innermost last.

    def apart(self, in_order: Iterable[Found], settled: int) -> Iterator[Found]:
        """The values and pieces that are certain, given that no other starts before `settled`."""
        for found in in_order:
            yield from self._close(found.start)
            if self._open:
                match = self._open[-1]
                if self._is_part_of(found, match):
                    continue
                yield from self._piece(match, found.start)
            if found.kind in self._patterns:
                self._open.append(found)
            else:
                yield from self._piece(found, found.end)
        yield from self._close(settled)

    def is_idle(self, settled: int) -> bool:
        """Whether every value that it has taken was given, and ends by `settled`."""
        return not self._open and self._position <= settled

    def decided(self, settled: int) -> int:
        """The offset before which every value has been given."""
        return max(self._position, self._open[0].start if self._open else settled)

    def _is_part_of(self, found: Found, match: Found) -> bool:
        if (found.start, found.end) == (match.start, match.end):
            return True
        own_class = self._classes.get(match.kind, match.kind)
        return found.end <= match.end and self._classes.get(found.kind) == own_class

    def _close(self, offset: int) -> Iterator[Found]:
        while self._open and self._open[-1].end <= offset:
            match = self._open.pop()
            yield from self._piece(match, match.end)

    def _piece(self, found: Found, end: int) -> Iterator[Found]:
        """What has not been given of a value, up to `end`."""
        start = max(found.start, self._position)
        if start >= end:
            return
        self._position = end
        if (start, end) == (found.start, found.end):
            yield found
        else:
            text = found.text[start - found.start : end - found.start]
            yield replace(found, start=start, end=end, text=text)
