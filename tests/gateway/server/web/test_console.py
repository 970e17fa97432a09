"""The console, in Chromium."""

import csv
import json
import re

import pytest
from playwright.async_api import expect

from tests.support.world import NO_LIMITS, copy_policy, eventually

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)

HOSTILE = "<img src=x onerror=alert(1)>"
NO_CREW = '\nforbid_call(_a, c: Call) if\n    c.tool = "get_my_crew";\n'
LIMITS = {"policies/limits.yaml": NO_LIMITS}


async def sign_in(page, world, user, path="/console"):
    await page.goto(world.url + path)
    await page.get_by_label("Access token").fill(world.token(user))
    await page.keyboard.press("Enter")


def link(page, name):
    return page.get_by_role("link", name=name)


def button(page, name):
    return page.get_by_role("button", name=name)


async def test_an_auditor_follows_a_decision_to_its_line_and_sees_one_organisation(new_world, page):
    world = await new_world(policy=LIMITS)
    rows, details = page.locator(".records tbody tr"), page.get_by_role("dialog")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    await world.sql("update users set email = :e where email like 'vendor2@%'", e=f"{HOSTILE}@x")
    await world.call(f"{HOSTILE}@x", HOSTILE)
    await world.call("owner@rival.example", "get_all_properties")
    await world.call("agent2", "get_property_detail", property_id=5)
    await world.propose("contractor", "update_task_status", task_id=12, status="done")

    await sign_in(page, world, "auditor", "/")
    await link(page, "Open the console").click()
    await expect(rows).to_contain_text(["Held", "not found", HOSTILE * 2])
    await expect(rows).to_have_count(3)
    await expect(page.locator("body")).not_to_contain_text(re.compile("rival|get_all_properties"))
    await expect(page.get_by_text("Audit chain intact")).to_be_visible()
    await expect(page.get_by_label("Denials", exact=True)).to_contain_text("2 of 3 calls denied")
    heights = await page.locator(".bars span").evaluate_all("all => all.map(e => e.offsetHeight)")
    assert (len(heights), sum(heights[:-2]), sum(heights[-2:]) > 90) == (24, 0, True)

    await rows.last.click()
    await expect(details.get_by_role("heading").first).to_contain_text(HOSTILE)
    await expect(details).to_contain_text("No line grants this tool")
    await expect(page.locator(".console img")).to_have_count(0)
    for key in ("ArrowUp", "ArrowUp", "Enter"):
        await page.keyboard.press(key)
    await expect(details.locator("mark")).to_have_text(re.compile(r"^needs_confirmation\("))
    await link(details, "policies.polar:").click()
    await expect(page.locator("main mark")).to_have_text(re.compile(r"^needs_confirmation\("))
    await expect(page.locator("main mark")).to_be_in_viewport()

    await page.go_back()
    await page.get_by_label("Outcome").select_option("Denied")
    await page.get_by_label("Who").fill("agent2@lynkedup.example")
    await expect(rows).to_have_count(1)
    await page.reload()
    await expect(rows).to_have_text([re.compile("agent2@")])
    for name, parse in (("CSV", csv.DictReader), ("JSON", lambda lines: map(json.loads, lines))):
        async with page.expect_download() as download:
            await button(page, f"Export as {name}").click()
        saved = (await (await download.value).path()).read_text("utf-8-sig").splitlines()
        assert [record["actor"] for record in parse(saved)] == ["agent2@lynkedup.example"]

    await rows.click()
    await link(details, "Explain this call").click()
    await expect(page.locator(".call")).to_contain_text("which needs row.agent_id = actor.id")
    await page.get_by_label("As", exact=True).fill("agent@lynkedup.example")
    await page.keyboard.press("Enter")
    await expect(page.locator(".call")).to_contain_text("WHERE properties.agent_id = 3")
    await page.get_by_label("As", exact=True).fill("owner@rival.example")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("no such active user")

    await link(page, "Access").click()
    await button(page, "Field agent, get_my_profile").click()
    await expect(details).to_contain_text("Maskedssn, bank_account")
    await expect(details.locator("mark")).to_have_text("p, MEMBER, get_my_profile")
    await expect(button(page, "Field agent, get_all_personnel")).to_have_count(0)
    await page.keyboard.press("Escape")
    await expect(button(page, "Field agent, get_my_profile")).to_be_focused()

    await link(page, "Decisions").click()
    await expect(rows).to_have_count(3)
    for _ in range(99):
        await world.call("vendor", "get_my_crew")
    await expect(rows).to_have_count(100)
    await expect(rows.last).to_contain_text("Held")
    await button(page, "Older").click()
    await expect(rows).to_contain_text(["not found", HOSTILE])
    await expect(button(page, "Older")).to_be_disabled()
    await page.locator(".bars > div").first.click()
    await expect(page.get_by_text("No record matches")).to_be_visible()
    assert [url for url in requests if not url.removeprefix("blob:").startswith(world.url)] == []


