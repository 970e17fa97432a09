"""A policy folder with outside tools and no pack, from a few lines."""

import json
import textwrap

import yaml

from doorward.gateway.infra.settings import load_settings, packaged_policy
from tests.support.policies import load_policy
from tests.support.world import LIMITS_OF_ANY_PACK

NO_PACK = {"DOORWARD_PACK": "none"}
FIELDS = """\
classes:
  ssn: {names: [ssn], detect: [ssn, itin], mask: "***-**-{last4}"}
  bank: {names: [iban], detect: [bank_account, routing, iban, card], mask: "****{last4}"}
"""


def pin(operation=None, /, **arguments):
    """`pin("GET /tickets/{id}", id="integer", note="string?", tags={...})`.

    A type with ? is optional, and so is a schema. With no operation, it is for MCP or a client.
    """
    schema = {
        "type": "object",
        "properties": {
            name: {"type": of.rstrip("?")} if isinstance(of, str) else of
            for name, of in arguments.items()
        },
        "required": [n for n, of in arguments.items() if isinstance(of, str) and "?" not in of],
    }
    pinned = {"description": "A tool.", "input_schema": schema}
    if operation:
        method, path = operation.split()
        query = [name for name in arguments if method == "GET" and f"{{{name}}}" not in path]
        pinned["operation"] = {"method": method, "path": path, "query": query}
    return pinned


def write_folder(folder, tools, pins, *, rules="", grants=None, untrusted=None, files=None):
    """`tools` is the text of tools.yaml, and `pins` are by tool name.

    Unless `grants` gives the lines, every role has every tool. `files` adds or replaces any file.
    """
    tools = textwrap.dedent(tools).lstrip("\n")
    declared = yaml.safe_load(tools.replace("?", ""))
    named = {at: service.get("tools") or {} for at, service in declared["services"].items()}
    lock = {at: {n: pins[n] for n in names if n in pins} for at, names in named.items()}
    if grants is None:
        roles = declared.get("roles", ())
        grants = "".join(f"p, {r}, {n}\n" for r in roles for ns in named.values() for n in ns)
    shipped = ("model.conf", "policies/identity.yaml")
    texts = {name: (packaged_policy() / name).read_text() for name in shipped} | {
        "policies.polar": rules,
        "policies/limits.yaml": LIMITS_OF_ANY_PACK,
        "policies/grants.csv": grants,
        "policies/fields.yaml": FIELDS + (yaml.dump({"untrusted": untrusted}) if untrusted else ""),
        "policies/tools.yaml": tools,
        "policies/tools.lock.json": json.dumps({"format": 1, "services": lock}, indent=2),
    }
    for name, text in (texts | (files or {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
    return folder


def load(folder):
    return load_policy(folder, load_settings(NO_PACK).load_pack())


HELPDESK = """
roles: [AGENT, MANAGER]
principal: {team: text}
rows:
  Ticket: {id: integer, team: text, assignee: text?}
services:
  helpdesk:
    via: openapi
    tools:
      list_tickets: {kind: read, returns: Ticket, at: items, keep: [next_cursor]}
      get_ticket: {kind: read, returns: Ticket}
      close_ticket:
        kind: write
        target: Ticket
        action: close
        fetch: {tool: get_ticket, arguments: {ticket_id: ticket_id}}
"""
HELPDESK_PINS = {
    "list_tickets": pin("GET /tickets", cursor="string?"),
    "get_ticket": pin("GET /tickets/{ticket_id}", ticket_id="integer"),
    "close_ticket": pin("POST /tickets/{ticket_id}/close", ticket_id="integer", note="string?"),
}
HELPDESK_RULES = """
# Everyone reads their team's tickets.
allow(actor: Principal, "read", ticket: Ticket) if ticket.team = actor.team;

# The assignee closes a ticket.
allow(actor: Principal, "close", ticket: Ticket) if ticket.assignee = actor.id;

# Every write waits for a yes.
needs_confirmation(_actor: Principal, call: Call) if call.writes;
"""


def helpdesk(folder, tools=HELPDESK, pins=None, **changes):
    """The folder above. `pins` replace its own, tool by tool."""
    changes.setdefault("rules", HELPDESK_RULES)
    return write_folder(folder, tools, HELPDESK_PINS | (pins or {}), **changes)
