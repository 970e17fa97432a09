import pytest

from doorward.gateway.review.explain import explain
from doorward.gateway.review.matrix import matrix
from tests.acceptance import walk
from tests.acceptance.expected import OFFERED
from tests.support.agents import LIMITS, edit, one_database


async def explained(world, user, tool, /, **arguments):
    gateway = world.gateway
    caller = await gateway.callers.find(
        user if "@" in user else f"{user}@lynkedup.example", "chat", None
    )
    async with gateway.database.read() as db:
        return await explain(gateway.scopes, db, caller, tool, arguments, by_name=True)


def line(world, location):
    name, number = location.split(":")
    return world.gateway.policy.texts[name].split("\n")[int(number) - 1]


async def test_it_agrees_with_the_specification_and_runs_nothing(world):
    named = await walk.prepare(world)
    before = await world.rows()
    for user in ("agent", "vendor"):
        for cell in walk.cells(world.gateway.pack, user, named):
            found = await explained(world, user, cell.tool, **cell.arguments)
            assert found.outcome == walk.expectation(user, cell).split()[0], (user, cell)
    assert (await world.rows(), await world.audit()) == (before, [])


async def test_a_granted_tool_outside_the_tier_is_explained_as_such(new_world):
    world = await new_world(policy={LIMITS: edit("default_tier: full", "default_tier: basic")})
    found = await explained(world, "owner", "search_documents", query="payment terms")
    assert found.outcome == "denied"
    assert found.layers[-1].says == "search_documents is not in their tier"


async def test_a_denial_names_the_nearest_rule_and_the_condition_that_failed(world):
    nearest = (
        (await explained(world, "agent2", "get_property_detail", property_id=5)).layers[-1].nearest
    )
    assert nearest.failed == ["row.agent_id = actor.id"]
    assert line(world, nearest.rule) == "allow(actor: Principal, action, property: Property) if"

    nearest = (await explained(world, "agent", "get_all_meetings")).layers[-1].nearest
    assert line(world, nearest.rule) == "p, ADMIN, get_all_meetings"

    assert (await explained(world, "auditor", "@console")).outcome == "allowed"
    nearest = (await explained(world, "admin", "@console")).layers[-1].nearest
    assert nearest.failed == ["the role OWNER or AUDITOR"]

    last = (
        await explained(world, "owner@rival.example", "get_property_detail", property_id=5)
    ).layers[-1]
    assert last.says == "forbidden to read Property:5, since row.org_id != actor.org_id"
    assert line(world, last.rule).startswith("forbid(actor: Principal, _action, row: Row)")


@pytest.mark.parametrize(
    ("user", "tool", "table"),
    [
        ("agent", "get_assigned_properties", "properties"),
        ("contractor", "get_my_projects", "projects"),
    ],
)
async def test_the_sql_that_it_shows_selects_the_rows_that_the_tool_lists(world, user, tool, table):
    (sql,) = (layer.sql for layer in (await explained(world, user, tool)).layers if layer.sql)
    listed = {item["id"] for item in (await world.read(user, tool))["items"]}
    assert {key for (key,) in await world.sql(f"select id from {table} where {sql}")} == listed


def test_the_matrix_has_the_specifications_grants_with_their_rows_and_fields(
    shipped_pack, policy_of
):
    table = {(a.role, a.tool): a for a in matrix(policy_of(shipped_pack))}
    expected = {(role, tool) for role, tools in OFFERED.items() for tool in tools}
    expected |= {(role, "add_document") for role, tool in expected if tool == "delete_document"}
    expected |= {(role, "@inbox") for role in ("OWNER", "ADMIN", "FIELD_AGENT")}
    agents = policy_of(shipped_pack).agents.all
    expected |= {(name, tool) for name, one in agents.items() if one.role for tool in one.allowlist}
    assert table.keys() == expected | {
        (role, grant) for role in ("OWNER", "AUDITOR") for grant in ("@console", "@labels")
    }
    logging = table["FIELD_AGENT", "log_meeting_outcome"]
    own = "update Meeting if row.agent_id = actor.id and row.org_id = actor.org_id"
    assert (logging.rows, logging.confirmation) == (own, "always")
    assert table["ADMIN", "get_agent_detail"].masked == ["ssn", "bank_account"]
    assert table["OWNER", "get_all_personnel"].revealed == ["ssn", "bank_account"]


@one_database
async def test_an_alias_is_explained_as_the_tool_that_the_gate_runs(world):
    assert (await world.call("owner", "query_knowledge", query="terms")).status_code == 200
    found = await explained(world, "owner", "query_knowledge", query="terms")
    assert (found.outcome, found.layers[1].says) == ("allowed", "search_documents is granted")


@one_database
async def test_a_value_that_the_tool_always_masks_is_explained_as_masked(world):
    async def of_ssn(tool, **arguments):
        layers = (await explained(world, "owner", tool, **arguments)).layers
        return next(layer.says for layer in layers if layer.says.startswith("ssn"))

    assert await of_ssn("get_my_profile") == "ssn is masked in this call, though they may see it"
    assert await of_ssn("get_all_personnel", include_sensitive=True) == "ssn may be shown"


@one_database
async def test_what_is_always_refused_is_denied_as_by_the_gate(new_world):
    rules = """
forbid(_actor: Principal, "create", _note: ContactNote);
forbid_call(_actor: Principal, call: Call) if call.tool = "get_all_agents";
"""
    world = await new_world(policy={"policies.polar": lambda old: old + rules})
    ((contact,),) = await world.sql("select min(customer_id) from properties where org_id = 1")
    note = {"contact_id": contact, "text": "Called."}
    found = await explained(world, "owner", "add_contact_note", **note)
    assert (found.outcome, found.layers[-1].says) == (
        "denied",
        "no rule lets them create any ContactNote",
    )
    assert (await world.call("owner", "add_contact_note", **note)).status_code == 403
    found = await explained(world, "owner", "get_all_agents")
    assert found.layers[-1].says == "forbidden, since a rule always forbids it"


@one_database
async def test_an_ambiguous_path_is_called_so(new_world):
    rule = """
forbid_call(_actor: Principal, call: Call) if
    call.tool = "search_documents" and call.args.query.startswith("/")
    and not path_under(call.args.query, "/notes", "ana");
"""
    world = await new_world(policy={"policies.polar": lambda text: text + rule})
    for path, is_ambiguous in [("/notes/ana/../ana/a.txt", True), ("/notes/max/a.txt", False)]:
        found = await explained(world, "owner", "search_documents", query=path)
        assert found.outcome == "denied"
        assert ("is ambiguous" in found.layers[-1].says) == is_ambiguous
