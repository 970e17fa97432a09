"""Decide what a number is from its shape, its label and the characters that touch it."""

import re

from stdnum import iban, luhn
from stdnum.us import rtn

from ._finding import Kind
from ._labels import Label
from ._shapes import IBAN_LENGTHS
from ._vocabulary import WORDS, Cue

_CARD_ISSUER = re.compile(
    r"(?:4\d{3}|5[1-5]\d\d|2[2-7]\d\d|6[0245]\d\d|35\d\d)\d{12}|3[47]\d{13}|3[068]\d{12}"
)
_QUANTITY = re.compile(r"\d+\.\d{1,2}|\d{1,3}\.\d{4,}|\d{1,3}(?:\.\d{3})+\.\d\d")
_EVERYDAY = re.compile(
    r"""(?x) \d{5}-\d{4} | \d{3}[-. ]\d{4} | \d{1,3}(?:\.\d{1,3}){3} | (?:19|20)\d\d[-/ ]+\d{2,4}
    | (?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d | 1[6-9]\d{8}(?:\d{3})?"""
)
_EMPLOYER_ID = re.compile(r"\d\d-\d{7}")
_UNIT_OR_CODE = re.compile(
    r"""(?ix) [ ]?(?:%|(?:sq|sf|sqft|square|ft|feet|lbs?|kg|miles?|mi|gal|gallons|bytes|ms|kwh|btu
    |dollars|usd|eur|cents|points|units|rows|records|times)\b)
    | [a-f]{1,8}[0-9] | [a-f]{0,8}-(?:[0-9a-f]{4}-){1,3}[0-9a-f]{4}[-0-9a-f] | -?[a-f]{1,4}-[0-9a-f]{4} | ,\d{3}\b(?![-. ]\d)
    """
)
_PREFIX = re.compile(r"[A-Za-z0-9]*\Z")
_ACCOUNT_NEXT = re.compile(r"[ :/|a-dA-D<]{1,5}[0-9]{6,17}(?![-.]?[0-9])")
_IBAN_GROUPS = re.compile(r"[A-Za-z]{2} ?\w+(?:[-. \r\n]{1,2}(?:[A-Za-z]*[0-9]\w*|[A-Z]{4}\b))*")
_SPAN = re.compile(r"[^-. \r\n]")


def is_part_of_something_else(shape: str | None, before: str, after: str) -> bool:
    """Whether the number is an amount, a measure or a piece of a longer code."""
    if before.endswith(("$", "$ ", "+")):
        return True
    if _UNIT_OR_CODE.match(after) and (shape != "ssn" or after[0] not in " ,"):
        return True
    stem = before.removesuffix("-")
    if not stem[-1:].isalnum():
        return before[-1:] == "." and before[-2:-1].isdigit()
    prefix = stem[-16:][_PREFIX.search(stem[-16:]).start() :]  # type: ignore[union-attr]
    word = prefix.lower()
    if WORDS.get(word) or word.endswith(("ssn", "acct", "account", "number", "no", "is")):
        return False
    # A name run into a number is a typing slip; capitals or digits before it make a code.
    return not (
        shape in ("ssn", "card")
        and len(prefix) > 2
        and prefix[1:].isalpha()
        and prefix[1:].islower()
    )


def kind_by_label(number: str, digits: str, shape: str | None, label: Label) -> Kind | None:
    cue, distance = label
    count = len(digits)
    if cue.harmless or shape == "date" or (shape == "plain" and _QUANTITY.fullmatch(number)):
        return None
    if distance and (shape == "phone" or _EVERYDAY.fullmatch(number)):
        return None
    if cue <= Cue.TAX_ID:
        if count == 9:
            employer = cue is Cue.TAX_ID and _EMPLOYER_ID.fullmatch(number)
            return None if employer else _taxpayer_kind(digits, cue)
        # One digit too few or too many still gives the number away.
        mistyped = distance == 0 and count in (8, 10) and shape != "phone"
        return _taxpayer_kind(digits, cue) if mistyped else None
    if cue is Cue.CARD:
        return Kind.CARD if 13 <= count <= 19 and (distance <= 3 or luhn.is_valid(digits)) else None
    if count == 9 and (cue is Cue.ROUTING or distance):
        if cue is Cue.ROUTING and distance <= 1:
            return Kind.ROUTING
        if rtn.is_valid(digits):
            return Kind.ROUTING
    if count > 20 or (shape == "ssn" and distance):
        return None
    if count == 5:
        return Kind.BANK_ACCOUNT if cue is Cue.BANK and distance == 0 else None
    reach = 1 if count < 7 or cue is Cue.ROUTING else 7 if cue is Cue.BANK else 5
    return Kind.BANK_ACCOUNT if distance <= reach else None


def kind_by_shape(number: str, digits: str, shape: str | None, after: str) -> Kind | None:
    """The kind of a number that needs no label."""
    if shape == "ssn":
        # With other separators these could be three measures, so the value must be a possible one.
        possible = digits[:3] not in ("000", "666") and digits[3:5] != "00" and digits[5:] != "0000"
        evident = number.count("-") == 2 or (possible and "," not in number and "\t" not in number)
        return _taxpayer_kind(digits, Cue.SSN) if evident else None
    if is_card(digits):
        return Kind.CARD
    if len(number) == 9 and _ACCOUNT_NEXT.match(after) and rtn.is_valid(number):
        return Kind.ROUTING
    return None


def is_card(digits: str) -> bool:
    return bool(len(digits) > 13 and _CARD_ISSUER.fullmatch(digits) and luhn.is_valid(digits))


def iban_length(text: str, label: Label | None) -> int:
    """How much of `text`, which starts with a country and check digits, is an IBAN."""
    wanted = IBAN_LENGTHS[text[:2].upper()]
    ends = [found.end() for found in _SPAN.finditer(text)]
    end = ends[wanted - 1] if len(ends) >= wanted else 0
    if end and iban.is_valid(text[:end], check_country=False):
        return end
    # A mistyped one is still protected, when it is labelled or has exactly the right length.
    groups = _IBAN_GROUPS.match(text)
    if not groups or sum(map(str.isdigit, groups[0])) < 10:
        return 0
    if label and label.distance <= 3:
        return 0 if label.cue.harmless else groups.end()
    return end if groups.end() == end and text[:3].isalnum() else 0


def _taxpayer_kind(digits: str, cue: Cue) -> Kind:
    return Kind.ITIN if digits[0] == "9" or cue is Cue.ITIN else Kind.SSN
