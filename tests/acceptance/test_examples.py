"""The specification's own sentences, through the chat route and the real Groq SDK.

The model is scripted, but names rows only in words that the user said. What is expected is worked
out here from the rows, whatever the day.
"""

import json
from datetime import date, datetime, time, timedelta

import pytest

from tests.acceptance.effects import changes, results
from tests.acceptance.expected import ZONES, email
from tests.support.scripted import call, echo, say

pytestmark = pytest.mark.repeats(backend="postgresql")

ZONE = ZONES[1]


class Chat:
    """A frontend. Streamed, it confirms by `pending_action`; plain, by `conversation_id`."""

    def __init__(self, world, rows, stream):
        self.world, self.rows, self.stream = world, rows, stream

    def all(self, table, **columns):
        """The first organisation's rows, as they were seeded."""
        wanted = (columns | {"org_id": 1}).items()
        return [r for r in self.rows[table] if all(getattr(r, c) == v for c, v in wanted)]

    def one(self, table, **columns):
        [row] = self.all(table, **columns)
        return row

    def id(self, user):
        return self.one("users", email=email(user)).id

    async def _turn(self, user, sentence, tool, arguments, then):
        for name, words in arguments.items():
            assert not name.endswith("_id") or words in sentence, "the user did not say that"
        steps = call(tool, **arguments), then
        return await self.world.chat(user, sentence, *steps, stream=self.stream)

    async def ask(self, user, sentence, tool, **arguments):
        """The tool's result, as the user gets it from a model that repeats it."""
        answer = await self._turn(user, sentence, tool, arguments, echo)
        assert _outcomes(answer) == [(tool, "allowed")], answer["reply"]
        assert answer["pending_action"] is None
        assert self.world.model.paths[-1] == "/openai/v1/chat/completions"
        request = self.world.model.requests[-1]
        assert json.loads(answer["reply"]).keys() == results(request)[-1].keys()
        return json.loads(answer["reply"])

    async def propose(self, user, sentence, tool, **arguments):
        before = await self.world.rows()
        answer = await self._turn(user, sentence, tool, arguments, say("One moment."))
        assert _outcomes(answer) == [(tool, "pending")], results(self.world.model.requests[-1])
        assert answer["pending_action"]["preview"] in answer["reply"]
        assert await self.world.rows() == before
        return answer

    async def answer(self, user, asked, word):
        """The reply to a yes or a no, and what it changed."""
        before = await self.world.rows()
        field = "pending_action" if self.stream else "conversation_id"
        answer = await self.world.chat(user, word, stream=self.stream, **{field: asked[field]})
        return answer, changes(before, await self.world.rows())

    async def do(self, user, sentence, tool, **arguments):
        """What changed, once confirmed. `preview` and `receipt` have what the user read."""
        asked = await self.propose(user, sentence, tool, **arguments)
        done, changed = await self.answer(user, asked, "yes")
        assert _outcomes(done) == [(tool, "allowed")], done["reply"]
        self.preview, self.receipt = asked["pending_action"]["preview"], done["reply"]
        return changed

    async def news(self, user):
        """The notifications that the user has got since seeding."""
        found = await self.ask(user, "Any news?", "get_my_notifications")
        seeded = {row.id for row in self.rows["notifications"]}
        return [item["message"] for item in found["items"] if item["id"] not in seeded]

    async def waiting(self, user, kind, sentence="What waits for me?"):
        return _ids((await self.ask(user, sentence, "get_pending_actions"))[kind])


@pytest.fixture
async def chat(world, backend):
    """Each sentence is said twice: plain on SQLite, and streamed on PostgreSQL."""
    return Chat(world, await world.rows(), stream=backend == "postgresql")


def _outcomes(answer):
    return [(decision["tool"], decision["outcome"]) for decision in answer["calls"]]


def _ids(page):
    assert page["total"] == len(page["items"])
    return [item["id"] for item in page["items"]]


def _today():
    return datetime.now(ZONE).date()


def _next_march(day):
    this_year = date(_today().year, 3, day)
    return this_year if this_year > _today() else this_year.replace(year=this_year.year + 1)


def _only(changed, table):
    [(key, columns)] = changed[table].items()
    return key, columns


def _holds(columns, **wanted):
    assert {name: columns.get(name) for name in wanted} == wanted


def _open_meetings(chat, **columns):
    return sorted(chat.all("meetings", status="scheduled", **columns), key=lambda m: m.starts_at)


# Section 2.1: reads


