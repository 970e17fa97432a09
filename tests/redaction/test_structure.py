"""Numbers in markup, and the scan of keys on text that is broken in every way."""

import random
from itertools import pairwise

import pytest

from doorward.redaction import StreamMasker, find, mask
from doorward.redaction.fields import fields_in
from doorward.redaction.keys import is_label

MARKS = [
    *"{}[]()\"',:=<>&|\t\n\\ é\u200b",
    *['\\"', '\\\\\\"', '""', '"""', "\\n", "\n  ", "\n- ", "\r\n", "&quot;", "&#8209;", "&amp;"],
    *["<tr>", "</tr>", "<td>", "</td>", "<th>", "<b>", "</b>", "<p>", "<ACCTID>", "<Id>", "</Id>"],
    *["<dt>", "</dt>", "<dd>", "<label>", "</label>", "<![CDATA[", "<a ", "/>", "[ssn]\n", "**"],
    *['"value": ', '"name": "SSN"', '"columns": [', '"ssn"', "account", "colspan=2", "x" * 70],
    *["318470925", "318-47-0925", "6620184975", "4012 8888 8888 1881", "31", "847", "-", "."],
]


def broken_texts(count):
    chance = random.Random(count)
    for _ in range(count):
        yield "".join(chance.choices(MARKS, k=chance.randint(2, 200)))


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Debit card 503812906417 failed", "Debit card ****6417 failed"),
        ("Run 6205 5000 0000 0000 004 now", "Run ****0004 now"),
        ("Run 6205500000000000004 now", "Run ****0004 now"),
        ("id: 6205500000000000004", "id: 6205500000000000004"),
        ("Hers is 318&#x2011;47&#x2011;0925.", "Hers is ***-**-0925."),
        ("Hers is 318&amp;ndash;47&amp;ndash;0925.", "Hers is ***-**-0925."),
        ("Hers is 318-<b>47</b>-0925.", "Hers is ***-**-0925."),
        ("Hers is 318-47-**0925**.", "Hers is ***-**-0925**."),
        ("<p>SSN: <code>318470925</code></p>", "<p>SSN: <code>***-**-0925</code></p>"),
        ("318-47-0925402-66-3918", "***-**-0925***-**-3918"),
        ("TINs 927-784410, 91870-3356", "TINs ***-**-4410, ***-**-3356"),
        ("TINs 92778-4410 918-703356", "TINs ***-**-4410 ***-**-3356"),
        ("ssn,zip\n318470925.0,78701", "ssn,zip\n***-**-0925.0,78701"),
        ("Calls made:\n318\n47\n1925", "Calls made:\n318\n47\n1925"),
        ("<DbtrAcct><Id><Othr><Id>6620184975<", "<DbtrAcct><Id><Othr><Id>****4975<"),
        ("<Account><Id>6620184975</Id>", "<Account><Id>6620184975</Id>"),
        ("<STMT><ACCTID>6620184975<FITID>20260118", "<STMT><ACCTID>****4975<FITID>20260118"),
        ("- acct: 6620184975\n  seq: 83744576", "- acct: ****4975\n  seq: 83744576"),
        ("ssn: 318470925\nspouse: 402663918", "ssn: ***-**-0925\nspouse: ***-**-3918"),
    ],
)
def test_a_number_is_read_through_its_markup(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize(
    ("under", "found"),
    [
        (["employee", "taxId"], True),
        (["tax", "id"], True),
        (["ssn", "primary"], True),
        (["ssn", "invoice"], False),
        (["account", "employees"], False),
        ([], False),
    ],
)
def test_the_keys_that_a_text_stands_under_are_its_labels(under, found):
    assert bool(find("318470925", under=under)) == found


def test_a_long_text_is_masked_as_its_parts_are():
    row = '{"value": "318470925", "name": "SSN"}, {"value": "318470925", "name": "é"},\n'
    assert mask(row * 500) == mask(row) * 500 != row * 500


def test_a_stream_equals_the_whole_however_broken_its_notation():
    chance = random.Random(2)
    for text in broken_texts(300):
        cuts = sorted(chance.choices(range(len(text)), k=len(text) // chance.choice([2, 30])))
        stream = StreamMasker(repr)
        pieces = [stream.feed(text[start:end]) for start, end in pairwise([0, *cuts, len(text)])]
        assert "".join(pieces) + stream.finish() == mask(text, repr), text


def test_a_field_lies_within_its_text_however_broken_its_notation():
    for text in broken_texts(200):
        for field in fields_in(text, is_label, lambda *_: True):
            assert 0 <= field.start < field.end <= len(text), text
