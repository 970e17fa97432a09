"""Splits names into words that compare regardless of letter case, accents and punctuation.

Python decides whether a row matches. SQL only leaves out the rows that cannot match, by a pattern
that needs no locale or extension, and so means the same in PostgreSQL and SQLite.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from itertools import chain

from sqlalchemy import ColumnElement, and_, or_

_ALPHABETS = (
    range(0x30, 0x590),  # Latin, Greek, Cyrillic and Armenian.
    range(0x1E00, 0x2000),  # More Latin and Greek, with Vietnamese.
    range(0xFB00, 0xFB07),  # Ligatures.
    range(0xFF10, 0xFF5B),  # Full-width forms.
)
_COMBINING_ACCENTS = range(0x300, 0x370)
_APOSTROPHES = "'`\u00b4\u02bb\u02bc\u2018\u2019"
# Unicode has no decomposition for these.
_LETTERS = str.maketrans(
    {"æ": "ae", "ð": "d", "đ": "d", "ħ": "h", "\u0131": "i", "ł": "l", "ø": "o", "œ": "oe"}
    | {"þ": "th"}
)
_WORD = re.compile(r"[^\W_]+")
_POSSESSIVE = re.compile(r"'s\b")
_INNER_MARK = re.compile(r"(?<=[^\W\d_])'(?=[^\W\d_])|(?<=\b[^\W\d_])\.(?=[^\W\d_]\.)")
_BOUNDARY = "[^0-9A-Za-z]"


def _folds() -> dict[int, str]:
    """Maps each character to the text that it is compared as."""
    folds = dict.fromkeys(_COMBINING_ACCENTS, "")
    for code in chain(*_ALPHABETS):
        if chr(code).isalpha() or chr(code).isdecimal():
            parts = unicodedata.normalize("NFKD", chr(code))
            bare = "".join(part for part in parts if ord(part) not in _COMBINING_ACCENTS)
            folds[code] = bare.casefold().translate(_LETTERS)
    return folds | dict.fromkeys(map(ord, _APOSTROPHES), "'")


def _variants(folds: Mapping[int, str]) -> dict[str, str]:
    """Maps each folded character to all the characters that fold to it."""
    variants: dict[str, str] = {}
    for code, folded in folds.items():
        variants[folded] = variants.get(folded, folded) + chr(code)
    return variants


_FOLDS = _folds()
_VARIANTS = _variants(_FOLDS)
_EXPANDING = "".join(chr(code) for code, folded in _FOLDS.items() if len(folded) > 1)
# A text with one of these marks does not compare character by character, so Python must read it.
_IRREGULAR = f"[{_APOSTROPHES}{_EXPANDING}\u0300-\u036f]"
_INITIALS = "[.][^.][.]"


def fold_text(text: str) -> str:
    """The text in lower case and without accents."""
    return text.translate(_FOLDS)


def words(text: str) -> set[str]:
    """The folded words, without a possessive ending."""
    return set(_WORD.findall(_POSSESSIVE.sub("", fold_text(text))))


def without_inner_marks(text: str) -> str:
    """The folded text, with "O'Brien" as "obrien" and "A.B.C." as "abc"."""
    return _INNER_MARK.sub("", fold_text(text))


def accented_words(text: str) -> set[str]:
    """The words in lower case, with their accents."""
    return set(_WORD.findall(unicodedata.normalize("NFC", text).lower()))


def may_contain(
    text: ColumnElement[str],
    wanted: Iterable[Collection[str]],
    dialect: str,
    *,
    prefixes: bool = False,
) -> ColumnElement[bool]:
    """An SQL condition that every text with one spelling of each wanted word satisfies.

    Other texts may satisfy it too. The spellings must be folded. With `prefixes`, a word may
    go on past its spelling.
    """
    padded = " " + text + " "

    def matches(pattern: str) -> ColumnElement[bool]:
        if dialect == "sqlite":  # SQLite's REGEXP would call Python for each row.
            return padded.bool_op("GLOB")(f"*{pattern}*")
        return padded.regexp_match(_in_ascii(pattern))

    numbers = []
    others = []
    for spellings in wanted:
        patterns = [_whole_word(spelling) for spelling in sorted(spellings)]
        if prefixes:
            patterns = [pattern.removesuffix(_BOUNDARY) for pattern in patterns]
        found = or_(*map(matches, patterns))
        if all(spelling.isdecimal() for spelling in spellings):
            numbers.append(found)
        else:
            others.append(found)
    if not others:
        return and_(*numbers)
    return and_(*numbers, or_(and_(*others), matches(_IRREGULAR), matches(_INITIALS)))


def _in_ascii(pattern: str) -> str:
    """The pattern with escapes of a fixed length. PostgreSQL's hex escape takes any length."""
    return pattern.encode("ascii", "backslashreplace").decode().replace("\\x", "\\u00")


def _whole_word(word: str) -> str:
    """A pattern for the word, made of character classes, which GLOB and REGEXP read alike."""
    letters = "".join(f"[{_VARIANTS.get(letter, letter)}]" for letter in word)
    return f"{_BOUNDARY}{letters}{_BOUNDARY}"
