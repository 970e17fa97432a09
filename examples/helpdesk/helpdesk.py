"""A small helpdesk, served as OpenAPI (/openapi.json) and as MCP (/mcp). Its tickets are in memory.

    HELPDESK_CREDENTIAL=… HELPDESK_SIGNING_KEY=… python helpdesk.py PORT

It checks that a call comes from the gateway, and whom it is for. It has no rules of its own: it
gives anyone every ticket, and leaves the rest to the policy beside it.
"""

import hmac
import os
import sys
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

import jwt
import uvicorn
from fastapi import Depends, FastAPI, Header, HTTPException, Request, Response
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel

CREDENTIAL = f"Bearer {os.environ['HELPDESK_CREDENTIAL']}".encode()
SIGNING_KEY = os.environ["HELPDESK_SIGNING_KEY"]

Status = Literal["open", "closed"]


class Ticket(BaseModel):
    id: int
    org_id: str
    assignee: str | None
    status: Status
    text: str
    closed_by: str | None = None


class Page(BaseModel):
    items: list[Ticket]
    total: int


class Closing(BaseModel):
    resolution: str


tickets = {
    number: Ticket(id=number, org_id=org, assignee=assignee, status="open", text=text)
    for number, org, assignee, text in [
        (1, "acme", "ana", "Payroll rejects my SSN 536-90-4417."),
        (2, "acme", "ben", "The printer is on fire."),
        (3, "globex", "ana", "Our merger is still a secret."),
    ]
}
answered: dict[str, Ticket] = {}


def user_of(claim: str | None, tool: str) -> str:
    try:
        claims = jwt.decode(claim or "", SIGNING_KEY, ["HS256"], audience="helpdesk")
    except jwt.InvalidTokenError:
        raise HTTPException(401) from None
    if claims["tool"] != tool:
        raise HTTPException(401)
    return claims["sub"]


def page(status: Status | None) -> Page:
    found = [ticket for ticket in tickets.values() if status in (None, ticket.status)]
    return Page(items=found, total=len(found))


def find(ticket_id: int) -> Ticket:
    if ticket_id not in tickets:
        raise HTTPException(404)
    return tickets[ticket_id]


def close(ticket_id: int, resolution: str, user: str, key: str) -> Ticket:
    """A key that was seen before gets its first answer again."""
    if key not in answered:
        ticket = find(ticket_id)
        if ticket.status == "closed":
            raise HTTPException(409)
        change = {"status": "closed", "closed_by": user, "text": f"{ticket.text} {resolution}"}
        answered[key] = tickets[ticket_id] = ticket.model_copy(update=change)
    return answered[key]


# --- As MCP: the claim and the key come in _meta ---

mcp = MCPServer("helpdesk", log_level="WARNING")
READS = ToolAnnotations(read_only_hint=True)


def mcp_user(context: Context, tool: str) -> str:
    return user_of((context.request_context.meta or {}).get("doorward/principal"), tool)


@mcp.tool("list_tickets", description="List tickets.", annotations=READS)
async def mcp_list(context: Context, status: Status | None = None) -> Page:
    mcp_user(context, "list_tickets")
    return page(status)


@mcp.tool("get_ticket", description="Read one ticket.", annotations=READS)
async def mcp_get(context: Context, ticket_id: int) -> Ticket:
    mcp_user(context, "get_ticket")
    return find(ticket_id)


@mcp.tool("close_ticket", description="Close a ticket.")
async def mcp_close(context: Context, ticket_id: int, resolution: str) -> Ticket:
    user = mcp_user(context, "close_ticket")
    key = context.request_context.meta["doorward/idempotency-key"]
    return close(ticket_id, resolution, user, key)


# --- As OpenAPI: they come in headers ---

app = FastAPI(title="Helpdesk", lifespan=lambda _: mcp.session_manager.run())


@app.middleware("http")
async def only_the_gateway(
    request: Request, proceed: Callable[[Request], Awaitable[Response]]
) -> Response:
    if not hmac.compare_digest(request.headers.get("Authorization", "").encode(), CREDENTIAL):
        return Response(status_code=401)
    return await proceed(request)


async def http_user(request: Request) -> str:
    return user_of(request.headers.get("Doorward-Principal"), request.scope["route"].operation_id)


User = Annotated[str, Depends(http_user)]


@app.get("/tickets", operation_id="list_tickets", summary="List tickets.")
async def http_list(_: User, status: Status | None = None) -> Page:
    return page(status)


@app.get("/tickets/{ticket_id}", operation_id="get_ticket", summary="Read one ticket.")
async def http_get(_: User, ticket_id: int) -> Ticket:
    return find(ticket_id)


@app.post("/tickets/{ticket_id}/close", operation_id="close_ticket", summary="Close a ticket.")
async def http_close(
    user: User, ticket_id: int, closing: Closing, idempotency_key: Annotated[str, Header()]
) -> Ticket:
    return close(ticket_id, closing.resolution, user, idempotency_key)


app.mount("/", mcp.streamable_http_app())

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
