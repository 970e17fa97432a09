"""What rows were called when they were recorded. Labels are kept beside the chain, never in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_NAMING_FIELDS = (
    *("name", "full_name", "fullName", "display_name", "displayName"),
    *("title", "subject", "summary", "label", "number", "address", "email", "username", "login"),
)
_NAME_PARTS = (("first_name", "last_name"), ("firstName", "lastName"))
_LABELS = (*_NAME_PARTS, *((name,) for name in _NAMING_FIELDS))


@dataclass(frozen=True)
class Label:
    text: str
    fields: tuple[str, ...] = ()
    """The fields that it was read from. None are listed for a label that a pack selects."""
    external_id: str = ""


def label_in(row: Mapping[str, Any]) -> Label | None:
    """The label of a row that no pack names, from its first naming field. It is not masked yet.

    A bare number is no label, since it may be an account's.
    """
    for fields in _LABELS:
        if fields[0] not in row:
            continue
        parts = [row.get(name) for name in fields]
        if all(isinstance(part, str) and any(map(str.isalpha, part)) for part in parts):
            return Label(" ".join(map(str, parts)), fields)
    return None
