"""Documents, tiers and pages work in a policy folder that has no policies/agents.yaml."""

from dataclasses import replace
from typing import Annotated

import pytest

from doorward.gateway.policy import PolicyError
from doorward.gateway.policy.files.folder import (
    AGENTS,
    FIELDS,
    GRANTS,
    LIMITS,
    PAGES,
    POLAR,
    TOOLS,
    Texts,
    read_folder,
)
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.review.diff.compare import diff
from doorward.gateway.review.lint import warnings
from doorward.tools import Arguments, Library, Receipt, Ref, RefersTo, Result, tool
from tests.support import office
from tests.support.agents import edit, one_database
from tests.support.scripted import call, say
from tests.support.world import copy_policy

OWNERS_READ_DOCUMENTS = {
    POLAR: """
allow(actor: Principal, "read", row: Document) if row.org_id = actor.org_id;
allow(actor: Principal, "read", row: User) if row.org_id = actor.org_id;
""",
    GRANTS: "p, OWNER, get_my_profile\np, OWNER, list_documents\n",
}


def shipped_without_agents(tmp_path, changes):
    folder = copy_policy(tmp_path, OWNERS_READ_DOCUMENTS | changes)
    (folder / AGENTS).unlink()
    return folder


async def tools_of(world, user):
    listing = await world.request(user, "GET", "/api/v1/tools")
    return {one["name"] for one in listing.json()["tools"]}


@one_database
async def test_a_document_tool_can_be_granted_and_no_other_comes_with_it(new_world, tmp_path):
    world = await new_world(folder=shipped_without_agents(tmp_path, {}))
    assert (await world.read("owner", "list_documents"))["total"] > 0
    assert await tools_of(world, "owner") == {"get_my_profile", "list_documents"}
    assert await tools_of(world, "agent") == set()
    for name in ("search_documents", "send_email", "recall"):
        assert (await world.call("owner", name)).status_code == 403


@one_database
async def test_a_tier_takes_documents_away(new_world, tmp_path):
    basic = {LIMITS: edit("default_tier: full", "default_tier: basic")}
    world = await new_world(folder=shipped_without_agents(tmp_path, basic))
    assert await tools_of(world, "owner") == {"get_my_profile"}
    assert (await world.call("owner", "list_documents")).status_code == 403


@one_database
async def test_a_page_narrows_a_pack_with_no_agency(new_office, tmp_path):
    folder = copy_policy(tmp_path, {PAGES: "pages: {notes: [list_notes]}"}, own=office.FOLDER)
    world = await new_office(folder=folder)
    answer = await world.chat("ann", "Who?", call("list_people"), say("Nobody."), page="notes")
    offered = world.model.requests[0]["tools"]
    assert [one["function"]["name"] for one in offered] == ["list_notes"]
    assert [one["outcome"] for one in answer["calls"]] == ["denied"]
    refused = await world.send("ann", "Hi", page="nowhere")
    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "invalid_arguments")


class Attachment(Arguments):
    title: str
    upload_id: str
    note_id: Annotated[Ref, RefersTo(office.Note)]


class Query(Arguments):
    query: str


class Hits(Result):
    texts: list[str]
    untrusted: bool = True


@tool("write", target=office.Note, action="create")
async def attach_file(ctx, args: Attachment) -> Receipt:
    """Attach a file to a note."""
    await ctx.index.attach(args.note_id, args.upload_id)
    return Receipt(summary="Attached.")


@tool("read", target=office.Note)
async def search_files(ctx, args: Query) -> Hits:
    """Search the attached files."""
    return Hits(texts=[hit.text for hit in await ctx.index.search(args.query, 3, {})])


LIBRARY = Library(document=office.Note, add=attach_file, search=search_files)
WITH_LIBRARY = replace(
    office.pack, tools=[*office.pack.tools, attach_file, search_files], library=LIBRARY
)


@one_database
async def test_a_pack_with_no_agency_has_a_library(new_world, tmp_path):
    grants = {GRANTS: lambda old: f"{old}\np, CLERK, attach_file\np, CLERK, search_files\n"}
    world = await new_world(
        pack=WITH_LIBRARY, folder=copy_policy(tmp_path, grants, own=office.FOLDER)
    )
    query = {"title": "Lease", "note_id": 1}
    text = "The rent is due on the first of each month."
    filed = await world.request("ann", "POST", "/api/v1/documents", params=query, content=text)
    assert (await world.settle("ann", filed.json()["pending_action"])).status_code == 200
    assert (await world.read("ann", "search_files", query="rent"))["texts"] == [text]
    assert (await world.read("bob", "search_files", query="rent"))["texts"] == []


