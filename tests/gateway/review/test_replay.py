import asyncio
from dataclasses import replace

import pytest

from doorward.gateway.gate import records
from doorward.gateway.review.replay import Replay
from doorward.gateway.review.shadow import Shadow
from tests.support.agents import edit, one_database
from tests.support.audit import tamper
from tests.support.scripted import call, say
from tests.support.world import NO_LIMITS, copy_policy, eventually

LIMITS = {"policies/limits.yaml": NO_LIMITS}


def rule(text):
    return {"policies.polar": lambda old: f"{old}\n{text}"}


def grants(old, new):
    return {"policies/grants.csv": lambda text: text.replace(old, new)}


HIDE_HOT = rule('forbid(_a, "read", p: Property) if p.status = "hot_lead";')
NOTES = rule('forbid_call(_a, c: Call) if c.tool = "log_meeting_outcome" and c.args.notes = "x";')


async def traffic(world):
    await world.call("agent", "get_assigned_properties")
    await world.call("agent", "get_property_detail", property_id="264 Birch")
    await world.call("agent2", "get_property_detail", property_id=5)
    await world.call("agent", "get_all_meetings")
    report = {"property_id": "123 Main", "outcome": "no_show", "notes": "x"}
    await world.propose("agent", "log_meeting_outcome", **report)
    await world.call("owner", "get_all_personnel", include_sensitive=True, limit=1)


async def test_replay_says_what_would_change_and_what_it_cannot_judge(
    new_world, policy_of, tmp_path
):
    world = await new_world(folder=copy_policy(tmp_path, LIMITS))
    await traffic(world)

    async def differences(changes):
        pack = world.gateway.pack
        replay = Replay(world.gateway.database, pack, policy_of(pack, changes))
        found = [(r.actor.split("@")[0], tool, c) async for r, tool, c in replay.run(None)]
        assert len(found) > 6
        return {f"{c.result} {who} {tool}: {c.how}" for who, tool, c in found if c.how}

    assert await differences(rule("# Only a comment.")) == set()
    assert await differences(HIDE_HOT) == {
        "changed agent get_assigned_properties: Property rows in scope: -2, +0",
        "changed agent get_property_detail: read Property: allowed -> denied",
    }
    assert "changed agent2 get_property_detail: read Property: denied -> allowed" in (
        await differences(rule('allow(_a, "read", _p: Property);'))
    )
    assert await differences(grants("ADMIN, get_all_meetings", "MEMBER, get_all_meetings")) == {
        "changed agent get_all_meetings: not granted -> granted"
    }
    assert await differences(grants("p, FIELD_AGENT, log_meeting_outcome", "")) == {
        "changed agent log_meeting_outcome: granted -> not granted"
    }
    assert await differences(NOTES) == {
        "unknown agent log_meeting_outcome: call.args.notes is not kept"
    }
    small = 'forbid_call(_a, c: Call) if c.tool = "get_all_personnel" and c.args.limit < 2;'
    assert await differences(rule(small)) == {
        "changed owner get_all_personnel: not forbidden -> forbidden"
    }
    at_once = {
        "policies.polar": lambda old: old.replace(
            "call.writes = true", 'call.writes = true and call.tool != "log_meeting_outcome"'
        )
    }
    assert await differences(at_once) == {
        "changed agent log_meeting_outcome: waits for a yes -> runs at once"
    }
    no_ssn = {"policies.polar": lambda old: old.replace('["ssn", "bank"]', '["bank"]')}
    assert await differences(no_ssn) == {"changed owner reveal ssn: shown -> masked"}
    assert await differences(rule('forbid(_a, "create", _d: Deal);')) == {
        "unknown agent log_meeting_outcome: what it wrote is not kept, and Deal rules differ"
    }

    # The tool itself refuses the first, after the rules. The other two never reach a rule.
    await world.call("admin", "get_all_agents", cursor="wrong")
    await world.call("owner", "get_all_agents", limit="wrong")
    await world.call("owner", "get_agent_detail", agent_id=999)
    no_agents = 'forbid_call(_a, c: Call) if c.tool in ["get_all_agents", "get_agent_detail"];'
    assert await differences(rule(no_agents)) == {
        "changed admin get_all_agents: not forbidden -> forbidden"
    }

    await world.call("subcontractor", "get_my_tasks")
    assert await differences(rule('forbid(_a, "read", p: Project) if p.status = "completed";')) == {
        "unknown subcontractor get_my_tasks: it may read Project rows, whose scope differs"
    }

    await world.sql("update properties set agent_id = null where id = 5")
    assert "unknown agent get_property_detail: its rows have changed since" in (
        await differences(HIDE_HOT)
    )


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_a_shadow_records_differences_and_decides_nothing(new_world, tmp_path):
    both = {"policies.polar": lambda old: NOTES["policies.polar"](HIDE_HOT["policies.polar"](old))}
    env = {"DOORWARD_SHADOW_DIR": str(copy_policy(tmp_path / "candidate", both))}
    world = await new_world(folder=copy_policy(tmp_path / "live", LIMITS), env=env)

    async def loaded():
        return world.gateway.live.candidate

    await eventually(loaded)
    await traffic(world)
    await world.gateway.shadow.waiting.join()
    calls = {record["id"]: record["outcome"] for record in await world.audit("tool.call")}
    assert [(r["reason"], calls[r["decision_id"]]) for r in await world.audit("policy.shadow")] == [
        ("Property rows in scope: -2, +0", "allowed"),
        ("read Property: allowed -> denied", "allowed"),
        ("not forbidden -> forbidden", "pending"),  # Live, it has the text that no record keeps.
    ]
    listed, read, _ = await world.audit("policy.shadow")
    assert (len(listed["rows"]), len(read["rows"])) == (2, 1)
    for difference in (listed, read):
        for side, starts in (("live", "allow("), ("candidate", "forbid(")):
            file, line = difference[f"{side}_rule"].split(":")
            lines = (tmp_path / side / file).read_text().splitlines()
            assert lines[int(line) - 1].startswith(starts)

    ((foreign,),) = await world.sql("select min(id) from properties where org_id = 2")
    for row in (foreign, 999_999):  # The console lists these records, so they must look alike.
        await world.call("agent", "get_property_detail", property_id=row)
    await world.gateway.shadow.waiting.join()
    assert [r["outcome"] for r in await world.audit("policy.shadow")][3:] == ["unknown"] * 2


