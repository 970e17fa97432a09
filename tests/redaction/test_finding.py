import json

import pytest

from doorward.redaction import Kind, find, mask

from .notes import FILES, read


def test_the_corpus_is_right_but_for_the_known_limits():
    notes = read(*FILES)
    assert [secret for note in notes for secret in note.missed()] == ["470293816", "529-10-4476"]
    assert [number for note in notes for number in note.damaged()] == [
        "10443720001928374",
        "1029384756",
        "250 50 1000",
        "120-48-2400",
    ]


@pytest.mark.parametrize(
    ("text", "kind", "masked"),
    [
        ("SSN 274-83-1950.", Kind.SSN, "SSN ***-**-1950."),
        ("SSN ２７４８３１９５０", Kind.SSN, "SSN ***-**-1950"),
        ("SSN 274\\u201383\\u20131950", Kind.SSN, "SSN ***-**-1950"),
        ("927-78-4410", Kind.ITIN, "***-**-4410"),
        ("acct 7731904426", Kind.BANK_ACCOUNT, "acct ****4426"),
        ("acct 448120", Kind.BANK_ACCOUNT, "acct ****20"),
        ("ABA 021000021", Kind.ROUTING, "ABA ****0021"),
        ("to GB29 NWBK 6016 1331 9268 19 now", Kind.IBAN, "to ****6819 now"),
        ("4242 4242 4242 4242", Kind.CARD, "****4242"),
        ("account 4242424242424242", Kind.CARD, "account ****4242"),
        ("in 2026 4012 8888 8888 1881", Kind.CARD, "in 2026 ****1881"),
    ],
)
def test_each_kind_is_named_and_masked(text, kind, masked):
    assert [finding.kind for finding in find(text)] == [kind]
    assert mask(text) == masked


def test_a_finding_keeps_its_number_out_of_its_repr():
    (finding,) = find("274-83-1950")
    assert finding.text == "274-83-1950"
    assert "1950" not in repr(finding)


@pytest.mark.parametrize(
    "text",
    [
        "SSN {{ssn:abcdefgh}}",
        "482019375 is {{bank_account:abcdefgh}}",
        "{{ssn:abcdefgh}} 482019375",
        "bank account DW-ABCDEF",
        "bank account DW-234567",
    ],
)
def test_placeholders_and_references_are_left_alone(text):
    assert mask(text) == text


def test_braces_do_not_hide_a_real_number():
    assert mask("{{ssn:274831950}}") == "{{ssn:***-**-1950}}"


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_json_inside_strings_is_masked_and_still_parses(depth):
    value = {"note": "SSN:\n274–83–1950", "account": "7731904426", "row": "7731904427"}
    for _ in range(depth):
        value = json.dumps(value)
    value = mask(value)
    for _ in range(depth):
        value = json.loads(value)
    assert value == {"note": "SSN:\n***-**-1950", "account": "****4426", "row": "7731904427"}


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " | ", "   "])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("opening", ["", "\ufeff", "Payees, March\n", "Payees\n\n"])
def test_a_heading_labels_its_whole_column(delimiter, newline, opening):
    def table(account):
        rows = [["Name", "ACCOUNT", "Invoice"], *[["Apex", account, "304918265"]] * 40]
        return (opening + "\n".join(map(delimiter.join, rows))).replace("\n", newline)

    assert mask(table("7731904426")) == table("****4426")
