"""Find and mask SSN, ITIN, bank account, routing, IBAN and card numbers in free text."""

from ._finding import Finding, Kind
from ._masking import StreamMasker, find, finditer, mask

__all__ = ["Finding", "Kind", "StreamMasker", "find", "finditer", "mask"]
