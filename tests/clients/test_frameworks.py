"""Real agent frameworks at their defaults, which are given only a base URL and a key.

Importing a framework takes seconds, so each has one process and one test, with subtests.
"""

import asyncio
import json
import os
import re
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import office as office_pack
from tests.support import servers
from tests.support.guides import CHECKOUT
from tests.support.policies import load_policy
from tests.support.scripted import Pause, call, calls, echo, say
from tests.support.shell import Shell
from tests.support.world import NO_LIMITS, SECRETS, World, copy_policy

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
APPS = Path(__file__).with_name("frameworks")
# By the heading of the framework's recipe in docs/guides/clients.md.
FRAMEWORKS = {
    "OpenAI Agents SDK": "agents_app.py",
    "pydantic-ai": "pydantic_ai_app.py",
    "LangChain": "langchain_app.py",
    "Anthropic SDK": "anthropic_app.py",
    "Vercel AI SDK": "vercel_app.mjs",
}
NO_TELEMETRY = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}
POLICY = {"policies/limits.yaml": NO_LIMITS + "client_prompt_characters: 8000\n"}
ADD_NOTE = call("add_note", folder_id="taxes", text="Call Bob")
GET_CUSTOMER = call("get_customer", name="Bob")
SEND_INVOICE = call("send_invoice", name="Bob")


def recipe(heading, language):
    page = (CHECKOUT / "docs/guides/clients.md").read_text()
    section = page[page.index(f"# {heading}\n") :]
    return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]


def summary(text):
    """A model that answers in the type: through the output tool if it has one, or else as JSON."""

    def step(request):
        if any(tool["function"]["name"] == "final_result" for tool in request.get("tools", ())):
            return call("final_result", text=text, count=1)
        # Groq takes no schema beside tools, so the schema may be in the prompt.
        assert re.search(r'"count\\?"', json.dumps(request))
        return say(json.dumps({"text": text, "count": 1}))

    return step


@dataclass
class App:
    """A program that uses one framework. frameworks/app.py describes its requests."""

    process: asyncio.subprocess.Process
    world: World
    folder: Path
    heading: str
    language: str

    async def request(self, *steps, **request):
        self.world.model.reset()
        self.world.model.script(*steps)
        self.process.stdin.write(f"{json.dumps(request)}\n".encode())
        outcome = json.loads(await asyncio.wait_for(self.process.stdout.readline(), 180))
        self.ran = outcome["ran"]
        return outcome

    async def say(self, texts, *steps, **options):
        outcome = await self.request(*steps, say=texts, **options)
        assert "error" not in outcome, outcome["error"]
        if options.get("stream"):
            return ["".join(pieces) for pieces in outcome["replies"]]
        return outcome["replies"]

    async def added_notes(self):
        """Counts and removes the notes that ADD_NOTE has made."""
        return len(await self.world.sql("delete from notes where text = 'Call Bob' returning id"))

    def last_read(self):
        """The last message that the model was sent."""
        return self.world.model.requests[-1]["messages"][-1]["content"]


@asynccontextmanager
async def started(heading, world, folder):
    program = APPS / FRAMEWORKS[heading]
    in_python = program.suffix == ".py"
    if not (APPS / (".venv" if in_python else "node_modules")).exists():
        servers.missing(f"{heading} (`make frameworks`)")
    token = world.token("ann")
    connection = {
        "OPENAI_BASE_URL": f"{world.url}/v1",
        "OPENAI_API_KEY": token,
        "ANTHROPIC_BASE_URL": world.url,
        "ANTHROPIC_API_KEY": token,
    }
    process = await asyncio.create_subprocess_exec(
        APPS / ".venv/bin/python" if in_python else servers.program("node"),
        program,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env={"PATH": os.environ["PATH"]} | NO_TELEMETRY | connection,
    )
    try:
        yield App(process, world, folder, heading, "python" if in_python else "js")
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def follow_the_recipes(app):
    outcome = await app.request(ADD_NOTE, run=recipe(app.heading, app.language))
    assert "error" not in outcome, outcome["error"]
    assert re.search("Reference DW-.*Added: Call Bob", outcome["printed"], re.DOTALL)
    assert await app.added_notes() == 1
    assert "error" not in await app.request(run=recipe("Held writes in a program", app.language))


async def accept_its_tools(app):
    """Runs the app once, and accepts what it attached. Nobody is granted erase_customer."""
    await app.request(say=["Hello"], tools=True, typed=True)
    if app.heading == "OpenAI Agents SDK":
        await app.request(say=["Hello"], hand_off=True)
    settings = {
        "DOORWARD_PACK": "tests.support.office:pack",
        "DOORWARD_DATABASE_URL": app.world.database_url,
    }
    shell = Shell(app.folder, **SECRETS, **settings)
    for options in (
        "get_customer --kind read --grant CLERK",
        "erase_customer",
        "--all --grant CLERK",
    ):
        await asyncio.to_thread(shell.run, "tools", "accept", *options.split())
    # A gateway that watches its folder would take this step, after seconds in a new process.
    await app.world.gateway.live._adopt(load_policy(app.folder, office_pack.pack))


async def a_read_is_masked(app, stream):
    (reply,) = await app.say(["My notes?"], call("list_notes"), echo, stream=stream)
    assert "ann wrote: SSN ***-**-4399" in reply
    assert office_pack.SSNS["ann"] not in app.world.sent()
    assert "Answer in Welsh." in app.world.sent()


