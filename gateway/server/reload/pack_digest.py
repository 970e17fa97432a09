"""A digest of what a loaded pack declares, which may come from variables or a network."""

import hashlib
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import date, time
from decimal import Decimal
from enum import Enum
from types import NoneType
from uuid import UUID

from sqlalchemy import Column

from doorward.gateway.policy.files.agents import Agents
from doorward.gateway.policy.language.types import Schema
from doorward.gateway.policy.loading import with_agency
from doorward.tools import Pack

_PLAIN = (NoneType, str, bytes, int, float, Decimal, date, time, UUID, Enum)


def pack_digest(pack: Pack) -> str:
    """Covers the pack's roles, rows and tools, and the type of all that a rule can read.

    Code counts only by its name. The record of vetting covers its files.
    """
    whole = with_agency(pack, Agents())
    schema = Schema(whole, groups=None, classes=None, agents=(), features=(), totals={})
    arguments = [
        (name, field.alias, field.is_required(), field.default, field.metadata)
        for tool in whole.tools
        for name, field in tool.input.model_fields.items()
    ]
    types = [call.fields["args"] for call in schema.calls.values()]
    return _digest([whole, schema.principal, schema.rows, types, arguments])


def _digest(root: object) -> str:
    """Visits each object once, since row types refer to each other."""
    words = []
    seen: dict[int, tuple[int, object]] = {}
    waiting = deque([root])
    while waiting:
        value = waiting.popleft()
        if isinstance(value, _PLAIN):
            words.append(repr(value))
        elif id(value) in seen:
            words.append(f"#{seen[id(value)][0]}")
        else:
            seen[id(value)] = len(seen), value  # While it is held, no other object gets its id.
            parts = _parts(value)
            words.append(f"{type(value).__name__}/{len(parts)}")
            waiting += parts
    return hashlib.sha256("\n".join(words).encode()).hexdigest()


def _parts(value: object) -> Sequence[object]:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, Mapping):
        return [*value, *value.values()]
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, Column):
        targets = sorted(key.target_fullname for key in value.foreign_keys)
        return [str(value.table), value.key, value.primary_key, *targets]
    if is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name) for field in fields(value)]
    return [getattr(value, "__qualname__", None)]
