"""`doorward tools add` and `remove`, and choosing tools, as a reviewer runs them."""

import json
import os
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from doorward.gateway.cli import main
from doorward.gateway.cli.editing.yaml_text import with_entries, without_entries
from doorward.gateway.policy.language.pruning import Gone, without_names
from tests.support.world import copy_policy

TEXT = {"type": "string"}
USER = {"properties": {"login": TEXT}}
TICKET = {"title": "Ticket", "properties": {"id": TEXT, "org_id": TEXT, "user": USER}}
PAGE = {"properties": {"items": {"items": TICKET}, "next_cursor": TEXT, "total_pages": TEXT}}


def operation(name, path, result=None, query=()):
    parameters = [{"name": "id", "in": "path", "required": True, "schema": TEXT}] * ("{" in path)
    parameters += [{"name": one, "in": "query", "schema": TEXT} for one in query]
    answer = {"content": {"application/json": {"schema": result or {}}}}
    return {"operationId": name, "parameters": parameters, "responses": {"200": answer}}


def publish(*more):
    paths = {}
    for route, name, *rest in [
        ("get /tickets", "list_tickets", PAGE, ["fields", "url"]),
        ("get /tickets/{id}", "get_ticket", TICKET),
        ("patch /tickets/{id}", "edit_ticket", TICKET),
        ("delete /files/{id}", "delete_file"),
        *more,
    ]:
        method, path = route.split()
        paths.setdefault(path, {})[method] = operation(name, path, *rest)
    Path("api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))


def run(command, exits=0):
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result.output


def read(name):
    return yaml.safe_load(Path("policies", name).read_text())


def append(name, text):
    Path(name).write_text(Path(name).read_text() + text)


def snapshot():
    return {path: path.read_text() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("DOORWARD_")]:
        monkeypatch.delenv(name)
    publish()


INIT = "init . --openapi api.json --service desk --url http://127.0.0.1:9"


def test_a_chosen_write_keeps_the_check_of_a_read_that_was_not_chosen():
    assert "only to check whose a row is: d_get_ticket" in run(f"{INIT} --include edit* --prefix d")
    (check,) = read("organisations.yaml")["tools"]["d_edit_ticket"]["checks"]
    assert check["read"] == "d_get_ticket"
    run("tools add --include delete_file")
    assert 'call.tool in ["d_delete_file"]' in Path("policies.polar").read_text()


@pytest.mark.parametrize("command", ["init .", INIT])
def test_a_line_can_be_appended_to_every_file_that_init_writes(command):
    run(command)
    unfinished = [path.name for path, text in snapshot().items() if not text.endswith("\n")]
    assert unfinished == ["api.json"]


def test_status_shows_only_what_is_new_and_not_excluded():
    run(f"{INIT} --exclude method:DELETE --exclude list_tickets")
    publish(("delete /notes/{id}", "delete_note"), ("get /notes", "list_notes"))
    shown = run("tools status", exits=1)
    assert "list_notes: new" in shown and "1 to review" in shown
    run("tools accept desk --leave-out")
    assert "as pinned" in run("tools status")


def test_a_second_service_gets_its_prefix_and_leaves_without_a_trace():
    run(INIT)
    append("policies/tools.yaml", "# A reviewer's note.\n")
    before = snapshot()
    said = run("tools add --openapi api.json --service crm --url http://127.0.0.1:8")
    assert "name was taken: crm_delete_file" in said
    assert read("organisations.yaml")["tools"]["crm_edit_ticket"]["checks"]
    run("tools remove --service crm")
    assert snapshot() == before


def test_a_removed_tool_leaves_every_file_unless_another_needs_it():
    run(INIT)
    append("policies/grants.csv", "p, MEMBER, edit_ticket\n")
    append("policies/limits.yaml", "totals:\n  n: {tools: [edit_ticket], per: user, within: 1h}\n")
    case = "{name: x, principal: stranger, call: {tool: edit_ticket}, expect: denied}"
    append("policies/tests/tools.yaml", f"  - {case}\n")
    before = snapshot()
    assert "edit_ticket cannot be judged without" in run("tools remove get_ticket", exits=2)
    assert snapshot() == before
    run("tools remove edit_ticket list_tickets delete_file")
    naming = {path.name for path, text in snapshot().items() if "edit_ticket" in text}
    assert naming == {"api.json", "left-out.yaml"}
    assert "as pinned" in run("tools status")


def test_nothing_is_written_if_the_folder_would_be_invalid():
    run(INIT)
    append("policies.polar", 'forbid_call(_a: Principal, c: Call) if c.tool != "delete_file";\n')
    before = snapshot()
    assert "Nothing was written" in run("tools remove delete_file", exits=2)
    assert snapshot() == before


def test_tools_yaml_can_be_cut_by_hand_but_a_renamed_tool_keeps_its_rules():
    run(INIT)
    tools = Path("policies/tools.yaml")
    start = "roles: [MEMBER]\nservices:\n  desk:\n    via: openapi\n    tools:\n      "
    tools.write_text(start + "get_ticket: {kind: read}")
    run("policy check --strict")
    tools.write_text(start + "erase: {kind: write, pinned_as: delete_file}")
    assert "delete_file" in run("policy check", exits=1)


def test_suggestions_have_the_owner_and_the_next_page_but_no_total():
    run(INIT)
    text = Path("policies/tools.yaml").read_text()
    assert "#   user.login: text\n" in text and "# keep: [next_cursor]\n" in text
    assert "# fetch: {tool: get_ticket, arguments: {id: id}}" in text


def test_tools_that_join_the_shipped_policy_are_untrusted_and_confirmed(tmp_path):
    copy_policy(tmp_path)
    run("tools add --openapi api.json --include get_ticket")
    assert read("fields.yaml")["untrusted"]["tools"] == ["get_ticket"]
    assert '["get_ticket"] and not call.writes' in Path("policies.polar").read_text()


@pytest.mark.parametrize(
    "text",
    ["a: {b: {x: 1}} # é😀\n", "a:\n    b:\n        x: 1 # é😀\n# end\nc: |\n  t\n", "a: # é😀\n"],
)
def test_an_entry_comes_and_goes_in_any_layout(text):
    added = with_entries(text, ("a", "b"), ["y: [2]"])
    assert yaml.safe_load(added)["a"]["b"]["y"] == [2] and "# é😀" in added
    if "x" in text:
        assert without_entries(added, lambda place, _: place[-1] == "y") == text


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ('c.tool in ["a", "x"]', 'c.tool in ["a"]'),
        ('not c.tool in ["x", "a"]', 'not c.tool in ["a"]'),
        ('(c.tool = "x" or c.tool = "a" or c.tool = "x")', '(c.tool = "a")'),
        ('not c.tool = "x"', 'not c.tool = "x"'),
        ('_a.tool = "x"', '_a.tool = "x"'),
        ('c.args.tool = "x"', 'c.args.tool = "x"'),
        ('c.writes and c.tool = "x"', None),
    ],
)
def test_a_rule_keeps_its_meaning_for_the_tools_that_stay(body, left):
    rule = "# Why.\nforbid_call(_a: Principal, c: Call) if {};\n".format
    assert without_names(rule(body), Gone(tools={"x"})) == (rule(left) if left else "")
