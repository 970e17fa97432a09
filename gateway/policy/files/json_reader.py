"""The gateway's one strict JSON reader, for the lock file, requests, models and services.

It refuses what two parsers could read differently, and what a database cannot store.
"""

import json
import math
import re
import sys
from collections.abc import Callable
from typing import Any

UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
"""NUL and the lone surrogates."""
_STRING_OR_MARK = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[,\[{\]}]', re.DOTALL)
_UNLIMITED = sys.maxsize


class RefusedJsonError(ValueError):
    """The text may be valid JSON, but it breaks one of the reader's rules."""


class JsonTooLargeError(RefusedJsonError):
    """A JSON text is too large. The error's text is the limit that was passed."""


class JsonReader:
    """Reads JSON within limits. A syntax error is raised as `json.JSONDecodeError`.

    `quote` makes a key safe to show in an error. With `int64`, 12.0 is read as 12, and an integer
    must fit in 64 bits.
    """

    def __init__(
        self,
        *,
        max_depth: int = _UNLIMITED,
        max_values: int = _UNLIMITED,
        max_containers: int = _UNLIMITED,
        max_keys: int = _UNLIMITED,
        int64: bool = False,
        quote: Callable[[str], str] = lambda key: json.dumps(key)[1:-1],
    ) -> None:
        self._max_depth = max_depth
        self._max_values = max_values
        self._max_containers = max_containers
        self._max_keys = max_keys
        self._int64 = int64
        self._quote = quote
        self._decoder = json.JSONDecoder(
            object_pairs_hook=self.as_object, parse_float=_whole_as_int if int64 else float
        )

    def read(self, text: str, name: str) -> Any:
        """The value, under all the rules. `name` stands for the whole text in an error."""
        self._check_counts(text)
        value = self.decode(text)
        self.check(value, name)
        return value

    def decode(self, text: str) -> Any:
        """The value, with only its keys checked. Use it where the value is not kept as it is."""
        try:
            return self._decoder.decode(text)
        except RecursionError:
            raise self._too_deep() from None
        except (json.JSONDecodeError, RefusedJsonError):
            raise
        except ValueError:  # Python converts no integer of over 4,300 digits.
            raise RefusedJsonError("an integer does not fit in 64 bits") from None

    def as_object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(pairs) > self._max_keys:
            raise JsonTooLargeError(f"{self._max_keys:,} keys in one object")
        value = dict(pairs)
        if len(value) < len(pairs):
            raise RefusedJsonError(f'the key "{self._quote(_first_repeat(pairs))}" appears twice')
        return value

    def check(self, value: object, name: str, depth: int = 1) -> None:
        """Refuses a value that is nested too deep, or that a database cannot store."""
        if depth > self._max_depth:
            raise self._too_deep()
        if isinstance(value, str):
            if UNSTORABLE.search(value):
                raise RefusedJsonError(f"{self._quote(name)} holds a NUL or a lone surrogate")
        elif isinstance(value, dict):
            self.check("".join(value), "a key", depth)
            for key, item in value.items():
                self.check(item, key, depth + 1)
        elif isinstance(value, list):
            for item in value:
                self.check(item, name, depth + 1)
        elif isinstance(value, float) and not math.isfinite(value):
            raise RefusedJsonError(f"{self._quote(name)} is NaN or infinite")
        elif isinstance(value, int) and not -(2**63) <= value < 2**63 and self._int64:
            raise RefusedJsonError(f"{self._quote(name)} does not fit in 64 bits")

    def _check_counts(self, text: str) -> None:
        """Refuses too many values before any is built. One follows each comma, `[` or `{`."""
        brackets = text.count("[") + text.count("{")
        if brackets <= self._max_containers and brackets + text.count(",") <= self._max_values:
            return  # Even with those inside strings, they are few enough.
        containers = 0
        values = 0
        depth = 0
        for token in _STRING_OR_MARK.finditer(text):
            mark = text[token.start()]
            if mark == '"':
                continue
            if mark in "]}":
                depth -= 1
                continue
            values += 1
            if mark != ",":
                containers += 1
                depth += 1
            if depth > self._max_depth:
                raise self._too_deep()
            if containers > self._max_containers:
                raise JsonTooLargeError(f"{self._max_containers:,} objects and lists")
            if values > self._max_values:
                raise JsonTooLargeError(f"{self._max_values:,} values")

    def _too_deep(self) -> RefusedJsonError:
        return RefusedJsonError(f"it is nested over {self._max_depth} deep")


def _whole_as_int(text: str) -> int | float:
    """To JSON Schema, 12.0 is an integer. From 2**53 on, a float may differ from what was sent."""
    value = float(text)
    if value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value


def _first_repeat(pairs: list[tuple[str, Any]]) -> str:
    seen = set()
    for key, _ in pairs:
        if key in seen:
            break
        seen.add(key)
    return key