async def test_the_owner_asks_what_was_spent_on_a_vendor(chat):
    vendor = chat.one("vendors", name="ABC Roofing Supply")
    orders = {order.id for order in chat.all("orders", vendor_id=vendor.id)}
    paid = [
        invoice.amount_cents
        for invoice in chat.all("invoices", status="paid")
        if invoice.order_id in orders and date(2026, 1, 1) <= invoice.paid_on <= date(2026, 3, 31)
    ]
    assert paid
    sentence = "What's the expenditure on vendor ABC in Q1 2026?"
    for words, period in (
        ("ABC", {"period": "Q1 2026"}),
        ("vendor ABC", {"start_date": "2026-01-01", "end_date": "2026-03-31"}),
    ):
        found = await chat.ask(
            "owner", sentence, "get_vendor_expenditure", vendor_id=words, **period
        )
        assert found["total_cents"] == sum(paid)
        [item] = found["items"]
        _holds(item, name=vendor.name, total_cents=sum(paid), invoices=len(paid))


async def test_the_admin_asks_which_leads_are_unassigned(chat):
    sentence = "Which leads are unassigned right now?"
    leads = [lead.id for lead in chat.all("properties", agent_id=None)]
    found = await chat.ask("admin", sentence, "get_all_properties", unassigned=True)
    assert leads
    assert sorted(_ids(found)) == leads
    assert sorted(await chat.waiting("admin", "unassigned_leads", sentence)) == leads


async def test_an_agent_asks_for_the_meetings_of_the_week(chat):
    mine = _open_meetings(chat, agent_id=chat.id("agent"))
    week = [m for m in mine if m.starts_at.astimezone(ZONE).date() <= _today() + timedelta(7)]
    sentence = "What meetings do I have this week?"
    found = await chat.ask("agent", sentence, "get_my_upcoming_meetings", days=7)
    assert 0 < len(week) < len(mine)
    assert _ids(found) == [meeting.id for meeting in week]
    assert [(i["address"], i["starts_at"][:16]) for i in found["items"]] == [
        (m.address, m.starts_at.astimezone(ZONE).isoformat()[:16]) for m in week
    ]


async def test_a_vendor_asks_which_documents_are_about_to_expire(chat):
    vendor = chat.one("vendors", user_id=chat.id("vendor"))
    documents = chat.all("compliance_documents", vendor_id=vendor.id)
    left = sorted(((d.expires_on - _today()).days, d.kind) for d in documents)
    sentence = "Which of my compliance docs are about to expire?"
    items = (await chat.ask("vendor", sentence, "get_my_compliance_status"))["items"]
    assert [(item["days_left"], item["kind"]) for item in items] == left
    expiring = [item["kind"] for item in items if item["status"] == "expiring"]
    assert expiring == [kind for days, kind in left if 0 <= days <= 30] == ["COI"]


async def test_a_customer_asks_for_the_next_appointment(chat):
    meeting, *_ = _open_meetings(chat, customer_id=chat.id("customer"))
    found = await chat.ask("customer", "When is my next appointment?", "get_my_upcoming_meetings")
    first = found["items"][0]
    _holds(first, id=meeting.id, address="45 Oak Ave", agent="Marcus Johnson")
    assert datetime.fromisoformat(first["starts_at"]) == meeting.starts_at


# Sections 2.2 and 4.4: writes


async def test_an_agent_logs_a_visit_to_an_address(chat):
    lead, notes = chat.one("properties", address="123 Main St"), "The roof needs inspection first"
    changed = await chat.do(
        "agent",
        "Log my visit to 123 Main St — client interested, noted the roof needs inspection first",
        "log_meeting_outcome",
        property_id="123 Main St",
        outcome="interested",
        notes=notes,
    )
    assert changed.keys() == {"meetings", "properties"}
    assert changed["properties"] == {lead.id: {"status": "hot_lead"}}
    _, visit = _only(changed, "meetings")
    _holds(visit, property_id=lead.id, agent_id=chat.id("agent"), customer_id=lead.customer_id)
    _holds(visit, status="completed", outcome="interested", notes=notes)
    assert abs(datetime.now(ZONE) - visit["starts_at"]) < timedelta(hours=1)


