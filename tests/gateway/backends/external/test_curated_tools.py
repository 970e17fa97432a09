"""What a reviewer declares of a tool: its name, its description and its fixed arguments."""

import json
from datetime import timedelta

import pytest
from mcp import Client
from mcp.server.mcpserver import MCPServer

from doorward.gateway.backends.external.mcp_connection import digest
from doorward.gateway.policy import PolicyError
from doorward.gateway.review.diff.compare import diff
from doorward.gateway.review.explain import explain_without_pack
from doorward.gateway.review.partial_caller import from_claims
from doorward.gateway.review.replay import Replay
from tests.gateway.server.test_mcp import YES, answering, connected
from tests.support.outside import load, pin, write_folder
from tests.support.rendering import Rendered
from tests.support.scripted import call, calls, say
from tests.support.world import serving

TOOLS = """
roles: [AGENT]
principal: {team: text?}
rows:
  Note: {id: integer}
services:
  helpdesk:
    via: openapi
    tools:
      get_note: {kind: read, returns: Note, fixed: {team: {claim: team}}}
      edit_note:
        kind: write
        fixed: {team: {claim: team}, mode: {value: draft}}
        target: Note
        fetch: {tool: get_note, arguments: {id: id}}
"""
PINS = {
    "get_note": pin("GET /{team}/notes/{id}", team="string", id="integer"),
    "edit_note": pin("PATCH /{team}/notes/{id}", team="string", id="integer", mode="string")
    | {"description": "Edit a note\nIt keeps the old text."},
}
RULES = """
allow(_actor: Principal, _action, _note: Note);
# Nobody edits the archive.
forbid_call(_actor: Principal, call: Call) if call.tool = "edit_note" and call.args.team = "old";
needs_confirmation(_actor: Principal, call: Call) if call.writes;
"""
RENAMED = TOOLS.replace("edit_note:", "reword:\n        pinned_as: edit_note")
LOCK = {"policies/tools.lock.json": json.dumps({"format": 1, "services": {"helpdesk": PINS}})}


@pytest.fixture
def policy(tmp_path_factory):
    def make(tools=TOOLS, rules=RULES, pins=None, files=None, **more):
        files = ({} if pins else LOCK) | (files or {})
        folder = tmp_path_factory.mktemp("policy")
        return load(write_folder(folder, tools, pins or PINS, rules=rules, files=files, **more))

    return make


async def test_a_fixed_argument_comes_from_the_token_on_every_route(new_desk):
    desk = await new_desk(TOOLS, PINS, rules=RULES)
    desk.service.answers = {"GET /a/notes/1": {"id": 1}, "PATCH /a/notes/1": {"id": 1}}

    def on_team(team):
        claims = {"roles": ["AGENT"], "team": team}
        desk.token = lambda user: desk.gateway.tokens.issue(user, timedelta(hours=1), claims=claims)

    await desk.chat("ann", "Read note 1", calls(call("get_note", id=1)), say("Done."))
    assert desk.service.seen[-1].target == "/a/notes/1"
    assert "team" not in desk.sent()

    given = await desk.call("ann", "edit_note", id=1, team="a")
    assert (given.status_code, "the gateway sets" in given.text) == (422, True)
    for team in (None, "", "old"):
        on_team(team)
        assert (await desk.call("ann", "edit_note", id=1)).status_code == 403

    on_team("a")
    pending = await desk.propose("ann", "edit_note", id=1)
    assert "**Edit a note**\n- Team: a\n- ID: 1\n- Mode: draft" in pending["preview"]
    desk.service.answers["GET /b/notes/1"] = {"id": 1}
    on_team("b")
    assert (await desk.settle("ann", pending)).status_code == 410
    assert desk.service.writes == []

    on_team("a")
    claims = {"roles": ["AGENT"], "team": "a"}
    token = desk.gateway.tokens.issue("ann", timedelta(hours=1), claims=claims, mcp=True)
    headers = {"Authorization": f"Bearer {token}"}
    async with connected(desk, "ann", headers, elicitation_callback=answering(YES)) as client:
        listed = await client.list_tools()
        assert [list(tool.input_schema["properties"]) for tool in listed.tools] == [["id"], ["id"]]
        await client.call_tool("edit_note", {"id": 1})
    assert [(one.target, one.body) for one in desk.service.writes] == [
        ("/a/notes/1", {"mode": "draft"})
    ]


