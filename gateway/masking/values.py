"""Finding protected values: by the keys that they stand under in any notation, and by detection."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import BaseModel

from doorward.gateway.masking import layout
from doorward.gateway.masking.names import Classed, Names, folded
from doorward.gateway.policy.fields import LAST4, FieldClass, Fields
from doorward.redaction import Finding, find, keys, mask
from doorward.redaction.fields import fields_in
from doorward.redaction.keys import Path
from doorward.tools import Item

__all__ = ["HIDDEN", "PLACEHOLDER", "Masker", "Secret", "Subject", "folded"]

HIDDEN = "[hidden]"
PLACEHOLDER = re.compile(r"\{\{[a-z_]{1,24}:[a-z]{8}\}\}")

_SHORTEST_NUMBER = 10_000
_NOTATION = re.compile(r"[:=<\[(|,;\t]|  ")
_EMPTY = frozenset(("", "null", "none", "nil", "nan", "undefined", "~", '""', "''", "-"))

Subject = tuple[str, str]
"""The type and the id of the row that a value is about."""


@dataclass(frozen=True)
class Secret:
    field_class: str
    mask: str | None
    value: Any = field(repr=False)
    subject: Subject | None = None
    label: str = ""
    """What it is, such as "bank account"."""

    def written(self, before: str, after: str = "") -> str:
        """The value, after its label if detection would not find it there again without one."""
        bare = str(self.value)
        for text in (bare, f"{self.label} {bare}"):
            end = len(before) + len(text)
            if any(found.start < end <= found.end for found in find(before + text + after)):
                return text
        return bare


class _Place(NamedTuple):
    """Where in a result a value is."""

    subject: Subject | None = None
    path: Path = ()
    header: Sequence[str] = ()
    """The headings for the rows within."""


class _Span(NamedTuple):
    """A protected part of a text, with what says so."""

    start: int
    end: int
    reason: Classed | Finding


def _its_mask(secret: Secret) -> Any:
    return secret.mask


@dataclass(frozen=True)
class Masker:
    fields: Fields
    revealed: Collection[str] = ()
    show: Callable[[Secret], Any] = _its_mask
    """What stands in for each protected value."""

    def text(self, text: str, subject: Subject | None = None) -> str:
        """A person's own words. What the model may read stays in them, since they are no result."""
        everything = Masker(self.fields, self.fields.classes, self.show)
        return everything._text(text, _Place(subject))

    def numbers(self, text: str) -> str:
        """By detection alone, for a text in which a name is followed by no value: an error."""
        return mask(text, self.finding)

    def finding(self, finding: Finding, subject: Subject | None = None) -> str:
        return str(self._detected(finding, finding.text, subject))

    def result(self, result: BaseModel) -> Any:
        return self.data(result.model_dump(mode="json"), result)

    def data(self, data: Any, source: object = None, subject: Subject | None = None) -> Any:
        """`source` is the object that the JSON value `data` was made from."""
        return self._value(data, source, _Place(subject))

    @cached_property
    def _names(self) -> Names:
        classes = self.fields.classes
        readable = [n for n in self.revealed if n in classes and classes[n].model_may_read]
        return Names(self.fields, readable)

    # Parsed data

    def _value(self, data: Any, source: object, place: _Place) -> Any:
        if isinstance(data, dict):
            return self._object(data, source, place)
        if isinstance(data, list):
            return self._list(data, source, place)
        if data is None or data == "":
            return data
        if classed := self._names.of(place.path):
            return self._classed(data, classed, place)
        return self._unclassed(data, place)

    def _object(self, data: dict[str, Any], source: object, place: _Place) -> dict[str, Any]:
        matters = self._names.matters
        subject = place.subject
        if isinstance(source, Item) and hasattr(source, "of"):
            subject = source.of.__name__, str(data.get("id"))
        declared = isinstance(source, BaseModel)  # Its keys come from code, not from rows.
        name = layout.name_in(data, matters) if any(map(keys.holds_value, data)) else ""
        header = layout.header_in(data, matters) or place.header
        masked: dict[str, Any] = {}
        repeats = 1
        for key, value in data.items():
            inner = _Place(subject, keys.enter(place.path, key, name, matters), header)
            shown = key if declared else self._text(key, _Place(subject, place.path[-1:]))
            while shown != key and (shown in masked or shown in data):  # Two keys mask alike.
                repeats += 1
                shown = f"{shown.removesuffix(f' ({repeats - 1})')} ({repeats})"
            if header and keys.holds_row(key) and layout.holds_cells(value):
                masked[shown] = self._row(value, inner)
            else:
                masked[shown] = self._value(
                    value, getattr(source, key, None) if declared else None, inner
                )
        return masked

    def _list(self, data: list[Any], source: object, place: _Place) -> list[Any]:
        sources = source if isinstance(source, list) else [None] * len(data)
        masked = []
        for item, its_source in zip(data, sources, strict=True):
            if not _is_row(item, place):
                masked.append(self._value(item, its_source, place))
                continue
            header = layout.as_header(item, self._names.matters, is_first=not masked)
            if header and (not place.header or header == place.header):
                masked.append(self._row(item, place._replace(header=())))
                place = place._replace(header=header)
            else:
                masked.append(self._row(item, place))
        return masked

    def _row(self, row: list[Any], place: _Place) -> list[Any]:
        labels = layout.cell_labels(row, place.header, self._names.matters)
        return [
            self._value(
                cell, None, _Place(place.subject, (*place.path, label) if label else place.path)
            )
            for cell, label in zip(row, labels, strict=True)
        ]

    def _classed(self, value: Any, classed: Classed, place: _Place) -> Any:
        names = self._names
        if isinstance(value, bool):
            hidden = names.hides_whole(classed)
            return self._named(value, classed, place.subject) if hidden else value
        text = _as_text(value)
        spans = [_Span(*span, classed) for span in names.spans(text, classed, delimited=True)]
        if spans and spans[0][:2] == (0, len(text)):
            return self._named(value, classed, place.subject)
        return self._text(text, place, spans) if spans else self._unclassed(value, place)

    def _unclassed(self, value: Any, place: _Place) -> Any:
        if isinstance(value, str):
            return self._text(value, place)
        if not isinstance(value, int | float) or abs(value) < _SHORTEST_NUMBER:
            return value
        text = _as_text(value)
        found = find(text, under=place.path) if text.isdigit() else None
        return self._detected(found[0], value, place.subject) if found else value

    # Text

    def _text(self, text: str, place: _Place, known: Sequence[_Span] = ()) -> str:
        # A harmless key keeps bare digits, but not what has the shape of an SSN or a card.
        is_harmless = place.path and not text.isdigit() and keys.is_reference(place.path[-1])
        findings = find(text, under=() if is_harmless else place.path)
        spans = [*known, *(_Span(found.start, found.end, found) for found in findings)]
        quotes: dict[int, str] = {}
        if _may_have_fields(text) and (_has_brackets(text) or self._names.are_in(text)):
            spans += self._in_fields(text, findings, quotes)
        if not spans:
            return text
        parts = []
        position = 0
        for start, end, reason in sorted(spans, key=_outermost_first):
            if end <= position:
                continue
            if isinstance(reason, Finding):
                shown = self.finding(reason, place.subject)
            else:
                shown = self._named(text[start:end], reason, place.subject) or HIDDEN
            quote = quotes.get(start, "") if quotes.get(-end) else ""
            parts.append(f"{text[position:start]}{quote}{shown}{quote}")
            position = end
        parts.append(text[position:])
        return "".join(parts)

    def _in_fields(
        self, text: str, findings: list[Finding], quotes: dict[int, str]
    ) -> Iterator[_Span]:
        """What the keys within a text protect. `quotes` gets the ends of its bare values."""
        names = self._names
        found = {finding.start: finding for finding in findings}

        def wanted(path: Path, start: int, end: int) -> bool:
            if start in found or start + 1 in found or names.of(path):
                return True
            return bool(path) and end - start < keys.LONGEST_KEY and keys.is_label(path[-1])

        for start, end, path, delimited, quote in fields_in(text, names.matters, wanted):
            value = text[start:end]
            if quote:
                quotes[start] = quotes[-end] = quote
            classed = names.of(path)
            if classed and self._is_shown(text, start, end, classed):
                continue
            spans = list(names.spans(value, classed, delimited=delimited)) if classed else []
            for left, right in spans:
                first = found.get(start + left)
                # In prose, detection knows better where a number ends.
                is_detected = first and not delimited and text[first.end : first.end + 1].isspace()
                if classed and (names.hides_whole(classed) or not is_detected):
                    yield _Span(start + left, start + right, classed)
            if not spans and start not in found and end - start < keys.LONGEST_KEY:
                for late in find(value, under=path):  # Its label came after it.
                    yield _Span(start + late.start, start + late.end, late)

    def _is_shown(self, text: str, start: int, end: int, classed: Classed) -> bool:
        """Whether the value is empty, or already what stands in for one."""
        value = text[start:end].strip()
        stand_ins = (HIDDEN, self.fields.classes[classed.name].mask)
        if value.lower() in _EMPTY or value in stand_ins or PLACEHOLDER.fullmatch(value):
            return True
        return text[max(0, start - 1) : end + 1] in stand_ins

    # What stands in for a value

    def _detected(self, finding: Finding, value: Any, subject: Subject | None) -> Any:
        name = self.fields.by_kind[finding.kind]
        masked = self.fields.classes[name].masked(finding.last4) or HIDDEN
        return self.show(Secret(name, masked, value, subject, _label(finding.kind)))

    def _named(self, value: Any, classed: Classed, subject: Subject | None) -> Any:
        field_class = self.fields.classes[classed.name]
        masked = _masked(field_class, value)
        if field_class.model_may_read:
            return masked
        return self.show(Secret(classed.name, masked, value, subject, _label(classed.key)))


