"""Renders the receipt of an external write. Only the service's answer says if it succeeded."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from doorward.gateway.gate.text import markdown, notation
from doorward.gateway.infra.errors import ServiceText
from doorward.gateway.policy.catalog.external_tool import OutsideTool

_MAX_CHARACTERS = 4000
_MAX_TEXT = 500
_MAX_ERROR_TEXT = 2000
_MAX_PARTS = 40
_MAX_DEPTH = 6
_FEW_FIELDS = 10
_THINNED = "Fields that are empty or zero are not shown."
_CUT = "The answer is longer, and was cut here."


def summary(tool: OutsideTool, answer: Any, *, withheld: bool = False) -> str:
    sent = _sent(tool)
    if withheld:
        return f"{sent}. Its answer is withheld: it is not a row that you may read."
    return f"{sent}, which answered with no content." if answer is None else f"{sent}."


def without_answer(tool: OutsideTool, why: str) -> str:
    return f"{_sent(tool)}, which took it. Nothing more is shown, as {why}."


def _sent(tool: OutsideTool) -> str:
    called = f'"{tool.title}"' if tool.title else tool.name
    return f"Sent {called} to {tool.service}"


def abridged_error(error: Any) -> tuple[Any, bool]:
    """A service's masked error within the size of a message, and whether it was cut."""
    abridger = _Abridger(_MAX_ERROR_TEXT)
    return abridger.abridged(error), abridger.has_cut


def error_in_words(error: ServiceText) -> str:
    lines = "\n".join(_lines(_as_prose(error.data), "Error"))
    words = f"The service's own words, which are untrusted:\n{lines}"
    return f"{words}\n\n{_CUT}" if error.cut else words


def in_words(receipt: Mapping[str, Any]) -> str:
    """Renders a masked receipt as Markdown, with as much of the answer as fits in a message."""
    summary_text = markdown.escape(receipt["summary"])
    answer = receipt["data"]
    if parts := {key: receipt[key] for key in ("left_out", "attachments") if key in receipt}:
        answer = parts if answer is None else {"data": answer} | parts
    if answer is None:
        return summary_text
    abridger = _Abridger(_MAX_TEXT)
    abridged = abridger.abridged(answer)
    shown = _without_blanks(abridged)
    lines = "\n".join(_lines(_as_prose(shown), "Result"))
    words = f"{summary_text} It answered:\n{lines}"
    if shown != abridged:
        words += f"\n\n{_THINNED}"
    return f"{words}\n\n{_CUT}" if abridger.has_cut else words


def _without_blanks(value: Any) -> Any:
    """Thins out large objects only. In a small one, such as {"deleted": 0}, a zero is the news."""
    if isinstance(value, list):
        return [_without_blanks(item) for item in value]
    if not isinstance(value, dict):
        return value
    is_small = len(value) <= _FEW_FIELDS
    return {
        key: _without_blanks(item)
        for key, item in value.items()
        if is_small or item or item is False
    }


def _as_prose(value: Any) -> Any:
    """Markdown's escapes are the only ones that an answer's texts get."""
    if isinstance(value, dict):
        return {key: _as_prose(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_prose(item) for item in value]
    return notation.Prose(markdown.one_line(value)) if isinstance(value, str) else value


def _lines(answer: Any, title: str) -> Iterator[str]:
    if not (isinstance(answer, dict) and answer):
        yield from notation.bullets(title, answer, None)
        return
    yield from (f"- {markdown.literal(pair)}" for pair in notation.pairs(answer, None))


class _Abridger:
    """Shortens an answer. It takes scalar fields first, such as an id, a status or an error."""

    def __init__(self, longest_text: int) -> None:
        self._longest_text = longest_text
        self._room = _MAX_CHARACTERS
        self.has_cut = False

    def abridged(self, value: Any, depth: int = 0) -> Any:
        self._room -= 10
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, list):
            return [self.abridged(item, depth + 1) for item in self._within_limits(value, depth)]
        if isinstance(value, dict):
            plain = (key for key, item in value.items() if not isinstance(item, (list, dict)))
            nested = (key for key, item in value.items() if isinstance(item, (list, dict)))
            return {
                self._text(key): self.abridged(value[key], depth + 1)
                for key in self._within_limits(chain(plain, nested), depth)
            }
        return value

    def _within_limits(self, parts: Iterable[Any], depth: int) -> Iterator[Any]:
        for number, part in enumerate(parts):
            if self._room <= 0 or depth >= _MAX_DEPTH or (depth and number >= _MAX_PARTS):
                self.has_cut = True
                return
            yield part

    def _text(self, text: str) -> str:
        if len(text) > self._longest_text:
            self.has_cut = True
            text = text[: self._longest_text] + "\u2026"
        self._room -= len(text)
        return text
