"""How money, times and counts read in previews, receipts and notifications."""

from datetime import datetime

from doorward.tools import InvalidArguments

_MAX_NOTES = 10_000


def dollars(cents: int) -> str:
    whole, part = divmod(abs(cents), 100)
    return f"{'-' if cents < 0 else ''}${whole:,}.{part:02}"


def when(instant: datetime, now: datetime) -> str:
    local = instant.astimezone(now.tzinfo)
    clock = f"{local.hour % 12 or 12}:{local:%M} {'am' if local.hour < 12 else 'pm'}"
    return f"{local:%a %b} {local.day}, {local.year} at {clock}"


def titled(word: str) -> str:
    return word.replace("_", " ").title()


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def with_note(notes: str | None, note: str | None) -> str | None:
    """A new note goes under the old ones, and never replaces them."""
    joined = "\n".join(filter(None, (notes, note)))
    if note and len(joined) > _MAX_NOTES:
        raise InvalidArguments(f"The notes would pass {_MAX_NOTES:,} characters.")
    return joined or None
