"""A policy's own pattern. RE2 matches it in linear time, and its longest match bounds a stream."""

import re
import warnings
from collections.abc import Iterator
from re import _parser  # No public call gives a pattern's width.

import re2

from .._folding import AsciiFolder, is_plain
from .detector import LOOK_BEHIND, Hit

LONGEST_MATCH = 256

_UNICODE_CLASS = re.compile(r"(\\\\)|\\[pP](?:\{\^?\w+\}|\w)")
_ESCAPE_OR_SET = re.compile(r"\\[^AzZCQ]|\[\^?\]?(?:\\.|[^\]\\])*\]", re.DOTALL)
_REFUSED = {
    r"[$^]|\\[AzZ]": r"a value is found anywhere in a text, so write \b in place of ^ or $",
    r"\(\?<?[=!]": r"looking ahead or behind cannot be done in linear time; \b can",
    r"\{,": "write {0,n} in place of {,n}",
    r"\\[CQ]": r"\C and \Q are not supported",
}
_IN_PLACEHOLDER = re.compile(r"\{\{[a-z_:]*\Z")
_OF_PLACEHOLDER = re.compile(r"[a-z_:]+")


class OwnPattern:
    """Making one raises `ValueError`, with the reason, for a pattern that cannot be used."""

    folds = True
    label = ""
    prose: re.Pattern[str] | None = None

    def __init__(self, source: str) -> None:
        self.kind = f"match of '{source}'"
        _refuse_misleading_syntax(source)
        options = re2.Options()
        options.log_errors = False
        options.longest_match = True
        options.never_capture = True
        self._shortest, self._longest = _widths(source)
        try:
            self._pattern = re2.compile(source, options)
        except re2.error as error:
            reason = error.args[0].decode(errors="replace")
            raise ValueError(f"RE2, which matches in linear time, refuses it: {reason}") from None

    def may_be_in(self, text: str) -> bool:
        if len(text) < self._shortest:
            return False
        return not is_plain(text) or self._pattern.search(text.encode()) is not None

    def hits(self, text: str, position: int) -> Iterator[Hit]:
        for found in self._pattern.finditer(text, position):
            start, end = found.span()
            in_braces = _IN_PLACEHOLDER.search(text, max(0, start - LOOK_BEHIND), start)
            if not (in_braces and _OF_PLACEHOLDER.fullmatch(text, start, end)):
                yield Hit(start, start, end)

    def undecided_from(self, text: str, position: int) -> int:
        return max(position, len(text) - self._longest)


def _refuse_misleading_syntax(source: str) -> None:
    syntax = _ESCAPE_OR_SET.sub("x", source)
    for refused, reason in _REFUSED.items():
        if re.search(refused, syntax):
            raise ValueError(reason)
    if re.search(r"\[:\^?[a-z]+:\]", source):
        raise ValueError("write a range such as [A-Za-z] in place of [:alpha:] and its like")
    if "\b" in source:
        raise ValueError(r"in double quotes, YAML reads \b as a backspace; use single quotes")
    for character in source:
        folded = AsciiFolder(keep_letters=True).fold(character, final=True)
        if folded != character:
            raise ValueError(f'"{character}" in a text is read as "{folded}", so write that')


def _widths(source: str) -> tuple[int, int]:
    """The lengths of the shortest and the longest match."""
    readable = _UNICODE_CLASS.sub(lambda found: found[1] or r"\w", source)
    try:
        with warnings.catch_warnings(action="ignore"):
            shortest, longest = _parser.parse(readable).getwidth()
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"it is no regular expression: {error}") from None
    if longest > LONGEST_MATCH:
        raise ValueError(
            f"a match may have at most {LONGEST_MATCH} characters, which a stream holds back; "
            "write a bound such as {1,20} in place of + or *"
        )
    if not shortest:
        raise ValueError("it matches the empty text")
    return shortest, longest
