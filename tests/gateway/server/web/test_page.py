"""The chat page, in Chromium."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.async_api import Error, expect
from starlette.responses import Response

from doorward.gateway.gate.text import markdown
from doorward.gateway.gate.text.listings import Listing
from tests.support.issuer import issuing
from tests.support.scripted import Pause, call, fail, say

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)

NO_MODEL = {"GROQ_API_KEY": ""}
PLAIN = r"[a](b) <i>x</i> `y` | \ \| ***-**-1234 ****1234"
RENDERED = {
    "**a** *b* _c_ ***d***\ne": "<p><strong>a</strong> <em>b</em> <em>c</em> "
    "<strong><em>d</em></strong><br>e</p>",
    "2*3*4, a_b_c, * x *, **open": "<p>2*3*4, a_b_c, * x *, **open</p>",
    "***-**-1234 ****1234 ***-**-5678": "<p>***-**-1234 ****1234 ***-**-5678</p>",
    "*****-**-1234** *****1234*": "<p><strong>***-**-1234</strong> <em>****1234</em></p>",
    "**SSN ***‑**‑1234**": "<p><strong>SSN ***‑**‑1234</strong></p>",
    "`*a* <b>` \\*b\\*": "<p><code>*a* &lt;b&gt;</code> *b*</p>",
    "[a](//x.example) ![](y) <img src=z>": "<p>a (//x.example) y &lt;img src=z&gt;</p>",
    "# T\nx:\n- a\n  - b\n\n3. c": "<h3>T</h3><p>x:</p><ul><li>a<ul><li>b</li></ul></li></ul>"
    '<ol><li value="3">c</li></ol>',
    "> q\n---\n```js\n*a*": '<blockquote><p>q</p></blockquote><hr><pre tabindex="0">'
    "<code>*a*</code></pre>",
}
RENDER = """async ([text, exact]) => {
    const made = (await import("/web/static/markdown.js")).markdown(text, { exact });
    const cells = [...made.querySelectorAll("td")].map((cell) => cell.textContent);
    return { html: made.innerHTML, text: made.textContent, cells };
}"""


def button(within, name):
    return within.get_by_role("button", name=name)


async def type_in(page, message):
    await expect(button(page, "Send")).to_be_visible()
    await page.get_by_label("Message").fill(message)
    await page.keyboard.press("Enter")


async def paste(page, token):
    await page.get_by_label("Access token").fill(token)
    await page.keyboard.press("Enter")


async def test_an_agent_asks_for_a_reschedule_an_admin_approves_and_the_agent_is_told(
    new_world, page
):
    world = await new_world(demo=True, env=NO_MODEL)
    reply, card = page.get_by_role("article").last, page.get_by_role("region", name="Proposal")
    why, day = page.get_by_label("Why", exact=True), datetime.now(UTC).date() + timedelta(days=20)
    await page.goto(world.url)

    await button(page, "agent@").click()
    await button(page, "45 Oak Ave").click()
    await expect(reply).to_contain_text("***-**-4417")
    await expect(why).to_contain_text(re.compile(r"grants.csv:\d+.*policies.polar:\d+.*1 × ssn"))
    await type_in(page, "/meeting_resch")
    await expect(page.get_by_label("Message")).to_have_value(
        "/request_meeting_reschedule meeting_id= proposed_date= proposed_time= reason="
    )
    await type_in(
        page,
        f"/request_meeting_reschedule meeting_id='45 Oak Ave' proposed_date={day} "
        "proposed_time=15:00 reason='Rain, *heavy* rain'",
    )
    await expect(card).to_contain_text("Reason: Rain, *heavy* rain")
    await expect(why).to_contain_text("It runs only on your yes.")
    await button(page, "light and dark").click()
    await page.reload()
    await expect(page.locator("html")).to_have_css("color-scheme", "dark")
    await button(card, "Confirm").press("Enter")
    await expect(why).to_contain_text("confirmed")

    await button(page, "Sign out").click()
    await button(page, "admin@").click()
    await expect(page.get_by_label("Alerts")).to_contain_text("reschedule requests")
    await expect(page.get_by_role("navigation", name="Conversations")).to_contain_text("None yet.")
    await type_in(page, "/approve_reschedule_request request_id='45 Oak Ave'")
    await button(card, "Confirm").click()
    await expect(card).to_contain_text("Confirmed")

    await button(page, "Sign out").click()
    await button(page, "agent@").click()
    await expect(page.get_by_label("Alerts")).to_contain_text("unread notification")
    await type_in(page, "/get_my_notifications")
    await expect(reply.get_by_role("row").nth(1)).to_contain_text(re.compile("approved.*45 Oak"))
    await type_in(page, "/get_all_personnel")
    await expect(why).to_contain_text("This tool is not available to you here.")

    past = page.get_by_role("navigation").get_by_role("listitem")
    await past.get_by_role("link", name="get_property_detail").click()
    await expect(page.get_by_role("article")).to_have_count(3)
    await expect(button(card, "Confirm")).to_have_count(0)
    page.once("dialog", lambda dialog: dialog.accept())
    await button(past, "Delete /get_property_detail").click()
    await expect(past).to_have_count(1)
    await expect(page.get_by_role("article")).to_have_count(0)


async def test_on_a_phone_replies_stream_as_text_and_proposals_are_settled(world, page):
    requests, reply = [], page.get_by_role("article").last
    page.on("request", lambda request: requests.append(request.url))
    cards = page.get_by_role("region", name="Proposal")
    done = {"task_id": 12, "status": "done"}
    await world.propose("contractor", "update_task_status", **done)
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.goto(world.url)
    await paste(page, "wrong")
    await expect(page.get_by_role("alert")).to_have_text("The token is not valid.")
    await paste(page, f"Bearer {world.token('contractor')} ")

    before = await world.rows()
    await button(cards, "Cancel").click()  # Another client proposed it.
    await expect(cards).to_contain_text("Cancelled. Nothing was saved.")
    await button(page, "Conversations").click()
    await button(page, "New chat").click()

    hostile = f"![x]({world.model.url}/x) <img src=x onerror=alert(1)> {'wide' * 60}"
    world.model.script(
        call("get_my_tasks"), say("**First** words, and so on. " * 9, pause := Pause(), hostile)
    )
    await type_in(page, "What is left?")
    await expect(reply.locator("strong").first).to_have_text("First")
    pause.release()
    await expect(reply).to_contain_text("<img src=x onerror=alert(1)>")
    await expect(reply.locator("img, a")).to_have_count(0)
    assert await page.locator(".thread").evaluate("e => e.scrollWidth") <= 360
    await button(reply, "Why?").click()
    await expect(page.get_by_role("heading", name="get_my_tasks")).to_be_visible()
    await page.keyboard.press("Escape")

    world.model.script(fail(401))
    await type_in(page, "Finish task 12")
    await expect(reply.get_by_role("alert")).to_be_visible()
    await expect(page.get_by_label("Message")).to_have_value("Finish task 12")
    world.model.script(call("update_task_status", **done), say("Ready."))
    await page.keyboard.press("Enter")
    await expect(button(cards, "Confirm")).to_be_visible()
    await button(reply, "Why?").click()
    await expect(page.get_by_role("heading", name="update_task_status")).to_be_visible()
    confirm = await button(cards, "Confirm").bounding_box()
    await page.mouse.click(confirm["x"] + 5, confirm["y"] + 20)  # It only closes the panel.
    await expect(page.get_by_role("heading", name="update_task_status")).to_be_hidden()
    assert [url for url in requests if url.endswith("/confirm")] == []
    assert await world.rows() == before
    await type_in(page, "yes")
    await expect(cards).to_contain_text("Confirmed")
    assert await world.rows() != before

    world.model.script(say("On and on. " * 20, Pause()))
    await type_in(page, "Go on")
    await expect(reply).to_contain_text("On and on.")
    await button(page, "Stop").click()
    await expect(reply).to_contain_text("Stopped.")
    assert [url for url in requests if not url.startswith(world.url)] == []

    await world.sql("update users set email = 'gone' where email like 'contractor@lynkedup%'")
    await type_in(page, "Hello")
    await expect(page.get_by_label("Access token")).to_be_visible()
    await expect(page.get_by_role("alert")).to_have_text("The token names no active user.")


async def test_markdown_becomes_text_and_the_browser_would_refuse_anything_else(office, page):
    async def render(text, exact=False):
        return await page.evaluate(RENDER, [text, exact])

    await page.goto(office.url)
    assert {text: (await render(text))["html"] for text in RENDERED} == RENDERED
    table = Listing().document({"rows": [{"a": PLAIN, "b": "\\"}, {"a": None, "b": "|"}]})
    assert (await render(table))["cells"] == [PLAIN, "\\", "", "|"]
    assert ">a<br>b</td><td>extra</td>" in (await render("|h|\n|:-:|\n|a<br>b|extra|"))["html"]
    value = f"# **x** _y_ {PLAIN}"
    assert (await render(f"- {markdown.escape(value)}", exact=True))["text"] == value
    assert (await render(">" * 20_000 + "deep" + " *a" * 20_000))["text"].count("*a") == 20_000

    with pytest.raises(Error, match="TrustedHTML"):
        await page.evaluate("document.body.innerHTML = '<b>'")
    async with page.expect_console_message(lambda said: "img-src" in said.text):
        await page.evaluate("url => { new Image().src = url }", f"{office.model.url}/x")
    async with page.expect_console_message(lambda said: "connect-src" in said.text):
        await page.evaluate("url => fetch(url).catch(() => {})", f"{office.model.url}/x")


async def test_signing_in_through_an_identity_provider(new_office, page):
    async with issuing() as issuer:
        office = await new_office(policy=issuer.policy(client_id="chat"))
        alert, sso = page.get_by_role("alert"), button(page, "Continue with")
        await page.goto(office.url)
        await sso.click()
        await expect(alert).to_contain_text("access_denied")

        await page.route("**/authorize?*", lambda route: route.fulfill(body="Log in"), times=1)
        await sso.click()
        await page.wait_for_url(f"{issuer.url}/**")
        await page.goto(f"{office.url}/?code=theirs&state=theirs")
        await expect(alert).to_contain_text("not started in this tab")

        issuer.user = "stranger@office.example"
        await sso.click()
        await expect(alert).to_have_text("The token names no active user.")
        issuer.user = office.gateway.pack.demo.users[0]
        await sso.click()
        await expect(page.get_by_role("heading", name="Hello")).to_be_visible()
        assert page.url == f"{office.url}/"
        assert len({asked["code_challenge"] for asked in issuer.authorizations}) == 3


async def test_with_no_pack_a_doubted_argument_and_a_lost_write_are_both_shown(new_desk, page):
    desk = await new_desk(untrusted={"fields": ["text"]})
    desk.service.answers["POST /tickets/1/close"] = Response(status_code=504)
    reply, card = page.get_by_role("article").last, page.get_by_role("region", name="Proposal")
    await page.goto(desk.url)
    await paste(page, desk.token("ann"))
    await type_in(page, "/list_tickets")
    await expect(reply.get_by_role("cell", name="The printer is on fire.")).to_be_visible()
    desk.model.script(call("close_ticket", ticket_id=1, note="As the ticket says"), say("Ready."))
    await type_in(page, "Deal with ticket 1")
    await expect(card).to_contain_text("Note: As the ticket says \u26a0")
    await button(card, "Confirm").click()
    await expect(reply).to_contain_text("Outcome unknown")
    await button(reply, "Why?").click()
    await expect(page.get_by_label("Why", exact=True)).to_contain_text("It may have been done")
