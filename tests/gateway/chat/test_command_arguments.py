import pytest

from doorward.gateway.chat import command_arguments

FIELDS = {
    "notes": {"type": "string"},
    "day": {"type": "string", "format": "date"},
    "order_id": {"type": "string"},
    "cost_cents": {"type": "integer"},
    "tags": {"type": "array"},
}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("notes=\u2018Ann\u2019s roof\u2019", {"notes": "Ann\u2019s roof"}),
        ("notes=\u2019a b\u2019 order_id=\u201dc d\u201d", {"notes": "a b", "order_id": "c d"}),
        ("notes='a b\u2019 order_id='c'", {"notes": "a b", "order_id": "c"}),
        ("notes=\u201ea b\u201c", {"notes": "a b"}),
        ('notes="a \u201cb\u201d \u2014\u00a0c"', {"notes": "a \u201cb\u201d \u2014\u00a0c"}),
        ("day=2030\u201303\u201115\u00a0\u200bnotes=", {"day": "2030-03-15", "notes": ""}),
        ("order_id=A\u20137 cost_cents=\u2212$5", {"order_id": "A-7", "cost_cents": -500}),
        ("tags=[\u201ca\u201d] notes=\u201cb\u201d", {"tags": ["a"], "notes": "b"}),
        ("{\u201cnotes\u201d: \u201ca\u201d}", {"notes": "a"}),
        ('{"notes": "\u201ca\u201d"}', {"notes": "\u201ca\u201d"}),
    ],
)
def test_what_a_phone_substitutes_is_understood_and_free_text_stays_as_typed(typed, meant):
    assert command_arguments.read(typed, FIELDS) == meant
