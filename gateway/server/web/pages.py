"""The pages, their files, and how a visitor may sign in.

To add a page, put its files in `static/`, and return `page("NAME.html")` from a route here. It
calls `openShell()` from shell.js for the sign-in and the header, and is listed in `PAGES` there
if it needs a grant. A page loads nothing from another host.
"""

import re
from pathlib import Path

from fastapi import APIRouter, Response
from pydantic import BaseModel

from doorward.gateway.gate.identity.tokens import SignIn
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.server.assembly import Gateway
from doorward.gateway.server.dependencies import GatewayDep

_STATIC = Path(__file__).with_name("static")
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FILES = {path.name: path for path in _STATIC.iterdir() if path.suffix in _TYPES}
_CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'; connect-src 'self'"
)
_ORIGIN = re.compile(r"https?://[\w.:\[\]-]+(?=[/?]|\Z)", re.ASCII)

router = APIRouter()


class SignInOptions(BaseModel):
    demo: bool
    oidc: SignIn | None = None
    problem: str | None = None
    """Why the identity provider is not offered."""


def page(name: str, *origins: str) -> Response:
    """Serves an HTML file of `static`. The page can call only the gateway and `origins`."""
    headers = {
        "Content-Security-Policy": " ".join([_CONTENT_POLICY, *origins]),
        "Cross-Origin-Opener-Policy": "same-origin",
        "Referrer-Policy": "same-origin",
    }
    return Response((_STATIC / name).read_bytes(), headers=headers, media_type="text/html")


@router.get("/")
async def chat_page(gateway: GatewayDep, code: str | None = None) -> Response:
    """The identity provider returns here, and the page then trades its code for a token."""
    oidc = (await _sign_in_options(gateway)).oidc if code else None
    origin = _ORIGIN.match(oidc.token_endpoint) if oidc else None
    if origin:
        return page("chat.html", origin[0])
    return page("chat.html")


@router.get("/console")
async def console_page() -> Response:
    """The page holds no data. The routes that it reads ask for the grant."""
    return page("console.html")


@router.get("/inbox")
async def inbox_page() -> Response:
    return page("inbox.html")


@router.get("/web/static/{name}")
async def static_file(name: str) -> Response:
    if name not in _FILES:
        raise Refusal(Reason.NOT_FOUND, "No such file.")
    return Response(_FILES[name].read_bytes(), media_type=_TYPES[_FILES[name].suffix])


@router.get("/web/sign-in")
async def ways_to_sign_in(gateway: GatewayDep) -> SignInOptions:
    return await _sign_in_options(gateway)


async def _sign_in_options(gateway: Gateway) -> SignInOptions:
    try:
        return SignInOptions(demo=gateway.demo, oidc=await gateway.tokens.sign_in())
    except Refusal as refusal:
        return SignInOptions(demo=gateway.demo, problem=refusal.message)
