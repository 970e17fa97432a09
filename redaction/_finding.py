"""A protected value that was found, and the default mask of a number."""

from dataclasses import dataclass, field
from enum import StrEnum

from ._folding import AsciiFolder, alphanumerics, is_plain


class Kind(StrEnum):
    SSN = "ssn"
    ITIN = "itin"
    BANK_ACCOUNT = "bank_account"
    ROUTING = "routing"
    IBAN = "iban"
    CARD = "card"


TAXPAYER_KINDS = frozenset((Kind.SSN, Kind.ITIN))


@dataclass(frozen=True, slots=True)
class Found:
    """A protected value: `text` is `source[start:end]`, and stays out of the repr."""

    kind: str
    start: int
    end: int
    text: str = field(repr=False)

    @property
    def last4(self) -> str:
        """The last four characters in ASCII, or fewer so that at least four stay hidden."""
        text = self.text
        if not is_plain(text):
            text = AsciiFolder().fold(text, final=True)
        return alphanumerics(text)[4:][-4:]


@dataclass(frozen=True, slots=True)
class Finding(Found):
    """A protected number."""

    kind: Kind


def keep_last4(finding: Finding) -> str:
    stars = "***-**-" if finding.kind in TAXPAYER_KINDS else "****"
    return stars + finding.last4
