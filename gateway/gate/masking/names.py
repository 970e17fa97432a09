"""Finds the class that a value's keys give it, and which parts of the value that class hides.

A class that detects SSNs or bank numbers masks a string or number, but not the words beside a
number. In an object or list it leaves names, dates, amounts and phone numbers, and it leaves
booleans. In text, it masks the numbers and codes of an unquoted value.

Any other class masks all of a string, number or boolean. In an object or list it leaves a status,
currency, unit, period, country or time of change. In text, it masks an unquoted value up to the
next key, or the end of the line or sentence.
"""

import re
from collections.abc import Collection, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import unquote_plus

from doorward.gateway.policy.bounded_cache import BoundedCache
from doorward.gateway.policy.files.fields import HIDDEN as HIDDEN
from doorward.gateway.policy.files.fields import Fields, normalize_name
from doorward.redaction import Kind, keys
from doorward.redaction.keys import LONGEST_KEY, Path

PLACEHOLDER = re.compile(r"\{\{[a-z_]{1,24}:[a-z]{8}\}\}")
folded = lru_cache(4096)(normalize_name)

_SLICE = 16_384
_EMPTY = re.compile(r"""(?i)null|none|nil|nan|undefined|~|-|""|''|""")
_STEP = re.compile(r"[.\[\]()/:]|__")
_ESCAPE = re.compile(r"\\[ux][0-9a-fA-F]{2}|%[0-9a-fA-F]{2}|&#?\w{2,8};")
_PUNCTUATION = {code: None for code in range(128) if not chr(code).isalnum()} | {0xA0: None}
# Words with a digit in them, and the groups of capitals that an IBAN or a code may have besides.
_GROUP = r"(?:[A-Z]{2,4}[ ])?(?=[\w./-]{0,64}?\d)\w(?:[\w./-]{0,64}\w)?"
_CODE = re.compile(rf"(?<![\w*{{-]){_GROUP}(?:[ ]{_GROUP}){{0,16}}")
_CAPITALS = re.compile(r"[A-Z][A-Z-]{5,40}")
_WORD = re.compile(r"(?<![\w-])[^\W\dA-Z]{3}|[A-Z][a-z]{2}")
_EVERYDAY = re.compile(
    r"""(?x) \d{4}-\d\d-\d\d (?:[T ]\d\d.*)? | \d\d?/\d\d?/\d{2,4} | \d+\.\d\d? (?<!\d{8}\.0)
    | (?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}) | [a-z]{2,8}_\w+"""
)
# In a classed object, these say what state a value is in, and not what it is.
_DESCRIPTIVE = re.compile(
    "status|verified|currency|unit|period|frequency|country|(?:created|updated|verified)at"
)
# In an object of a number's class, these are protected however short they are.
_SHORT_PARTS = re.compile("cv[vc]2?|securitycode|pin|password|secret|area|group|serial|part")
# A key such as "ssn1" or "ssn_parts" is for a piece of what its stem names.
_PIECE = re.compile(r"(?i)(?<=[^\W\d_])[_ -]?(?:(?:part|segment)s?[_ ]?\d?|\d|area|group|serial)\Z")


class ClassMatch(NamedTuple):
    """The class of a value, and the key by which it was matched."""

    name: str
    key: str
    part: str = ""
    """The value's own key, if it is one part of a classed object."""
    certain: bool = True
    """Whether the key is one of the class's names, and does not merely end in one."""


