"""Reads an id of one type as another: a token has "7" where a table's key is the integer 7."""

import re
from typing import Any
from uuid import UUID

from doorward.gateway.policy.language.types import Kind

ID_KINDS: tuple[Kind, ...] = ("text", "integer", "uuid")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def read_as(kind: Kind, value: Any) -> Any:
    """Gives None for a value that spells none of this kind, and leaves such items out of a list.

    Each value has one spelling, so that the users "7" and "007" never share rows.
    """
    if value is None:
        return None
    if isinstance(value, list | tuple | set | frozenset):
        items = (read_as(kind, item) for item in value)
        return [item for item in items if item is not None]
    text = str(value)
    if kind == "integer":
        return int(text) if _INTEGER.fullmatch(text) and abs(int(text)) < 2**63 else None
    if kind == "uuid":
        return UUID(text) if _UUID.fullmatch(text) else None
    return text
