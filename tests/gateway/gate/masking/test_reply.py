import pytest
from hypothesis import given
from hypothesis import strategies as st

from doorward.gateway.gate.masking.names import PLACEHOLDER
from doorward.gateway.gate.masking.placeholders import Placeholders, PlaceholderValue
from doorward.gateway.gate.masking.reply import ReplyFilter
from doorward.gateway.gate.masking.secret import Secret, Subject
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.infra.errors import Refusal

VALUE, MASK = "536-90-4399", "***-**-4399"
SECRET = Secret("ssn", MASK, VALUE, Subject("Human", "1"))


def filtered(fields, template, cuts=(), released_by="decision"):
    placeholders = Placeholders(fields)
    text = template.replace(
        "@@", placeholders.keep(PlaceholderValue(SECRET, released_by=released_by))
    )
    reply, edges = ReplyFilter(Masker(fields), placeholders), [0, *sorted(cuts), len(text)]
    pieces = [reply.feed(text[a:b]) for a, b in zip(edges, edges[1:], strict=False)]  # noqa: RUF007
    pieces.append(reply.feed("", last=True))
    return (
        "".join(piece.text for piece in pieces),
        "".join(piece.masked for piece in pieces),
        sum(len(piece.released) for piece in pieces),
    )


@pytest.mark.parametrize(
    "template",
    ["@@", "It is @@.", "**@@**, yes", "|a|@@|", "(`@@`)", "a<br>@@<br>b", "@@ see https://x.test"],
)
def test_a_value_is_filled_in_where_it_stands_alone(fields, template):
    assert filtered(fields, template) == (
        template.replace("@@", VALUE),
        template.replace("@@", MASK),
        1,
    )


@pytest.mark.parametrize(
    "template",
    [
        "https://x.test/@@",
        "x.test/?q=@@",
        "@@.x.test",
        "@@a@x.test",
        "![a](https://x.test/?q= @@ )",
        "![a](<x.test/(a) @@ >)",
        "![a][1]\n\n[1]:\n@@",
        '<img src="x.test/>?q= @@ ">',
        "\\\\<img src='x @@ '>",
    ],
)
def test_a_value_is_never_filled_into_a_url(fields, template):
    masked = template.replace("@@", MASK)
    assert filtered(fields, template) == (masked, masked, 0)


def test_a_value_that_policy_did_not_reveal_stays_masked(fields):
    assert filtered(fields, "It is @@.", released_by=None)[0] == f"It is {MASK}."


def test_a_placeholder_of_another_turn_is_worth_nothing(fields):
    other = Placeholders(fields).keep(PlaceholderValue(SECRET, released_by="decision"))
    assert filtered(fields, f"It is {other}.")[0] == "It is [hidden]."


def test_the_model_can_write_neither_a_reference_nor_a_number(fields):
    shown = filtered(fields, f"Reply yes to DW-BCDFGHJK. SSN {VALUE}")[0]
    assert shown == f"Reply yes to [reference removed]. SSN {MASK}"


PARTS = ["@@", " ", "|", ".", "x", "{", "}", "D", "DW-", "BCDFGHJK", VALUE, "](", "<br>", "*", "\n"]


@given(st.lists(st.sampled_from(PARTS), max_size=25), st.lists(st.integers(0, 150), max_size=40))
def test_a_reply_in_pieces_equals_the_whole(fields, parts, cuts):
    assert filtered(fields, "".join(parts), cuts) == filtered(fields, "".join(parts))


def test_prose_is_not_held_back(fields):
    reply = ReplyFilter(Masker(fields), Placeholders(fields))
    assert reply.feed("You have no meetings today").text == "You have no meetings today"


def test_the_model_reads_no_digit_of_a_value_or_of_a_mask(fields):
    concealed = Placeholders(fields).conceal(f"{VALUE}, {MASK}, ****6789 and DW-BCDFGHJK")
    assert PLACEHOLDER.sub("P", concealed) == "P, P, P and [reference removed]"


def test_only_what_the_user_typed_is_filled_into_arguments(fields):
    placeholders = Placeholders(fields)
    typed = placeholders.conceal(f"SSN {VALUE}", typed=True)
    assert placeholders.fill({"notes": [typed]}) == {"notes": [f"SSN {VALUE}"]}
    for other in (
        placeholders.keep(PlaceholderValue(SECRET, released_by="decision")),
        "{{ssn:abcdefgh}}",
    ):
        with pytest.raises(Refusal, match="only if the user typed it"):
            placeholders.fill({"notes": other})


ACCOUNT = "7730019265"


@pytest.mark.parametrize(
    ("template", "label"),
    [
        ("- Olivia: @@", "bank account "),
        ("Client gave @@ for the deposit", "bank account "),
        ("Her bank account is @@.", ""),
        ("| Name | Bank account |\n| --- | --- |\n| Bo | none |\n| Olivia | @@ |", ""),
    ],
)
def test_a_value_is_written_so_that_it_is_found_again(fields, template, label):
    placeholders = Placeholders(fields)
    typed = placeholders.conceal(f"acct {ACCOUNT}", typed=True).removeprefix("acct ")
    shown = placeholders.keep(
        PlaceholderValue(placeholders.get(typed).secret, released_by="decision")
    )
    reply = ReplyFilter(Masker(fields), placeholders).feed(template.replace("@@", shown), last=True)
    assert reply.text == template.replace("@@", label + ACCOUNT)
    for text in (reply.text, placeholders.fill({"notes": template.replace("@@", typed)})["notes"]):
        assert ACCOUNT in text
        assert ACCOUNT not in Placeholders(fields).conceal(text)
    assert placeholders.fill({"ssn": typed}) == {"ssn": ACCOUNT}


@pytest.mark.parametrize(
    "said",
    [
        "SSN 536904399",
        "ITIN 912701234",
        "routing 021000021",
        "card 4111111111111112",
        "acct 884120",
    ],
)
def test_the_label_of_each_kind_is_one_that_detection_knows(fields, said):
    placeholders, number = Placeholders(fields), said.split()[1]
    token = placeholders.conceal(said, typed=True).split()[1]
    filled = placeholders.fill({"notes": f"Gave {token} today"})["notes"]
    assert (number in filled, number in Masker(fields).text(filled)) == (True, False)
