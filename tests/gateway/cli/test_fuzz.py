"""`doorward fuzz`. `tests/acceptance/test_schema.py` runs it on the shipped policy."""

import json
import re
from dataclasses import replace

import httpx
import pytest
from click.testing import CliRunner

from doorward.gateway.chat.conversations import Conversations
from doorward.gateway.cli import main
from doorward.gateway.cli.fuzz.examples import with_examples
from doorward.gateway.cli.fuzz.reach import describe_reach
from doorward.gateway.cli.fuzz.scratch import scratch_gateway
from doorward.gateway.cli.fuzz.scratch_policy import scratch_policy
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.infra.settings import load_settings
from doorward.gateway.policy.files.folder import PINS, read_folder
from doorward.gateway.policy.loading import compile_policy
from tests.acceptance.expected import IN_NOTES
from tests.support import shop
from tests.support.outside import NO_PACK, helpdesk, load, pin

SERVICES = """\
  helpdesk: {via: openapi, tools: {list_tickets: {kind: read}}}
  wiki: {via: mcp, tools: {find_page: {kind: read}}}
"""


def fuzz(*arguments):
    return CliRunner().invoke(main, ["fuzz", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
async def every_kind(tmp_path):
    """A folder with an OpenAPI service, an MCP server and a database."""
    url = f"sqlite:///{tmp_path}/shop.db"
    await shop.run_script(url, shop.SCHEMA)
    folder = tmp_path / "policy"
    lock = {
        "format": 1,
        "services": {
            "helpdesk": {"list_tickets": pin("GET /tickets")},
            "wiki": {"find_page": pin() | {"digest": "of the real server"}},
        },
        "databases": {"shop": (await shop.reflect(url)).model_dump(mode="json")},
    }
    await shop.shop_policy(folder, url, tools=shop.TOOLS + SERVICES, files={PINS: json.dumps(lock)})
    return folder


async def answers(folder, place):
    """What each kind of tool answers to the command's own examples."""
    pack = load_settings(NO_PACK).load_pack()
    policy = scratch_policy(compile_policy(read_folder(folder), pack), pack)
    async with scratch_gateway(policy, pack, place) as scratch:
        login = await scratch.log_in("REP")
        paths = with_examples(scratch.schema, policy)["paths"]
        headers = {"Authorization": login.bearer}
        found = {}
        async with httpx.AsyncClient(base_url=scratch.url, headers=headers) as http:
            for tool in ("list_tickets", "find_page", "query", "invoices_since"):
                path = f"/api/v1/tools/{tool}"
                body = paths[path]["post"]["requestBody"]["content"]["application/json"]
                examples = [one["value"] for one in body.get("examples", {}).values()] or [{}]
                found[tool] = "".join([(await http.post(path, json=one)).text for one in examples])
    return found, login.hidden


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
async def test_each_stand_in_answers_with_planted_values_that_are_masked(
    every_kind, tmp_path, dialect
):
    lock = (every_kind / PINS).read_text()
    if dialect == "postgresql":
        lock = lock.replace('"sqlite"', '"postgresql"').replace('"main"', '"public"')
    (every_kind / PINS).write_text(lock)
    found, hidden = await answers(every_kind, tmp_path)
    for tool in ("list_tickets", "find_page", "query"):
        assert "The SSN is ***-**-4417." in found[tool], tool
        assert not [value for value in hidden if value in found[tool]]
    assert '"[phone]"' in found["query"]
    assert '"rows":[[1],[2]]' in found["invoices_since"]


def test_the_fuzzer_finds_a_protected_value_and_a_5xx(every_kind, monkeypatch):
    monkeypatch.setattr(Masker, "data", lambda self, data, *_, **__: data)
    monkeypatch.setattr(Masker, "result", lambda self, result: result.model_dump(mode="json"))
    monkeypatch.setattr(Conversations, "page", None)
    broken = "GET /api/v1/conversations"
    leaking = [f"POST /api/v1/tools/{tool}" for tool in ("list_tickets", "find_page", "query")]
    only = [f"--only={name}" for name in (broken, *leaking)]
    result = fuzz(every_kind, "--role=REP", "--seed=1", "--examples=1", *only)
    assert result.exit_code == 1, result.output
    _, *sections = re.split(r"_+ ([A-Z]+ /\S+) _+", result.output)
    failures = dict(zip(sections[::2], sections[1::2], strict=True))
    assert "Server error" in failures[broken]
    for name in leaking:
        assert "Protected values were shown" in failures[name], result.output
    assert "Tool calls that ran or were held: " in result.output
    assert "Failed as REP. Repeat it with --seed 1." in result.output


async def test_the_examples_try_a_protected_column_under_other_names(every_kind, tmp_path):
    found, _ = await answers(every_kind, tmp_path)
    assert '"columns":["other"],"rows":[["[phone]"]' in found["query"]


async def test_a_run_says_how_far_its_calls_got(every_kind, tmp_path):
    pack = load_settings(NO_PACK).load_pack()
    policy = scratch_policy(compile_policy(read_folder(every_kind), pack), pack)
    async with scratch_gateway(policy, pack, tmp_path) as scratch:
        headers = {"Authorization": (await scratch.log_in("REP")).bearer}

        async def reach_after(tool, **arguments):
            async with httpx.AsyncClient(base_url=scratch.url, headers=headers) as http:
                await http.post(f"/api/v1/tools/{tool}", json=arguments)
            return await describe_reach(scratch.gateway.database)

        assert await reach_after("no_such_tool") == ["No granted tool was called."]
        assert await reach_after("query", sql="nonsense") == [
            "Tool calls that ran or were held: 0.",
            "Refused at every call: query.",
            "No result held a protected value, so masking was not tried.",
        ]
        await reach_after("query", sql="select 1")
        assert await reach_after("list_tickets") == [
            "Tool calls that ran or were held: 2.",
            "1 result held a protected value before masking.",
        ]


@pytest.mark.parametrize(
    ("option", "said"),
    [("--role=NOBODY", "the roles are AGENT, MANAGER"), ("--only=/nowhere", "no operation")],
)
def test_a_choice_of_nothing_is_refused(tmp_path, option, said):
    result = fuzz(helpdesk(tmp_path), option)
    assert result.exit_code == 2
    assert said in result.output


async def test_no_setting_reaches_the_scratch_gateway(tmp_path, monkeypatch):
    real = f"sqlite+aiosqlite:///{tmp_path}/real.db"
    monkeypatch.setenv("DOORWARD_DATABASE_URL", real)
    monkeypatch.setenv("DOORWARD_SERVICE_HELPDESK_CREDENTIAL", real)
    pack = load_settings(NO_PACK).load_pack()
    policy = scratch_policy(load(helpdesk(tmp_path)), pack)
    async with scratch_gateway(policy, pack, tmp_path) as scratch:
        assert real not in scratch.gateway.settings.variables.values()
    assert not (tmp_path / "real.db").exists()


async def test_what_is_hidden_follows_the_role_and_the_organisation(
    tmp_path, shipped_pack, policy_of
):
    policy = scratch_policy(policy_of(shipped_pack), shipped_pack)
    async with scratch_gateway(policy, shipped_pack, tmp_path) as scratch:
        agent = await scratch.log_in("FIELD_AGENT")
        owner = await scratch.log_in("OWNER")
    assert agent.hidden >= {*IN_NOTES[1], *IN_NOTES[2]}
    assert owner.hidden & {*IN_NOTES[1], *IN_NOTES[2]} == {*IN_NOTES[2]}


async def test_a_role_with_no_demo_user_gets_a_user(tmp_path, shipped_pack, policy_of):
    pack = replace(shipped_pack, demo=None)
    policy = scratch_policy(policy_of(shipped_pack), pack)
    async with scratch_gateway(policy, pack, tmp_path) as scratch:
        login = await scratch.log_in("ADMIN")
        token = login.bearer.removeprefix("Bearer ")
        caller = await scratch.gateway.callers.of_token(token, "api", None)
    assert set(caller.principal.assigned_roles) == {"ADMIN"}
