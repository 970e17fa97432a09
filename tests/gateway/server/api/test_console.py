import csv
import io
import json

from doorward.gateway.infra.audit.trail import Record
from doorward.gateway.server.api.console import router

CONSOLE = "/api/v1/console"


async def get(world, route, user="auditor", **params):
    response = await world.request(user, "GET", f"{CONSOLE}/{route}", params=params)
    assert response.status_code == 200, response.text
    return response


async def test_only_those_granted_it_reach_any_of_its_routes(world):
    for route in router.routes:
        (method,) = route.methods
        assert (await world.request("admin", method, route.path)).status_code == 403, route.path
    assert len(await world.audit("console.open")) == len(router.routes)


async def test_records_are_filtered_counted_and_exported_for_one_organisation(world):
    await world.call("agent", "get_my_profile")
    await world.call("agent", "=cmd|x")
    await world.call("vendor", "get_all_personnel")
    await world.call("owner@rival.example", "get_my_crew")

    async def tools(**filters):
        page = (await get(world, "records", **filters)).json()
        return [item["details"].get("tool") for item in page["items"]]

    assert await tools() == ["get_all_personnel", "=cmd|x", "get_my_profile"]
    assert await tools(outcome="denied", actor="AGENT@lynkedup.example") == ["=cmd|x"]
    assert (await tools(tool="get_my_profile"), await tools(tool="get_%")) == (
        ["get_my_profile"],
        [],
    )
    assert (await tools(after=2), await tools(before=2)) == (
        ["get_all_personnel"],
        ["get_my_profile"],
    )
    assert await tools(tool="GET_my") == ["get_my_profile"]
    first, last = "0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-14:00"
    assert len(await tools(since=first, until=last)) == 3
    assert await tools(since=last) == await tools(until=first) == []
    assert await tools(user="owner@rival.example") == ["get_my_crew"]

    buckets = (await get(world, "denials", hours=1)).json()
    assert [sum(b[name] for b in buckets) for name in ("calls", "denied")] == [3, 2]

    await world.sql("update users set email = '=a@b' where email = 'agent2@lynkedup.example'")
    await world.call("=a@b", "get_my_profile")
    exported = (await get(world, "export", format="csv", action="tool.call")).content
    rows = list(csv.DictReader(io.StringIO(exported.decode("utf-8-sig"))))
    assert [row["actor"][:6] for row in rows] == ["agent@", "agent@", "vendor", "'=a@b"]
    lines = (await get(world, "export")).text.splitlines()
    assert [json.loads(line)["action"] for line in lines[-2:]] == ["console.export"] * 2
    assert "rival" not in "".join(lines)
    assert (await get(world, "chain")).json()["intact"]
    assert "policies/identity.yaml" not in (await get(world, "policy")).json()["files"]


async def test_explain_tells_an_auditor_nothing_of_a_rows_text_or_of_another_organisation(world):
    async def ask(user, row):
        body = {"user": user, "tool": "get_property_detail", "arguments": {"property_id": row}}
        return await world.request("auditor", "POST", f"{CONSOLE}/explain", json=body)

    owner = "owner@lynkedup.example"
    ((foreign,),) = await world.sql("select min(id) from properties where org_id = 2")
    assert (await ask(owner, 5)).json()["outcome"] == "allowed"
    assert (await ask(owner, "264 Birch")).text == (await ask(owner, "No such place")).text
    assert (await ask(owner, foreign)).text == (await ask(owner, 999_999)).text
    assert (await ask("owner@rival.example", 5)).text == (await ask("nobody", 5)).text


async def test_a_records_cause_does_not_tell_that_another_organisation_has_a_row(world):
    ((foreign,),) = await world.sql("select min(id) from properties where org_id = 2")
    for row in (5, foreign, 999_999):
        await world.call("agent2", "get_property_detail", property_id=row)
    assert "is unreadable" in (await world.audit("tool.call"))[1]["cause"]

    listed = (await get(world, "records")).json()["items"][::-1]
    exported = map(json.loads, (await get(world, "export", action="tool.call")).text.splitlines())
    for entries in (listed, exported):
        own, theirs, missing = (entry["details"]["cause"] for entry in entries)
        assert (own, theirs) == ("Property:5 is unreadable: no rule allows it", missing)


async def test_the_gateways_own_records_are_shown_without_other_organisations_data(world):
    await world.gateway.trail.record(
        Record.of_gateway("data.prune", ("data", None), {"before": "2020", "conversations": 9}),
        Record.of_gateway("token.refuse", ("token", None), {"subject": "x@rival.example"}),
    )
    items = (await get(world, "records")).json()["items"]
    assert [(item["action"], item["details"]) for item in items] == [
        ("data.prune", {"before": "2020"})
    ]
