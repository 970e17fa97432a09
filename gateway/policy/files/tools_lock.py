"""policies/tools.lock.json: what a reviewer accepted of each outside tool and database."""

import json
import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import Field, ValidationError

from doorward.gateway.policy.catalog.database import DatabasePin
from doorward.gateway.policy.catalog.external_tool import Pin
from doorward.gateway.policy.files.json_reader import (
    JsonReader,
    RefusedJsonError,
)
from doorward.gateway.policy.files.yaml_reader import Path, Strict
from doorward.gateway.policy.problems import PolicyError, Problem

MAX_LOCK_BYTES = 128 * 1024 * 1024
_READER = JsonReader(max_depth=64)
PIN_READER = JsonReader(max_depth=61)
"""Reads one pin as the lock would, in which it is three levels down."""
_BEFORE_KEY = re.compile(r'\s*[{,]\s*(?=")')
_COLON = re.compile(r":\s*")


class _File(Strict):
    format: Literal[1]
    services: dict[str, dict[str, Pin]]
    databases: dict[str, DatabasePin] = Field(default_factory=dict)


@dataclass(frozen=True)
class Pins:
    name: str
    text: str
    services: dict[str, dict[str, Pin]]
    databases: dict[str, DatabasePin] = field(default_factory=dict)
    _keys: dict[int, dict[str, "_Key"]] = field(default_factory=dict, compare=False, repr=False)
    """The keys of each object that a problem has led to, by the object's offset."""

    def problem(self, path: Path, message: str) -> Problem:
        """Places a problem at the key that ends a path, or at as much of the path as exists."""
        found = _Key(line=1, column=1, at=0, value_at=0)
        for step in path:
            if found.value_at not in self._keys:
                self._keys[found.value_at] = _keys_under(self.text, found)
            keys = self._keys[found.value_at]
            if step not in keys:
                break
            found = keys[str(step)]
        return Problem(self.name, found.line, found.column, message)


class _Key(NamedTuple):
    line: int
    column: int
    at: int
    value_at: int


def _keys_under(text: str, parent: _Key) -> dict[str, _Key]:
    decode = json.JSONDecoder().raw_decode
    keys = {}
    line = parent.line
    counted = parent.at
    at = parent.value_at
    while before_key := _BEFORE_KEY.match(text, at):
        start = before_key.end()
        key, at = decode(text, start)
        value_at = next(_COLON.finditer(text, at)).end()
        line += text.count("\n", counted, start)
        counted = start
        keys[key] = _Key(line, start - text.rfind("\n", 0, start), start, value_at)
        at = decode(text, value_at)[1]
    return keys


def parse_pins(name: str, text: str) -> Pins:
    try:
        data = _READER.read(text, "the file")
    except json.JSONDecodeError as error:
        problem = Problem(name, error.lineno, error.colno, f"not JSON: {error.msg}")
        raise PolicyError([problem]) from None
    except RefusedJsonError as error:
        raise PolicyError([Problem(name, 1, 1, f"refused: {error}")]) from None
    try:
        file = _File.model_validate(data)
        return Pins(name, text, file.services, file.databases)
    except ValidationError as error:
        unread = Pins(name, text, {})
        raise PolicyError(
            unread.problem(
                found["loc"], f"{'.'.join(map(str, found['loc'])) or 'the file'}: {found['msg']}"
            )
            for found in error.errors()
        ) from None
