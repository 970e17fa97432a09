"""What the trail keeps of a call's arguments: choices, ids, dates and amounts, at any depth.

Free text and protected values stay out. Replay takes a missing key as unknown and a list as
complete, so a list is kept whole or not at all.

Short numbers, booleans and nulls are kept too. Left out are numbers of over seven digits that are
not ids or amounts, texts of over 128 characters, and arguments that would take the record past
about 16,000 characters.
"""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from doorward.gateway.gate import tool_schemas
from doorward.gateway.gate.masking.names import folded
from doorward.gateway.gate.text.identifiers import split_identifier
from doorward.gateway.policy.files.fields import Fields
from doorward.gateway.policy.language.numbers import number
from doorward.tools import Arguments, Tool

_ROOM = 16_384
"""Characters for one call's arguments. An argument that does not fit is left out."""
_VALUE_SIZE = 8
_MAX_TEXT = 128
_LONGEST_NUMBER = 10**7
"""A longer one might be an account's, unless its name says what it is."""
_LEFT_OUT = object()

# The last word of an argument's name says what it holds.
_IDS = frozenset({"id", "uuid", "guid", "uid", "sid", "gid", "slug", "sku"})
_THINGS = frozenset({
    "account", "assignee", "branch", "channel", "customer", "group", "invoice", "issue", "member",
    "order", "org", "organisation", "organization", "owner", "project", "repo", "team", "tenant",
    "ticket", "user", "username",
})  # fmt: skip
_CHOICES = frozenset({
    "access", "action", "category", "currency", "kind", "level", "method", "mode", "outcome",
    "permission", "plan", "priority", "role", "scope", "severity", "stage", "state", "status",
    "tier", "type", "visibility",
})  # fmt: skip
_AMOUNTS = frozenset({"amount", "balance", "cents", "cost", "fee", "limit", "price", "total"})
# Any word of the name is enough for these.
_SECRETS = frozenset({
    "birth", "birthdate", "birthday", "cvc", "cvv", "dob", "licence", "license", "national", "otp",
    "passcode", "passport", "password", "pin", "secret", "session", "ssn", "token",
})  # fmt: skip
_NUMBERED = frozenset({"account", "bank", "card", "tax"})
"""An id of one of these may be the protected number itself."""

_FIELD_NAME = re.compile(r"[a-z_][A-Za-z_-]{0,62}[0-9]{0,2}")
_TOKEN = re.compile(r"(?!.*//)[\w#@][\w.:/@|+=-]*", re.ASCII)
_DECIMAL = re.compile(r"-?[0-9]{1,15}(?:\.[0-9]{1,8})?")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_CLOCK = r"[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,9})?)?(?:Z|[+-][0-9]{2}:?[0-9]{2})?"
_WHEN = re.compile(rf"[0-9]{{4}}-[01][0-9]-[0-3][0-9](?:[T ]{_CLOCK})?|{_CLOCK}")


def recordable(
    tool: Tool[Any, Any], arguments: Arguments, fields: Fields, mask: Callable[[Any], Any]
) -> dict[str, Any]:
    """The arguments to record, under the names that rules use.

    `mask` masks JSON data, and nothing that it changes is kept.
    The words that name a row are free text, so the caller adds the ids that they resolved to.
    """
    data = {}
    room = _ROOM
    for name, value in arguments:
        if not (name in tool.refs and isinstance(value, str)):
            with suppress(_TooLarge):
                flattener = _Flattener(room)
                data[name] = flattener.plain(value)
                room = flattener.room
    sieve = _Filter(fields.by_name, _vocabulary(tool), tool.amounts)
    kept = sieve.record(data, data)
    if kept.keys() & arguments.model_fields_set:  # A default is no one's secret.
        return sieve.record(data, mask(data))
    return kept


class _TooLarge(Exception):
    """An argument is larger than the room that is left."""


