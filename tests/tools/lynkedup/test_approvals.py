"""The three approval flows, from the request to the requester's notification."""

CHANGE = {"title": "Gutter guards", "description": "All sides.", "cost_impact_cents": 60_050}


def bill(cents, **subject):
    lines = [{"description": "Labor", "amount_cents": cents - 1}]
    lines.append({"description": "Nail", "amount_cents": 1})
    return {"amount_cents": cents, "line_items": lines, **subject}


def move(meeting, date):
    return {"meeting_id": meeting, "proposed_date": date, "proposed_time": "3pm", "reason": "Rain."}


async def test_a_meeting_moves_only_once_approved(world, listed, refused, inbox, day):
    async def appointment():
        (starts_at,) = await listed("customer", "get_my_upcoming_meetings", "starts_at", days=30)
        return starts_at[:16]

    asked = move("my meeting with John Smith", day(9))
    filed = await world.write("agent", "request_meeting_reschedule", **asked)
    assert filed["status"] == "pending"
    assert filed["summary"].endswith("It awaits approval by an admin or the owner.")
    assert await appointment() == f"{day(2)}T10:00"
    for approver in ("admin", "owner"):
        assert "45 Oak Ave" in (await inbox(approver))[0]
    await refused(409, "agent", "request_meeting_reschedule", **asked)

    done = await world.write(
        "admin", "approve_reschedule_request", request_id="John Smith reschedule"
    )
    assert (done["id"], done["status"]) == (filed["id"], "approved")
    assert await appointment() == f"{day(9)}T15:00"
    assert (await inbox("agent"))[0].startswith("Adam Reyes approved your request to move")
    assert (await inbox("customer"))[0].startswith("Your meeting at 45 Oak Ave moved to")
    (left,) = await inbox("admin")
    assert "78 Pine St" in left
    await refused(409, "owner", "approve_reschedule_request", request_id=filed["id"])
    await refused(409, "owner", "deny_reschedule_request", request_id=filed["id"], reason="No.")
    assert "already at" in await refused(409, "agent", "request_meeting_reschedule", **asked)


async def test_a_denied_reschedule_leaves_the_meeting_and_can_be_asked_again(world, inbox, day):
    before = (await world.rows())["meetings"]
    await world.write("owner", "deny_reschedule_request", request_id="Davis", reason="Too late.")
    assert (await world.rows())["meetings"] == before
    assert (await inbox("agent"))[0].endswith(": Too late.")
    stored = "select status, decided_by_id, denial_reason from reschedule_requests where id = 1"
    assert await world.sql(stored) == [("denied", 1, "Too late.")]
    await world.write("agent", "request_meeting_reschedule", **move("78 Pine St", day(4)))


async def test_a_request_that_time_has_overtaken_can_only_be_denied(world, refused, day):
    await world.sql("update reschedule_requests set proposed_at = requested_at")
    assert "has passed" in await refused(409, "admin", "approve_reschedule_request", request_id=1)
    await world.write("agent", "log_meeting_outcome", meeting_id=2, outcome="no_show", notes="")
    assert "completed" in await refused(409, "admin", "approve_reschedule_request", request_id=1)
    await world.write("admin", "deny_reschedule_request", request_id=1, reason="It took place.")
    await refused(409, "agent", "request_meeting_reschedule", **move(2, day(4)))


async def test_an_approved_change_order_raises_the_budget(world, listed, refused, inbox):
    def budget():
        return listed("owner", "get_project_health", "budget_cents", project_id="Riverside")

    seeded = {"change_order_id": "the change order for Riverside Kitchen"}
    await world.write("owner", "approve_change_order", **seeded)
    assert await budget() == [3_780_000 + 275_000]
    assert (await inbox("contractor"))[0] == (
        'Olivia Grant approved your change order "Replace rotted rafters" ($2,750.00)'
        " on Riverside Kitchen."
    )
    await refused(409, "owner", "approve_change_order", change_order_id="rotted rafters")

    filed = await world.write("contractor", "submit_change_order", project_id="Riverside", **CHANGE)
    assert filed["summary"].endswith("It awaits approval by the owner.")
    assert "$600.50" in (await inbox("owner"))[0]
    assert not any("Gutter guards" in message for message in await inbox("admin"))
    await world.write("owner", "deny_change_order", **seeded, reason="Out of scope.")
    assert (await inbox("contractor"))[0].endswith("Kitchen: Out of scope.")
    assert await budget() == [3_780_000 + 275_000]
    await refused(409, "owner", "approve_change_order", change_order_id=filed["id"])


