"""Whose rows the tools for contacts and documents reach, for every demo user."""

from tests.acceptance.added import ABOUT_JOHN, ADDED
from tests.acceptance.expected import GRANTS, OFFERED, USERS

LOOK_AFTER_JOHN = ("owner", "admin", "agent")
DOCUMENTS = {
    "owner": {1, 2, 3, 4, 5},
    "vendor": {1, 2},
    "vendor2": {3},
    "contractor": {4},
    **{user: {5} for user in ("admin", "agent", "customer")},
}


async def test_only_those_who_look_after_a_contact_reach_anything_of_theirs(world):
    assert ADDED.keys() == OFFERED["OWNER"] - GRANTS["OWNER"]
    for user, (role, _) in USERS.items():
        for tool, arguments in ABOUT_JOHN.items():
            ran = 200 if tool.startswith(("get_", "read_")) else 202
            wanted = 403 if tool not in OFFERED[role] else ran if user in LOOK_AFTER_JOHN else 404
            response = await world.call(user, tool, **arguments)
            assert (user, tool, response.status_code) == (user, tool, wanted), response.text


async def test_each_user_lists_only_the_documents_of_what_is_theirs(world):
    for user in USERS.keys() - {"auditor"}:
        listed = {item["id"] for item in (await world.read(user, "list_documents"))["items"]}
        assert (user, listed) == (user, DOCUMENTS.get(user, set()))


async def test_the_dashboard_counts_only_the_callers_rows_and_asks_no_model(world):
    async def figures(user):
        found = await world.read(user, "get_dashboard_kpis", period="last 7 days")
        return [found[name] for name in ("calls", "messages_in", "messages_out", "tasks_added")]

    assert await figures("owner") == [1, 2, 1, 2]
    assert await figures("agent") == [1, 1, 1, 1]
    assert await figures("agent2") == [0, 1, 0, 1]
    assert await figures("owner@rival.example") == [0, 0, 0, 0]
    year = await world.read("owner", "get_dashboard_kpis", period="YTD")
    revenue = await world.read("owner", "get_revenue_summary", period="YTD")
    assert (year["deals"], year["sold_cents"]) == (revenue["deals"], revenue["total_cents"])
    assert not world.model.requests
