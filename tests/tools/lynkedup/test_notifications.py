"""Notifications clear, end with their meeting, and reach a chat that is open."""

import pytest


async def test_marking_as_read_clears_a_roles_notifications_only_for_the_reader(world, inbox):
    of_admin = await inbox("admin")
    assert set(of_admin) < set(await inbox("owner"))
    for user in ("owner", "customer"):
        await world.write(user, "mark_notifications_read")
        assert await inbox(user) == []
    assert await inbox("admin") == of_admin != []


async def test_a_notification_ends_when_its_meeting_moves_or_is_over(world, inbox, day):
    visit = {"property_id": "45 Oak Ave", "date": day(20), "time": "9am"}
    meeting = (await world.write("admin", "schedule_meeting", **visit))["id"]
    move = {"meeting_id": meeting, "proposed_time": "9am", "reason": "Rain"}

    async def about_it(user):
        return [text for text in await inbox(user) if "45 Oak Ave" in text]

    assert "New meeting" in (await about_it("customer"))[0]
    await world.write("agent", "request_meeting_reschedule", proposed_date=day(21), **move)
    await world.write("admin", "approve_reschedule_request", request_id="45 Oak Ave")
    ((to_customer,), (to_agent,)) = (await about_it("customer"), await about_it("agent"))
    assert "moved to" in to_customer
    assert "approved" in to_agent

    await world.write("agent", "request_meeting_reschedule", proposed_date=day(22), **move)
    assert await about_it("admin")
    await world.write(
        "agent", "log_meeting_outcome", meeting_id=meeting, outcome="no_show", notes=""
    )
    assert [await about_it(user) for user in ("customer", "agent", "admin")] == [[], [], []]


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_a_poll_tells_of_an_arrival_and_otherwise_spends_and_records_nothing(new_world):
    limits = {"policies/limits.yaml": lambda old: old.replace("_minute: 300", "_minute: 2")}
    world = await new_world(policy=limits)

    async def get(path):
        response = await world.request("agent", "GET", f"/api/v1/{path}")
        assert response.status_code == 200
        return response.json()

    news = f"chatbot/news?version={(await get('chatbot/greeting'))['version']}"
    records = await world.sql("select count(*) from audit_logs")
    for _ in range(3):
        assert (await get(news))["notices"] is None
        await get("actions")
    assert await world.sql("select count(*) from audit_logs") == records

    await world.write("admin", "notify_user", user_id="Marcus Johnson", message="Call me.")
    (notice,) = (await get(news))["notices"]
    assert notice == {
        "text": "You have 2 unread notifications.",
        "open": "/get_my_notifications",
        "clear": "/mark_notifications_read",
    }
    await get("tools")


async def test_candidates_show_what_tells_them_apart(world):
    response = await world.call("owner", "approve_invoice_payout", invoice_id="invoice")
    details = [one["detail"] for one in response.json()["error"]["candidates"]]
    assert len(set(details)) == len(details) > 1
    assert all("Amount: $" in detail and "Due on: " in detail for detail in details)
