import json

import pytest

from doorward.gateway.gate.masking.secret import Subject
from doorward.gateway.gate.masking.values import Masker
from doorward.tools import Item, Page


class Person(Item):
    of = type("Human", (), {})
    id: int
    ssn: str | None = None
    notes: str = ""
    extra: dict = {}  # noqa: RUF012


def test_one_ssn_is_masked_in_a_field_in_a_note_and_in_json_inside_a_string(fields):
    person = Person(
        id=1,
        ssn="536904399",
        notes="Her SSN is 536-90-4399.",
        extra={"raw": json.dumps({"ssn": "536904399"}), "deep": [{"SSN": 536904399}]},
    )
    assert Masker(fields).result(person) == {
        "id": 1,
        "ssn": "***-**-4399",
        "notes": "Her SSN is ***-**-4399.",
        "extra": {"raw": '{"ssn": "***-**-4399"}', "deep": [{"SSN": "***-**-4399"}]},
    }


@pytest.mark.parametrize(
    ("data", "masked"),
    [
        ({"bankAccount": "000123456789"}, {"bankAccount": "****6789"}),
        ({"Bank Account": "12345"}, {"Bank Account": "****5"}),
        ({"bank_account": "****6789"}, {"bank_account": "****6789"}),
        ({"bank_account": "****123456789"}, {"bank_account": "****6789"}),
        ({"bank_account": {"number": "000123456789"}}, {"bank_account": {"number": "****6789"}}),
        ({"bank_account": None}, {"bank_account": None}),
        ({"536-90-4399": "a key"}, {"***-**-4399": "a key"}),
        ({"budget_cents": 5}, {"budget_cents": None}),
    ],
)
def test_a_field_is_masked_by_its_name_however_it_is_spelt(fields, data, masked):
    assert Masker(fields).data(data) == masked


def test_revealing_passes_only_what_the_model_may_read(fields):
    data = {"budget_cents": 5, "ssn": "536-90-4399"}
    assert Masker(fields, {"money", "ssn"}).data(data) == {"budget_cents": 5, "ssn": "***-**-4399"}


def test_each_value_knows_the_row_that_it_is_about(fields):
    people = [Person(id=1, ssn="536-90-4399"), Person(id=2, notes="card 4111 1111 1111 1111")]
    seen = []
    Masker(fields, show=seen.append).result(Page[Person](items=people, total=2, next_cursor=None))
    assert [(s.field_class, s.subject) for s in seen] == [
        ("ssn", Subject(type="Human", id="1")),
        ("bank", Subject(type="Human", id="2")),
    ]
    assert "536" not in repr(seen)
