"""Finding protected values in a result: by field name at any depth, and by detection in text."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from doorward.gateway.policy.fields import LAST4, FieldClass, Fields, fold
from doorward.redaction import Finding, find, mask
from doorward.tools import Item

HIDDEN = "[hidden]"
folded = lru_cache(4096)(fold)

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


def _its_mask(secret: Secret) -> Any:
    return secret.mask


@dataclass(frozen=True)
class Masker:
    fields: Fields
    revealed: Collection[str] = ()
    show: Callable[[Secret], Any] = _its_mask
    """What stands in for each protected value."""

    def text(self, text: str, subject: Subject | None = None) -> str:
        return mask(text, lambda finding: self.finding(finding, subject))

    def finding(self, finding: Finding, subject: Subject | None = None) -> str:
        name = self.fields.by_kind[finding.kind]
        masked = self.fields.classes[name].masked(finding.last4) or HIDDEN
        return str(self.show(Secret(name, masked, finding.text, subject, _label(finding.kind))))

    def result(self, result: BaseModel) -> Any:
        return self.data(result.model_dump(mode="json"), result)

    def data(self, data: Any, source: object = None, subject: Subject | None = None) -> Any:
        """`source` is the object that the JSON value `data` was made from."""
        if isinstance(data, str):
            return self.text(data, subject)
        if isinstance(data, list):
            sources = source if isinstance(source, list) else [None] * len(data)
            return [self.data(*pair, subject) for pair in zip(data, sources, strict=True)]
        if not isinstance(data, dict):
            return data
        if isinstance(source, Item) and hasattr(source, "of"):
            subject = source.of.__name__, str(data.get("id"))
        declared = isinstance(source, BaseModel)  # Its keys come from code, not from rows.
        return {
            key if declared else self.text(key, subject): self._field(
                key, value, getattr(source, key, None) if declared else None, subject
            )
            for key, value in data.items()
        }

    def _field(self, key: str, value: Any, source: object, subject: Subject | None) -> Any:
        name = self.fields.by_name.get(folded(key))
        if name is None or value is None:
            return self.data(value, source, subject)
        field_class = self.fields.classes[name]
        if field_class.model_may_read and name in self.revealed:
            return self.data(value, source, subject)
        masked = _masked(field_class, value)
        if field_class.model_may_read:
            return masked
        return self.show(Secret(name, masked, value, subject, _label(key)))


def _label(name: str) -> str:
    return name.upper() if name in ("ssn", "itin", "iban") else name.replace("_", " ")


def _masked(field_class: FieldClass, value: object) -> str | None:
    if field_class.mask is None or not isinstance(value, str | int):
        return field_class.masked("")
    text, stem = str(value), field_class.mask.removesuffix(LAST4)
    if stem and text.startswith(stem) and len(text) <= len(stem) + 4:
        return field_class.masked(text.removeprefix(stem))  # The database masked it already.
    return field_class.masked("".join(filter(str.isalnum, text))[4:][-4:])
