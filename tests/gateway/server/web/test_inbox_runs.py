"""The inbox's runs, in Chromium."""

from playwright.async_api import expect

from tests.gateway.server.web.test_page import button, paste
from tests.support.agents import JOHN, one_database
from tests.support.scripted import call, fail, say


@one_database
async def test_a_person_sees_to_what_was_not_done_and_is_asked_before_a_plan_stops(staff, page):
    world = staff.world
    schedule = call("create_schedule", instruction="Ask <b>John</b>.", cron="0 9 * * 1")
    await staff.give(schedule, say("It is scheduled."))
    await staff.give(fail(400), agent="researcher", kind="briefing")
    await world.write("agent", "send_sms", contact_id=JOHN, body="Friday?")
    await staff.delivered()
    await world.sql("update doorward_outbox set state = 'failed'")
    await page.goto(world.url)
    await paste(page, world.token("agent"))
    await page.get_by_role("link", name="Inbox", exact=True).click()
    await expect(button(page, "Approve and do it")).to_be_visible()
    await page.get_by_role("link", name="Runs").click()

    task = page.get_by_role("article", name="Task")
    await expect(task).to_contain_text("Not all done")
    await expect(task).to_contain_text("Ask <b>John</b>.")
    await expect(task).to_contain_text("at 9:00 AM")
    await button(task, "Approve and do it").click()
    await expect(task).to_contain_text("Front desk will do it on Mon")

    plan = page.get_by_role("article", name="Plan")
    page.once("dialog", lambda dialog: dialog.dismiss())
    await button(plan, "Stop").click()
    assert (await staff.items("runs"))[0]["state"] == "sleeping"
    page.once("dialog", lambda dialog: dialog.accept())
    await button(plan, "Stop").click()
    await expect(plan).to_contain_text("Cancelled")

    world.model.script(say("John wants gutters."))
    await button(page.get_by_role("article", name="Briefing"), "Retry").click()
    await expect(page.get_by_role("article", name="Briefing").locator(".chip")).to_have_text("Done")

    await page.get_by_role("link", name="Outbox").click()
    await button(page, "Retry").click()
    await expect(page.get_by_role("article", name="Text")).to_have_count(2)