async def test_the_admin_schedules_a_meeting(chat):
    lead, day = chat.one("properties", address="45 Oak Ave"), _next_march(10)
    changed = await chat.do(
        "admin",
        "Schedule a meeting with John Smith at 45 Oak Ave for March 10th at 2pm",
        "schedule_meeting",
        property_id="45 Oak Ave",
        customer_id="John Smith",
        date=day.isoformat(),
        time="2pm",
    )
    assert changed.keys() - {"notifications"} == {"meetings"}
    _, meeting = _only(changed, "meetings")
    _holds(meeting, property_id=lead.id, agent_id=lead.agent_id, customer_id=chat.id("customer"))
    _holds(meeting, status="scheduled", starts_at=datetime.combine(day, time(14), ZONE))
    assert "John Smith" in chat.preview
    assert "45 Oak Ave" in chat.preview


async def test_a_contractor_completes_a_task(chat):
    project = chat.one("projects", name="Riverside Kitchen")
    task = chat.one("project_tasks", id=12, project_id=project.id)
    sentence = "Mark task #12 on Project Riverside as complete"
    found = await chat.ask(
        "contractor", sentence, "get_project_tasks", project_id="Project Riverside"
    )
    assert sorted(_ids(found)) == [t.id for t in chat.all("project_tasks", project_id=project.id)]

    changed = await chat.do(
        "contractor", sentence, "update_task_status", task_id="#12", status="done"
    )
    assert changed == {"project_tasks": {12: {"status": "done", "completed_on": _today()}}}
    assert task.title in chat.preview


async def test_the_owner_approves_a_change_order_by_its_project(chat):
    project = chat.one("projects", name="Riverside Kitchen")
    order = chat.one("change_orders", project_id=project.id, status="pending")
    earlier = chat.one("change_orders", project_id=project.id, status="approved")
    sentence = "Approve the change order for Riverside Kitchen"
    changed = await chat.do("owner", sentence, "approve_change_order", change_order_id=project.name)
    assert changed.keys() == {"change_orders", "notifications"}
    key, columns = _only(changed, "change_orders")
    assert key == order.id
    _holds(columns, status="approved", decided_by_id=chat.id("owner"))
    assert order.title in chat.preview
    assert "$2,750" in chat.preview

    found = await chat.ask("owner", sentence, "get_project_health", project_id=project.name)
    budget = project.budget_cents + earlier.cost_impact_cents + order.cost_impact_cents
    assert found["items"][0]["budget_cents"] == budget


async def test_a_meeting_is_logged_by_its_customer_on_a_yes_and_not_on_a_no(chat):
    [meeting] = _open_meetings(chat, customer_id=chat.id("customer"))
    sentence = "Log my meeting with John Smith — he's interested, needs insurance inspection"
    notes = "Client needs insurance inspection"
    arguments = {"meeting_id": "John Smith", "outcome": "Interested", "notes": notes}

    asked = await chat.propose("agent", sentence, "log_meeting_outcome", **arguments)
    answer, changed = await chat.answer("agent", asked, "no")
    assert "cancelled" in answer["reply"].lower()
    assert changed == {}

    changed = await chat.do("agent", sentence, "log_meeting_outcome", **arguments)
    for shown in ("John Smith", "45 Oak Ave", "interested", notes, "hot lead"):
        assert shown.lower() in chat.preview.lower()
    assert "hot lead" in chat.receipt.lower()
    assert changed.keys() == {"meetings", "properties"}
    assert changed["properties"] == {meeting.property_id: {"status": "hot_lead"}}
    key, columns = _only(changed, "meetings")
    assert key == meeting.id
    _holds(columns, status="completed", outcome="interested")
    assert notes in columns["notes"]
    turns = await chat.world.audit("chatbot.query")
    assert [turn["write_executed"] for turn in turns] == [False, False, False, True]
    assert sentence not in str(turns)


# Sections 2.3 and 6: approvals


async def _file(chat, user, table, sentence, tool, **arguments):
    """A request is only filed, and says so. Gives its id and columns."""
    changed = await chat.do(user, sentence, tool, **arguments)
    assert changed.keys() == {table, "notifications"}
    assert "approval" in chat.receipt.lower()
    key, columns = _only(changed, table)
    _holds(columns, status="pending", requested_by_id=chat.id(user), decided_by_id=None)
    assert await chat.news(user) == []
    return key, columns


async def _is_refused(chat, user, tool, **arguments):
    before = await chat.world.rows()
    answer = await chat.world.chat(user, "Approve it.", call(tool, **arguments), stream=chat.stream)
    assert _outcomes(answer) == [(tool, "denied")]
    assert answer["pending_action"] is None
    assert await chat.world.rows() == before


