"""Writes the values of a result as people do: amounts, dates, times and statuses.

Free text is never rewritten. A tool's output schema says which fields are times or choices, and
where it does not, a field's name does.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import lru_cache
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from doorward.gateway.gate.text import markdown, money
from doorward.gateway.gate.text.identifiers import split_identifier

Kind = Literal["time", "choice", "text"]

REFERENCE = "external_id"
"""What another system calls a row, such as INV-2013. People know the row by it."""

_STATUS_WORDS = frozenset({"status", "state", "stage", "priority", "outcome", "role", "roles"})
_TIME_WORDS = frozenset(
    {"at", "on", "date", "day", "time", "timestamp", "datetime", "when", "due", "deadline"}
    | {"start", "end", "since", "until", "created", "updated", "modified", "closed", "expires"}
)
_CODE = re.compile(r"[a-z]+(?:_[a-z]+)*|[A-Z]{4,}|[A-Z]+(?:_[A-Z]+)+")
_SPELLINGS = {"todo": "To do", "sms": "SMS"}
_MONTH = re.compile(r"[0-9]{4}-[0-9]{2}")
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_INSTANT = re.compile(rf"{_DAY.pattern}[T ][0-9]{{2}}:[0-9:.]+(?:Z|[+-][0-9:]+)?")


@dataclass(frozen=True)
class Wording:
    """How one result is worded for one reader."""

    timezone: str = "UTC"
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    """What the fields of each name hold, where that is declared."""

    def value(self, name: str, value: Any, currency: str | None) -> str:
        """The value of the field `name`, as plain text."""
        if value is None:
            return ""
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, int) and name.endswith(money.CENTS):
            return money.written(value, currency)
        if isinstance(value, list):
            return "; ".join(self.value(name, item, currency) for item in value)
        if isinstance(value, Mapping):
            return ", ".join(self.pairs(name, value, currency))
        return self._text(name, str(value))

    def pairs(self, name: str, record: Mapping[str, Any], currency: str | None) -> list[str]:
        """Each filled field of a record, as "Name: value". A record inside it is in brackets."""
        unit = money.CENTS if name.endswith(money.CENTS) else ""
        currencies = money.Currencies(record, currency)
        pairs = []
        for key, item in record.items():
            text = self.value(key + unit, item, currencies.of(key))
            if text and isinstance(item, Mapping):
                pairs.append(f"{heading(key)} ({text})")
            elif item is not None:
                pairs.append(f"{heading(key)}: {text}")
        return pairs

    def _text(self, name: str, text: str) -> str:
        kind = self.kinds.get(name)
        word = last_word(name)
        if (kind == "choice" or word in _STATUS_WORDS) and _CODE.fullmatch(text):
            return _SPELLINGS.get(text) or markdown.label(text.lower())
        if kind == "time" or (kind is None and word in _TIME_WORDS):
            with suppress(ValueError, OverflowError):  # It is in no calendar, so it stays as it is.
                if _DAY.fullmatch(text):
                    return _day(date.fromisoformat(text))
                if _INSTANT.fullmatch(text):
                    return self._instant(datetime.fromisoformat(text))
        return text

    def _instant(self, instant: datetime) -> str:
        """A time with no offset is left in whichever zone it was meant."""
        zone = ""
        if instant.tzinfo:
            instant = instant.astimezone(ZoneInfo(self.timezone))
            if self.timezone == "UTC":  # It is the default, and seldom the reader's own.
                zone = " UTC"
        am_or_pm = "am" if instant.hour < 12 else "pm"
        clock = f"{instant.hour % 12 or 12}:{instant:%M} {am_or_pm}"
        return f"{instant:%a} {_day(instant)} at {clock}{zone}"


def heading(name: str) -> str:
    """A field's name in words. A key that is a month, as in totals by month, is named as one."""
    if _MONTH.fullmatch(name):
        with suppress(ValueError):
            return f"{date.fromisoformat(name + '-01'):%b %Y}"
    if name == REFERENCE:
        return "Reference"
    if re.fullmatch(r"[a-z]+(?:[A-Z][a-z]+)+", name):
        name = "_".join(split_identifier(name))
    return markdown.label(name.removesuffix(money.CENTS))


def last_word(name: str) -> str:
    words = split_identifier(name)
    return words[-1] if words else ""


@lru_cache(2048)
def kinds_in(output: type[BaseModel]) -> Mapping[str, Kind]:
    """What each text field of a result holds, at any depth. A name that is used for both a text
    and something else counts as a text."""
    schema = output.model_json_schema(mode="serialization")
    definitions = schema.get("$defs", {})
    kinds: dict[str, Kind] = {}
    for model in (schema, *definitions.values()):
        for name, declared in model.get("properties", {}).items():
            for kind in _kinds_of(declared, definitions):
                if kinds.get(name) != "text":
                    kinds[name] = kind
    return kinds


def _kinds_of(schema: Mapping[str, Any], definitions: Mapping[str, Any]) -> Iterator[Kind]:
    referred = definitions.get(schema.get("$ref", "").rpartition("/")[2], {})
    if not {"enum", "const"}.isdisjoint([*schema, *referred]):
        yield "choice"
    elif schema.get("format") in ("date", "date-time"):
        yield "time"
    elif schema.get("type") == "string":
        yield "text"
    for inner in [*schema.get("anyOf", ()), schema.get("items")]:
        if isinstance(inner, Mapping):
            yield from _kinds_of(inner, definitions)


def _day(day: date) -> str:
    return f"{day:%b} {day.day}, {day.year}"
