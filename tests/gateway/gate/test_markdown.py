from datetime import date
from typing import Annotated, Literal

from doorward.gateway.gate.text import markdown
from doorward.gateway.gate.text.listings import Listing, not_shown_in
from doorward.gateway.gate.text.wording import Wording, kinds_in
from doorward.tools import NotShown, Page, Result


def test_a_page_is_a_table_with_money_and_times_for_people():
    items = [{"id": 1, "total_cents": -245005, "at": "2026-03-10T03:00:00Z", "gone": None}]
    page = {"paid": True, "items": items, "total": 3, "next_cursor": "1"}
    assert Listing(Wording("America/Chicago")).document(page) == (
        "- Paid: yes\n\n| Total | At | ID |\n| --- | --- | --- |\n"
        "| -$2,450.05 | Mon Mar 9, 2026 at 10:00 pm | 1 |\n\n1 of 3. For more, add cursor=1"
    )


def test_an_id_gives_way_only_to_a_name_that_a_command_would_take():
    named = {"agent_id": 3, "agent": "Ann", "property_id": 7, "address": "1 Elm"}
    of_a_pack = Listing(labels={"property_id": "address"})
    assert of_a_pack.document(named) == "- Agent: Ann\n- Address: 1 Elm"
    assert of_a_pack.document(named | {"agent": None}) == "- Address: 1 Elm\n- Agent ID: 3"
    assert Listing().document(named).endswith("- Agent ID: 3\n- Property ID: 7")


def test_only_times_and_choices_are_reworded():
    class Visit(Result):
        heat: Literal["hot_lead"] | None
        first: date
        notes: str
        turned_on: str

    day = "2026-12-29"
    visit = {"heat": "hot_lead", "first": day, "notes": "hot_lead", "turned_on": day}
    assert Listing(Wording(kinds=kinds_in(Visit))).document(visit) == (
        f"- Heat: Hot lead\n- First: Dec 29, 2026\n- Notes: hot_lead\n- Turned on: {day}"
    )
    ticket = {"status": "IN_REVIEW", "dueDate": day, "title": day, "end": "2026-13-45"}
    assert Listing().document(ticket) == (
        f"- Status: In review\n- Due date: Dec 29, 2026\n- Title: {day}\n- End: 2026-13-45"
    )


def test_a_record_in_a_result_is_a_list_under_its_own_heading():
    result = {"by_status": {"hot_lead": 2, "won": {"new": 1}}, "by_city": {}, "leads": 3}
    assert Listing().document(result) == (
        "- Leads: 3\n\n**By status**\n\n- Hot lead: 2\n- Won (New: 1)"
    )


def test_fields_for_programs_are_left_out():
    class Hit(Result):
        text: str
        score: Annotated[float, NotShown()]
        untrusted: bool

    hits = {"items": [{"text": "Net 30", "score": 0.4, "untrusted": True}], "total": 1}
    listing = Listing(not_shown=not_shown_in(Page[Hit]))
    assert listing.document(hits) == "| Text |\n| --- |\n| Net 30 |"


def test_text_cannot_open_a_link_a_tag_a_cell_or_a_line_or_carry_a_reference():
    assert markdown.escape("![a](b) <i>|`\n- Amount: $1\u202e DW-BCDFGHJK") == (
        r"!\[a\](b) \<i\>\|\` - Amount: $1\\u202e \[reference removed\]"
    )
