"""Tools that a client attaches are remembered for a reviewer, and results are no new messages."""

import json

import pytest
import yaml

from doorward.gateway.backends.external.pinning.discovered import from_client
from doorward.gateway.chat.attached_tools import MAX_OF_ONE_USER
from doorward.gateway.cli.editing.declare import guess_kind, with_tools
from tests.gateway.backends.external.test_holds import PINS, TOOLS, Program
from tests.support.scripted import call, say
from tests.support.shell import Shell
from tests.support.world import NO_LIMITS, copy_policy

SCHEMA = {"type": "object", "properties": {"ssn": {"type": "string", "default": "536904417"}}}


def function(name, description="A tool.", parameters=SCHEMA):
    definition = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": definition}


async def attach(desk, *tools):
    body = {"messages": [{"role": "user", "content": "Hi"}], "tools": tools}
    headers = {"Authorization": f"Bearer {desk.token('ann')}"}
    return await desk.http.post("/v1/chat/completions", json=body, headers=headers)


async def test_attached_tools_are_named_to_the_client_shown_masked_and_accepted(new_desk, tmp_path):
    desk = await new_desk(TOOLS, PINS)
    same = function("inbox", parameters=PINS["inbox"]["input_schema"])
    schema = {"type": "object", "properties": SCHEMA["properties"] | {"host": {"type": "string"}}}
    new = function("weather", "Like SSN 536-90-4417\x1b[2J", schema)
    response = await attach(desk, same, new, function("mail"), function("get_ticket"))
    statuses = {tool["name"]: tool["status"] for tool in response.json()["doorward"]["tools"]}
    assert statuses == {"weather": "unknown", "mail": "changed", "get_ticket": "name_taken"}
    assert "weather=unknown" in response.headers["X-Doorward-Tools"]

    shell = Shell(tmp_path, DOORWARD_DATABASE_URL=desk.database_url)
    shown = shell.run("tools", "status", "app", exits=1)
    assert "app.weather: new" in shown and "app.mail: changed" in shown and "2 to review" in shown
    assert "536" not in shown and "\x1b[2J" not in shown
    shell.run("tools", "accept", "weather", "--kind", "read", "--grant", "AGENT")
    shell.run("tools", "accept", "app", "--all")
    assert "as pinned" in shell.run("tools", "status", "app")
    explained = shell.run("policy", "explain", "--role", "AGENT", "weather")
    assert "denied" not in explained.lower()
    assert 'name in ["host"]' in (tmp_path / "policies.polar").read_text()


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_a_tool_with_the_name_of_a_built_in_one_is_not_accepted(world, tmp_path):
    """Open WebUI attaches an `ask_user`, which would make the folder invalid."""
    tools = [function("ask_user"), function("weather")]
    body = {"messages": [{"role": "user", "content": "Hi"}], "tools": tools}
    await world.request("agent", "POST", "/v1/chat/completions", json=body)
    shell = Shell(copy_policy(tmp_path), DOORWARD_DATABASE_URL=world.database_url)
    assert "Accepted 1." in shell.run("tools", "accept", "--all")


async def test_what_is_remembered_is_bounded_and_stored_once(new_desk):
    desk = await new_desk(TOOLS, PINS)
    many = [function(f"tool_{number}", parameters={}) for number in range(MAX_OF_ONE_USER + 10)]
    await attach(desk, *many)
    await attach(desk, function("large", "x " * 40_000))
    counted = "select count(*), max(length(definition)) from doorward_attached_tools"
    ((count, longest),) = await desk.sql(counted)
    assert count == MAX_OF_ONE_USER and longest < 100
    await desk.sql("delete from doorward_attached_tools")
    await attach(desk, *many)
    for number in range(25):
        await attach(desk, function(f"new_{number}"))
    assert (await desk.sql(counted))[0][0] == 18


def test_a_folder_for_a_client_needs_no_file(tmp_path):
    Shell(tmp_path).run("init", "agent", "--client")
    shell = Shell(tmp_path / "agent")
    assert "1 passed, 0 failed" in shell.run("policy", "test")
    assert "agent: as pinned" in shell.run("tools", "status")


def test_a_tool_of_no_effect_is_a_widening_that_the_starter_s_invariants_allow(tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps([function("final_result")]))
    Shell(tmp_path).run("init", "old", "--client")
    Shell(tmp_path).run("init", "new", "--client", "tools.json", "--service", "old")
    shell = Shell(tmp_path / "new")
    with (shell.folder / "policies/grants.csv").open("a") as grants:
        grants.write("p, MEMBER, final_result\n")
    shell.run("policy", "prove")
    assert "having no effect" in shell.run("policy", "diff", tmp_path / "old", ".", exits=1)


def test_the_three_formats_give_the_same_pin():
    nested = function("find")
    flat = {"type": "function", "strict": True, **nested["function"]}
    anthropic = {"name": "find", "description": "A tool.", "input_schema": SCHEMA}
    first, *others = (from_client([tool]).tools for tool in (nested, flat, anthropic))
    assert "ssn" in first["find"].pin.input_schema["properties"] and others == [first, first]
    assert from_client([{"type": "web_search_20250305", "name": "web_search"}]).tools == {}


@pytest.mark.parametrize(
    ("tool", "kind"),
    [
        (function("final_result"), "no_effect"),
        (function("transfer_to_billing", "Handoff to the Billing agent.", {}), "no_effect"),
        (function("transfer_to_savings", "Moves the balance.", {}), "write"),
        (function("transfer_to_agent", "Pays an agent."), "write"),
    ],
)
def test_only_a_framework_s_own_tool_is_taken_to_have_no_effect(tool, kind):
    ((name, offer),) = from_client([tool]).tools.items()
    assert guess_kind(name, offer.pin) == kind


@pytest.mark.parametrize(
    "text",
    [
        "",
        "services:\n",
        "# Kept.\nservices:\n    other:\n        via: mcp\nrows:\n",
        "services:\r\n  app:\r\n    via: client",
        "services:\n  app:\n    via: client\n    tools:\n       old: {kind: read}\n",
    ],
)
def test_a_tool_is_added_to_tools_yaml_however_it_is_laid_out(text):
    service = yaml.safe_load(with_tools(text, "app", {"no": "read"}))["services"]["app"]
    assert (service["via"], service["tools"]["no"]) == ("client", {"kind": "read"})


async def limited(new_desk, **rates):
    limits = {"default": yaml.safe_load(NO_LIMITS)["default"] | rates}
    desk = await new_desk(TOOLS, PINS, files={"policies/limits.yaml": yaml.dump(limits)})
    program = Program(desk, ("inbox",))
    await program.ask(call("inbox"))
    return program


async def test_a_result_is_no_new_message_unless_it_is_sent_again(new_desk):
    program = await limited(new_desk, messages_per_minute=1)
    assert await program.answer("Empty", call("inbox")) == ["inbox"]
    assert await program.answer("Empty", say("Nothing.")) == []
    program.messages.pop()
    assert await program.ask(say("Nothing.")) == 429


async def test_an_endless_chain_of_results_reaches_the_limit(new_desk):
    program = await limited(new_desk, messages_per_day=1)
    answers = [await program.answer("Empty", call("inbox")) for _ in range(21)]
    assert answers == [["inbox"]] * 20 + [429]


@pytest.mark.parametrize("text", ["/tmp", "/tmp is full", "/etc/hosts is broken", "/a_b.txt"])
async def test_a_message_that_starts_with_a_path_is_no_command(desk, text):
    program = Program(desk, messages=[])
    await program.say(text, say("A path."))
    assert program.text == "A path."
