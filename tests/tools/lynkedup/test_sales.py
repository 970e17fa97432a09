"""Leads, meetings and sales. Expected figures are added up by hand from the demo data."""

import calendar
import re
from datetime import datetime

import pytest

UNASSIGNED = ["615 Magnolia Ave", "342 Aspen Ln", "97 Mesquite Rd"]


async def test_leads_are_filtered_sorted_and_counted(world, listed):
    mine = await world.read("agent", "get_assigned_properties", limit=2)
    assert (mine["total"], len(mine["items"])) == (9, 2)
    assert mine["by_status"] == {
        "contacted": 1,
        "scheduled": 2,
        "hot_lead": 2,
        "pending_signature": 1,
        "closed_won": 2,
        "not_interested": 1,
    }
    hot = await listed(
        "agent", "get_assigned_properties", "address", status="Hot Lead", sort="value"
    )
    assert hot == ["910 Cedar Ln", "264 Birch Ct"]
    near = await listed("agent", "get_assigned_properties", "address", zip="75023", sort="address")
    assert near == ["123 Main St", "502 Bluebonnet Trl", "78 Pine St"]
    assert await listed("admin", "get_assigned_properties", "id") == []

    free = await listed("admin", "get_all_properties", "address", unassigned=True, sort="oldest")
    assert free == UNASSIGNED
    hers = await listed("admin", "get_all_properties", "customer", agent_id="Priya")
    assert hers == [None, "Grace Kim", "Owen Foster", "Maria Garcia"]

    pipeline = await world.read("admin", "get_pipeline_summary")
    assert (pipeline["total"], pipeline["unassigned"]) == (16, 3)
    assert pipeline["by_status"]["hot_lead"] == {"count": 3, "estimate_cents": 6_630_000}


async def test_pages_cover_a_list_once(world):
    seen, cursor = [], None
    for _ in range(4):
        page = await world.read("admin", "get_all_properties", limit=4, cursor=cursor)
        assert page["total"] == 16
        seen, cursor = seen + [item["id"] for item in page["items"]], page["next_cursor"]
    assert (sorted(seen), cursor) == (list(range(1, 17)), None)
    past = await world.read("admin", "get_all_properties", cursor="999999999")
    assert (past["items"], past["total"], past["next_cursor"]) == ([], 16, None)


async def test_a_customer_sees_less_of_a_property_than_its_agent(world, listed, day):
    detail = await world.read("agent", "get_property_detail", property_id="45 Oak Avenue")
    assert (detail["customer"], detail["roof_year"]) == ("John Smith", 2004)
    assert "SSN ***-**-4417 for" in detail["notes"]
    assert [m["outcome"] for m in detail["recent_meetings"]] == [None, "sold"]

    (home,) = (await world.read("customer", "get_my_property"))["items"]
    assert (home["condition"], home["agent"]) == ("hail damage", "Marcus Johnson")
    assert not {"notes", "status", "estimate_cents"} & home.keys()
    meetings = await listed("customer", "get_my_meetings", "starts_at", "status")
    assert [(at[:16], status) for at, status in meetings] == [
        (f"{day(2)}T10:00", "scheduled"),
        (f"{day(-120)}T08:00", "completed"),
    ]


async def test_days_begin_and_end_in_the_companys_time_zone(world, listed, day):
    week = ["910 Cedar Ln", "264 Birch Ct", "45 Oak Ave", "78 Pine St"]
    assert await listed("agent", "get_my_upcoming_meetings", "address") == week
    assert await listed("agent", "get_my_upcoming_meetings", "address", days=0) == week[:2]
    assert await listed("customer", "get_my_upcoming_meetings", "agent") == ["Marcus Johnson"]
    assert await listed("vendor", "get_my_upcoming_meetings", "id") == []

    late = {"property_id": "123 Main St", "date": day(7), "time": "11:30pm"}
    await world.write("admin", "schedule_meeting", **late)
    assert await listed("agent", "get_my_upcoming_meetings", "address") == [*week, "123 Main St"]
    assert await listed("admin", "get_all_meetings", "address", date=day(7)) == ["123 Main St"]
    assert await listed("admin", "get_all_meetings", "address", date=day(8)) == []
    hers = await listed("admin", "get_all_meetings", "address", agent_id="e2", status="open")
    assert hers == ["731 Elm St", "88 Maple Dr"]


