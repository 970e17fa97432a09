"""Keeps nine bare digits in a conversation from the model. They may be an SSN or an order number.

The model reads a placeholder, and the number comes back as it was typed. It is never compared with
a protected value, since an answer that depended on a match would let a user guess one.
"""

import re
from collections.abc import Callable, Iterator

from doorward.gateway.gate.masking.names import PLACEHOLDER

# Not an amount, a part of a decimal, or a part of a word.
_BARE = re.compile(r"\d(?<![^\W_]\d)(?<![$€£]\d)(?<!\d\.\d)\d{8}(?![^\W_]|\.\d)")
_WINDOW = 16_384
"""A long text is searched in windows, since one search would keep every other thread waiting."""
_OVERLAP = 11  # A number, and the two characters after it.
_ITIN_GROUPS = frozenset((*range(50, 66), *range(70, 100))) - {89, 93}
STRING_OR_NUMBER = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?[0-9][0-9.eE+-]*+')


class BareNumbers:
    """The nine-digit numbers that were typed in a conversation, and their placeholders."""

    def __init__(self, new_placeholder: Callable[[str], str]) -> None:
        self._new_placeholder = new_placeholder
        self._typed: set[str] = set()
        self._placeholders: dict[str, str] = {}
        self._numbers: dict[str, str] = {}

    @property
    def concealed(self) -> list[str]:
        """The numbers that have a placeholder."""
        return list(self._placeholders)

    def note(self, text: str) -> None:
        """Remembers a message's numbers, so that a result which echoes one does not show it."""
        self._typed.update(filter(could_be_an_ssn, (found[0] for found in _bare_in(text))))

    def conceal(self, text: str) -> str:
        self.note(text)
        return self._replaced(text) if self._typed else text

    def conceal_echoes(self, json_text: str) -> str:
        """Replaces each typed number in JSON that is otherwise masked already."""
        return STRING_OR_NUMBER.sub(self._in_json, json_text) if self._typed else json_text

    def restore(self, text: str) -> str:
        if not self._numbers:
            return text
        return PLACEHOLDER.sub(lambda found: self._numbers.get(found[0], found[0]), text)

    def _in_json(self, found: re.Match[str]) -> str:
        written = found[0]
        if written.startswith('"'):  # The letter of an escape is no part of a word.
            parts = re.split(r"(\\[nrt])", written)
            return "".join(map(self._replaced, parts))
        return f'"{self._placeholder(found)}"' if written in self._typed else written

    def _replaced(self, text: str) -> str:
        parts: list[str] = []
        position = 0
        for found in _bare_in(text):
            parts.append(text[position : found.start()])
            parts.append(self._placeholder(found))
            position = found.end()
        return "".join(parts) + text[position:]

    def _placeholder(self, found: re.Match[str]) -> str:
        number = found[0]
        if number not in self._typed:
            return number
        if number not in self._placeholders:
            self._placeholders[number] = self._new_placeholder(number)
            self._numbers[self._placeholders[number]] = number
        return self._placeholders[number]


def _bare_in(text: str) -> Iterator[re.Match[str]]:
    for start in range(0, len(text), _WINDOW):
        end = start + _WINDOW
        for found in _BARE.finditer(text, start, end + _OVERLAP):
            if found.start() < end:
                yield found


def could_be_an_ssn(number: str) -> bool:
    """Whether nine digits are a possible SSN or ITIN."""
    digits = f"{int(number):09}"
    if digits.startswith("9"):
        return int(digits[3:5]) in _ITIN_GROUPS
    return digits[:3] not in ("000", "666") and digits[3:5] != "00" and digits[5:] != "0000"