async def test_a_write_outside_what_its_fetch_is_fixed_to_finds_no_row(new_desk):
    tools = TOOLS.replace("team: {claim: team}, mode", "mode").replace("id}}", "id, team: team}}")
    desk = await new_desk(tools, PINS, rules=RULES)
    desk.service.answers = {"GET /a/notes/1": {"id": 1}, "GET /b/notes/1": {"id": 1}}
    assert (await desk.call("ann", "edit_note", id=1, team="b")).status_code == 404
    assert (await desk.call("ann", "edit_note", id=1, team="a")).status_code == 202


def test_cases_and_proofs_see_a_fixed_argument(policy):
    cases = """
    principals:
      ann: {roles: [AGENT], team: a}
      old: {roles: [AGENT], team: old}
      nobody: {roles: [AGENT], team: null}
    cases:
      - {name: own, principal: ann, call: {tool: edit_note}, expect: pending, rule: call.writes}
      - {name: archive, principal: old, call: {tool: edit_note}, expect: denied, rule: archive}
      - {name: no claim, principal: nobody, call: {tool: edit_note}, expect: denied}
      - {name: other, principal: ann, call: {tool: edit_note, args: {team: b}}, expect: denied}
      - {name: given, principal: ann, call: {tool: edit_note, args: {team: a}}, expect: denied}
    """
    invariant = """
    violation_call(actor, call: Call) if
        call.tool = "edit_note" and call.args.team != actor.team;
    """
    assert policy(files={"policies/tests/notes.yaml": cases})
    files = {"policies/invariants.polar": invariant}
    assert policy(files=files)
    with pytest.raises(PolicyError, match="violated"):
        policy(TOOLS.replace("{claim: team}", "{claim: id}"), files=files)


@pytest.mark.parametrize(
    ("claims", "outcome"),
    [
        ({"team": "a"}, "pending"),
        ({"team": "old"}, "denied"),
        ({"team": None}, "denied"),
        ({}, "unknown"),
    ],
)
async def test_explain_fills_in_a_fixed_argument(policy, claims, outcome):
    who = from_claims(policy(), "ann", "default", ["AGENT"], claims, "api")
    assert (await explain_without_pack(who, "edit_note", {"id": 1})).outcome == outcome


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("{value: draft}", "draft", "either {claim: NAME} or {value: CONSTANT}"),
        ("{value: draft}", "{value: 7}", "does not allow this value: put it in quotes"),
        ("{value: draft}", "{claim: teem}", 'no claim "teem"; did you mean "team"'),
        ("mode:", "mood:", 'has no argument "mood"'),
        ("team: {claim: team}, mode", "mode", "could fetch another row than is written"),
        ("target:", "segments: [mode]\n        target:", 'no path argument "mode"'),
        ("target:", "headers: {key: Authorization}\n        target:", "cannot be an argument"),
    ],
)
def test_a_mistaken_choice_is_refused(policy, old, new, said):
    with pytest.raises(PolicyError) as refused:
        policy(TOOLS.replace(old, new))
    assert said in str(refused.value)


def test_a_name_that_an_operation_takes_twice_is_fixed_in_both_places(policy):
    twice = pin("PATCH /{team}/notes/{id}", team="string", id="integer", mode="string", to="string")
    twice["operation"]["sent_as"] = {"to": "team"}
    fixed = policy(pins=PINS | {"edit_note": twice}).fixed["edit_note"]
    assert {one.name for one in fixed if one.claim} == {"team", "to"}


def test_a_renamed_tool_leaves_one_problem(policy):
    with pytest.raises(PolicyError) as refused:
        policy(RENAMED, grants="p, AGENT, edit_note\n", untrusted={"tools": ["edit_note"]})
    (problem,) = refused.value.problems
    assert problem.message.startswith('the tool "edit_note" is renamed to reword: change it at ')
    assert all(name in problem.message for name in ("polar:3", "grants.csv:1", "fields.yaml"))


def test_diff_shows_a_rename_as_a_rename_and_what_it_lets_through(policy):
    def changes(**after):
        return [(one.effect, one.summary) for one in diff(old, policy(RENAMED, **after))]

    old = policy(untrusted={"tools": ["edit_note"]})
    rules = RULES.replace("edit_note", "reword")
    rename = ("neutral", "edit_note is renamed to reword")
    assert changes(rules=rules, untrusted={"tools": ["reword"]}) == [rename]
    assert changes(rules=rules.replace('"old"', '"older"'))[0] == (
        "widens",
        "AGENT gains calls of reword",
    )
    assert ("widens", "the result of reword is no longer marked as untrusted") in changes(
        rules=rules
    )


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (", mode: {value: draft}", "", 'mode of edit_note is no longer fixed to "draft"'),
        ("{value: draft}", "{claim: id}", "mode of edit_note is fixed to another value"),
        ("target:", "segments: [team]\n        target:", "`segments` of edit_note changes"),
        ("target:", "headers: {tag: If-Match}\n        target:", "`headers` of edit_note changes"),
        ("target:", "description: Look.\n        target:", "`description` of edit_note changes"),
    ],
)
def test_diff_says_which_choices_widen(policy, old, new, said):
    found = diff(policy(), policy(TOOLS.replace(old, new)))
    assert [(one.effect, one.summary) for one in found if one.topic == "tools"] == [
        ("widens", said)
    ]
    assert all(one.effect != "unknown" for one in found)


