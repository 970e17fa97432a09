"""Days, times and periods, in the organisation's time zone."""

import calendar
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from fractions import Fraction
from typing import Any

from sqlalchemy import ColumnElement, SQLColumnExpression

from doorward.tools import Conflict, InvalidArguments
from doorward.tools.lynkedup.arguments import FIRST_DAY, LAST_DAY

_MONTHS = "january february march april may june july august september october november december"
_UNIT_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_UNIT_OF_INITIAL = {"w": "week", "m": "month", "q": "quarter", "y": "year"}
_RELATIVE = re.compile(
    r"(?:(?:this|current)[ -]|(?P<last>last|previous|prior)[ -])?"
    r"(?P<unit>week|month|quarter|year)(?P<to_date>[ -]to[ -]date)?"
)
_ISO = r"(\d{4}-\d\d-\d\d)"


@dataclass(frozen=True)
class Span:
    """Whole days, both ends included."""

    start: date = FIRST_DAY
    end: date = LAST_DAY

    def __post_init__(self) -> None:
        if self.start > self.end:
            raise Conflict("The period ends before it starts.")
        if self.start < FIRST_DAY or self.end > LAST_DAY:
            raise InvalidArguments(f"A period lies between {FIRST_DAY} and {LAST_DAY}.")

    def contains(self, day: SQLColumnExpression[Any]) -> ColumnElement[bool]:
        return day.between(self.start, self.end)

    def contains_instant(
        self, instant: SQLColumnExpression[Any], now: datetime
    ) -> ColumnElement[bool]:
        start = datetime.combine(self.start, time(), now.tzinfo)
        end = datetime.combine(self.end + timedelta(1), time(), now.tzinfo)
        return (instant >= start) & (instant < end)

    @property
    def months(self) -> Fraction:
        """The length in months. A part of a month counts by its days."""
        days_in_first = calendar.monthrange(self.start.year, self.start.month)[1]
        days_in_last = calendar.monthrange(self.end.year, self.end.month)[1]
        whole = _month_number(self.end) - _month_number(self.start)
        before_start = Fraction(self.start.day - 1, days_in_first)
        return whole - before_start + Fraction(self.end.day, days_in_last)


def parse_period(text: str, now: datetime) -> Span:
    try:
        span = _parse(" ".join(text.lower().replace("_", " ").split()), now.date())
    except ValueError:
        span = None
    if span is None:
        raise InvalidArguments(
            "period is not understood. Use MTD, QTD, YTD, last month, last year to date, "
            "last 30 days, Q1 2026, March 2026, 2026, all, or 2026-01-01..2026-03-31."
        )
    return span


def _parse(text: str, today: date) -> Span | None:
    if text in ("all", "all time", "all-time"):
        return Span(FIRST_DAY, today)
    if text == "today":
        return Span(today, today)
    if text == "yesterday":
        return Span(today - timedelta(1), today - timedelta(1))
    if match := re.fullmatch(rf"{_ISO}(?: ?(?:\.\.|to|/) ?{_ISO})?", text):
        return Span(date.fromisoformat(match[1]), date.fromisoformat(match[2] or match[1]))
    if match := re.fullmatch(r"(?:last|past) (\d{1,4}) days", text):
        return Span(today - timedelta(int(match[1]) - 1), today)
    if match := _RELATIVE.fullmatch(_expand_initials(text)):
        unit = match["unit"]
        if not match["last"]:
            end = today
        elif match["to_date"]:
            end = _one_earlier(unit, today)
        else:
            end = _start_of(unit, today) - timedelta(1)
        return Span(_start_of(unit, end), end)
    if match := re.fullmatch(r"(\d{4})(?:-(\d\d))?", text):
        if match[2]:
            return _months_from(int(match[1]), int(match[2]), 1)
        return _months_from(int(match[1]), 1, 12)
    named = re.sub(r"^(\d{4})[ -]?(q\d)$", r"\2 \1", text)
    if match := re.fullmatch(r"(q[1-4]|[a-z]{3,}),?(?:[ -]?(\d{4}))?", named):
        name = match[1]
        year = int(match[2] or today.year)
        if name[1].isdigit():
            return _months_from(year, 3 * int(name[1]) - 2, 3)
        for number, month in enumerate(_MONTHS.split(), 1):
            if month.startswith(name):
                return _months_from(year, number, 1)
    return None


def _expand_initials(text: str) -> str:
    """Expands "ytd" to "year to date", and "lytd" or "pytd" to "last year to date"."""
    text = re.sub(r"^[lp](?=[wmqy]td$)", "last ", text)
    return re.sub(r"\b([wmqy])td$", lambda match: f"{_UNIT_OF_INITIAL[match[1]]} to date", text)


def _one_earlier(unit: str, day: date) -> date:
    """Returns the same day one unit earlier, or the last day of that month if it is shorter."""
    if unit == "week":
        return day - timedelta(weeks=1)
    year, months_past = divmod(_month_number(day) - 1 - _UNIT_MONTHS[unit], 12)
    month = months_past + 1
    return date(year, month, min(day.day, calendar.monthrange(year, month)[1]))


def _start_of(unit: str, day: date) -> date:
    if unit == "week":
        return day - timedelta(day.weekday())
    return date(day.year, day.month - (day.month - 1) % _UNIT_MONTHS[unit], 1)


def _months_from(year: int, month: int, count: int) -> Span:
    last = month + count - 1
    return Span(date(year, month, 1), date(year, last, calendar.monthrange(year, last)[1]))


def _month_number(day: date) -> int:
    return day.year * 12 + day.month


def future_instant(day: date, clock: str, now: datetime) -> datetime:
    instant = datetime.combine(day, time.fromisoformat(clock), now.tzinfo)
    if instant.astimezone(UTC).astimezone(now.tzinfo).time() != instant.time():
        raise Conflict("The clocks go forward then, so that time does not exist.")
    if instant <= now:
        raise Conflict(f"That time has passed. Today is {now.date()}.")
    return instant
