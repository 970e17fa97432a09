"""Every demo user, every tool, and their own, another's and another organisation's rows."""

import logging
import re

import pytest

from tests.acceptance import expected
from tests.acceptance.effects import changes
from tests.acceptance.expected import USERS, Sight
from tests.acceptance.walk import (
    Walk,
    cells,
    expectation,
    foreign_marks,
    marks,
    prepare,
    protected,
    specified_tools,
)
from tests.support.scripted import call, say
from tests.support.world import NO_LIMITS

UNLIMITED = {"policies/limits.yaml": NO_LIMITS}
UNTRIMMED = {"DOORWARD_MODEL_CONTEXT": "1000000"}  # The model must be shown every row it may see.
WRITERS = ["owner", "admin", "agent", "contractor", "subcontractor", "vendor2"]
# The owner has every tool of an admin and an agent, so these users run every tool on PostgreSQL.
ON_POSTGRESQL = {"owner", "agent2", "contractor", "subcontractor", "vendor2", "customer2"}


def one_database_for_each_user(test):
    """Marks each user's walk on the other database as a repeat."""
    for user in USERS:
        other = "sqlite" if user in ON_POSTGRESQL else "postgresql"
        test = pytest.mark.repeats(user=user, backend=other)(test)
    return test


@pytest.fixture
async def world(new_world):
    return await new_world(policy=UNLIMITED, env=UNTRIMMED)


@pytest.fixture
def logs(caplog):
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.DEBUG, "doorward")
    return caplog


def test_the_expected_table_covers_every_demo_user_and_tool(shipped_pack):
    tools = specified_tools(shipped_pack)
    assert sorted(tool.name for tool in tools) == expected.TOOLS
    assert len(expected.TOOLS) == 45 + 2
    assert sorted(shipped_pack.demo.users) == sorted(map(expected.email, USERS))
    assert {name for tool in tools for name in tool.refs} == set(expected.ROWS)


@one_database_for_each_user
@pytest.mark.parametrize("user", USERS)
async def test_a_user_reaches_what_the_specification_says_and_no_more(world, logs, user):
    walk = await Walk(world, user).run(logs)

    assert not walk.faults, "\n".join(f"{k}: {f}" for k, v in walk.faults.items() for f in v)
    assert walk.table == {str(cell): expectation(user, cell) for cell in walk.cells}
    # The searches for marks and protected values find them where they belong.
    replies, me = "\n".join(walk.replies), walk.sight.me
    assert ("users", me.id) in marks(replies, walk.rows)
    if walk.sight.role == "OWNER":
        chat = "\n".join(reply for reply in walk.replies if '"conversation_id"' in reply)
        assert me.ssn in chat
        assert me.bank_account in chat


async def test_the_demo_data_holds_the_protected_values_that_the_walk_looks_for(world):
    await prepare(world)
    rows = await world.rows()
    values = protected(rows, 1) | protected(rows, 2)
    in_rows = set(re.findall(r"\b\d{3}-\d\d-\d{4}\b|\b\d{9,17}\b", str(rows)))
    assert in_rows == values


@one_database_for_each_user
@pytest.mark.parametrize("user", WRITERS)
async def test_each_write_that_waits_runs_on_a_yes_and_changes_no_foreign_row(world, user):
    named = await prepare(world)
    before = await world.rows()
    place = USERS[user][1][-1]
    writes = [
        cell
        for cell in cells(world.gateway.pack, user, named)
        if (cell.place, cell.by) == (place, "id") and expectation(user, cell).startswith("pending")
    ]
    assert writes
    for cell in writes:
        asked = await world.chat(user, "Do it.", call(cell.tool, **cell.arguments), say("Well?"))
        done = await world.chat(user, "yes", conversation_id=asked["conversation_id"])
        assert [c["outcome"] for c in done["calls"]] == ["allowed"], (cell, done["reply"])

        after = await world.rows()
        changed, sight = changes(before, after), Sight(after, user)
        assert changed.keys() - {"notifications"}, cell
        for table in changed.keys() - {"notifications"}:
            assert changed[table].keys() <= sight.readable[table], (cell, table)
        assert changed.get("notifications", {}).keys() <= sight.ids("notifications"), cell
        assert foreign_marks(done["reply"], sight, after) == [], cell
        if sight.role != "OWNER":
            assert not [value for value in protected(before, 1) if value in done["reply"]], cell
        await _undo(world, before, changed)


async def _undo(world, before, changed):
    async with world.gateway.database.write() as db:
        for table in reversed(world.gateway.pack.rows[0].table.metadata.sorted_tables):
            old = {row.id: row._asdict() for row in before.get(table.name, ())}
            for key in changed.get(table.name, ()):
                undo = table.update().values(old[key]) if key in old else table.delete()
                await db.execute(undo.where(table.c.id == key))


@pytest.mark.repeats(backend="sqlite")
async def test_each_snapshot_is_under_500_tokens_and_names_no_foreign_row(world):
    await prepare(world)
    rows = await world.rows()
    for user in USERS:
        await world.chat(user, "Hello", say("Hello."))
        prompt = world.model.requests[-1]["messages"][0]["content"]
        sight = Sight(rows, user)
        # The identity line and all after it: what is not the same for every user.
        own = prompt[prompt.index(sight.me.name) :]
        assert "Snapshot" in own or user == "auditor"
        # Tokenizers take longer pieces than these, so this counts high.
        assert len(re.findall(r"[A-Za-z]{1,4}|\d{1,2}|\S|\n", own)) < 500, own
        assert foreign_marks(prompt, sight, rows) == [], user


def _with(rule):
    return {"policies.polar": lambda old: f"{old}\n{rule}\n"}


LOOSENED = {
    "foreign rows": _with(
        'allow(actor: Principal, "read", _row: Property) if has_role(actor, "FIELD_AGENT");'
    ),
    "protected values": _with(
        'reveal(actor: Principal, kind) if has_role(actor, "FIELD_AGENT") and kind in ["ssn"]'
        ' and actor.kind = "user";'
    ),
}


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
@pytest.mark.parametrize("kind", LOOSENED)
async def test_the_walk_fails_under_a_loosened_policy(new_world, logs, kind):
    world = await new_world(policy=UNLIMITED | LOOSENED[kind], env=UNTRIMMED)
    assert kind in (await Walk(world, "agent").run(logs)).faults