def test_no_two_tools_have_one_title(policy):
    pins = {name: one | {"summary": "Edit a note"} for name, one in PINS.items()}
    titles = [tool.title for tool in policy(pins=pins).pack.tools]
    assert titles == ["Edit a note (get_note)", "Edit a note (edit_note)"]


async def test_a_title_is_shown_as_inert_text(new_desk):
    summary = "Edit** [a note](https://example.com) <b>"
    pins = PINS | {"edit_note": PINS["edit_note"] | {"summary": summary}}
    desk = await new_desk(TOOLS, pins, rules=RULES)
    desk.service.answers = {"GET /a/notes/1": {"id": 1}}
    shown = Rendered((await desk.propose("ann", "edit_note", id=1))["preview"])
    assert summary in shown.text


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_a_fixed_argument_holds_through_an_approval_and_a_replay(new_desk, policy):
    rules = RULES + 'needs_approval(_actor: Principal, call: Call, "BOSS") if call.writes;'
    tools = TOOLS.replace("[AGENT]", "[AGENT, BOSS]")
    desk = await new_desk(tools, PINS, rules=rules)
    await desk.gateway.live.registry.load(desk.gateway.policy)
    desk.service.answers = {"GET /a/notes/1": {"id": 1}, "PATCH /a/notes/1": {"id": 1}}
    claims = {
        "ann": {"roles": ["AGENT"], "team": "a"},
        "bob": {"roles": ["BOSS"], "team": "b"},
        "cy": {"roles": ["AGENT"]},
    }
    desk.token = lambda user: desk.gateway.tokens.issue(
        user, timedelta(hours=1), claims=claims[user]
    )
    pending = await desk.propose("ann", "edit_note", id=1)
    assert (await desk.settle("ann", pending)).json()["outcome"] == "awaiting_approval"
    await desk.request("bob", "POST", f"/api/v1/inbox/{pending['id']}/approve")
    assert [one.target for one in desk.service.writes] == ["/a/notes/1"]
    assert (await desk.call("cy", "edit_note", id=1)).status_code == 403
    assert (await desk.call("ann", "edit_note", id=1, team="b")).status_code == 422

    async def replayed(tools, rules):
        replay = Replay(desk.gateway.database, desk.gateway.pack, policy(tools, rules))
        return [change.result async for *_, change in replay.run(None)]

    assert await replayed(tools, rules + "\n") == ["same"] * 4
    for forbidding in (
        rules.replace('"old"', '"a"'),
        rules.replace('team = "old"', 'mode = "draft"'),
    ):
        assert await replayed(tools, forbidding) == ["changed", "changed", "same", "same"]
    assert await replayed(tools.replace("draft", "final"), rules) == ["unknown"] * 4


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_an_mcp_server_gets_the_fixed_argument_under_its_own_name(new_desk):
    server = MCPServer("notes")

    @server.tool()
    def find(team: str, limit: int = 5) -> str:
        return f"{limit} of {team}"

    async with Client(server) as client:
        (tool,) = (await client.list_tools()).tools
    listed = tool.model_dump(mode="json", by_alias=True, exclude_none=True)
    pinned = {"description": "Find.", "input_schema": tool.input_schema, "digest": digest(listed)}
    tools = """
    roles: [AGENT]
    principal: {team: text}
    services:
      notes:
        via: mcp
        tools:
          ours: {kind: read, pinned_as: find, fixed: {team: {claim: team}, limit: {value: 2}}}
    """
    lock = json.dumps({"format": 1, "services": {"notes": {"find": pinned}}})
    async with serving(server.streamable_http_app()) as url:
        env = {"DOORWARD_SERVICE_NOTES_URL": f"{url}/mcp"}
        desk = await new_desk(tools, rules="", env=env, files={"policies/tools.lock.json": lock})
        assert "2 of a" in json.dumps(await desk.read("ann", "ours"))
        for given in ({"team": "b"}, {"Team": "b"}, {"team_": "b"}, {"limit": 9}):
            assert (await desk.call("ann", "ours", **given)).status_code == 422
