from datetime import UTC, date, datetime
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from doorward.tools import InvalidArguments
from doorward.tools.lynkedup import pack
from doorward.tools.lynkedup.arguments import Clock
from doorward.tools.lynkedup.periods import Span, parse_period

THURSDAY = datetime(2028, 2, 10, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("said", "start", "end"),
    [
        ("MTD", "2028-02-01", "2028-02-10"),
        ("qtd", "2028-01-01", "2028-02-10"),
        ("Year-to-date", "2028-01-01", "2028-02-10"),
        ("this_week", "2028-02-07", "2028-02-10"),
        ("last week", "2028-01-31", "2028-02-06"),
        ("last month", "2028-01-01", "2028-01-31"),
        ("last quarter", "2027-10-01", "2027-12-31"),
        ("last year", "2027-01-01", "2027-12-31"),
        ("last year to date", "2027-01-01", "2027-02-10"),
        ("Prior YTD", "2027-01-01", "2027-02-10"),
        ("LYTD", "2027-01-01", "2027-02-10"),
        ("last quarter-to-date", "2027-10-01", "2027-11-10"),
        ("previous_month_to_date", "2028-01-01", "2028-01-10"),
        ("last week to date", "2028-01-31", "2028-02-03"),
        ("last 30 days", "2028-01-12", "2028-02-10"),
        ("yesterday", "2028-02-09", "2028-02-09"),
        (" Q1  2026", "2026-01-01", "2026-03-31"),
        ("2026-Q4", "2026-10-01", "2026-12-31"),
        ("Q2", "2028-04-01", "2028-06-30"),
        ("February", "2028-02-01", "2028-02-29"),
        ("Sept 2026", "2026-09-01", "2026-09-30"),
        ("2026-02", "2026-02-01", "2026-02-28"),
        ("2026", "2026-01-01", "2026-12-31"),
        ("2026-01-05 to 2026-01-06", "2026-01-05", "2026-01-06"),
        ("all", "2000-01-01", "2028-02-10"),
    ],
)
def test_periods(said, start, end):
    span = parse_period(said, THURSDAY)
    assert (span.start.isoformat(), span.end.isoformat()) == (start, end)


@pytest.mark.parametrize(
    "said",
    ["", "soon", "Q5 2026", "Q1 26", "0000", "Q4 9999", "2026-13", "2026-02-30", "last 0 days"],
)
def test_what_is_not_a_period_is_refused(said):
    with pytest.raises(InvalidArguments):
        parse_period(said, THURSDAY)


@pytest.mark.parametrize(
    ("said", "today", "end"),
    [
        ("last year to date", "2028-02-29", "2027-02-28"),
        ("last month to date", "2027-03-31", "2027-02-28"),
        ("last month to date", "2028-01-01", "2027-12-01"),
        ("last quarter to date", "2027-12-31", "2027-09-30"),
    ],
)
def test_to_date_stays_inside_the_earlier_period(said, today, end):
    assert parse_period(said, datetime.fromisoformat(today)).end.isoformat() == end


@pytest.mark.parametrize("period", ["last year", "YTD", "Q1 2026", "March", "2026", "today", "all"])
@pytest.mark.parametrize("more", ["since {}", "before {}", "{} and 2025", "{} last year", "{} 15"])
def test_a_period_with_more_words_is_not_half_read(period, more):
    with pytest.raises(InvalidArguments):
        parse_period(more.format(period), THURSDAY)


@given(st.from_regex(r"(last |q\d |may )?\d{1,5}( days|(-\d\d){0,2})", fullmatch=True))
def test_a_period_is_plausible_or_refused(said):
    try:
        span = parse_period(said, THURSDAY)
    except InvalidArguments:
        return
    assert date(2000, 1, 1) <= span.start <= span.end < date(2100, 1, 1)


def test_a_part_of_a_month_counts_by_its_days():
    assert Span(date(2026, 1, 1), date(2026, 3, 31)).months == 3
    assert Span(date(2025, 12, 31), date(2026, 2, 14)).months == Fraction(1, 31) + Fraction(3, 2)


def test_times():
    read = TypeAdapter(Clock).validate_python
    said = ["2pm", "2:30 P.M.", "2.30pm", "12am", "12pm", "noon", "9:05", "14:00:00"]
    assert " ".join(map(read, said)) == "14:00 14:30 14:30 00:00 12:00 12:00 09:05 14:00"
    assert read("02:30") == "02:30"
    for unclear in (
        "2",
        "2:30",
        "13pm",
        "0am",
        "24:00",
        "9:60",
        "14:00Z",
        "14:00+02:00",
        "afternoon",
        "",
    ):
        with pytest.raises(ValidationError):
            read(unclear)


def test_every_argument_is_bounded():
    def unbounded(schema):
        if isinstance(schema, dict):
            bounds = {
                "string": {"maxLength", "enum", "format"},
                "integer": {"maximum"},
                "array": {"maxItems"},
            }.get(str(schema.get("type")))
            if bounds and not bounds & schema.keys():
                yield schema
            schema = list(schema.values())
        for part in schema if isinstance(schema, list) else ():
            yield from unbounded(part)

    assert list(unbounded([tool.input.model_json_schema() for tool in pack.tools])) == []


async def test_a_junk_cursor_is_refused(refused):
    for cursor in ("abc", "-1", "1.5", "9" * 20, "²"):
        assert "cursor" in await refused(422, "admin", "get_all_properties", cursor=cursor)
