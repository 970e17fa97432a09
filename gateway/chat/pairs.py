"""The arguments of a typed command: `name=value` pairs, or one JSON object."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from doorward.gateway.parsing import parse_json, parse_object, quotable
from doorward.gateway.refusals import Reason, Refusal

_CURLY_QUOTES = str.maketrans("\u201c\u201d", '""')
_VALUE = re.compile(
    r"""(?:"(?P<double>(?:\\"|[^"])*+)"|'(?P<single>.*?)'|(?!["'])(?P<bare>\S*))(?!\S)""", re.DOTALL
)


def read(text: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    """`fields` has the schema of each argument. A value is JSON only where that needs it."""
    if text.startswith("{"):
        return parse_object(text)
    pairs: dict[str, Any] = {}
    rest = text.translate(_CURLY_QUOTES)
    while rest := rest.lstrip():
        named = re.match(r"([^\s=]+)=", rest)
        if named is None:
            raise Refusal(Reason.INVALID, 'Write each argument as name=value or name="two words".')
        name, rest = named[1], rest[named.end() :]
        if name in pairs:
            raise Refusal(Reason.INVALID, f"{quotable(name)} is given twice.")
        nested = _is_nested(fields, name)
        value, rest = _value(rest, nested=nested)
        pairs[name] = parse_json(value) if nested else value
    return pairs


def read_words(words: Sequence[str], fields: Mapping[str, Any]) -> dict[str, Any]:
    """The same from a shell, which has already split them and taken off the quotes."""

    def quoted(word: str) -> str:
        name, equals, value = word.partition("=")
        plain = equals and not word.startswith("{") and not _is_nested(fields, name)
        return '{}="{}"'.format(name, value.replace('"', '\\"')) if plain else word

    return read(" ".join(map(quoted, words)), fields)


def shape(field: Mapping[str, Any]) -> str:
    """How a value of this schema is typed."""
    if "properties" in field:
        return "{" + ", ".join(f'"{k}": {shape(v)}' for k, v in field["properties"].items()) + "}"
    if "items" in field:
        return f"[{shape(field['items'])}]"
    hint = field.get("description") or field.get("format") or field.get("type", "value")
    return " | ".join(map(str, field["enum"])) if "enum" in field else f"<{hint}>"


def _is_nested(fields: Mapping[str, Any], name: str) -> bool:
    return fields.get(name, {}).get("type") in ("array", "object")


def _value(text: str, *, nested: bool) -> tuple[str, str]:
    """The value with which a text starts, and the rest. Only a quote at its start is a quote."""
    if nested and text.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):  # `parse_json` then says what is wrong.
            end = json.JSONDecoder().raw_decode(text)[1]
            return text[:end], text[end:]
        return text, ""
    found = _VALUE.match(text)
    if found is None:
        raise Refusal(Reason.INVALID, 'A quote is not closed. Write name="some words".')
    value = found["bare"] or found["single"] or (found["double"] or "").replace('\\"', '"')
    return value, text[found.end() :]