async def test_revenue_and_the_leaderboard_come_from_deals(world, listed, today, day):
    history = await world.read("agent", "get_my_sales_history")
    assert history["total_cents"] == 6_580_000
    assert [sale["customer"] for sale in history["items"]] == [None, "Nadia Petrov", "John Smith"]
    assert await listed("agent", "get_my_sales_history", "amount_cents", period="MTD") == [
        1_360_000
    ]

    revenue = await world.read("owner", "get_revenue_summary", period=f"{day(-95)}..{day(-55)}")
    assert (revenue["total_cents"], revenue["deals"]) == (8_240_000, 3)
    months = {}
    for offset, cents in ((-95, 290_000), (-75, 3_150_000), (-55, 4_800_000)):
        months[day(offset)[:7]] = months.get(day(offset)[:7], 0) + cents
    assert revenue["by_month_cents"] == months

    fields = "rank", "name", "deals", "revenue_cents", "meetings_held"
    period = f"{day(-100)}..{day(-60)}"
    assert await listed("admin", "get_team_performance", *fields, period=period) == [
        (1, "Priya Nair", 2, 3_440_000, 2),
        (2, "Marcus Johnson", 0, 0, 0),
        (2, "Tyler Boone", 0, 0, 0),
    ]
    fields = "quota_cents", "attainment_percent"
    month = await listed("admin", "get_team_performance", *fields, period=day(0)[:7])
    assert month == [(2_000_000, 68.0), (1_500_000, 0.0), (None, None)]
    so_far = await world.read("admin", "get_team_performance", limit=1)
    share = today.day / calendar.monthrange(today.year, today.month)[1]
    assert (so_far["total"], so_far["items"][0]["quota_cents"]) == (3, round(2_000_000 * share))


async def test_agents_are_listed_with_their_workload(world, listed, refused, day):
    fields = "name", "suspended", "properties", "hot_leads", "open_meetings"
    assert await listed("admin", "get_all_agents", *fields) == [
        ("Marcus Johnson", False, 9, 2, 5),
        ("Priya Nair", False, 4, 1, 2),
        ("Tyler Boone", True, 0, 0, 0),
    ]
    deals = {0: 1_360_000, -55: 4_800_000, -120: 420_000}
    this_year = sum(cents for offset, cents in deals.items() if day(offset)[:4] == day(0)[:4])
    marcus = await world.read("owner", "get_agent_detail", agent_id="Marcus")
    assert (marcus["revenue_cents"], marcus["ssn"]) == (this_year, "***-**-9057")
    await refused(404, "owner", "get_agent_detail", agent_id="John Smith")


@pytest.mark.parametrize("user", ["admin", "owner"])
async def test_only_the_owner_has_money_among_pending_actions(world, user):
    waiting = await world.read(user, "get_pending_actions")
    assert [lead["address"] for lead in waiting["unassigned_leads"]["items"]] == UNASSIGNED
    assert [lead["customer"] for lead in waiting["pending_signatures"]["items"]] == ["Henry Walsh"]
    assert [r["customer"] for r in waiting["reschedule_requests"]["items"]] == ["Linda Davis"]
    money = waiting["change_orders"]["total"], waiting["invoices"]["total"]
    assert money == ((2, 4) if user == "owner" else (0, 0))


async def test_logging_a_visit_creates_the_meeting_and_moves_the_lead(world):
    visit = {"property_id": "123 Main St", "outcome": "Interested", "notes": "Inspect first."}
    pending = await world.propose("agent", "log_meeting_outcome", **visit)
    assert "Move the lead from Contacted to Hot Lead" in pending["preview"]
    receipt = (await world.settle("agent", pending)).json()["result"]
    assert await world.sql(
        "select m.status, outcome, m.notes, m.agent_id, p.status from meetings m"
        " join properties p on p.id = property_id where m.id = :id and p.address = '123 Main St'",
        id=receipt["id"],
    ) == [("completed", "interested", "Inspect first.", 3, "hot_lead")]


async def test_a_sale_completes_the_named_meeting_and_counts_as_revenue(world, refused):
    sale = {"outcome": "sold", "notes": "Signed."}
    assert "deal_value" in await refused(422, "agent", "log_meeting_outcome", meeting_id=1, **sale)
    sale["deal_value"] = 3_000_000_000  # Past 32 bits.
    await refused(422, "agent", "log_meeting_outcome", **sale)
    await refused(409, "agent", "log_meeting_outcome", meeting_id=1, property_id=1, **sale)

    receipt = await world.write("agent", "log_meeting_outcome", meeting_id="John Smith", **sale)
    assert (receipt["id"], receipt["status"]) == (1, "completed")
    detail = await world.read("agent", "get_property_detail", property_id="45 Oak Ave")
    held = detail["recent_meetings"][0]
    assert (detail["status"], held["notes"]) == ("closed_won", "Bring shingle samples.\nSigned.")
    assert datetime.fromisoformat(held["starts_at"]) <= datetime.now().astimezone()
    revenue = await world.read("owner", "get_revenue_summary", period="today")
    assert revenue["total_cents"] == 3_001_360_000
    await refused(409, "agent", "log_meeting_outcome", meeting_id=1, **sale)


