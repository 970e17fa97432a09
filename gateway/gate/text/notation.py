"""Renders JSON values as lines that people can read. No two values are rendered alike.

A text is written bare, unless it could be taken for something else. Then it gets quotes and JSON's
escapes.
"""

import json
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import regex

from doorward.gateway.gate.references import REFERENCE
from doorward.gateway.gate.text import markdown, money

DOUBTED = "\u26a0"

_SNAKE_CASE = regex.compile(r"[a-z][a-z0-9]*+(?:_[a-z0-9]++)*+")
_IDENTIFIER = regex.compile(r"[A-Za-z_$][A-Za-z0-9_.$-]*")
_INSTANT = regex.compile(
    r"([0-9]{4}-[0-9]{2}-[0-9]{2})T([0-9]{2}:[0-9]{2})(:[0-9]{2}(?:\.[0-9]{1,9})?)"
    r"(Z|[+-][0-9]{2}:[0-9]{2})?"
)
# A text that matches this could be taken for a value of another type.
_LOOKALIKE = regex.compile(
    r"|yes|no|true|false|null|none|none \(null\)|\(empty \w+\)"
    r"|-?\$?[0-9][0-9,.]*+(?:e[+-]?[0-9]+| [A-Z]{3}| cents)?"
    r"|[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9:.]++(?: UTC\S*)?"
)
# "(#" starts a row's id, and "*--" is what CommonMark makes of the mask "***-**-".
_MISLEADING = regex.compile(rf'\A[" ]| \Z|: |\(#|\*--|{DOUBTED}')
_SEPARATOR = regex.compile(r"[,\[\]{}]")
_SHOWN_AS_EMOJI = r"(?<=\p{Extended_Pictographic})(?<!\p{Emoji_Presentation})\ufe0f"
_UNSEEN = regex.compile(rf"(?!{_SHOWN_AS_EMOJI}){markdown.INVISIBLE}|(?! )\p{{Zs}}|(?<= ) ")
_LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_LATIN = regex.compile(r"\p{Latin}")
_LIKE_LATIN = regex.compile(r"[\p{Cyrillic}\p{Greek}]")
_SHORT_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}


class Prose(str):
    """A text to be read, not confirmed. It gets no quotes or escapes, so two may look alike."""

    __slots__ = ()


def label(key: str) -> str:
    """`first_name` is "First name". Any other spelling is kept, in quotes if it could clash."""
    if _SNAKE_CASE.fullmatch(key):
        return markdown.label(key)
    if _IDENTIFIER.fullmatch(key) and key != markdown.label(key.lower()):
        return _visible(key)
    return _quoted(key)


def is_amount(key: str, value: Any) -> bool:
    stem = key.removesuffix(money.CENTS)
    return type(value) is int and stem != key and _SNAKE_CASE.fullmatch(stem) is not None


def bullets(title: str, value: Any, currency: str | None, end: str = "") -> Iterator[str]:
    """Yields a field as an item of a Markdown list, with a nested item for each of its parts.

    `end` follows the text of the first item.
    """
    if isinstance(value, dict) and value:
        count = "1 field" if len(value) == 1 else f"{len(value)} fields"
        first = f"{title} ({count}):"
        parts = pairs(value, currency)
    elif isinstance(value, list) and value:
        first = f"{title} (list of {len(value)}):"
        parts = (inline(item, currency) for item in value)
    else:
        first = f"{title}: {inline(value, currency, alone=True)}"
        parts = iter(())
    yield f"- {markdown.literal(first + end)}"
    yield from (f"  - {markdown.literal(part)}" for part in parts)


def inline(value: Any, currency: str | None, *, alone: bool = False) -> str:
    """A value as plain text. One that is `alone` stands where no list or object could."""
    if value is None:
        return "none (null)"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return _text(value, alone=alone)
    if isinstance(value, list):
        items = ", ".join(inline(item, currency) for item in value)
        return f"[{items}]" if value else "(empty list)"
    if isinstance(value, dict):
        return "{" + ", ".join(pairs(value, currency)) + "}" if value else "(empty object)"
    return json.dumps(value)


def pairs(record: Mapping[str, Any], outer: str | None) -> Iterator[str]:
    currencies = money.Currencies(record, outer)
    for key, value in record.items():
        currency = currencies.of(key)
        if is_amount(key, value):
            yield f"{label(key.removesuffix(money.CENTS))}: {money.written(value, currency)}"
        else:
            yield f"{label(key)}: {inline(value, currency)}"


def _text(text: str, *, alone: bool) -> str:
    if instant := _INSTANT.fullmatch(text):
        day, minute, seconds, offset = instant.groups()
        zone = f" UTC{offset.removeprefix('Z')}" if offset else ""
        return f"{day} {minute}{'' if seconds == ':00' else seconds}{zone}"
    if isinstance(text, Prose) and text:
        return text
    unclear = _LOOKALIKE.fullmatch(text) or _MISLEADING.search(text) or _visible(text) != text
    return _quoted(text) if unclear or (not alone and _SEPARATOR.search(text)) else text


def _quoted(text: str) -> str:
    return '"' + _visible(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def _visible(text: str) -> str:
    """Escapes each character that cannot be seen, or not be told from another."""
    if not text.isascii():
        text = _LETTERS.sub(lambda word: _escape_confusable(word[0]), text)
    text = _UNSEEN.sub(lambda c: _SHORT_ESCAPES.get(c[0]) or markdown.code_point(c[0]), text)
    return REFERENCE.sub(lambda found: found[0].replace("-", markdown.code_point("-")), text)


def _escape_confusable(word: str) -> str:
    """Escapes a word that could pass for another: it mixes alphabets, or is not in NFC."""
    mixed = _LATIN.search(word) and _LIKE_LATIN.search(word)
    if not mixed and unicodedata.is_normalized("NFC", word):
        return word
    return "".join(c if c.isascii() else markdown.code_point(c) for c in word)
