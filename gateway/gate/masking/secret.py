"""A protected value, as masking hands it to its callers."""

from dataclasses import dataclass, field
from typing import Any

from doorward.gateway.infra.audit.labels import Label
from doorward.redaction.detectors.search import Detection

_NUMBERS = Detection()


@dataclass(frozen=True, slots=True)
class Subject:
    """The row that a value is about. Its label is not masked, nor is the id of an outside row."""

    type: str
    id: str
    label: Label | None = field(default=None, repr=False, compare=False)
    is_outside: bool = False


@dataclass(frozen=True, slots=True)
class Secret:
    """A protected value that was found, with its class and its mask."""

    field_class: str
    mask: str | None
    value: Any = field(repr=False)
    subject: Subject | None = None
    label: str = ""
    """What the value is, such as "bank account"."""

    def written(self, before: str, after: str = "", detection: Detection = _NUMBERS) -> str:
        """The value as text, to be written between `before` and `after`.

        Its label goes in front of it if detection would not find the value there without one.
        """
        bare = str(self.value)
        for text in (bare, f"{self.label} {bare}"):
            end = len(before) + len(text)
            findings = detection.finditer(before + text + after)
            if any(found.start < end <= found.end for found in findings):
                return text
        return bare
