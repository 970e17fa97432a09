"""Finds and masks protected numbers, in a whole text or in a stream."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from ._finding import Finding, Found, keep_last4
from ._folding import SLICE, AsciiFolder, is_plain
from ._labels import may_protect
from ._scanner import Scanner
from ._shapes import CANDIDATE, MIN_DIGITS
from ._vocabulary import HARMLESS
from .keys import Path, label_of

F = TypeVar("F", bound=Found)

_SHORTEST_BARE_CARD = 14
# Most rows have a timestamp, which needs no scan.
_TIMESTAMP = re.compile(
    r"20\d\d-[01]\d-[0-3]\d(?:T\d\d:\d\d:\d\d(?:\.\d{1,6})?(?:Z|[-+]\d\d:\d\d)?)?"
)
_PHONE = re.compile(r"(?:\+?1[-. ])?\(?\d{3}(?:\) ?|[-. ])\d{3}[-. ]\d{4}")
# A short line with no notation, such as an address, whose numbers are too short to need no label.
_SHORT_LINE = re.compile(
    r"(?=.{0,100}\Z)(?:[A-Za-z ,.#]++|\b[0-9]{1,5}+(?![ ,.]*+[0-9]|[A-Za-z]))++"
)


def find(text: str, *, under: Sequence[str] = ()) -> list[Finding]:
    """The protected numbers in `text`, in order and without overlap.

    `under` are the keys that the text is a value of, outermost first. They count as labels.
    """
    return list(finditer(text, under=under))


def finditer(text: str, *, under: Sequence[str] = ()) -> Iterator[Finding]:
    """Yields the findings of `find`, one at a time."""
    if len(text) < MIN_DIGITS or (not under and _PHONE.fullmatch(text)):
        return
    if len(text) < _SHORTEST_BARE_CARD and text.isdecimal():  # Only a label can mark it.
        label = label_of(tuple(under), len(text))
        if label is None or label.cue in HARMLESS:
            return
    if len(text) <= SLICE and is_plain(text):
        if CANDIDATE.search(text) and not _is_everyday(text, under):
            for kind, start, end in Scanner(tuple(under)).scan(text, final=True):
                yield Finding(kind, start, end, text[start:end])
        return
    search = NumberSearch(tuple(under))
    for offset in range(0, len(text), SLICE):
        final = offset + SLICE >= len(text)
        yield from search.feed(text[offset : offset + SLICE], final=final)


def _is_everyday(text: str, under: Sequence[str]) -> bool:
    if _TIMESTAMP.fullmatch(text):
        return True
    if not _SHORT_LINE.fullmatch(text):
        return False
    if any(found.lastgroup == "iban" for found in CANDIDATE.finditer(text)):
        return False
    return not may_protect(" ".join((*under, text))) and not label_of(tuple(under), MIN_DIGITS)


def mask(text: str, replace: Callable[[Finding], str] = keep_last4) -> str:
    """`text` with each finding replaced, by default with `***-**-1234` or `****1234`."""
    return splice(text, 0, finditer(text), replace)


class NumberSearch:
    """The search for numbers in a text that comes in chunks."""

    def __init__(self, under: Path = ()) -> None:
        self.settled = 0
        """No later finding starts before this offset of the source."""
        self._folder = AsciiFolder()
        self._scanner = Scanner(under)
        self._source = ""  # From `settled` on.

    def feed(self, chunk: str, *, final: bool) -> list[Finding]:
        folder = self._folder
        source = self._source + chunk
        origin = self.settled
        findings = []
        folded = folder.fold(chunk, final=final)
        for kind, folded_start, folded_end in self._scanner.scan(folded, final=final):
            start = folder.start(folded_start)
            end = folder.end(folded_end)
            findings.append(Finding(kind, start, end, source[start - origin : end - origin]))
        self.settled = origin + len(source) if final else folder.settle(self._scanner.settled)
        self._source = source[self.settled - origin :]
        return findings


class StreamMasker:
    """Masks a text that arrives in chunks. However it is split, the output equals `mask(whole)`.

    `replace` is called once for each finding, in order, with offsets into the whole text.
    """

    def __init__(self, replace: Callable[[Finding], str] = keep_last4) -> None:
        self._replace = replace
        self._search = NumberSearch()
        self._held = ""

    def feed(self, chunk: str) -> str:
        """Takes a chunk, and returns the masked text that no later chunk can change."""
        return self._release(chunk, final=False)

    def finish(self) -> str:
        """Ends the text and returns the rest. Whatever is fed next starts a new text."""
        rest = self._release("", final=True)
        self._search = NumberSearch()
        return rest

    def _release(self, chunk: str, *, final: bool) -> str:
        text = self._held + chunk
        origin = self._search.settled
        findings = self._search.feed(chunk, final=final)
        length = self._search.settled - origin
        self._held = text[length:]
        return splice(text[:length], origin, findings, self._replace)


def splice(text: str, origin: int, findings: Iterable[F], replace: Callable[[F], str]) -> str:
    """Replaces findings in a text that starts at the offset `origin` of their source."""
    parts: list[str] = []
    position = 0
    for finding in findings:
        parts.append(text[position : finding.start - origin])
        parts.append(replace(finding))
        position = finding.end - origin
    parts.append(text[position:])
    return "".join(parts)
