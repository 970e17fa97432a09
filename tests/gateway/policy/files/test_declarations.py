from types import SimpleNamespace

import pytest

from doorward.gateway.policy import PolicyError
from doorward.gateway.policy.cases.defaults import principal_of
from doorward.gateway.policy.files.folder import FIELDS, PINS, TOOLS
from tests.support import office, outside
from tests.support.policies import load_policy
from tests.support.world import copy_policy


def problems(folder, name, old, new):
    path = outside.helpdesk(folder) / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(PolicyError) as refused:
        outside.load(folder)
    return str(refused.value)


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("returns: Ticket,", "returns: Tickt,", 9, 'did you mean "Ticket"'),
        ("returns: Ticket,", "return: Ticket,", 9, 'did you mean "returns"'),
        ("id: integer", "id: integr", 4, 'did you mean "integer"'),
        ("returns: Ticket, at", "at", 9, "needs `returns`"),
        ("at: items, ", "", 9, "needs `at`"),
        ("list_tickets", "list_ticket", 9, 'run `doorward tools accept`; did you mean "list_t'),
        ("        fetch:", "        # fetch:", 13, "both `target` and `fetch`"),
        ("kind: write", "kind: read", 13, "only a write has `target`"),
        ("via: openapi", "via: client", 13, "the client runs"),
        ("action: close", "action: read", 14, 'cannot be "read"'),
        ("tool: get_ticket", "tool: close_ticket", 15, "must be a read"),
        ("ticket_id: ticket_id", "ticket_id: ticket", 15, 'did you mean "ticket_id"'),
        ("{ticket_id: ticket_id}", "{}", 15, 'get_ticket needs "ticket_id"'),
        ("roles: [AGENT, MANAGER]", "roles: []", 1, "list the roles"),
        ("{team: text}", "{roles: text}", 2, 'has "roles" already'),
        ("rows:", "rows:\n  Call: {}", 4, "Polar already has"),
        ("services:", "services:\n  a: {via: mcp, tools: {get_ticket: {kind: read}}}", 11, "has a"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, line, said):
    found = problems(tmp_path, TOOLS, old, new)
    assert found.startswith(f"{TOOLS}:{line}:")
    assert said in found


@pytest.mark.parametrize(
    ("old", "new", "said", "on_its_line"),
    [
        ('"method": "POST"', '"method": "TRACE"', "Input should be", "TRACE"),
        ('"type": "integer"', '"$ref": "#"', "never followed", "input_schema"),
        ("{ticket_id}/close", "{ticket}/close", 'did you mean "ticket_id"', "operation"),
        ('"format": 1,', '"format": 1', "not JSON", "services"),
        ('"format": 1,', '"format": 1, "format": 1,', "appears twice", "{"),
        ('"format": 1,', '"format": NaN,', "NaN", "{"),
        ('"format": 1,', f'"format": {"[" * 99}{"]" * 99},', "nested over", "{"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_lock_is_named_with_its_line(tmp_path, old, new, said, on_its_line):
    found = problems(tmp_path, PINS, old, new)
    name, line, *_ = found.split(":")
    assert (name, said in found) == (PINS, True)
    assert on_its_line in (tmp_path / PINS).read_text().split("\n")[int(line) - 1]


def test_a_column_of_an_outside_row_cannot_be_hidden_in_a_query(tmp_path):
    assert "use `names`" in problems(tmp_path, FIELDS, "{names", "{columns: [Ticket.team], names")


def test_a_misnamed_or_missing_file_is_not_overlooked(tmp_path):
    (outside.helpdesk(tmp_path) / TOOLS).rename(tmp_path / "policies/tools.yml")
    with pytest.raises(PolicyError, match=r"tools.yml:1:1: it would never be read"):
        outside.load(tmp_path)
    (tmp_path / "policies/tools.yml").unlink()
    with pytest.raises(PolicyError, match=r"tools.yaml:1:1: it is missing"):
        outside.load(tmp_path)


@pytest.mark.parametrize(
    ("row", "allowed"),
    [
        ({"team": "a", "assignee": None}, True),
        ({"team": "a", "assignee": "boss"}, False),
        ({"team": "b", "assignee": None}, False),
        ({"team": "a"}, False),
        ({"team": "a", "assignee": ["boss"]}, False),
        ({"team": None, "assignee": None}, False),
    ],
)
def test_a_missing_or_mistyped_field_denies(tmp_path, row, allowed):
    rules = outside.HELPDESK_RULES + 'forbid(_a, _action, t: Ticket) if t.assignee = "boss";'
    policy = outside.load(outside.helpdesk(tmp_path, rules=rules))
    actor = principal_of(policy.schema, {"team": "a"})
    assert policy.judge_row(actor, "read", "Ticket", SimpleNamespace(**row)).allowed is allowed


def test_a_pack_gains_the_tools_and_keeps_its_own_names(tmp_path):
    def load(text):
        lock = (outside.helpdesk(tmp_path / "none") / PINS).read_text()
        folder = copy_policy(
            tmp_path / str(len(text)), {TOOLS: text, PINS: lock}, own=office.FOLDER
        )
        return load_policy(folder, office.pack)

    rows_and_services = outside.HELPDESK[outside.HELPDESK.index("rows:") :]
    rows_and_services = rows_and_services.replace("team: text", "org_id: integer")
    policy = load(rows_and_services)
    assert policy.pack.tools_by_name.keys() > {"close_ticket", *office.pack.tools_by_name}
    assert policy.pack.database_rows == tuple(office.pack.rows)
    for text, said in (
        (outside.HELPDESK, "the pack office declares this"),
        (rows_and_services.replace("Ticket", "Note"), "the pack already has a type"),
        (rows_and_services.replace("list_tickets", "list_notes"), "the pack already has a tool"),
    ):
        with pytest.raises(PolicyError, match=said):
            load(text)