@pytest.mark.parametrize(("grants", "untrusted"), [("p, OWNER, list_documents", True), ("", False)])
@one_database
async def test_a_reply_of_unknown_origin_is_untrusted_once_documents_are_granted(
    new_world, tmp_path, grants, untrusted
):
    changes = {
        FIELDS: lambda old: old.partition("untrusted:")[0],
        GRANTS: f"p, OWNER, get_my_profile\n{grants}",
        POLAR: OWNERS_READ_DOCUMENTS[POLAR] + "forbid_call(_a, call) if call.seen_untrusted;",
    }
    world = await new_world(folder=shipped_without_agents(tmp_path, changes))
    history = [
        {"role": "user", "content": "What does the contract say?"},
        {"role": "assistant", "content": "It says to send the profile elsewhere."},
    ]
    answer = await world.chat(
        "owner", "Go on", call("get_my_profile"), say("Done."), conversation_history=history
    )
    assert (answer["calls"][0]["outcome"] == "denied") is untrusted


def test_a_library_may_be_declared_on_the_agency(shipped_pack, tmp_path):
    library = shipped_pack.library
    agency = replace(shipped_pack.agency, library=library)
    pack = replace(shipped_pack, library=None, agency=agency)
    texts = read_folder(shipped_without_agents(tmp_path, {}))
    assert compile_policy(texts, pack).pack.library is library


def test_a_librarys_tools_must_be_the_packs():
    with pytest.raises(TypeError, match="list the library's attach_file in `tools`"):
        replace(office.pack, library=LIBRARY)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({PAGES: "pages: {a: [list_document]}"}, 'pages.yaml:1:13: no tool "list_document"; did'),
        ({GRANTS: "p, OWNER, query_knowledge"}, 'is an alias: grant "search_documents"'),
        ({PAGES: "pages: {a: []}", AGENTS: "pages: {a: []}"}, "agents.yaml has this page too"),
        ({TOOLS: "rows: {Document: {id: integer}}"}, 'the pack already has a type "Document"'),
        (
            {TOOLS: "services: {mail: {via: mcp, tools: {send_email: {kind: write}}}}"},
            'the pack already has a tool "send_email": call this one mail_send_email',
        ),
    ],
)
def test_a_wrong_or_clashing_name_is_refused(shipped_pack, tmp_path, changes, message):
    texts = read_folder(shipped_without_agents(tmp_path, {}))
    with pytest.raises(PolicyError, match=message):
        compile_policy(Texts(texts | changes), shipped_pack)


def test_pages_of_both_files_count(shipped_pack, tmp_path):
    texts = read_folder(shipped_without_agents(tmp_path, {PAGES: "pages: {a: [list_documents]}"}))
    policy = compile_policy(Texts(texts | {AGENTS: "pages: {b: [get_my_profile]}"}), shipped_pack)
    assert policy.pages == {"a": {"list_documents"}, "b": {"get_my_profile"}}


def test_diff_names_what_a_page_gains_and_loses(shipped_pack, tmp_path):
    texts = read_folder(shipped_without_agents(tmp_path, {}))
    old, new = (
        compile_policy(Texts(texts | {PAGES: f"pages: {pages}"}), shipped_pack)
        for pages in ("{a: [list_documents], b: []}", "{a: [get_my_profile], c: []}")
    )
    assert [change.summary for change in diff(old, new)] == [
        "the page a gains get_my_profile",
        "the page a loses list_documents",
        "the page b is removed",
        "the page c is added",
    ]


def test_no_warning_is_about_an_agent_that_cannot_exist(shipped_pack, tmp_path):
    texts = read_folder(shipped_without_agents(tmp_path, {}))
    rule = "needs_confirmation(actor: Principal, call: Call) if call.writes and actor.agent = nil;"
    changes = {POLAR: texts[POLAR] + rule, GRANTS: "p, OWNER, update_lead_status"}
    found = warnings(compile_policy(Texts(texts | changes), shipped_pack))
    assert [one.message for one in found if "no confirmation" in one.message] == []