@one_database
async def test_replay_and_shadow_notice_a_tier_and_doubt_a_page(new_world, policy_of, tmp_path):
    basic = {"policies/limits.yaml": edit("default_tier: full", "default_tier: basic")}
    env = {"DOORWARD_SHADOW_DIR": str(copy_policy(tmp_path / "candidate", basic))}
    world = await new_world(folder=copy_policy(tmp_path / "live"), env=env)

    async def loaded():
        return world.gateway.live.candidate

    async def replayed(changes):
        pack = world.gateway.pack
        replay = Replay(world.gateway.database, pack, policy_of(pack, changes))
        return [(c.result, c.how) async for _, tool, c in replay.run(None) if "documents" in tool]

    await eventually(loaded)
    await world.read("owner", "list_documents")
    await world.chat("owner", "Which?", call("list_documents"), say("None."), page="leads")
    await world.gateway.shadow.waiting.join()
    calls = [r for r in await world.audit("tool.call") if r["tool"] == "list_documents"]
    assert [record.get("check") for record in calls] == [None, "narrowing"]
    assert [r["reason"] for r in await world.audit("policy.shadow")] == [
        "granted -> not in the tier"
    ]
    assert await replayed(basic) == [("changed", "granted -> not in the tier"), ("same", "")]
    assert await replayed({"policies/pages.yaml": edit("leads: [", "leads: [list_documents,")}) == [
        ("same", ""),
        ("unknown", "its page or turn is not kept, and the tools of one differ"),
    ]


@one_database
async def test_replay_notices_a_masked_value_that_would_be_shown(
    new_world, policy_of, monkeypatch, tmp_path
):
    world = await new_world(folder=copy_policy(tmp_path, LIMITS))
    pack = world.gateway.pack
    reveal = rule('reveal(actor: Principal, "ssn") if actor.kind = "user";')

    async def replayed():
        replay = Replay(world.gateway.database, pack, policy_of(pack, reveal))
        return [(change.result, change.how) async for _, _, change in replay.run(None)]

    await world.sql("update properties set notes = 'SSN 536-90-4417' where id = 5")
    await world.read("agent", "get_property_detail", property_id=5)
    await world.read("agent", "get_my_profile")
    assert await replayed() == [("changed", "ssn: masked -> shown"), ("same", "")]

    def as_released(result):
        (record,) = of_result(result)
        details = {name: value for name, value in record.details.items() if name != "protected"}
        return [replace(record, details=details)]

    of_result = records.of_result
    monkeypatch.setattr(records, "of_result", as_released)
    await world.read("agent", "get_property_detail", property_id=5)
    assert (await replayed())[-1] == ("unknown", "ssn: masked -> shown, if its result held one")


@one_database
async def test_a_shadow_knows_the_page_of_a_call(world, policy_of):
    gateway = world.gateway
    wider = {"policies/pages.yaml": edit("leads: [", "leads: [list_documents,")}
    caller = await gateway.callers.find("owner@lynkedup.example", "chat", None)
    shadow = Shadow(gateway.database, gateway.trail, gateway.metrics)
    shadowing = asyncio.create_task(shadow.run())
    for page in ("leads", "contacts"):
        on_page = replace(caller, only=caller.policy.pages[page])
        result = await gateway.gate.call(on_page, "list_documents", dict)
        shadow.offer(result, policy_of(gateway.pack, wider))
    await shadow.waiting.join()
    shadowing.cancel()
    assert [r["reason"] for r in await world.audit("policy.shadow")] == [
        "not on the page -> granted"
    ]


@one_database
async def test_replay_reports_a_damaged_record_and_goes_on(office):
    damages = ["new_value = '{'", "new_value = '{}'", "at = 'never'", "actor = x'ff'"]
    for _ in range(len(damages) + 1):
        await office.call("ann", "list_notes")
    for seq, damage in enumerate(damages, 1):
        await tamper(office, f"update audit_logs set {damage} where seq = {seq}")
    gateway = office.gateway
    await gateway.live.registry.load(gateway.policy)
    replay = Replay(gateway.database, gateway.pack, gateway.policy)
    *damaged, whole = [change async for _, _, change in replay.run(None)]
    assert [change.result for change in damaged] == ["unknown"] * len(damages)
    assert all("damaged" in change.how for change in damaged)
    assert whole.result == "same"