class ClassNames:
    """Matches keys against the `names` of a policy's classes, except the classes in `readable`."""

    def __init__(self, fields: Fields, readable: Collection[str]) -> None:
        self._classes = fields.classes
        self._by_name = fields.by_name
        if readable:
            self._by_name = {n: c for n, c in fields.by_name.items() if c not in readable}
        self._known: BoundedCache[Path, ClassMatch | None] = BoundedCache(4096)

    def matters(self, key: str) -> bool:
        """Whether a key, a heading or a name marks its values as protected."""
        return len(key) <= LONGEST_KEY and (bool(self.of((key,))) or keys.is_label(key))

    @cached_property
    def stems(self) -> set[str]:
        """The first three letters of the names of the classes that detect numbers."""
        return {n[:3] for n, name in self._by_name.items() if self._classes[name].numbers}

    def kind_of(self, classed: ClassMatch) -> Kind | None:
        """The kind of number that the key stands for, if its class detects numbers."""
        numbers = self._classes[classed.name].numbers
        if not numbers:
            return None
        is_tax_id = numbers[0] in (Kind.SSN, Kind.ITIN)
        return keys.kind_named(classed.key) or (Kind.SSN if is_tax_id else Kind.BANK_ACCOUNT)

    def are_in(self, text: str) -> bool:
        """A quick test for a name in the text, which spares most texts the full scan."""
        for start in range(0, len(text), _SLICE):
            piece = text[start : start + _SLICE + 2 * LONGEST_KEY]
            squashed = piece.casefold().translate(_PUNCTUATION)
            for name in filter(squashed.__contains__, self._by_name):
                if not piece.isascii() or _opening_a_word(name).search(piece.lower()):
                    return True
            if _ESCAPE.search(piece):
                return True
        return False

    def of(self, path: Path) -> ClassMatch | None:
        """The class of a value that stands under these keys, if it has one."""
        if path not in self._known:
            self._known[path] = self._find(path)
        return self._known[path]

    def _find(self, path: Path) -> ClassMatch | None:
        if not any(ending in self._by_name for key in path for ending in _spellings(key)):
            return None
        steps = [step for key in path for step in self._steps(key)]
        found = None
        for index, step in enumerate(steps):
            part = steps[-1] if index < len(steps) - 1 else ""
            for position, ending in enumerate(_endings(step)):
                name = self._by_name.get(ending)
                # A number's class hides less of an object than another class does.
                if name and not (found and part and self._classes[name].numbers):
                    found = ClassMatch(name, step, part, certain=not position)
                    break
        return found

    def _steps(self, key: str) -> list[str]:
        """Splits a compound key such as `employee.ssn` or `employee[ssn]`."""
        if folded(key) in self._by_name:
            return [key]
        return [s for s in _split(key) if folded(s) in self._by_name or not keys.holds_value(s)]

    def hides_whole(self, classed: ClassMatch) -> bool:
        """Whether all of the value is protected, and not only the numbers and codes in it."""
        if self._classes[classed.name].numbers:
            return bool(_SHORT_PARTS.fullmatch(folded(classed.part)))
        return not _DESCRIPTIVE.fullmatch(folded(classed.part))

    def is_stand_in(self, value: str, with_edges: str, classed: ClassMatch) -> bool:
        """Whether a value in a text is empty, or is already a mask or a placeholder."""
        value = value.strip()
        masks = (HIDDEN, self._classes[classed.name].mask)
        if value in masks or with_edges in masks:  # A mask's brackets are read as a list's.
            return True
        return bool(_EMPTY.fullmatch(value) or PLACEHOLDER.fullmatch(value))

    def spans(
        self, text: str, classed: ClassMatch, *, delimited: bool
    ) -> Iterator[tuple[int, int]]:
        """The protected parts of a value. One that is not `delimited` may run on into prose."""
        if self.hides_whole(classed):
            yield 0, len(text)
        elif not self._classes[classed.name].numbers or keys.is_harmless(classed.part):
            return
        elif classed.certain and not classed.part and _is_one_code(text, delimited=delimited):
            yield 0, len(text)
        else:
            for code in _CODE.finditer(text, 0, _SLICE):
                if _is_protected(code, classed, delimited=delimited):
                    yield code.span()


@lru_cache(4096)
def _opening_a_word(name: str) -> re.Pattern[str]:
    """A pattern for a name at the start of a word. It does not find "itin" in "waiting"."""
    rest = "".join(rf"[\W_]*+{letter}" for letter in name[1:])
    return re.compile(rf"{name[:1]}(?<![^\\][a-z].){rest}")


def _split(key: str) -> list[str]:
    steps = _STEP.split(_PIECE.sub(".part", unquote_plus(key)))
    return [step.strip() for step in steps if step.strip()]


@lru_cache(4096)
def _spellings(key: str) -> tuple[str, ...]:
    """All the names that a key may stand for."""
    return (folded(key), *(ending for step in _split(key) for ending in _endings(step)))


@lru_cache(4096)
def _endings(key: str) -> tuple[str, ...]:
    """The key without its leading words, for prose such as "the patient's date of birth"."""
    words = key.split()
    return tuple(normalize_name("".join(words[start:])) for start in range(len(words)))


def _is_one_code(text: str, *, delimited: bool) -> bool:
    """Whether no words stand beside the number, as a holder's name may."""
    if not delimited:
        return bool(_CAPITALS.fullmatch(text))
    if len(text) > LONGEST_KEY:
        return len(text) > _SLICE
    return " " not in text or not (_WORD.search(text) and re.search(r"\d{4}", text))


def _is_protected(code: re.Match[str], classed: ClassMatch, *, delimited: bool) -> bool:
    digits = sum(map(str.isdigit, code[0]))
    has_letters = code[0] != code[0].lower() and digits > 1 and len(code[0]) > 5
    if not classed.certain:  # In "gas account number", detection reads the words before.
        return has_letters and not code.start()
    if not classed.part and code[0] == code.string:
        return True
    if _EVERYDAY.fullmatch(code[0]):
        return False
    if classed.part:
        is_whole = code[0] == code.string
        return digits > (4 if is_whole else 5) or (has_letters and digits > 2)
    return has_letters or (digits > 3 and (delimited or not code.start()))
