"""What `doorward init` works out of a service, and what a reviewer's tools say of its folder."""

import json

import pytest

from doorward.gateway.backends.external.pinning.discovered import Offer, Offers
from doorward.gateway.backends.external.pinning.tenancy import tenancy
from doorward.gateway.cli.editing.adding import add_tools
from doorward.gateway.cli.editing.services import FoundService
from doorward.gateway.cli.starter_folder import starter
from doorward.gateway.infra.settings import load_settings
from doorward.gateway.policy import PolicyError
from doorward.gateway.policy.catalog.external_tool import Pin
from doorward.gateway.policy.files.folder import FIELDS, GRANTS, ORGANISATIONS, PINS, TOOLS, Texts
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.review.diff.compare import diff
from doorward.gateway.review.explain import explain_without_pack
from doorward.gateway.review.lint import warnings
from doorward.gateway.review.partial_caller import from_claims
from tests.support.outside import NO_PACK, pin
from tests.support.shell import Shell

OWNED = {"properties": {"id": {"type": "integer"}, "org_id": {"type": "string"}}}
COMMON = {"properties": {"id": {"type": "integer"}}}
IDS = {"type": "array", "items": {"type": "integer"}}


def read(result, *operation, **arguments):
    return Offer(Pin(**pin(*operation, **arguments)), reads=True, read_result=lambda: result)


def write(*operation, **arguments):
    return Offer(Pin(**pin(*operation, **arguments)))


TICKETS = {
    "list_tickets": read({"items": OWNED}),
    "get_ticket": read(OWNED, id="integer"),
    "list_invoices": read({"items": OWNED}),
    "get_country": read(COMMON, country_id="integer"),
}
BY_PATH = {
    "a": read(OWNED, "GET /v1/tickets/{id}", id="integer"),
    "b": read({"items": OWNED}, "GET /v1/invoices"),
}


def planned(offer, name="tool"):
    others = BY_PATH if offer.pin.operation else TICKETS
    return tenancy(others | {name: offer}, "openapi" if offer.pin.operation else "mcp")


@pytest.mark.parametrize(
    ("name", "offer", "sources"),
    [
        ("closeTicket", write(id="integer"), ["id"]),
        (
            "merge_tickets",
            write(source_id="integer", target_id="integer"),
            ["source_id", "target_id"],
        ),
        ("close_all", write(ticket_ids=IDS), ["ticket_ids"]),
        ("save", write(ticket=COMMON), ["ticket.id"]),
        ("add_comment", write(ticket_id="integer", author_id="integer"), ["ticket_id"]),
        ("list_comments", read(COMMON, ticketId="integer"), ["ticketId"]),
        ("rename_country", write(country_id="integer"), []),
        ("create_ticket", write(title="string"), []),
        ("tool", write("DELETE /v1/tickets/{t}/notes/{n}", t="integer", n="integer"), ["t"]),
        ("tool", write("POST /v1/tickets/close/{ticket_id}", ticket_id="integer"), ["ticket_id"]),
        ("tool", write("POST /v1/tickets", title="string"), []),
        ("tool", write("POST /v1/tickets/create", title="string"), []),
        ("tool", write("POST /v1/notes", ticket_id="integer"), ["ticket_id"]),
        ("tool", write("DELETE /orgs/{org_id}/keys/{id}", org_id="string", id="string"), []),
    ],
)
def test_each_row_that_a_call_refers_to_is_checked(name, offer, sources):
    plan = planned(offer, name)
    checks = plan.entries[name].checks if name in plan.entries else ()
    assert [check.arguments["id"] for check in checks] == sources
    assert plan.denied == []


@pytest.mark.parametrize(
    ("name", "offer"),
    [
        ("pay_invoice", write(invoice_id="integer")),
        ("link", write(ticket_id="integer", invoice_id="integer")),
        ("list_lines", read(COMMON, invoice_id="integer")),
        ("download_invoice", read(None, id="integer")),
        ("purge_tickets", write()),
        ("merge_tickets", write(keep="integer", drop="integer")),
        ("tool", write("POST /v1/tickets/merge", keep="integer", drop="integer")),
        ("tool", write("POST /v1/merge-tickets", keep="integer", drop="integer")),
        ("query", read(None, sql="string")),
        ("tool", write("DELETE /v1/tickets")),
        ("tool", write("PUT /v1/invoices/{id}", id="integer", org_id="string")),
        ("tool", write("POST /v1/invoices/{id}/pay", id="integer")),
    ],
)
def test_a_tool_that_no_read_can_check_is_denied(name, offer):
    assert planned(offer, name).denied == [name]


def test_an_optional_id_that_no_read_can_check_is_denied_alone():
    offer = write(ticket_id="integer", invoice_id="integer", note="string")
    offer.pin.input_schema["required"] = ["ticket_id"]
    plan = planned(offer, "link")
    assert plan.denied == []
    assert plan.denied_arguments == {"link": ["invoice_id"]}


def test_an_id_that_no_read_is_found_for_is_named():
    transfer = write(ticket_id="integer", payee_id="integer", country_id="integer")
    assert planned(transfer, "create_transfer").unchecked_ids == ["create_transfer.payee_id"]


def test_a_service_that_shows_no_organisation_is_denied_nothing():
    plan = tenancy({"list_files": read(None), "delete_file": write(file_id="string")}, "mcp")
    assert (plan.denied, plan.unchecked) == ([], ["delete_file"])


def test_organisations_that_are_rows_themselves_go_by_their_id():
    offers = {"all": read(None, "GET /orgs"), "one": read(None, "GET /orgs/{id}", id="string")}
    entries = tenancy(offers, "openapi").entries
    assert (entries["all"].field, entries["one"].argument) == ("id", "id")


