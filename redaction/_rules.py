"""Decides what a number is from its shape, its labels and the characters that touch it."""

import re

from stdnum import luhn
from stdnum.iso7064 import mod_97_10
from stdnum.us import rtn

from ._finding import Kind
from ._folding import alphanumerics, digits_of
from ._labels import FAR, NEAR, Label, label_after
from ._shapes import IBAN_LENGTHS
from ._vocabulary import HARMLESS, TAXPAYER, WORDS, Cue

_CARD_ISSUER = re.compile(
    r"""(?x) (?:4\d{3}|5[0-8]\d\d|2[2-7]\d\d|6[02-57]\d\d|35\d\d|81\d\d)\d{12}
    | (?:4\d|5[06-8]|6[02-57]|35)\d{17} | 62\d{15,16} | 3[47]\d{13} | 3[0689]\d{12}"""
)
# Decimals, and a card's expiry with its code.
_QUANTITY = re.compile(
    r"\d+\.\d{1,2}|(?:\d{1,3}|\d{10})\.\d{4,}|\d{1,3}(?:\.\d{3})+\.\d\d|\d\d/\d{2,4} \d{3,4}"
)
_EVERYDAY = re.compile(
    r"""(?x) \d{5}-\d{4} | \d{3}[-. ]\d{4}                          # ZIP+4, a local phone number
    | \d{1,3}(?:\.\d{1,3}){3} | (?:19|20)\d\d[-/ ]+\d{2,4}          # an IP address, years
    | (?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:[-_]?\d{6})?        # a date and time
    | [01]\d[0-3]\d20[0-3]\d
    | [1-9]\d{1,3}000 | [1-9]\d{1,3}0{5,}                           # round amounts"""
)
_ZIP = re.compile(r"\d{5}-\d{4}")
_NEW_ITEM = re.compile(r"[0-9][ \r]*\n")
_EPOCH = re.compile(r"1[6-8]\d{8}(?:\d{3})?")
_PHONE = re.compile(r"1?[2-9]\d\d[2-9]\d{6}")
_TOLL_FREE = re.compile(r"1?8(\d)\1\d{7}")
_EMPLOYER_ID = re.compile(r"\d\d-\d{7}")
# These two read text in lower case, which is much quicker than to ignore the case.
_UNIT = re.compile(
    r"""(?x) [ ]?(?:%(?![0-9])|(?:sq|sf|sqft|square|lf|ft|feet|inches|mm|cm|lbs?|kg|miles?|gal
    |gallons|bytes|ms|kwh|btu|dollars|usd|eur|cents|points|units|rows|records|views)\b)"""
)
_HEX = re.compile(r"[a-f]{1,8}[0-9]|[a-f]{0,8}(?:-[0-9a-f]{4}){2}|-?[a-f]{1,4}-[0-9a-f]{4}")
_PREFIX = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9]+(?=-?\Z)")
_ACCOUNT_NEXT = re.compile(
    r"(?i)[ :/|,]{1,5}(?:(?:acc|routing|aba|checking|savings)[a-z .:#]{0,16}[0-9]|[0-9]{6,17}\b)"
)
_IBAN_GROUPS = re.compile(r"[A-Za-z]{2}\w+(?:[-. \r\n]{1,2}(?:[A-Za-z]*[0-9]\w*|[A-Z]{4}\b))*")
_IBAN_OF_LENGTH = {n: re.compile(rf"(?:\W*+\w){{{n}}}") for n in set(IBAN_LENGTHS.values())}


def is_part_of_something_else(shape: str | None, before: str, after: str) -> bool:
    """Whether the number is an amount, a measure or a piece of a longer code."""
    after = after.lower()
    if before.endswith(("$", "$ ", "+")) or _HEX.match(after):
        return True
    if shape == "plain" and _UNIT.match(after):
        return True
    if not before.removesuffix("-")[-1:].isalnum():
        return shape != "ssn" and before[-1:] == "." and before[-2:-1].isdigit()
    found = _PREFIX.search(before)
    prefix = found[0] if found else ""
    word = prefix.lower()
    if word in WORDS or word.endswith(("ssn", "acct", "account", "number", "no", "is")):
        return False
    # A name run into a number is a typing slip; capitals or digits before it make a code.
    is_name = len(prefix) > 2 and prefix.isalpha() and prefix[1:].islower()
    return not (is_name and shape in ("ssn", "card"))


def may_need_no_label(digits: str) -> bool:
    """Whether there are as many digits as an SSN, a routing number or a card has."""
    return len(digits) == 9 or 14 <= len(digits) <= 19