async def test_on_a_phone_a_refusal_is_loud_and_a_record_keeps_its_revision(
    new_world, tmp_path, page
):
    folder = copy_policy(tmp_path / "live")
    candidate = copy_policy(tmp_path / "next", {"policies.polar": lambda old: old + NO_CREW})
    world = await new_world(folder=folder, env={"DOORWARD_SHADOW_DIR": str(candidate)})
    rows, details = page.locator(".records tbody tr"), page.get_by_role("dialog")
    rules, grants = folder / "policies.polar", folder / "policies/grants.csv"

    async def shadowed():
        return world.gateway.live.candidate

    await eventually(shadowed)
    await world.call("contractor", "get_my_crew")
    await page.set_viewport_size({"width": 360, "height": 700})
    await sign_in(page, world, "owner", "/console#shadow")
    await expect(rows).to_contain_text(["not forbidden -> forbidden"])
    await expect(rows).to_contain_text(["Candidate: policies.polar:"])

    good, first = rules.read_text(), world.gateway.policy.revision
    rules.write_text(good + NO_CREW.replace("get_my_crew", HOSTILE))
    alarm = page.get_by_role("alert")
    await expect(alarm).to_contain_text(
        re.compile(rf"was refused.*{first} still.*<img src=x", re.S)
    )
    await expect(alarm).to_be_in_viewport()
    grants.write_text("\n\n" + grants.read_text())
    rules.write_text(good + NO_CREW)
    await expect(alarm).to_have_count(0)
    await expect(page.locator(".state")).not_to_contain_text(first)

    await world.call("contractor", "get_my_crew")
    await link(page, "Decisions").click()
    await page.get_by_text("Filters", exact=True).click()
    await page.get_by_label("Tool", exact=True).fill("get_my_cr")
    await expect(rows).to_have_text([re.compile("forbidden"), re.compile("granted")])
    marks = (NO_CREW.strip().splitlines(), ["p, CONTRACTOR, get_my_crew"])
    for number, marked in enumerate(marks):
        await rows.nth(number).click()
        await expect(details.locator("mark")).to_have_text(marked)
        await button(details, "Close").click()
    widths = "e => [e.scrollWidth, document.documentElement.scrollWidth]"
    assert max(await page.locator("main").evaluate(widths)) <= 360

    await world.sql("update user_roles set role = 'ADMIN' where role = 'OWNER'")
    await expect(page.get_by_role("heading", name="not granted the console")).to_be_visible()
    await expect(rows).to_have_count(0)


async def test_someone_without_the_grant_is_told_so_and_offered_no_link(world, page):
    await sign_in(page, world, "admin")
    await expect(page.get_by_role("heading", name="not granted the console")).to_be_visible()
    assert len(await world.audit("console.open")) == 1
    await link(page, "Go to the chat").click()
    await expect(page.get_by_role("heading", name="Hello")).to_be_visible()
    await expect(link(page, "console")).to_have_count(0)


async def test_a_broken_chain_is_an_alarm(world, page):
    await world.call("agent", "get_my_profile")
    for (name,) in await world.sql("select name from sqlite_master where type = 'trigger'"):
        await world.sql(f"drop trigger {name}")
    await world.sql("update audit_logs set outcome = 'denied'")
    await sign_in(page, world, "auditor")
    await expect(page.get_by_role("alert")).to_contain_text("is brokenRecord 1 was changed.")


async def test_a_denial_by_tier_or_rule_is_shown_as_that(new_world, page):
    basic = {
        "policies/limits.yaml": lambda old: old.replace("tier: full", "tier: basic"),
        "policies.polar": lambda old: old + NO_CREW,
    }
    world = await new_world(policy=basic)
    assert (await world.call("owner", "list_documents")).status_code == 403
    await sign_in(page, world, "owner")
    await page.locator(".records tbody tr", has_text="list_documents").click()
    await expect(page.get_by_role("dialog")).to_contain_text("Decided by the tier")
    await link(page, "Access").click()
    await expect(button(page, "Contractor, get_my_crew: Always refused")).to_be_visible()
    await expect(button(page, re.compile("Owner, get_my_profile: Runs at once$"))).to_be_visible()
    await button(page, "Owner, list_documents: Always refused").click()
    await expect(page.get_by_role("dialog")).to_contain_text("the tier")