def files_for(offers):
    files = starter()
    found = FoundService("desk", "mcp", Offers(offers))
    add_tools(files, load_settings(NO_PACK).load_pack(), found)
    return files


def compiled(files, name=None, old="", new=""):
    if name:
        assert old in files[name]
        files = files | {name: files[name].replace(old, new)}
    return compile_policy(Texts(files), load_settings(NO_PACK).load_pack())


@pytest.mark.parametrize(
    "offers", [TICKETS, {"send": write(url="string")}], ids=["reads", "writes"]
)
def test_a_folder_of_one_kind_of_tool_is_valid_in_a_clone_with_no_env(tmp_path, offers):
    for name, text in files_for(offers).items():
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "clone" / name).write_text(text.replace("# p, MEMBER", "p, MEMBER"))
    assert "is valid" in Shell(tmp_path / "clone").run("policy", "check", "--strict")
    assert "0 failed" in Shell(tmp_path).run("policy", "test", "clone")
    assert "proved" in Shell(tmp_path).run("policy", "prove", "clone")


@pytest.mark.parametrize(
    ("org", "given", "outcome"),
    [
        ("acme", {}, "allowed"),
        ("acme", {"org_id": "globex"}, "denied"),
        (None, {"org_id": "globex"}, "unknown"),
    ],
)
async def test_explain_judges_an_organisation_in_the_arguments(org, given, outcome):
    files = files_for({"get_stats": read(None, org_id="string")})
    policy = compiled(files, GRANTS, "# p, MEMBER", "p, MEMBER")
    person = from_claims(policy, "ana", org, ["MEMBER"], {}, "api")
    assert (await explain_without_pack(person, "get_stats", given)).outcome == outcome


@pytest.mark.parametrize(("given", "outcome"), [({}, "allowed"), ({"$select": "id"}, "denied")])
async def test_a_read_cannot_choose_fields_without_the_organisation(given, outcome):
    files = files_for({"list_tickets": read({"items": OWNED}, **{"$select": "string?"})})
    policy = compiled(files, GRANTS, "# p, MEMBER", "p, MEMBER")
    person = from_claims(policy, "ana", "acme", ["MEMBER"], {}, "api")
    assert (await explain_without_pack(person, "list_tickets", given)).outcome == outcome


def test_a_tool_that_is_added_later_is_untrusted():
    later = files_for(TICKETS | {"read_mail": read(None)})
    policy = compiled(files_for(TICKETS) | {TOOLS: later[TOOLS], PINS: later[PINS]})
    assert "read_mail" in policy.fields.untrusted.tools


def test_a_write_that_is_added_later_with_no_check_is_warned_of():
    first = files_for(TICKETS | {"close_ticket": write(id="integer")})
    later = files_for(
        TICKETS | {name: write(id="integer") for name in ("close_ticket", "wipe_ticket")}
    )
    policy = compiled(first | {TOOLS: later[TOOLS], PINS: later[PINS]})
    (warning,) = warnings(policy)
    assert "wipe_ticket may reach another organisation's row" in warning.message


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        (
            FIELDS,
            "except_tools: []",
            "except_tools: [get_ticket]",
            "the result of get_ticket is no",
        ),
        (FIELDS, "all_tools: true", "all_tools: false", "added later is no longer marked"),
        (ORGANISATIONS, ", tenant_id]", "]", "no longer kept apart by tenant_id"),
        (ORGANISATIONS, "- {read", "[] # ", "no longer kept apart in close_ticket, by get_ticket"),
        (ORGANISATIONS, "id}}", "id}, may_be_new: true}", "get_ticket(id=id) finds no row"),
    ],
)
def test_taking_a_guard_out_is_a_widening(name, old, new, said):
    files = files_for(TICKETS | {"close_ticket": write(id="integer")})
    changes = diff(compiled(files), compiled(files, name, old, new))
    assert {change.effect for change in changes} == {"widens"}
    assert said in json.dumps([change.summary for change in changes])


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        (ORGANISATIONS, "read: get_ticket", "read: get_tiket", 'did you mean "get_ticket"'),
        (ORGANISATIONS, "read: get_ticket", "read: close_ticket", "must be a read"),
        (ORGANISATIONS, "{id: id}", "{id: number}", 'close_ticket has no argument "number"'),
        (ORGANISATIONS, "  close_ticket:", "  close:", 'no outside tool "close"'),
        (FIELDS, "except_tools: []", "except_tools: [get_tiket]", 'did you mean "get_ticket"'),
    ],
)
def test_a_misspelt_guard_is_refused(name, old, new, said):
    files = files_for(TICKETS | {"close_ticket": write(id="integer")})
    with pytest.raises(PolicyError, match=said):
        compiled(files, name, old, new)


def test_a_read_that_cannot_show_the_owner_is_no_check_and_that_is_said():
    teams = {"items": {"properties": {"organization": {"type": "string"}}}}
    repo = {"properties": {"id": {}, "transfer": {"properties": {"teams": teams}}}}
    offers = {"get_repo": read(repo, id="integer"), "close_repo": write(id="integer")}
    plan = tenancy(offers, "mcp")
    assert (plan.entries, plan.unchecked) == ({}, ["close_repo"])


def test_explaining_what_is_missing_is_a_widening():
    files = files_for(TICKETS | {"close_ticket": write(id="integer")})
    explained = "  get_ticket: {explain_missing: true}\n  close_ticket:"
    [change] = diff(compiled(files), compiled(files, ORGANISATIONS, "  close_ticket:", explained))
    assert (change.effect, "get_ticket now explains" in change.summary) == ("widens", True)