async def test_an_agent_who_stands_in_logs_the_meeting_but_leaves_the_lead(world, refused, day):
    booking = {"property_id": "123 Main St", "agent_id": "Priya", "date": day(1), "time": "16:00"}
    await world.write("admin", "schedule_meeting", **booking)
    await refused(404, "agent2", "get_property_detail", property_id="123 Main St")
    report = {"meeting_id": "Robert Chen", "outcome": "not interested", "notes": ""}
    await world.write("agent2", "log_meeting_outcome", **report)
    assert await world.sql("select status, agent_id from properties where id = 1") == [
        ("scheduled", 3)
    ]


async def test_booking_defaults_to_the_propertys_people_and_tells_them(world, inbox, today):
    booking = {"property_id": "45 Oak Ave", "date": f"{today.year + 1}-07-10", "time": "2pm"}
    receipt = await world.write("admin", "schedule_meeting", customer_id="John Smith", **booking)
    (meeting,) = (await world.read("admin", "get_all_meetings", date=booking["date"]))["items"]
    assert (meeting["id"], meeting["agent"]) == (receipt["id"], "Marcus Johnson")
    assert meeting["starts_at"] == f"{booking['date']}T14:00:00-05:00"
    for user in ("agent", "customer"):
        assert f"Jul 10, {today.year + 1} at 2:00 pm" in (await inbox(user))[0]

    clash = await world.propose("admin", "schedule_meeting", **booking | {"time": "2:45pm"})
    clear = await world.propose("admin", "schedule_meeting", **booking | {"time": "3pm"})
    assert ("Double" in clash["preview"], "Double" in clear["preview"]) == (True, False)


async def test_a_booking_that_makes_no_sense_is_refused(world, refused, day):
    booking = {"property_id": "45 Oak Ave", "date": day(5), "time": "9am"}
    for change, cause in (
        ({"date": day(-1)}, "has passed"),
        ({"date": "2099-03-08", "time": "2:30am"}, "clocks go forward"),
        ({"date": "9999-12-31"}, "date"),
        ({"time": "25:00"}, "time"),
        ({"customer_id": "Maria Garcia"}, "not the customer"),
        ({"agent_id": "Tyler Boone"}, "not an active field agent"),
        ({"agent_id": "John Smith"}, "not an active field agent"),
        ({"property_id": "342 Aspen Ln"}, "no agent yet"),
    ):
        status = 422 if cause in ("date", "time") else 409
        assert cause in await refused(status, "admin", "schedule_meeting", **booking | change)

    booking |= {"property_id": "342 Aspen Ln", "agent_id": "Marcus"}
    await world.write("admin", "schedule_meeting", **booking)
    lead = await world.read("agent", "get_property_detail", property_id="342 Aspen Ln")
    assert lead["status"] == "scheduled"


async def test_reassigning_hands_over_the_lead_and_its_open_meetings(world, listed, refused, inbox):
    move = {"property_id": "45 Oak Ave", "agent_id": "agent2@lynkedup.example"}
    await world.write("admin", "assign_property_to_agent", **move)
    assert await world.sql(
        "select status, agent_id from meetings where address = '45 Oak Ave' order by id"
    ) == [("scheduled", 4), ("completed", 3)]
    assert (await inbox("agent"))[0] == "45 Oak Ave was reassigned."
    assert (await inbox("agent2"))[0] == "45 Oak Ave was assigned to you."
    assert "45 Oak Ave" in await listed("agent", "get_my_sales_history", "address")

    change = {"property_id": "45 Oak Ave", "status": "hot-lead"}
    await refused(404, "agent", "update_lead_status", **change)
    await world.write("agent2", "update_lead_status", **change)
    assert await world.sql("select status from properties where id = 2") == [("hot_lead",)]


async def test_a_won_lead_is_neither_sold_twice_nor_lost_by_a_later_visit(world, refused):
    visit = {"property_id": "816 Pecan", "notes": "Dropped by."}
    sale = {"outcome": "sold", "deal_value": 1_360_000}
    assert "already won" in await refused(409, "agent", "log_meeting_outcome", **visit, **sale)
    saved = await world.write("agent", "log_meeting_outcome", **visit, outcome="follow_up")
    assert saved["summary"].endswith("Closed Won.")


async def test_all_time_has_no_quota_and_months_are_shown_as_money(world, listed):
    assert set(await listed("owner", "get_team_performance", "quota_cents", period="all")) == {None}
    reply = (await world.chat("owner", "/get_revenue_summary period=all"))["reply"]
    assert re.search(r"By month\*\*\n\n- [A-Z][a-z]+ \d{4}: \$[\d,]+", reply), reply
