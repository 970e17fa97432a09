"""What `init` writes and says for a real service, and the messages that its user meets next."""

import json
import re
from pathlib import Path

import pytest

from doorward.gateway.backends.external.pinning.discovered import from_mcp
from doorward.gateway.cli.editing.services import _working_folder
from doorward.gateway.cli.editing.suggestions import Suggestions
from doorward.gateway.gate.text import receipts
from tests.gateway.cli.test_editing import INIT, TEXT, append, folder, read, run  # noqa: F401


def init_with_files(content):
    slots = [
        {"name": name, "in": "path", "required": True, "schema": TEXT}
        for name in ("repo", "filepath")
    ]
    raw = {"operationId": "raw", "parameters": slots, "responses": {"200": {"content": content}}}
    document = json.loads(Path("api.json").read_text())
    document["paths"]["/repos/{repo}/raw/{filepath}"] = {"get": raw}
    Path("api.json").write_text(json.dumps(document))
    return run(INIT)


@pytest.mark.parametrize(
    ("content", "is_explained"),
    [
        ({"application/octet-stream": {"schema": TEXT | {"format": "binary"}}}, True),
        ({"text/plain": {}}, True),
        ({"application/json": {}}, False),
    ],
)
def test_a_missing_file_is_explained_but_not_what_may_be_a_row(content, is_explained):
    init_with_files(content)
    assert ("raw" in read("organisations.yaml")["tools"]) == is_explained


def test_segments_are_suggested_for_a_file_path_only():
    init_with_files({"text/plain": {}})
    assert re.findall(r"# segments: (\S+)", Path("policies/tools.yaml").read_text()) == [
        "[filepath]"
    ]


def test_one_note_says_what_is_not_kept_apart_and_whether_to_act():
    said = init_with_files({"application/json": {"schema": {"properties": {"id": TEXT}}}})
    (note,) = [line for line in said.splitlines() if "organisation" in line]
    assert re.search("apart by org_id, but not in .*: raw. .* nothing to do", note)


@pytest.mark.parametrize(
    ("command", "place"),
    [
        ("npx -y @acme/server /srv/notes", "office/.doorward/servers/files"),
        ("python -m notes.server", "."),
        ("server --db=./new.db", "."),
    ],
)
def test_a_server_runs_away_from_the_secrets_where_it_can(command, place):
    Path("notes").mkdir()
    assert _working_folder("files", Path("office"), command) == Path(place).resolve()


def test_a_server_that_does_not_start_leaves_no_folder():
    run("init office --mcp no-such-server", exits=2)
    assert not Path("office").exists()


@pytest.mark.parametrize(
    ("properties", "types"),
    [
        ({"result": TEXT}, []),
        ({"content": TEXT}, []),
        ({"content": {"items": {"properties": {"type": TEXT, "data": TEXT}}}}, []),
        ({"result": {"items": {"properties": {"owner": TEXT}}}}, ["Note"]),
    ],
)
def test_an_mcp_wrapper_is_not_suggested_as_a_row(properties, types):
    tool = {"name": "get_note", "inputSchema": {"type": "object"}}
    offers = from_mcp([tool | {"outputSchema": {"properties": properties}}])
    assert list(Suggestions(offers.tools, "mcp").types) == types


def test_a_receipt_drops_the_blank_fields_of_a_large_answer_only():
    blanks = {f"spare{number}": [None, 0, "", []][number % 4] for number in range(12)}
    large = receipts.in_words({"summary": "Sent.", "data": {"id": 7, "ok": False} | blanks})
    assert large.count("\n- ") == 2
    assert "empty or zero are not shown" in large
    assert "Deleted: 0" in receipts.in_words({"summary": "Sent.", "data": {"deleted": 0}})


def test_a_bad_issuer_is_not_also_called_missing():
    run(INIT)
    Path("policies/identity.yaml").write_text("issuers:\n  - {issuer: [1]}\n")
    said = run("policy check", exits=1)
    assert "issuers.0" in said
    assert "at least 1 item" not in said


def test_diff_names_those_with_no_role_in_a_sentence():
    for name in ("old", "new"):
        run(INIT.replace(".", name, 1))
    append("new/policies.polar", 'allow(_actor: Principal, "read", _row: Ticket);')
    for name in ("old", "new"):
        tools = Path(name, "policies/tools.yaml")
        tools.write_text(tools.read_text().replace("rows:\n", "rows:\n  Ticket: {id: text}\n", 1))
    assert "MEMBER and someone with no role lose read" in run("policy diff new old")
