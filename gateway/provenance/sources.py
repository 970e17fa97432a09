"""Whether a value is found, whole, in the text that is trusted."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

_NUMBER = re.compile(r"(?<![\w.,/@-])-?\d{1,18}(?:,\d{3})*(?:\.\d{1,18})?(?![\w/@-]|[.,]\d)")
# A value is not found inside a longer address, path or number: "bob@x.com" in "jim.bob@x.com.cn".
_JOINED_BEFORE = re.compile(r"(?:[\w@/]|\w[.+-])\Z")
_JOINED_AFTER = re.compile(r"[\w@]|[./+-]\w")
_MAX_TRIES = 1000
_WORD = re.compile(r"""[^\s<>()\[\]"',;]+""")
# By its shape alone, and generously: a file's name passes for one. The dots are those of IDNA.
_ADDRESS = re.compile(r"//|\w@\w|[.\u3002\uff0e\uff61](?:[^\d.]|\d{1,3}\.\d{1,3}\.\d)")


def leaves(value: Any, schema: Any = None) -> Iterator[str | int | float]:
    """A key is one too, unless the value's JSON schema names it."""
    if isinstance(value, dict):
        for key, item in value.items():
            named = [own[key] for own in _parts(schema, "properties") if key in own]
            yield from () if named else [key]
            yield from leaves(item, named)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, [*_parts(schema, "items")])
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield value


def _parts(schema: Any, keyword: str) -> Iterator[dict[str, Any]]:
    """What the schema, or each of its alternatives, has under a keyword."""
    if isinstance(schema, list):
        for one in schema:
            yield from _parts(one, keyword)
    elif isinstance(schema, dict):
        if isinstance(schema.get(keyword), dict):
            yield schema[keyword]
        yield from _parts([schema.get(join) for join in ("anyOf", "oneOf", "allOf")], keyword)


class Sources:
    def __init__(self) -> None:
        self._text = ""
        self._numbers: set[Decimal] = set()

    def add(self, *texts: str) -> None:
        text = "\n".join(map(_plain, texts))
        self._text += f"\n{text}"
        self._numbers.update(Decimal(n.replace(",", "")) for n in _NUMBER.findall(text))

    def hold(self, name: str, value: Any, schema: Any = None) -> bool:
        """Whether every text and number within the argument `name` is found."""
        return all(
            self._has_text(leaf) if isinstance(leaf, str) else self._has_number(name, leaf)
            for leaf in leaves(value, schema)
        )

    def hold_addresses(self, value: Any) -> bool:
        """Whether every word within the value that may be a web or mail address is found."""
        texts = (leaf for leaf in leaves(value) if isinstance(leaf, str))
        words = {word.strip(".:!?*_`") for text in texts for word in _WORD.findall(text)}
        return all(self._has_text(word) for word in words if _ADDRESS.search(word))

    def _has_number(self, name: str, value: float) -> bool:
        number = Decimal(str(value))
        return (number / 100 if name.endswith("_cents") else None) in self._numbers or (
            number in self._numbers
        )

    def _has_text(self, value: str) -> bool:
        text, wanted, start = self._text, _plain(value), -1
        for _ in range(_MAX_TRIES if wanted else 0):
            if (start := text.find(wanted, start + 1)) < 0:
                break
            before, end = text[max(0, start - 2) : start], start + len(wanted)
            if not (_JOINED_BEFORE.search(before) or _JOINED_AFTER.match(text, end)):
                return True
        return not wanted


def _plain(text: str) -> str:
    """Only ASCII is lowered: the Kelvin sign lowers to "k", and would pass for one."""
    return " ".join(text.encode().lower().decode().split())