def kind_of(
    number: str, digits: str, shape: str | None, label: Label | None, after: str
) -> Kind | None:
    """The kind of a number, or None if it is harmless. `after` is the text that follows it.

    A label just before the number decides first, then a label after it, and then its shape alone.
    """
    adjacent = label.cue if label and not label.distance else None
    kind = _kind_by_label(number, digits, shape, label) if label else None
    if kind and adjacent:
        return kind
    later = label_after(after, len(digits), named_only=adjacent is not None)
    if later and later.cue in HARMLESS:
        if later == (Cue.REFERENCE, 0):
            return None
        kind = kind if later.distance else None
    elif later and not (adjacent and later.distance) and (shape != "phone" or not label):
        kind = _kind_by_label(number, digits, shape, later) or kind
    if kind or adjacent is Cue.REFERENCE:
        return kind
    if "\n" in number and len(_NEW_ITEM.findall(number)) > 1:  # These are the lines of a list.
        return None
    if shape == "ssn":
        evident = number.count("-") == 2 or not _may_be_measures(number, digits, adjacent, after)
        return _taxpayer_kind(digits, Cue.SSN) if evident else None
    if len(number) == 9 and not adjacent and _ACCOUNT_NEXT.match(after) and _is_routing(number):
        return Kind.ROUTING
    if adjacent and len(digits) > 16:  # One long id in ten has a card's checksum.
        return None
    return Kind.CARD if is_card(digits) else None


def _may_be_measures(number: str, digits: str, adjacent: Cue | None, after: str) -> bool:
    """Whether three groups with an SSN's shape, but not its dashes, are something else."""
    if digits[:3] in ("000", "666") or digits[3:5] == "00" or digits[5:] == "0000":
        return True
    if adjacent is Cue.MEASURE or "," in number or "\t" in number:
        return True
    return _UNIT.match(after.lower()) is not None


def _kind_by_label(number: str, digits: str, shape: str | None, label: Label) -> Kind | None:
    cue, distance = label
    count = len(digits)
    if cue in HARMLESS or count > 20:
        return None
    if shape == "plain" and number != digits and _QUANTITY.fullmatch(number):
        return None
    named = not distance and cue is not Cue.BANK
    if not named:
        is_tax_id = cue in TAXPAYER and distance <= 2 and _ZIP.fullmatch(number)
        if not is_tax_id and (shape == "phone" or _EVERYDAY.fullmatch(number)):
            return None
    if cue in TAXPAYER:
        if cue is Cue.TAX_ID and _EMPLOYER_ID.fullmatch(number):
            return None
        # One digit too few or too many still gives the number away.
        mistyped = named and count in (8, 10) and shape != "phone"
        return _taxpayer_kind(digits, cue) if count == 9 or mistyped else None
    if is_card(digits):
        return Kind.CARD
    if cue is Cue.CARD:
        likely = distance <= NEAR or shape == "card" or not luhn.checksum(digits)
        shortest = 12 if distance <= NEAR else 13
        return Kind.CARD if count >= shortest and likely else None
    if cue is Cue.ROUTING and named and count <= 9:
        return Kind.ROUTING
    if count == 9 and (cue is not Cue.ACCOUNT or distance) and _is_routing(digits):
        return Kind.ROUTING
    if named:
        return Kind.BANK_ACCOUNT if count > 5 or not digits.endswith("00") else None
    phone = _PHONE if distance > NEAR else _TOLL_FREE
    if shape == "ssn" or (cue is Cue.BANK and phone.fullmatch(digits)):
        return None
    if count < 8:
        reached = count > 5 and distance <= NEAR and cue is not Cue.BANK
    else:
        reached = distance <= (NEAR if _EPOCH.fullmatch(number) else FAR)
    return Kind.BANK_ACCOUNT if reached else None


def iban_length(text: str, label: Label | None) -> int:
    """How much of `text`, which starts with a country and check digits, is an IBAN."""
    wanted = IBAN_LENGTHS[text[:2].upper()]
    whole = _IBAN_OF_LENGTH[wanted].match(text)
    end = whole.end() if whole else 0
    if end and not text[end : end + 1].isdigit():
        plain = alphanumerics(text[:end])
        if mod_97_10.checksum(plain[4:] + plain[:4]) == 1:
            return end
    # A mistyped one is still protected, when it is labelled or has exactly the right length.
    groups = _IBAN_GROUPS.match(text)
    if not groups or len(digits_of(groups[0])) < 10:
        return 0
    if label and label.distance <= NEAR:
        return 0 if label.cue in HARMLESS else groups.end()
    return end if groups.end() == end and text[:2].isupper() else 0


def is_card(digits: str) -> bool:
    return bool(len(digits) > 13 and _CARD_ISSUER.fullmatch(digits) and not luhn.checksum(digits))


def _is_routing(digits: str) -> bool:
    """Checks nine digits. The library's `is_valid` is ten times slower, as it cleans its input."""
    return digits.isdigit() and rtn.calc_check_digit(digits[:8]) == digits[8]


def _taxpayer_kind(digits: str, cue: Cue) -> Kind:
    return Kind.ITIN if digits[0] == "9" or cue is Cue.ITIN else Kind.SSN
