"""A page whose rows are filtered keeps its way to the next one."""

from starlette.responses import JSONResponse

from tests.support.outside import HELPDESK, pin

LIST = "GET /tickets"
PAGING = {"page": "integer?", "since": "integer?", "starting_after": "string?"}
STATE = {"enum": ["open", "closed"]}
PINS = {"list_tickets": pin(LIST, **PAGING, PageToken="string?", state=STATE)}
OWN = {"id": 1, "team": "a"}
HIDDEN = {"id": "cus_merger", "team": "b"}


def linked(rows, query):
    links = f'<https://x.example/t?page=77>; rel="last", <https://x.example/t?{query}>; rel="next"'
    return JSONResponse({"items": rows}, headers={"Link": links, "X-Total-Count": "77"})


async def test_a_link_header_gives_the_next_pages_arguments_and_nothing_else(new_desk):
    desk = await new_desk(HELPDESK, PINS)
    desk.service.answers[LIST] = linked([HIDDEN], "page=2&state=open&token=abc")
    assert await desk.read("ann", "list_tickets") == {
        "data": {"items": []},
        "next_page": {"page": 2, "state": "open"},
    }
    desk.service.answers[LIST] = linked([OWN, HIDDEN | {"id": 55}], "since=55")
    assert (await desk.read("ann", "list_tickets"))["next_page"] == {"since": 1}
    for answer in (linked([HIDDEN | {"id": 55}], "since=55"), linked([OWN], "unpinned=2")):
        desk.service.answers[LIST] = answer
        assert "There are more rows" in (await desk.read("ann", "list_tickets"))["next_page"]


async def test_a_cursor_leads_past_a_hidden_row_without_showing_it(new_desk):
    desk = await new_desk(HELPDESK, PINS)
    for beside, query in [
        ({"next_page_uri": "/t.json?PageToken=PAcus_merger"}, "PageToken=PAcus_merger"),
        ({"meta": {"next_page_token": "PAcus_merger"}}, "PageToken=PAcus_merger"),
        ({"has_more": True}, "starting_after=cus_merger"),
    ]:
        desk.service.answers[LIST] = {"items": [HIDDEN], **beside}
        page = await desk.read("ann", "list_tickets")
        assert "merger" not in str(page)
        desk.service.answers[LIST] = {"items": [OWN], "has_more": False, "next_page_uri": None}
        last = await desk.read("ann", "list_tickets", **page["next_page"])
        assert last == {"data": {"items": [OWN]}}
        assert desk.service.seen[-1].target == f"/tickets?{query}"
    assert "merger" not in str(await desk.audit("tool.%"))
    assert (await desk.call("bob", "list_tickets", **page["next_page"])).status_code == 422


async def test_a_cursor_that_looks_like_a_protected_value_still_works(new_desk):
    desk = await new_desk(HELPDESK, PINS)
    for row in (OWN, HIDDEN):
        for token in (
            "PAMM" + "3f9c1b7ae4d20856" * 2,
            "eyJpZCI6NDIsIngiOiJ5In0Qz7Lk9Xw",
            "536-90-4417",
        ):
            desk.service.answers[LIST] = linked([row], f"PageToken={token}")
            page = await desk.read("ann", "list_tickets")
            await desk.read("ann", "list_tickets", **page["next_page"])
            assert desk.service.seen[-1].target == f"/tickets?PageToken={token}"
