"""No schema makes a check cost more than its value's size warrants."""

import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from doorward.gateway.policy.catalog.json_schema import Constraints

BACKTRACKS = "^(a|aa)+$"
LOOKS_AHEAD = "^(?!x)(a|aa)+$"
NEAR_MISS = "a" * 60 + "!"
TOO_LONG = "the arguments: a text takes too long to hold to its pattern"


def complaint(schema, value):
    return Constraints(schema).complaint(value)


def places_of(pattern):
    """Each keyword that reads a pattern, with a function that puts a text where it reads."""
    named = {"patternProperties": {pattern: {}}}
    draft_7 = "http://json-schema.org/draft-07/schema#"
    return [
        ({"pattern": pattern}, lambda text: text),
        ({"items": {"$schema": draft_7, "pattern": pattern}}, lambda text: [text]),
        ({"propertyNames": {"pattern": pattern}}, lambda text: {text: 1}),
        ({"additionalProperties": False} | named, lambda text: {text: 1}),
        ({"unevaluatedProperties": False, "allOf": [named]}, lambda text: {text: 1}),
    ]


@pytest.mark.parametrize("pattern", [BACKTRACKS, LOOKS_AHEAD])
def test_a_backtracking_pattern_ends_in_a_refusal_wherever_it_stands(pattern):
    for schema, around in places_of(pattern):
        assert complaint(schema, around("aaa")) is None
        assert complaint(schema, around(NEAR_MISS)) is not None


def test_a_pattern_that_is_given_up_allows_nothing():
    assert complaint({"not": {"pattern": LOOKS_AHEAD}}, NEAR_MISS) == TOO_LONG
    assert complaint({"patternProperties": {LOOKS_AHEAD: False}}, {NEAR_MISS: 1}) == TOO_LONG


def test_texts_that_are_each_quick_enough_share_one_time_limit():
    schema = {"items": {"not": {"pattern": LOOKS_AHEAD}}}
    assert complaint(schema, ["a" * 16 + "!"]) is None
    assert complaint(schema, ["a" * 16 + "!"] * 5000) == TOO_LONG


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^(?=.*\d)(?=.*[A-Z]).{8,}$", "Passw0rd", "password"),
        (r"^(?!\.)[\w.]+(?<!\.)$", "a.b", "a."),
        (r"^(?:(?!x)a$|[$]\$)", "$$", "a\n"),
        (r"^(\w)\1$", "aa", "ab"),
        (r"^(?!.*  ).+$", "a " * 400_000, "a  " * 300_000),
        (r"^\p{L}{1,64}\p{L}*$", "\u00e9" * 9000, "\u00e9" * 8000 + "\n"),
        (r"^(?:[A-Za-z0-9+/]{4})*$", "QUJD" * 250_000, "QUJD" * 250_000 + "!"),
    ],
    ids=range(7),
)
def test_patterns_of_real_schemas_hold_at_any_length(pattern, good, bad):
    assert complaint({"pattern": pattern}, good) is None
    assert '"pattern"' in complaint({"pattern": pattern}, bad)


@pytest.mark.parametrize("engine", ["", "(?!#)"], ids=["linear", "backtracking"])
@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\d+$", "42", "\u0664\u0662"),
        (r"^[^\D]$", "4", "\u0664"),
        (r"^[\w-.]+$", "a-b.c", "\u00e9"),
        (r"^\W$", "\u00e9", "_"),
        (r"^\s\S$", "\ufeff\x85", "\x85a"),
        (r"^a$", "a", "a\n"),
        (r"^a.$", "ab", "a\r"),
        (r"a\b", "a\u00e9", "ab"),
        (r"^\p{L}\P{L}$", "\u00e91", "1\u00e9"),
        (r"^(?<twice>\d)\k<twice>$", "11", "12"),
        (r"^\<[^][a&&b[]\>$", "<\n&>", "<\nc>"),
        (r"^\cJ\u{1F600}[\uD83D\uDE00-\uD83D\uDE01]$", "\n\U0001f600\U0001f601", "\nab"),
        (r"^[[:alpha:]+--]+\z", "a,", "1"),
    ],
    ids=range(13),
)
def test_patterns_are_read_as_ecma_262(engine, pattern, good, bad):
    assert complaint({"pattern": engine + pattern}, good) is None
    assert '"pattern"' in complaint({"pattern": engine + pattern}, bad)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("int32", 2**31 - 1, 2**31),
        ("date-time", "2026-01-01T09:00:00.5+01:00", "20260101T0900Z"),
        ("date-time", "2026-01-01T09:00:00Z", "2026-02-30T09:00:00Z"),
    ],
)
def test_a_known_format_is_enforced_and_an_unknown_one_only_describes(name, good, bad):
    assert complaint({"format": name}, good) is None
    assert '"format"' in complaint({"format": name}, bad)
    assert "as 2025-01-31 does" in complaint({"format": "date"}, "today")
    assert complaint({"format": f"our-{name}", "x-limit": 1}, bad) is None


def test_a_repeated_group_is_not_backtracked_over_a_huge_text():
    assert complaint({"pattern": "^((?!<).)*$"}, "a" * 100_000) is None
    assert complaint({"pattern": "^((?!<).)*$"}, "a" * 200_000) == TOO_LONG


def test_other_threads_run_while_a_pattern_searches_a_long_text():
    schema = Constraints({"pattern": r"\w{1,64}\s"})
    searching = threading.Thread(target=schema.complaint, args=["a" * 200_000])
    searching.start()
    turns = 0
    while searching.is_alive():
        searching.join(0.0001)
        turns += 1
    assert turns > 10


def test_unique_items_are_not_compared_pair_by_pair():
    compared = []

    class Text(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            compared.append(other)
            return str.__eq__(self, other)

    rows = [{"name": Text(number)} for number in range(300)]
    assert complaint({"uniqueItems": True}, rows) is None
    assert complaint({"uniqueItems": True}, [*rows, {"name": "7"}]) is not None
    assert len(compared) <= len(rows)


def test_a_price_is_a_multiple_of_a_cent():
    assert complaint({"multipleOf": 0.01}, 19.99) is None
    assert complaint({"multipleOf": 0.01}, 19.995) is not None


KEYS = st.sampled_from(["a", "ab", "b"])
VALUES = st.recursive(
    st.sampled_from([0, 1, 1.0, True, False, None, "a", "b"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=4,
)
LEAVES = [True, False, {"type": "integer"}, {"pattern": "^a"}, {"uniqueItems": True}]


def schemas_of(inner):
    several = st.lists(inner, min_size=1, max_size=2)
    by_key = st.dictionaries(KEYS, inner, max_size=2)
    keywords = (
        dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], several)
        | dict.fromkeys(["properties", "patternProperties"], by_key)
        | dict.fromkeys(["additionalProperties", "unevaluatedProperties"], inner)
        | dict.fromkeys(["unevaluatedItems", "contains"], inner)
    )
    entry = st.one_of(st.tuples(st.just(name), value) for name, value in keywords.items())
    return st.lists(entry, min_size=1, max_size=3).map(dict)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    schemas_of(st.sampled_from(LEAVES) | schemas_of(st.sampled_from(LEAVES))),
    st.lists(VALUES, min_size=5, max_size=5),
)
def test_verdicts_are_those_of_the_library(schema, values):
    ours, theirs = Constraints(schema), Draft202012Validator(schema)
    for value in values:
        assert (ours.complaint(value) is None) == theirs.is_valid(value)
