import json

import pytest

from doorward.gateway.infra.audit.trail import Record
from tests.gateway.gate.proposals.test_approval import RULES, new_team, settle  # noqa: F401
from tests.gateway.server.api.test_console import CONSOLE, get


async def records(world, user="auditor", **params):
    return (await get(world, "records", user, **params)).json()["items"]


async def story(world, record, user="auditor"):
    return (await get(world, "story", user, seq=record["seq"])).json()["items"]


async def labels(world, user="auditor", **params):
    return [record["label"] for record in await records(world, user, **params)]


async def test_a_shown_value_says_whose_it_was_even_after_a_rename(world):
    await world.call("owner", "get_all_personnel", include_sensitive=True)
    ((key, name, email),) = await world.sql(
        "select id, name, email from users where ssn is not null and org_id = 1 order by id limit 1"
    )
    assert None not in await labels(world, action="value.reveal")
    theirs = await records(world, action="value.reveal", label=name.upper()[:-1])
    assert {record["resource_id"] for record in theirs} == {str(key)}
    assert await records(world, action="value.reveal", label=email) == theirs
    assert await records(world, "owner@rival.example", label=name) == []

    await world.sql("update users set name = 'Zoë 274-83-1950' where id = :id", id=key)
    for wanted in (name, "zoe"):
        (label,) = set(await labels(world, action="value.reveal", label=wanted))
        assert label.startswith(f"{name} (now Zoë") and "1950" not in label
    assert await records(world, label="1950") == []
    assert name not in str(await world.sql("select * from audit_logs"))


async def test_with_no_pack_a_call_has_its_label_and_its_story(new_team):  # noqa: F811
    grants = (
        "p, AGENT, get_ticket\np, AGENT, close_ticket\np, MANAGER, @console\np, MANAGER, @labels\n"
    )
    team = await new_team(RULES + 'reveal(_actor: Principal, "ssn");', grants=grants)
    ticket = {"id": 7, "team": "a", "assignee": "ann", "title": "Roof leak", "ssn": "536-90-4417"}
    team.service.answers["GET /tickets/7"] = ticket
    team.service.answers["POST /tickets/7/close"] = {}
    await team.call("ann", "get_ticket", ticket_id=7)
    assert await labels(team, "max", action="value.reveal") == ["Roof leak"]

    pending = await team.propose("ann", "close_ticket", ticket_id=7)
    await team.settle("ann", pending)
    await settle(team, "max", pending)
    (approval,) = await records(team, "max", action="approval.approve", label="roof")
    whole = await story(team, approval, "max")
    actions = ["tool.call", "approval.request", "approval.approve", "tool.send", "tool.call"]
    assert [(step["action"], step["label"]) for step in whole] == [
        (a, "Roof leak") for a in actions
    ]
    for step in whole:
        assert await story(team, step, "max") == whole
    await team.settle("ann", await team.propose("ann", "close_ticket", ticket_id=7), "cancel")
    assert await labels(team, "max", action="proposal.cancel") == ["Roof leak"]
    foreign = await team.request("rival", "GET", f"{CONSOLE}/story?seq={approval['seq']}")
    assert foreign.status_code == 404
    assert await records(team, "rival", label="roof") == []


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_no_label_is_shown_without_the_grant_or_from_a_classed_column(new_world):
    world = await new_world(
        policy={
            "policies/grants.csv": lambda old: old.replace("p, AUDITOR, @labels", ""),
            "policies/fields.yaml": lambda old: old.replace(
                "[Project.budget_cents]", "[Project.budget_cents, Project.name]"
            ),
        }
    )
    await world.call("owner", "get_property_detail", property_id=5)
    await world.propose("contractor", "update_task_status", task_id=12, status="done")
    ((address,),) = await world.sql("select address from properties where id = 5")
    assert address in (await get(world, "export", "owner")).text
    for route, params in (("records", {}), ("export", {}), ("story", {"seq": 1})):
        assert address not in (await get(world, route, **params)).text
    for route in ("records", "export"):
        refused = await world.request("auditor", "GET", f"{CONSOLE}/{route}?label=a")
        assert refused.status_code == 403
    for (project,) in await world.sql("select name from projects"):
        assert project not in (await get(world, "export", "owner")).text


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_a_damaged_record_is_marked_wherever_it_is_read(world):
    damages = ["new_value = '{'", "new_value = '[]'", "new_value = '{\"cause\": 1}'", "at = 'x'"]
    damages += ["outcome = 'denied'", "actor = x'ff'"]
    for _ in range(len(damages) + 1):
        await world.call("agent", "get_property_detail", property_id=5)
    await world.sql("drop trigger audit_logs_no_update")
    for seq, damage in enumerate(damages, 1):
        await world.sql(f"update audit_logs set {damage} where seq = {seq}")

    expected = [True] * len(damages) + [False]
    assert [record["damaged"] for record in await records(world)][::-1] == expected
    exported = (await get(world, "export")).text.splitlines()[:-1]
    assert [json.loads(line)["damaged"] for line in exported] == expected
    assert (await get(world, "export", format="csv")).text.count(",True,") == len(damages)
    for seq in range(1, len(damages) + 1):
        assert (await get(world, "story", seq=seq)).json()["items"][0]["damaged"]


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_the_gateways_own_record_opens_as_it_is_listed(world):
    pruned = Record.of_gateway("data.prune", ("data", None), {"before": "2026", "messages": 7})
    await world.gateway.trail.record(pruned)
    (listed,) = await records(world, action="data.prune")
    assert listed["details"] == {"before": "2026"}
    assert await story(world, listed) == [listed]
