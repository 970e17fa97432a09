"""Finds protected values in JSON data, by the keys that they stand under and by detection."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, NamedTuple

from pydantic import BaseModel

from doorward.gateway.gate.masking import layout
from doorward.gateway.gate.masking.literals import literal_in
from doorward.gateway.gate.masking.names import HIDDEN, ClassMatch, ClassNames
from doorward.gateway.gate.masking.secret import Secret, Subject
from doorward.gateway.gate.masking.text import is_plain, protected_parts
from doorward.gateway.infra.audit.labels import Label, label_in
from doorward.gateway.policy.files.fields import LAST4, FieldClass, Fields
from doorward.redaction import find, keys
from doorward.redaction.detectors.credentials import names_a_secret
from doorward.redaction.detectors.search import Found
from doorward.redaction.keys import Matters, Path
from doorward.tools import Item

DIGIT = re.compile(r"\d")
_SMALLEST_NUMBER = 10_000
"""Detection finds no number below this."""


class Place(NamedTuple):
    """Where a value is within a result."""

    subject: Subject | None = None
    path: Path = ()
    header: Sequence[str] = ()
    """The headings for the rows within."""
    legend: layout.Legend = MappingProxyType({})
    depth: int = 2
    """How many more strings within strings may be read as data."""


def _default_mask(secret: Secret) -> Any:
    return secret.mask


@dataclass(frozen=True)
class DataWalker:
    """Walks data with the keys, headers and legends above each value, and masks what they mark.

    `revealed` has the classes that the caller may see. Only those that the model may read are
    left in the data. The others go to `show`, like every protected value.
    """

    fields: Fields
    revealed: Collection[str] = ()
    show: Callable[[Secret], Any] = _default_mask
    """Returns what replaces a protected value: by default its mask, or else a placeholder."""
    withheld: Callable[[Secret], None] | None = None
    """Is called for each masked value of a class that the model could read if it were revealed."""
    row_type: str | None = None
    """What the rows are called, in a result that comes from another system."""

    def finding(self, finding: Found, subject: Subject | None = None) -> str:
        """Returns what replaces a value that detection found."""
        return str(self._detected(finding, finding.text, subject))

    @cached_property
    def _readable_classes(self) -> list[str]:
        classes = self.fields.classes
        return [n for n in self.revealed if n in classes and classes[n].model_may_read]

    @cached_property
    def _names(self) -> ClassNames:
        return ClassNames(self.fields, self._readable_classes)

    @cached_property
    def _matters(self) -> Matters:
        return self._names.matters

    def walk(self, data: Any, source: object, place: Place) -> Any:
        """Returns a copy of JSON data in which each protected value is replaced."""
        if isinstance(data, dict):
            return self._object(data, source, place)
        if isinstance(data, list):
            return self._list(data, source, place)
        if data is None or data == "":
            return data
        return self._scalar(data, place)

    def _object(self, data: dict[str, Any], source: object, place: Place) -> dict[str, Any]:
        matters = self._matters
        subject = self._subject(data, source, place)
        declared = isinstance(source, BaseModel)  # A model's keys come from code, not from rows.
        name = ""
        header = place.header
        legend = place.legend
        has_plain_keys = all(map(layout.is_plain, data))
        if not has_plain_keys:
            name = layout.name_in(data, matters) or layout.name_by_id(data, legend)
            name = name or layout.name_in(data, names_a_secret)
            header = layout.header_in(data, matters) or place.header
            legend = layout.legend_in(data, matters) or place.legend
        masked: dict[str, Any] = {}
        repeats = 1
        for key, value in data.items():
            path = keys.enter(place.path, legend.get(key, key), name, matters)
            if has_plain_keys and self._is_trivial(value, path) and not self._names.of(path):
                masked[key] = value
                continue
            inner = Place(subject, path, header, legend, place.depth)
            shown = key if declared or has_plain_keys else self._key(key, place.path, subject)
            while shown != key and (shown in masked or shown in data):  # Two keys mask alike.
                repeats += 1
                shown = f"{shown.removesuffix(f' ({repeats - 1})')} ({repeats})"
            if header and layout.holds_cells(key, value):
                masked[shown] = self._row(value, inner)
            else:
                value_source = getattr(source, key, None) if declared else None
                masked[shown] = self.walk(value, value_source, inner)
        return masked

    def _subject(self, data: dict[str, Any], source: object, place: Place) -> Subject | None:
        """The row that an object's values are about: itself, or else the row around it."""
        if isinstance(source, Item) and hasattr(source, "of"):
            label = self._label(data, place) if self.revealed or self.withheld else None
            return Subject(source.of.__name__, str(data.get("id")), label)
        if self.row_type is None or not isinstance(data.get("id"), str | int):
            return place.subject
        label = self._label(data, place)
        outer = place.subject
        if outer is None or outer.label is None:
            return Subject(self.row_type, str(data["id"]), label, is_outside=True)
        if label is None or self._matters(label.text):  # Such as a custom field, named "SSN".
            return outer
        within = Label(f"{label.text}, in {outer.label.text}", label.fields + outer.label.fields)
        return Subject(outer.type, f"{outer.id}/{data['id']}", within, is_outside=True)

    def _label(self, data: dict[str, Any], place: Place) -> Label | None:
        """An object under a classed key has no label, since its name may be the protected value."""
        label = label_in(data)
        if label is None:
            return None
        names = self._every_class
        is_classed = any(names.of((*place.path, field)) for field in label.fields)
        return None if is_classed or any(map(names.matters, place.path)) else label

    @cached_property
    def _every_class(self) -> ClassNames:
        return ClassNames(self.fields, ())

    def _is_trivial(self, value: Any, path: Path) -> bool:
        """A quick test that detection can find nothing in a value, which is true of most."""
        if isinstance(value, str):
            key = path[-1] if path else ""
            return is_plain(value) and not self.fields.detection.beside_numbers(value, key)
        return value is None or (isinstance(value, int | float) and value < _SMALLEST_NUMBER)

    def _key(self, key: str, path: Path, subject: Subject | None) -> str:
        """Masks a key, which may be data, as in {"ssns": {"274831950": ...}}."""
        if key.replace("_", "").isalpha():
            return key
        if key.isdigit() and (found := find(key, under=path)):
            return self.finding(found[0], subject)
        return self._text(key, Place(subject, depth=0))

    def _list(self, data: list[Any], source: object, place: Place) -> list[Any]:
        if len(data) == 2 and isinstance(data[0], str) and keys.is_label(data[0]):
            return self._row(data, place._replace(header=()))
        sources = source if isinstance(source, list) else [None] * len(data)
        masked = []
        for item, item_source in zip(data, sources, strict=True):
            if not _is_row(item, place):
                masked.append(self.walk(item, item_source, place))
                is_first_of_several = len(masked) == 1 and len(data) > 1
                if is_first_of_several and isinstance(item, dict):
                    lent_header, legend = layout.labels_from_first(item, self._matters)
                    place = place._replace(
                        header=lent_header or place.header, legend=legend or place.legend
                    )
                continue
            header = layout.as_header(item, self._matters, is_first=not masked)
            if header and (not place.header or header == place.header):
                masked.append(self._row(item, place._replace(header=())))
                place = place._replace(header=header)
            else:
                masked.append(self._row(item, place))
        return masked

    def _row(self, row: list[Any], place: Place) -> list[Any]:
        labels = layout.cell_labels(row, place.header, self._matters)
        masked = []
        for cell, label in zip(row, labels, strict=True):
            path = (*place.path, label) if label else place.path
            inner = Place(place.subject, path, (), place.legend, place.depth)
            masked.append(self.walk(cell, None, inner))
        return masked

    def _scalar(self, value: Any, place: Place) -> Any:
        names = self._names
        if classed := names.of(place.path):
            if value == place.path[-1] and names.matters(value) and not DIGIT.search(value):
                return value  # The text is the heading or the name itself.
            if isinstance(value, bool):
                is_whole = names.hides_whole(classed)
            else:
                text = as_text(value)
                is_whole = (0, len(text)) in names.spans(text, classed, delimited=True)
            if is_whole:
                return self._named(value, classed, place.subject)
        if isinstance(value, str):
            return self._text(value, place)
        if not isinstance(value, int | float) or value < _SMALLEST_NUMBER:
            return value
        digits = as_text(value)
        detection = self.fields.detection
        findings = detection.finditer(digits, place.path) if digits.isdigit() else None
        for finding in findings or ():
            if finding.text == digits:
                return self._detected(finding, value, place.subject)
            return self._text(digits, place)
        return value

    def _text(self, text: str, place: Place) -> str:
        literal = literal_in(text) if place.depth else None
        if literal and layout.has_distant_labels(literal.data, self._matters, place.depth - 1):
            masked = self.walk(literal.data, None, place._replace(depth=place.depth - 1))
            return text if masked == literal.data else literal.write(masked)
        parts = protected_parts(text, place.path, self._names, self.fields.detection)
        return parts.replaced(partial(self._stand_in, place.subject)) if parts else text

    def _stand_in(self, subject: Subject | None, part: str, reason: ClassMatch | str) -> str:
        if isinstance(reason, str):
            return self.finding(Found(reason, 0, len(part), part), subject)
        return str(self._named(part, reason, subject) or HIDDEN)

    def _detected(self, finding: Found, value: Any, subject: Subject | None) -> Any:
        """Replaces a value that detection found."""
        name = self.fields.by_kind[finding.kind]
        masked = self.fields.with_default[name].masked(finding.last4) or HIDDEN
        label = self.fields.detection.labels.get(finding.kind, _label_for(finding.kind))
        return self.show(Secret(name, masked, value, subject, label))

    def _named(self, value: Any, classed: ClassMatch, subject: Subject | None) -> Any:
        """Replaces a value that stands under one of a class's names."""
        field_class = self.fields.classes[classed.name]
        masked = _class_mask(field_class, value)
        secret = Secret(classed.name, masked, value, subject, _label_for(classed.key))
        if not field_class.model_may_read:
            return self.show(secret)
        if self.withheld:
            self.withheld(secret)
        return masked


def _is_row(item: Any, place: Place) -> bool:
    """Whether an item of a list is a row, and not a table or a list of objects."""
    if not isinstance(item, list) or not item:
        return False
    return bool(place.header) or not isinstance(item[0], list | dict)


def as_text(value: Any) -> str:
    """The value as text. A whole float loses its ".0", since spreadsheets write long numbers so."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def _label_for(name: str) -> str:
    return name.upper() if name in ("ssn", "itin", "iban") else name.replace("_", " ")


def _class_mask(field_class: FieldClass, value: object) -> str | None:
    """The class's mask for a value. It shows no last characters unless four stay hidden."""
    if field_class.mask is None or isinstance(value, bool):
        return field_class.masked("")
    text = as_text(value)
    stem = field_class.mask.removesuffix(LAST4)
    if stem and text.startswith(stem) and len(text) <= len(stem) + 4:
        return field_class.masked(text.removeprefix(stem))  # The database masked it already.
    characters = "".join(filter(str.isalnum, text[-200:]))
    return field_class.masked(characters[4:][-4:])