def _is_row(item: Any, place: _Place) -> bool:
    """Whether an item of a list is a row, and not a table or a list of objects."""
    if not isinstance(item, list) or not item:
        return False
    return bool(place.header) or not isinstance(item[0], list | dict)


def _as_text(value: Any) -> str:
    """A spreadsheet writes a long number as a float."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _may_have_fields(text: str) -> bool:
    return len(text) > 4 and (len(text) > 16_384 or _NOTATION.search(text) is not None)


def _has_brackets(text: str) -> bool:
    return ("[" in text or "{" in text) and any(digit in text for digit in "0123456789")


def _outermost_first(span: _Span) -> tuple[int, int, bool]:
    return span.start, -span.end, isinstance(span.reason, Finding)


def _label(name: str) -> str:
    return name.upper() if name in ("ssn", "itin", "iban") else name.replace("_", " ")


def _masked(field_class: FieldClass, value: object) -> str | None:
    if field_class.mask is None or isinstance(value, bool):
        return field_class.masked("")
    text = _as_text(value)
    stem = field_class.mask.removesuffix(LAST4)
    if stem and text.startswith(stem) and len(text) <= len(stem) + 4:
        return field_class.masked(text.removeprefix(stem))  # The database masked it already.
    return field_class.masked("".join(filter(str.isalnum, text[-200:]))[4:][-4:])
