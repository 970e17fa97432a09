"""The usual spellings of an SSN or a bank number, in a syntax that PostgreSQL and Python share."""

import re

_LABEL = r"\b(?:ssn|social security|itin|tax ?id|account|acct|routing|aba|iban|card)\b"
_GAP = r'(?:[^0-9"]{0,24}|": ?")'
"""It stops short of a number in JSON, which would be JSON no more if it were blanked."""
NUMBERS = "|".join(
    (
        r"\b[0-9]{3}[-. ][0-9]{2}[-. ][0-9]{4}\b",
        r"\b[3-6][0-9]{3}(?:[- ]?[0-9]{4}){3}\b",
        r"\b3[47][0-9]{2}[- ]?[0-9]{6}[- ]?[0-9]{5}\b",
        rf"({_LABEL}{_GAP})(?:[0-9]{{7,}}|[a-z]{{2}}[0-9]{{2}}(?: ?[a-z0-9]{{4}}){{3,7}}[0-9]*)",
    )
)
HINT = "[0-9][-. 0-9][0-9][0-9][0-9][0-9]"
"""A quick first test, as a pattern or a glob, which dates and most other text do not pass."""
BLANK = r"\1[protected]"
_IN_BYTES = re.compile(NUMBERS.encode(), re.IGNORECASE)


def without_numbers(stored: bytes) -> bytes:
    """Blanks each protected number in a stored text.

    It takes bytes, so that text which is not UTF-8 raises no error from a hidden row.
    """
    return _IN_BYTES.sub(BLANK.encode(), stored)