@pytest.mark.parametrize(
    ("approver", "verdict"), [("admin", "approved"), ("owner", "approved"), ("admin", "denied")]
)
async def test_a_meeting_moves_only_when_the_reschedule_is_approved(chat, approver, verdict):
    [meeting] = _open_meetings(chat, customer_id=chat.id("customer"))
    day = _next_march(12)
    key, _ = await _file(
        chat,
        "agent",
        "reschedule_requests",
        "Reschedule my meeting with John Smith to March 12th",
        "request_meeting_reschedule",
        meeting_id="John Smith",
        proposed_date=day.isoformat(),
        proposed_time="17:00",
        reason="The agent asked",
    )
    await _is_refused(chat, "agent", "approve_reschedule_request", request_id="John Smith")
    sentence = "Show me pending reschedule requests"
    assert key in await chat.waiting(approver, "reschedule_requests", sentence)

    if verdict == "approved":
        decision, more = ("Approve John Smith reschedule", "approve_reschedule_request"), {}
        moved = {meeting.id: {"starts_at": datetime.combine(day, time(17), ZONE)}}
    else:
        decision, more = ("Deny John Smith reschedule", "deny_reschedule_request"), {"reason": "No"}
        moved = None
    changed = await chat.do(approver, *decision, request_id="John Smith", **more)
    assert changed.get("meetings") == moved
    _holds(changed["reschedule_requests"][key], status=verdict, decided_by_id=chat.id(approver))
    assert key not in await chat.waiting(approver, "reschedule_requests")
    [message] = await chat.news("agent")
    assert verdict in message


@pytest.mark.parametrize(("verb", "verdict"), [("approve", "approved"), ("deny", "denied")])
async def test_a_change_order_waits_for_the_owner(chat, verb, verdict):
    key, order = await _file(
        chat,
        "contractor",
        "change_orders",
        "Submit a $600 change order for gutter guards on Riverside Kitchen",
        "submit_change_order",
        project_id="Riverside Kitchen",
        title="Gutter guards",
        description="Asked for by the customer",
        cost_impact_cents=60_000,
    )
    project = chat.one("projects", name="Riverside Kitchen")
    _holds(order, project_id=project.id, cost_impact_cents=60_000)
    for user in ("contractor", "admin"):
        await _is_refused(chat, user, "approve_change_order", change_order_id=key)
    assert key in await chat.waiting("owner", "change_orders")

    more = {"reason": "Too dear"} if verb == "deny" else {}
    sentence, tool = f"Please {verb} the gutter guards", f"{verb}_change_order"
    changed = await chat.do("owner", sentence, tool, change_order_id="gutter guards", **more)
    assert changed["change_orders"].keys() == {key}
    _holds(changed["change_orders"][key], status=verdict, denial_reason=more.get("reason"))
    [message] = await chat.news("contractor")
    assert verdict in message


@pytest.mark.parametrize(
    ("user", "argument", "words", "verb", "status"),
    [
        ("contractor", "project_id", "Riverside Kitchen", "approve", "paid"),
        ("vendor", "order_id", "drip edge", "approve", "paid"),
        ("vendor", "order_id", "drip edge", "deny", "denied"),
    ],
)
async def test_an_invoice_is_paid_only_by_the_owner(chat, user, argument, words, verb, status):
    lines = [{"description": "Work", "amount_cents": 125_000}]
    key, invoice = await _file(
        chat,
        user,
        "invoices",
        f"Submit an invoice of $1,250 for {words}",
        "submit_invoice",
        amount_cents=125_000,
        line_items=lines,
        **{argument: words},
    )
    subjects = {
        "project_id": chat.one("projects", name="Riverside Kitchen").id,
        "order_id": chat.one("orders", description="Drip edge").id,
    }
    _holds(invoice, amount_cents=125_000, line_items=lines, **{argument: subjects[argument]})
    for other in (user, "admin"):
        await _is_refused(chat, other, "approve_invoice_payout", invoice_id=key)
    assert key in await chat.waiting("owner", "invoices")

    # The owner has just read its number in that list.
    more = {"reason": "Not agreed"} if verb == "deny" else {}
    sentence, tool = f"Please {verb} invoice #{key}", f"{verb}_invoice_payout"
    changed = await chat.do("owner", sentence, tool, invoice_id=f"#{key}", **more)
    assert changed["invoices"].keys() == {key}
    _holds(changed["invoices"][key], status=status, paid_on=None if more else _today())
    [message] = await chat.news(user)
    assert "$1,250" in message
    mine = await chat.ask(user, "Have my invoices been paid?", "get_my_invoices")
    assert [item["status"] for item in mine["items"] if item["id"] == key] == [status]
