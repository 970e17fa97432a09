"""The console's filters, in Chromium."""

import re

import pytest
from playwright.async_api import expect

from tests.gateway.server.web.test_console import button, sign_in
from tests.support.world import NO_LIMITS, copy_policy

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


async def move_to(page, session, zone):
    await session.send("Emulation.setTimezoneOverride", {"timezoneId": zone})
    await page.reload()
    await expect(page.get_by_text(f"Times are in {zone}")).to_be_visible()


async def test_filters_mean_one_person_whole_days_and_the_same_instants(new_world, tmp_path, page):
    folder = copy_policy(tmp_path / "live", {"policies/limits.yaml": NO_LIMITS})
    world = await new_world(folder=folder)
    rows = page.locator(".records tbody tr")
    for user in ("contractor", "subcontractor"):
        await world.call(user, "get_my_profile")
    await sign_in(page, world, "auditor")

    await page.get_by_label("Who").fill("Contractor@")
    await expect(button(page, "subcontractor@lynkedup.example")).to_be_visible()
    await expect(rows).to_have_count(0)
    await button(page, re.compile("^contractor@lynkedup")).click()
    await expect(rows).to_have_text([re.compile(r"(?<!sub)contractor@")])
    await expect(page.locator(".chart")).to_contain_text("0 of 1 call denied")

    session = await page.context.new_cdp_session(page)
    await move_to(page, session, "Asia/Tokyo")
    for name in ("From", "Until"):
        await page.get_by_label(name, exact=True).fill("2020-03-08")
    await expect(page).to_have_url(re.compile("since=2020-03-07T15.*until=2020-03-08T15"))
    await expect(rows).to_have_count(0)
    address = page.url
    await move_to(page, session, "America/Chicago")
    await expect(page.get_by_label("Start time")).to_have_value("09:00")
    await expect(page.get_by_label("End time")).to_have_value("10:00")  # The clocks went forward.
    assert page.url == address

    await page.goto(f"{world.url}/console#decisions?since=2026-02-30")
    await expect(page.get_by_role("alert")).to_contain_text("From cannot be read")
    await button(page, "Start again").click()
    await page.get_by_label("Show").select_option("Every record")
    await expect(rows.last).to_contain_text("policy.load")
