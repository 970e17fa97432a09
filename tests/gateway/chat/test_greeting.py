import pytest

from tests.support.scripted import call

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


async def greeting(world, user):
    return (await world.request(user, "GET", "/api/v1/chatbot/greeting")).json()


async def test_each_role_has_its_own_alerts(world):
    owner, admin, vendor = [await greeting(world, user) for user in ("owner", "admin", "vendor")]
    assert "change order" in str(owner["alerts"])
    assert ("lead" in str(admin["alerts"]), "change order" in str(admin)) == (True, False)
    assert ("expir" in str(vendor["alerts"]), "lead" in str(vendor)) == (True, False)
    assert (vendor["roles"], vendor["has_model"], world.model.requests) == (["VENDOR"], True, [])


async def test_a_feature_is_named_only_to_those_granted_it(world):
    granted = [(await greeting(world, user))["features"] for user in ("owner", "auditor", "admin")]
    assert ["console" in features for features in granted] == [True, True, False]


async def test_every_suggestion_of_the_demo_works_with_no_model(new_world):
    world = await new_world(env={"GROQ_API_KEY": ""}, demo=True)
    for user in ("owner", "admin", "agent", "contractor", "subcontractor", "vendor", "customer"):
        *examples, listing = (await greeting(world, user))["suggestions"]
        assert examples
        assert listing["message"] == "/help"
        for example in examples:
            (made,) = (await world.chat(user, example["message"]))["calls"]
            assert made["outcome"] in ("allowed", "pending"), example


async def test_a_user_lists_only_their_own_waiting_proposals(office):
    add = call("add_note", folder_id="taxes", text="x")
    pending = (await office.chat("ann", "Note it", add))["pending_action"]

    async def waiting(user):
        return (await office.request(user, "GET", "/api/v1/actions")).json()["pending_actions"]

    assert (await waiting("ann"), await waiting("eve")) == ([pending], [])
    await office.settle("ann", pending)
    assert await waiting("ann") == []