async def test_a_completed_project_takes_no_change_orders(world, refused):
    await refused(409, "contractor", "submit_change_order", project_id="Oak Ave Gutters", **CHANGE)
    await world.sql("update projects set status = 'completed'")
    await refused(409, "owner", "approve_change_order", change_order_id="snow guards")


async def test_a_vendor_is_paid_once_for_an_order(world, refused, inbox, day):
    filed = await world.write("vendor", "submit_invoice", **bill(600_000, order_id="drip edge"))
    assert filed["summary"].endswith("It awaits approval by the owner.")
    rest = bill(40_001, order_id="drip edge")
    assert "$400.00" in await refused(409, "vendor", "submit_invoice", **rest)

    for name in (f"#{filed['id']}", "INV-2006"):  # Only an imported invoice has a reference.
        pending = await world.propose("owner", "approve_invoice_payout", invoice_id=name)
        assert f"Invoice {name} from" in pending["preview"]
    await world.write("owner", "approve_invoice_payout", invoice_id="ABC drip edge")
    latest = (await world.read("vendor", "get_my_invoices"))["items"][0]
    assert (latest["id"], latest["status"]) == (filed["id"], "paid")
    assert (latest["paid_on"], latest["due_on"]) == (day(0), day(30))
    spent = await world.read("owner", "get_vendor_expenditure", period="today")
    assert spent["total_cents"] == 600_000
    assert (await inbox("vendor"))[0].endswith("approved your invoice of $6,000.00 for Drip edge.")
    await refused(409, "owner", "approve_invoice_payout", invoice_id=filed["id"])


async def test_a_denied_invoice_is_never_paid(world, refused, inbox):
    filed = await world.write("contractor", "submit_invoice", **bill(500, project_id="Riverside"))
    await world.write("owner", "deny_invoice_payout", invoice_id=filed["id"], reason="A duplicate.")
    assert (await inbox("contractor"))[0].endswith("$5.00 for Riverside Kitchen: A duplicate.")
    assert "denied" in await refused(409, "owner", "approve_invoice_payout", invoice_id=filed["id"])

    await world.write("owner", "deny_invoice_payout", invoice_id="skylights", reason="Wrong size.")
    await world.write("vendor", "submit_invoice", **bill(260_000, order_id="skylights"))


async def test_an_invoice_adds_up_and_has_one_subject(world, refused):
    wrong_sum = bill(500, project_id="Riverside") | {"amount_cents": 501}
    assert "$5.00, not $5.01" in await refused(409, "contractor", "submit_invoice", **wrong_sum)
    await refused(422, "contractor", "submit_invoice", **bill(500))
    await refused(409, "vendor", "submit_invoice", **bill(500, order_id="copper valleys"))
    await world.sql("insert into user_roles (org_id, user_id, role) values (1, 8, 'OWNER')")
    both = bill(500, order_id="drip edge", project_id="Riverside")
    await refused(422, "vendor", "submit_invoice", **both)


async def test_nobody_decides_their_own_request(world, refused, day):
    filed = await world.write("admin", "request_meeting_reschedule", **move(1, day(9)))
    await refused(403, "admin", "approve_reschedule_request", request_id=filed["id"])
    await world.write("owner", "approve_reschedule_request", request_id=filed["id"])

    await world.sql("insert into user_roles (org_id, user_id, role) values (1, 5, 'OWNER')")
    await refused(403, "contractor", "approve_change_order", change_order_id="rafters")
    await refused(403, "contractor", "approve_invoice_payout", invoice_id="Carlos Mendez")
    await world.write("contractor", "approve_change_order", change_order_id="snow guards")


async def test_a_change_order_cannot_take_a_budget_below_zero(world, refused):
    cut = {"title": "Cut", "description": "All of it.", "cost_impact_cents": -9_000_000_000}
    filed = await world.write("contractor", "submit_change_order", project_id="Riverside", **cut)
    said = await refused(409, "owner", "approve_change_order", change_order_id=filed["id"])
    assert "below zero" in said


async def test_a_request_to_move_a_meeting_that_then_took_place_no_longer_waits(world):
    (request,) = (await world.read("admin", "get_pending_actions"))["reschedule_requests"]["items"]
    report = {"meeting_id": request["meeting_id"], "outcome": "interested", "notes": "Met."}
    await world.write("admin", "log_meeting_outcome", **report)
    assert (await world.read("admin", "get_pending_actions"))["reschedule_requests"]["total"] == 0
