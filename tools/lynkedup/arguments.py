"""Argument types: bounded, and tolerant of how people and models spell things."""

import re
from datetime import date
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

FIRST_DAY = date(2000, 1, 1)
LAST_DAY = date(2099, 12, 31)
MAX_CENTS = 10**10


def as_word(text: str) -> str:
    """Reads "Hot Lead" and "hot-lead" as `hot_lead`."""
    return re.sub(r"[\s_-]+", "_", text.strip().lower())


def any_spelling(**aliases: str) -> BeforeValidator:
    """Reads a choice as `as_word` does, and each alias as the word that it stands for."""

    def normalize(value: object) -> object:
        if not isinstance(value, str):
            return value
        word = as_word(value)
        return aliases.get(word, word)

    return BeforeValidator(normalize)


def _plausible(day: date) -> date:
    if not FIRST_DAY <= day <= LAST_DAY:
        raise ValueError(f"the year must be from {FIRST_DAY.year} to {LAST_DAY.year}")
    return day


def _as_24_hour_time(text: str) -> str:
    compact = re.sub(r"\s|\.(?!\d)", "", text.lower()).replace("noon", "12pm")
    match = re.fullmatch(r"([0-9]{1,2})(?:[:.]([0-5][0-9])(?::00)?)?([ap]m)?", compact)
    if match:
        hour = int(match[1])
        minute = match[2]
        am_or_pm = match[3]
        if am_or_pm and 1 <= hour <= 12:
            hour %= 12
            if am_or_pm == "pm":
                hour += 12
            return f"{hour:02}:{minute or '00'}"
        # "2:30" is more likely the afternoon than the night, but it could be either.
        is_ambiguous = re.fullmatch("[1-7]", match[1])
        if not am_or_pm and minute and hour < 24 and not is_ambiguous:
            return f"{hour:02}:{minute}"
    raise ValueError('give a time such as "14:00" or "2pm"')


# The patterns state the usual spellings. The validators and handlers also read others.
_DAY = (
    "20([0-9]{2}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)"
    "|(0[13578]|1[02])-31)|([02468][048]|[13579][26])-02-29)"
)
_CLOCK = (
    "^(([01][0-9]|2[0-3]|[089])[:.][0-5][0-9]|(0?[1-9]|1[0-2])([:.][0-5][0-9])? ?[AaPp][Mm]|noon)$"
)
PERIOD = (
    "^(all|today|yesterday|[WMQY]TD|[wmqy]td|last [1-9][0-9]{0,2} days"
    "|(this|last) (week|month|quarter|year)( to date)?"
    "|((Q[1-4]|January|February|March|April|May|June|July|August|September|October|November"
    rf"|December) )?20[0-9]{{2}}|{_DAY}(\.\.{_DAY})?)$"
)

Day = Annotated[date, Field(json_schema_extra={"pattern": f"^{_DAY}$"}), AfterValidator(_plausible)]
Clock = Annotated[
    str,
    Field(
        max_length=20, description="Local, as 14:00 or 2pm", json_schema_extra={"pattern": _CLOCK}
    ),
    AfterValidator(_as_24_hour_time),
]
Period = Annotated[
    str,
    Field(
        max_length=40,
        description="MTD, QTD, YTD, last month, Q1 2026, all or DATE..DATE",
        json_schema_extra={"pattern": PERIOD},
    ),
]
Cents = Annotated[int, Field(ge=1, le=MAX_CENTS)]
Title = Annotated[str, Field(min_length=1, max_length=200)]
Reason = Annotated[str, Field(min_length=1, max_length=2000)]
Notes = Annotated[str, Field(max_length=2000)]
