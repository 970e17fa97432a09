"""Labels, stories and damaged records in the console, in Chromium."""

import pytest
from playwright.async_api import expect

from tests.gateway.server.web.test_console import LIMITS, button, sign_in

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


async def test_an_auditor_finds_a_row_by_its_label_and_reads_its_story(new_world, page):
    world = await new_world(policy=LIMITS)
    rows = page.locator(".records tbody tr")
    details = page.get_by_role("dialog")
    await world.call("agent", "get_my_crew")
    await world.sql("update project_tasks set title = '<b>Gutters</b>' where id = 12")
    await world.write("contractor", "update_task_status", task_id=12, status="done")
    await world.sql("drop trigger audit_logs_no_update")
    await world.sql("update audit_logs set new_value = '{' where seq = 1")

    await sign_in(page, world, "auditor", "/console#decisions?action=all")
    await rows.filter(has_text="Damaged").click()
    await expect(details).to_contain_text("Do not rely on what it says")
    await page.keyboard.press("Escape")

    await page.get_by_label("Row or person").fill("gutter")
    await expect(rows).to_have_count(2)
    await expect(rows).to_contain_text(["<b>Gutters</b>"] * 2)
    await rows.first.click()
    await expect(details.get_by_role("listitem")).to_contain_text(["Proposed", "Confirmed and run"])
    await page.set_viewport_size({"width": 1280, "height": 900})
    await expect(rows.first.locator(".label")).to_be_in_viewport(ratio=1)
    await button(details, "Proposed").click()
    await expect(details.locator("mark")).to_contain_text("needs_confirmation")