@dataclass
class _Flattener:
    """Turns a value into JSON data, within the characters that are left."""

    room: int

    def plain(self, value: Any) -> Any:
        """JSON data, in which a text that is too long to keep is a mere space."""
        self.room -= _VALUE_SIZE
        if self.room < 0:
            raise _TooLarge
        if isinstance(value, Enum):
            value = value.value
        if isinstance(value, BaseModel | Mapping):
            pairs = value.items() if isinstance(value, Mapping) else value
            return {self.plain(str(key)): self.plain(item) for key, item in pairs}
        if isinstance(value, list | tuple | set | frozenset):
            return [self.plain(item) for item in value]
        if isinstance(value, Decimal):
            value = number(value)  # As rules see it. One that no float holds is left out.
        if isinstance(value, int | float | None):
            return value
        if isinstance(value, str | date | time | UUID):
            text = str(value)
            if len(text) <= _MAX_TEXT:
                self.room -= len(text)
                return text
        return " "


@dataclass(frozen=True)
class _Vocabulary:
    """The words that a tool's schema lists. None of them is a caller's own text."""

    names: frozenset[str]
    choices: frozenset[str | int]


@dataclass(frozen=True)
class _Filter:
    """Drops each value that may be free text or protected, or that masking would change."""

    classed: Collection[str]
    vocabulary: _Vocabulary
    amounts: Collection[str]

    def record(self, record: dict[str, Any], masked: dict[str, Any]) -> dict[str, Any]:
        kept = {
            key: self._value(key, value, masked[key])
            for key, value in record.items()
            if key in masked and folded(key) not in self.classed and self._is_name(key)
        }
        return {key: value for key, value in kept.items() if value is not _LEFT_OUT}

    def _is_name(self, key: str) -> bool:
        """The keys of an open object may be anyone's text."""
        return key in self.vocabulary.names or _FIELD_NAME.fullmatch(key) is not None

    def _value(self, name: str, value: Any, masked: Any) -> Any:
        if isinstance(value, dict) and isinstance(masked, dict):
            return self.record(value, masked)
        if isinstance(value, list) and isinstance(masked, list) and len(value) == len(masked):
            items = [self._value(name, *pair) for pair in zip(value, masked, strict=True)]
            return _LEFT_OUT if any(item is _LEFT_OUT for item in items) else items
        return value if value == masked and self._keeps(name, value) else _LEFT_OUT

    def _keeps(self, name: str, value: Any) -> bool:
        if value is None or isinstance(value, bool):
            return True
        words = _words(name)
        if _SECRETS.intersection(words) and words[-1] not in _CHOICES | _AMOUNTS:
            return False
        if value in self.vocabulary.choices:
            return True
        is_amount = name in self.amounts or words[-1] in _AMOUNTS
        if isinstance(value, str):
            if _WHEN.fullmatch(value) or _UUID.fullmatch(value):
                return True
            if is_amount:
                return _DECIMAL.fullmatch(value) is not None
            is_named = words[-1] in _IDS | _THINGS | _CHOICES
            return is_named and _TOKEN.fullmatch(value) is not None and _is_harmless(words, value)
        if is_amount or abs(value) < _LONGEST_NUMBER:
            return True
        return words[-1] in _IDS and _is_harmless(words, str(value))


def _is_harmless(words: tuple[str, ...], token: str) -> bool:
    """Eight digits or more are kept only as an id, and never if they could be an SSN."""
    digits = re.sub(r"[-./]", "", token)
    if _NUMBERED.intersection(words):
        return re.search(r"[0-9]{6}", digits) is None
    if not digits.isdecimal() or len(digits) < 8:
        return True
    return words[-1] in _IDS and len(digits) != 9


@lru_cache(4096)
def _words(name: str) -> tuple[str, ...]:
    """The words of a name, the last in the singular if that is a known one."""
    *first, last = split_identifier(name) or [""]
    singular = last.removesuffix("s")
    return (*first, singular if singular in _IDS | _THINGS | _CHOICES | _AMOUNTS else last)


@lru_cache(2048)
def _vocabulary(tool: Tool[Any, Any]) -> _Vocabulary:
    names = set(tool.input.model_fields)
    choices = set[str | int]()
    waiting: list[Any] = [tool_schemas.input_schema(tool)]
    while waiting:
        part = waiting.pop()
        if isinstance(part, dict):
            listed = part["enum"] if isinstance(part.get("enum"), list) else [part.get("const")]
            choices.update(one for one in listed if isinstance(one, str | int))
            if isinstance(part.get("properties"), dict):
                names.update(part["properties"])
            waiting += part.values()
        elif isinstance(part, list):
            waiting += part
    return _Vocabulary(names=frozenset(names), choices=frozenset(choices))
