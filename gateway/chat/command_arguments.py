"""The arguments of a typed command: `name=value` pairs, or one JSON object."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from doorward.gateway.gate.text import money
from doorward.gateway.gate.text.wording import last_word
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.strict_json import parse_json, parse_object, quotable

_DOUBLE_QUOTES = '"\u201c\u201d\u201e\u00ab\u00bb'
_SINGLE_QUOTES = "'\u2018\u2019\u201a"
_STRAIGHT_QUOTES = str.maketrans(dict.fromkeys(_DOUBLE_QUOTES, '"'))
_AS_ON_A_KEYBOARD = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys("\u00a0\u2007\u2009\u200a\u202f\u3000", " ")
    | dict.fromkeys("\u200b\u200e\u200f\u2060\ufeff")
    | {"\u2026": "..."}
)
_CODE_WORDS = frozenset({"id", "date", "time", "period", "zip", "phone", "cursor"})
"""An argument whose name ends in one of these is no free text, also if it is typed as a text."""
_NULL = re.compile(r"null(?!\S)")
_INTEGER = re.compile(r"-?[0-9]+")
_GAP = re.compile(r"[\s\u200b\u200e\u200f\u2060\ufeff]*")
_VALUES = (
    # Between straight quotes, curly ones are part of the text, unless one ends the argument.
    re.compile(r'"((?:\\"|(?!\u201d\s+[\w-]+=)[^"])*+)"(?!\S)'),
    re.compile(r"'((?:(?!\u2019\s+[\w-]+=).)*?)'(?!\S)", re.DOTALL),
    re.compile(rf'[{_DOUBLE_QUOTES}]([^"]*?)[{_DOUBLE_QUOTES}](?!\S)'),
    re.compile(rf"[{_SINGLE_QUOTES}](.*?)[{_SINGLE_QUOTES}](?!\S)", re.DOTALL),
    re.compile(rf"(?![{_DOUBLE_QUOTES}{_SINGLE_QUOTES}])(\S*)"),
)


def read(text: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    """`fields` has the schema of each argument. A value is JSON only where that needs it."""
    if text.startswith("{"):
        source, rest = _json_at_start(text)
        typed = parse_object(source + rest)
    else:
        typed = _pairs(text, fields)
    return _in_cents(typed, fields, money.DOLLARS)


def as_on_a_keyboard(text: str) -> str:
    """Undoes the dashes, spaces and unseen marks that phones and word processors substitute."""
    return text.translate(_AS_ON_A_KEYBOARD)


def _pairs(text: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    pairs: dict[str, Any] = {}
    rest = text
    while rest := _GAP.sub("", rest, count=1):
        named = re.match(r"([^\s=]+)=", rest)
        if named is None:
            raise Refusal(Reason.INVALID, 'Write each argument as name=value or name="two words".')
        name = as_on_a_keyboard(named[1])
        rest = rest[named.end() :]
        if name in pairs:
            raise Refusal(Reason.INVALID, f"{quotable(name)} is given twice.")
        is_null = _NULL.match(rest) is not None and _schema(fields, name).get("nullable", False)
        nested = _is_nested(fields, name)
        value, rest = _value(rest, nested=nested)
        if nested or is_null:
            pairs[name] = parse_json(value)
        else:
            pairs[name] = value if _is_free_text(fields, name) else as_on_a_keyboard(value)
    return pairs


def _is_free_text(fields: Mapping[str, Any], name: str) -> bool:
    """Whether the argument takes any text, which is then passed on exactly as it was typed."""
    schema = _schema(fields, name)
    if last_word(name) in _CODE_WORDS or schema.keys() & {"enum", "format"}:
        return False
    return _types(schema) <= {"string", None}


def _in_cents(
    record: Mapping[str, Any], fields: Mapping[str, Any], outer: str | None
) -> dict[str, Any]:
    """The record with each amount such as "$18,500", at any depth, as its cents."""
    defaults = {name: _schema(fields, name).get("default") for name in fields}
    currencies = money.Currencies({**defaults, **record}, outer)

    def converted(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return _in_cents(value, {}, currencies.of(name))
        if isinstance(value, list):
            return [converted(name, item) for item in value]
        schema = _schema(fields, name)
        is_amount = schema.get("cents") or name.endswith(money.CENTS)
        if not (is_amount and isinstance(value, str)) or schema.get("type") == "string":
            return value
        try:
            return value if _INTEGER.fullmatch(value) else money.read(value, currencies.of(name))
        except ValueError as error:
            raise Refusal(Reason.INVALID, f"{quotable(name)}: {error}") from None

    return {name: converted(name, value) for name, value in record.items()}


def read_words(words: Sequence[str], fields: Mapping[str, Any]) -> dict[str, Any]:
    """Reads arguments from a shell, which has already split them and taken off the quotes."""
    return read(" ".join(_quoted(word, fields) for word in words), fields)


def _quoted(word: str, fields: Mapping[str, Any]) -> str:
    """A `name=value` pair with its value in quotes, unless that value is JSON."""
    name, equals, value = word.partition("=")
    if not equals or word.startswith("{") or value == "null" or _is_nested(fields, name):
        return word
    escaped = value.replace('"', '\\"')
    return f'{name}="{escaped}"'


def shape(field: Mapping[str, Any]) -> str:
    """How a value of this schema is typed."""
    if "properties" in field:
        return "{" + ", ".join(f'"{k}": {shape(v)}' for k, v in field["properties"].items()) + "}"
    if "items" in field:
        return f"[{shape(field['items'])}]"
    if "enum" in field:
        return " | ".join(str(choice) for choice in field["enum"])
    hint = field.get("description") or field.get("format") or field.get("type", "value")
    return f"<{hint}>"


def _is_nested(fields: Mapping[str, Any], name: str) -> bool:
    return _types(_schema(fields, name)) in ({"array"}, {"object"})


def _types(schema: Mapping[str, Any]) -> set[object]:
    """The JSON types that a schema takes, apart from null."""
    options = [option for option in schema.get("anyOf") or [schema] if isinstance(option, Mapping)]
    types: set[object] = set()
    for option in options:
        declared = option.get("type")
        types.update(declared if isinstance(declared, list) else [declared])
    return types - {"null"}


def _schema(fields: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    schema = fields.get(name)
    return schema if isinstance(schema, Mapping) else {}


def _value(text: str, *, nested: bool) -> tuple[str, str]:
    """The value with which a text starts, and the rest. Only a quote at its start is a quote."""
    if nested and text.startswith(("[", "{")):
        return _json_at_start(text)
    for pattern in _VALUES:
        if found := pattern.match(text):
            value = found[1].replace('\\"', '"') if text.startswith('"') else found[1]
            return value, text[found.end() :]
    raise Refusal(Reason.INVALID, 'A quote is not closed. Write name="some words".')


def _json_at_start(text: str) -> tuple[str, str]:
    """The JSON with which a text starts, and the rest. Curly quotes count only where they must."""
    for source in (text, text.translate(_STRAIGHT_QUOTES)):
        with suppress(ValueError, RecursionError):
            end = json.JSONDecoder().raw_decode(source)[1]
            return source[:end], text[end:]
    return text, ""  # Parsing it then says what is wrong.
