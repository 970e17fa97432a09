"""Patterns for where a number starts and ends in folded text, and for its shape."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Final

from stdnum import numdb

# How far past a number's end any rule may read. No pattern here reaches further.
LOOK_AHEAD = 48
MIN_DIGITS = 5

IBAN_LENGTHS: Final[Mapping[str, int]] = MappingProxyType(
    {
        country: 4 + sum(map(int, re.findall(r"\d+", properties["bban"])))
        for _, country, _, properties, _ in numdb.get("iban").prefixes  # type: ignore[no-untyped-call,unused-ignore]
    }
)
_COUNTRY = "|".join(IBAN_LENGTHS)
_INITIALS = "".join(sorted({country[0] for country in IBAN_LENGTHS}))

_SEPARATORS = r"[-./_ \t\r\n]"
# Markdown's emphasis and HTML's inline tags may open or close within a number.
_STYLE = r"(?:\*\*?+(?!\*)|`|~~|</?(?:b|i|u|em|strong|span|mark)>)"
_GAP = rf"(?:{_STYLE}?+{_SEPARATORS}{{1,4}}+(?:{_STYLE}(?=[0-9]))?+)"
_END = r"(?![-.]?[0-9])"
# Each shape starts at its second digit: a pattern that opens with [0-9] is searched much faster.
_DASHED_SSN = r"[0-9]{3}-[0-9]{2}-[0-9]{4}"
_SSN = rf"""(?: [0-9]{{2}}
    (?:{_GAP}[0-9]{{2}}{_GAP}|,[0-9]{{2}},)[0-9]{{4}}(?:{_END}|(?=[-.]?{_DASHED_SSN})) )"""
_CARD = (
    rf"[0-9]{{3}}{_GAP}(?:(?:[0-9]{{4}}{_GAP}){{2}}[0-9]{{4}}(?:-[0-9]{{3}})?"
    rf"|[0-9]{{6}}{_GAP}[0-9]{{4,5}}){_END}"
)
_DATE = (
    r"(?:(?<=[12])[09][0-9]{2}[-/.][01]?[0-9][-/.][0-3]?[0-9]"
    rf"|[0-9]?[-/.][0-3]?[0-9][-/.](?:19|20)?[0-9]{{2}}){_END}"
)
_PHONE = rf"(?:(?<=1)[-. ][0-9])?[0-9]{{2}}[-. ][0-9]{{3}}[-. ][0-9]{{4}}{_END}"
# Short groups join across white space, unless what follows is a value in its own right.
_GROUP = rf"""
    (?:[-.]|_(?!{_DASHED_SSN})|-[ ]?\r?\n[ ]{{0,4}})[0-9]{{1,20}}+
  | (?:{_STYLE}(?:-{_STYLE}?+)?|-{_STYLE})[0-9]{{1,20}}+
  | (?<![0-9]{{5}})/[0-9]{{1,8}}+(?![0-9])
  | (?<![0-9]{{7}})(?:[ ]?-[ ]?|[ ]{{1,2}}|[ ]?\r?\n(?=[0-9]{{3}}))
    (?![0-9](?:{_SSN}|{_CARD}|{_DATE}|{_PHONE}))
    (?:(?<![0-9]{{6}}.)[0-9]{{1,8}}+|[0-9]{{3,5}}+)(?![0-9A-Za-z%]|[/:,][0-9*{{])
"""
_NUMBER = rf"""
    (?= [0-9]{{{MIN_DIGITS - 1}}} | (?:(?:{_GAP}|{_STYLE})?[0-9]){{{MIN_DIGITS - 1}}}
      | [0-9]{{2}},[0-9]{{2}} | (?<=\*\*\*[0-9]) | (?<=\*\*-[0-9]) )
    (?: (?![0-9]{{4}})  # None of these shapes opens with five digits.
        (?: (?P<ssn>{_SSN})
          | (?P<masked>(?:(?<=\*\*\*\*[0-9])|(?<=\*\*\*-\*\*-[0-9]))[0-9]{{0,3}}(?![0-9]))
          | (?P<card>{_CARD})
          | (?P<date>{_DATE})
          | (?P<phone>{_PHONE}) )
      | (?P<plain>[0-9]{{0,40}}+(?:{_GROUP}){{0,19}}+)
    )
"""
_IBAN = rf"""
    (?: (?<=[A-Za-z]{{2}}[0-9])(?<=(?i:{_COUNTRY}).)(?:(?<![A-Za-z]...)|(?<=(?i:iban)...))
      | (?<=[A-Z]{{2}}[ ][0-9])(?<=(?:{_COUNTRY})..)(?<![A-Za-z0-9]....) )
    (?P<iban>[0-9](?:[-. \r\n]{{0,2}}[A-Za-z0-9]){{0,30}}[0-9]{{0,40}})
"""
# A number starts after no digit, unless it is the second of two SSNs that were run together.
_START = r"[0-9](?:(?<![0-9]{2})|(?<=-[0-9]{2}-[0-9]{5})(?=[0-9]{2}-[0-9]{2}-[0-9]{4}))"
NUMBER = re.compile(rf"{_START}{_NUMBER}", re.VERBOSE)
CANDIDATE = re.compile(rf"{_START}(?:{_IBAN}|{_NUMBER})", re.VERBOSE)

# No candidate starts in whole words of three letters or more, but for one that follows "iban".
PROSE = re.compile(r"(?: (?![A-Za-z]*ban)[A-Za-z][a-z]{2,}+[,.]?)++")

_OPEN_STYLE = r"(?:\*{1,2}|`|~~?|</?[a-z]{0,6}>?)"
_OPEN_GAP = rf"{_OPEN_STYLE}?(?:{_SEPARATORS}{{1,4}}{_OPEN_STYLE}?)?"
_UNFINISHED_NUMBER = re.compile(
    rf"[0-9](?:(?:{_GAP}|{_STYLE}|,)?[0-9]){{0,{MIN_DIGITS - 2}}}(?:,|{_OPEN_GAP})?\Z"
)
_LONGEST_UNFINISHED_NUMBER = 24 * MIN_DIGITS
_UNFINISHED_IBAN = re.compile(
    rf"""(?ax) (?:(?<![A-Za-z])|(?<=(?i:iban)))
    (?:(?i:[{_INITIALS}]|(?:{_COUNTRY})[0-9]?)|(?:{_COUNTRY})[ ][0-9]?) \Z"""
)
_LONGEST_UNFINISHED_IBAN = len("GB 1")


def unfinished_from(text: str, position: int) -> int:
    """The first offset from `position` on at which more text could make a candidate start."""
    end = len(text)
    if iban := _UNFINISHED_IBAN.search(text, max(position, end - _LONGEST_UNFINISHED_IBAN)):
        end = iban.start()
    number = _UNFINISHED_NUMBER.search(text, max(position, len(text) - _LONGEST_UNFINISHED_NUMBER))
    return min(end, number.start()) if number else end
