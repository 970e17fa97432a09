"""Signs in a demo user with no password, and only from this machine's own pages."""

import re
from datetime import timedelta

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel

from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.server.assembly import Gateway
from doorward.gateway.server.dependencies import GatewayDep, read_model

_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
_LIFETIME = timedelta(hours=12)


class Choice(BaseModel):
    user: str


class DemoUser(Choice):
    name: str
    roles: list[str]


class Issued(BaseModel):
    token: str


async def _require_own_page(request: Request) -> None:
    """Refuses other sites, which can point their name at loopback or call it from a browser."""
    host = request.headers.get("host", "")
    own = f"{request.scope['scheme']}://{host}"
    if (
        not _LOOPBACK.fullmatch(host)
        or request.headers.get("origin", own) != own
        or request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
    ):
        message = "The demo signs in only from its own page, at 127.0.0.1 or localhost."
        raise Refusal(Reason.FORBIDDEN, message)


router = APIRouter(prefix="/web/demo", dependencies=[Depends(_require_own_page)])


@router.get("/users")
async def list_users(gateway: GatewayDep) -> list[DemoUser]:
    users = []
    for user in _users(gateway):
        caller = await gateway.callers.find(user, "api", None)
        if caller:
            roles = sorted(caller.principal.assigned_roles)
            users.append(DemoUser(user=user, name=caller.principal.name, roles=roles))
    return users


@router.post("/token")
async def issue_token(request: Request, gateway: GatewayDep) -> Issued:
    user = (await read_model(request, Choice)).user
    address = request.client.host if request.client else None
    token = None
    if user in _users(gateway):
        try:
            token = await gateway.callers.issue(user, _LIFETIME, address)
        except SetupError as error:
            raise Refusal(Reason.FORBIDDEN, str(error)) from None
    if not token:
        raise Refusal(Reason.NOT_FOUND, "There is no such demo user.")
    return Issued(token=token)


def _users(gateway: Gateway) -> list[str]:
    return list(gateway.pack.demo.users) if gateway.pack.demo else []
