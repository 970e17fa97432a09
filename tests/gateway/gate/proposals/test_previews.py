"""What a preview shows is what is sent, and no two writes read alike."""

import asyncio

import pytest

from doorward.gateway.chat import command_arguments
from doorward.gateway.gate import gate, outputs
from doorward.gateway.gate.text import markdown
from doorward.gateway.gate.text.listings import Listing
from doorward.gateway.infra.errors import Refusal
from tests.support.previews import SCALARS, alike, outside_tool, preview, similar_calls
from tests.support.rendering import Rendered

PAY = outside_tool({"amount_cents": {}, "currency": {}, "lines": {}})


def test_no_two_calls_look_alike_and_none_has_a_link():
    calls = similar_calls(1500)
    previews = [preview(call) for call in calls]
    rendered = [Rendered(text) for text in previews]
    assert alike(calls, previews) == []
    assert alike(calls, [one.text for one in rendered]) == []
    assert [
        text for text, one in zip(previews, rendered, strict=True) if one.links | one.loads
    ] == []


def test_escaped_text_is_rendered_as_it_was_written():
    texts = [text for text in SCALARS if isinstance(text, str) and text.isascii()]
    for text in texts + [f"{one} {other}" for one in texts[::3] for other in texts[::7]]:
        if "DW-" in text or "***-" in text or not text.strip():
            continue
        rendered = Rendered(markdown.escape(text))
        assert set(rendered.text.splitlines()) == {" ".join(text.split())}
        assert rendered.links | rendered.loads == set()


def test_an_ordinary_call_reads_plainly():
    arguments = {
        "ticket_id": 7,
        "title": "Fix the roof, José! \u2764\ufe0f",
        "assignee": None,
        "urgent": True,
        "due": "2026-03-10T14:00:00-05:00",
        "to": ["ann@acme.example"],
        "payee": {"name": "Ann Lee", "iban": "****3000"},
        "lines": [{"what": "Shingles", "amount_cents": 12050, "currency": "EUR"}],
        "body": "Hello,\nAnn",
    }
    assert preview(arguments, outside_tool({name: {} for name in arguments})).splitlines() == [
        "**Save**",
        "- Ticket: 7",
        "- Title: Fix the roof, José! \u2764\ufe0f",
        "- Assignee: none (null)",
        "- Urgent: yes",
        "- Due: 2026-03-10 14:00 UTC-05:00",
        "- To (list of 1):",
        "  - `ann@acme.example`",
        "- Payee (2 fields):",
        "  - Name: Ann Lee",
        "  - IBAN: ****3000",
        "- Lines (list of 1):",
        "  - {What: Shingles, Amount: 120.50 EUR, Currency: EUR}",
        r'- Body: "Hello,\\nAnn"',
    ]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\u200bb", r'"a\u200bb"'),
        ("a\U000e0041", r'"a\U000e0041"'),
        ("\u202egpj.exe", r'"\u202egpj.exe"'),
        ("p\u0430ypal", r'"p\u0430ypal"'),
        ("Привет, 你好", "Привет, 你好"),
    ],
)
def test_what_cannot_be_seen_is_shown_as_an_escape(text, shown):
    assert f"A: {shown}\n" in Rendered(preview({"a": text})).text


@pytest.mark.parametrize(
    ("currency", "shown"),
    [
        ("EUR", "500.00 EUR"),
        ("usd", "500.00 USD"),
        ("JPY", "50,000 JPY"),
        ("KWD", "50.000 KWD"),
        ("doubloons", "50000 cents"),
        (None, "50000 cents"),
    ],
)
def test_an_amount_is_shown_in_its_own_currency(currency, shown):
    call = {"amount_cents": 50000, "currency": currency, "lines": [{"fee_cents": 50000}]}
    assert f"- Amount: {shown}\n" in preview(call, PAY)
    assert f"{{Fee: {shown}}}" in preview(call, PAY)
    assert Listing().document({"data": [call]}, None).count(shown) == 2


@pytest.mark.parametrize(
    ("typed", "cents"),
    [
        ("amount_cents=$18,500", 1_850_000),
        ("amount_cents=-$0.5", -50),
        ("amount_cents=\u20ac500 currency=EUR", 50_000),
        ('amount_cents="500 JPY" currency=jpy', 500),
        ('{"amount_cents": "$5"}', 500),
        ("amount_cents=18500", "18500"),
    ],
)
def test_a_typed_amount_becomes_its_cents(typed, cents):
    assert command_arguments.read(typed, {})["amount_cents"] == cents


@pytest.mark.parametrize(
    "typed", ["18,500", "185.00", "$1,85", "$1.005", "\u20ac5", "$5 currency=EUR"]
)
def test_a_typed_amount_is_never_guessed(typed):
    with pytest.raises(Refusal, match="amount_cents"):
        command_arguments.read(f"amount_cents={typed}", {})


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_a_deal_is_shown_and_saved_at_its_true_value(world):
    sale = {"meeting_id": 1, "outcome": "sold", "notes": "Signed"}
    pending = await world.propose("agent", "log_meeting_outcome", **sale, deal_value=18500)
    assert "- Deal value: $185.00\n" in pending["preview"]
    command = "/log_meeting_outcome meeting_id=1 outcome=sold notes=Signed deal_value=$18,500"
    asked = await world.chat("agent", command)
    assert "- Deal value: $18,500.00\n" in asked["reply"]
    await world.settle("agent", asked["pending_action"])
    assert await world.sql("select amount_cents from deals where meeting_id = 1") == [(1_850_000,)]


async def test_rows_that_share_a_label_are_told_apart_by_their_ids(office):
    await office.sql("update notes set text = 'Call back'")
    for note in (1, 2):
        pending = await office.propose("eve", "close_note", note_id=note)
        assert f"- Note: Call back (#{note})\n" in pending["preview"]
    pending = await office.propose("ann", "close_note", note_id=1)
    assert "- Note: Call back\n" in pending["preview"]  # The others are hidden from her.


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_others_can_write_while_a_preview_is_made(office, monkeypatch):
    offload = gate.offload
    written = []

    async def with_a_write_meanwhile(work, *inputs):
        if work.func is outputs.hold:
            async with asyncio.timeout(5), office.gateway.database.write():
                written.append(True)
        return await offload(work, *inputs)

    monkeypatch.setattr(gate, "offload", with_a_write_meanwhile)
    await office.propose("eve", "close_note", note_id=1)
    assert written == [True]


def test_an_amount_in_another_currency_is_told_the_calls_own():
    with pytest.raises(Refusal, match=r"which is GBP.*currency=USD"):
        command_arguments.read("amount_cents=$18,500", {"currency": {"default": "GBP"}})