async def a_denial_goes_to_the_model(app, stream):
    steps = call("total_budget"), call("erase_customer", name="Bob"), say("You may not.")
    assert await app.say(["Go"], *steps, tools=True, stream=stream) == ["You may not."]
    denials = [
        m["content"] for m in app.world.model.requests[-1]["messages"] if m["role"] == "tool"
    ]
    assert ["not_granted" in denial for denial in denials] == [True, True]
    assert app.ran == []


async def a_held_write_runs_after_a_yes(app, stream):
    preview, receipt = await app.say(["Note it", "yes"], ADD_NOTE, stream=stream)
    assert "Reference DW-" in preview
    assert receipt == "Added: Call Bob"
    assert await app.added_notes() == 1


async def a_held_write_does_not_run_after_a_no(app, stream):
    _, reply = await app.say(["Note it", "no"], ADD_NOTE, stream=stream)
    assert reply.startswith("Cancelled")
    assert await app.added_notes() == 0


async def its_own_read_is_masked(app, stream):
    (reply,) = await app.say(["Who is Bob?"], GET_CUSTOMER, echo, tools=True, stream=stream)
    assert app.ran == [["get_customer", "Bob"]]
    assert "Cardiff" in reply
    assert office_pack.SSNS["bob"] not in app.world.sent()


async def its_own_write_waits_beside_its_own_read(app, stream):
    both = calls(GET_CUSTOMER, SEND_INVOICE)
    preview, _ = await app.say(["Bill Bob", "yes"], both, tools=True, stream=stream)
    assert "Reference DW-" in preview
    assert "Invoice 77" in app.last_read()
    assert app.ran == [["get_customer", "Bob"], ["send_invoice", "Bob"]]


async def a_stream_comes_in_pieces(app):
    pause = Pause()
    step = say("The first half. ", pause, "The second half.")
    asked = asyncio.create_task(app.request(step, say=["Go on"], stream=True))
    await asyncio.to_thread(pause.reached.wait, 60)
    await asyncio.sleep(0.2)  # The gateway joins the pieces that it reads at once.
    pause.release()
    (pieces,) = (await asked)["replies"]
    assert "".join(pieces) == "The first half. The second half."
    assert len([piece for piece in pieces if piece]) > 1


async def typed_output_is_masked(app):
    steps = call("list_notes"), summary("SSN 536-90-4399")
    replies = await app.say(["My notes?"], *steps, typed=True)
    assert replies == [{"text": "SSN ***-**-4399", "count": 1}]


async def a_typed_run_raises_at_a_held_write(app):
    outcome = await app.request(call("close_note", note_id=1), say=["Close it"], typed=True)
    assert "Reference DW-" in outcome["error"]
    assert len(app.world.model.requests) == 1
    assert await app.world.sql("select id from notes where closed") == []


async def a_typed_run_resumes_after_the_yes(app):
    replies = await app.say(["Note it"], ADD_NOTE, summary("Noted"), typed=True, confirm=True)
    assert replies == [{"text": "Noted", "count": 1}]
    assert "Added: Call Bob" in app.last_read()
    assert await app.added_notes() == 1


async def a_typed_run_resumes_with_its_own_write(app):
    steps = SEND_INVOICE, summary("Billed")
    replies = await app.say(["Bill Bob"], *steps, tools=True, typed=True, confirm=True)
    assert replies == [{"text": "Billed", "count": 1}]
    assert app.ran == [["send_invoice", "Bob"]]


async def a_hand_off_needs_no_yes(app):
    steps = call("transfer_to_billing"), GET_CUSTOMER, say("Billing here.")
    assert await app.say(["My bill?"], *steps, tools=True, hand_off=True) == ["Billing here."]
    assert "You do the billing." in app.world.sent()
    assert app.ran == [["get_customer", "Bob"]]


async def a_stored_conversation_continues(app):
    steps = GET_CUSTOMER, SEND_INVOICE
    await app.say(["Bill Bob", "yes"], *steps, tools=True, stored=True)
    assert "Invoice 77" in app.last_read()
    assert app.ran == [["get_customer", "Bob"], ["send_invoice", "Bob"]]


PLAIN_AND_STREAMED = [
    a_read_is_masked,
    a_denial_goes_to_the_model,
    a_held_write_runs_after_a_yes,
    a_held_write_does_not_run_after_a_no,
    its_own_read_is_masked,
    its_own_write_waits_beside_its_own_read,
]
ONCE = [
    a_stream_comes_in_pieces,
    typed_output_is_masked,
    a_typed_run_raises_at_a_held_write,
    a_typed_run_resumes_after_the_yes,
    a_typed_run_resumes_with_its_own_write,
]
ONLY_FOR = {"OpenAI Agents SDK": [a_hand_off_needs_no_yes, a_stored_conversation_continues]}


@pytest.mark.parametrize("heading", FRAMEWORKS)
async def test_a_framework_works_by_its_base_url_alone(new_office, tmp_path, subtests, heading):
    folder = copy_policy(tmp_path, POLICY, own=office_pack.FOLDER)
    async with started(heading, await new_office(policy=POLICY), folder) as app:
        await follow_the_recipes(app)
        await accept_its_tools(app)
        for check in PLAIN_AND_STREAMED:
            for stream in (False, True):
                with subtests.test(check.__name__, stream=stream):
                    await check(app, stream)
        for check in ONCE + ONLY_FOR.get(heading, []):
            with subtests.test(check.__name__):
                await check(app)
