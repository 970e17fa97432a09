"""How money, times and counts read in previews, receipts and notifications."""

from datetime import date, datetime

from doorward.tools import Conflict

_MAX_NOTES = 10_000


def dollars(cents: int) -> str:
    whole, part = divmod(abs(cents), 100)
    sign = "-" if cents < 0 else ""
    return f"{sign}${whole:,}.{part:02}"


def day(on: date) -> str:
    return f"{on:%b} {on.day}, {on.year}"


def when(instant: datetime, now: datetime) -> str:
    local = instant.astimezone(now.tzinfo)
    am_or_pm = "am" if local.hour < 12 else "pm"
    clock = f"{local.hour % 12 or 12}:{local:%M} {am_or_pm}"
    return f"{local:%a} {day(local)} at {clock}"


def titled(word: str) -> str:
    return word.replace("_", " ").title()


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def with_note(notes: str | None, note: str | None) -> str | None:
    """Appends a note to the old ones, which it never replaces."""
    joined = "\n".join(text for text in (notes, note) if text)
    if note and len(joined) > _MAX_NOTES:
        raise Conflict(f"The notes would pass {_MAX_NOTES:,} characters.")
    return joined or None
