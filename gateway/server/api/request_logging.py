"""The outermost middleware: a request's client address, its id, and its report once it ends."""

from http import HTTPMethod
from ipaddress import ip_address
from typing import Any, cast

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from doorward.gateway.infra.telemetry.timeline import CURRENT, Timeline
from doorward.gateway.server.observer import Observer


class RequestLogging:
    """Gives each request a timeline and an id, and reports it to the observer when it ends."""

    def __init__(self, app: ASGIApp, observer: Observer) -> None:
        self._app = app
        self._observer = observer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        timeline = Timeline()
        status = 499  # It stands if the client leaves before an answer begins.
        token = CURRENT.set(timeline)

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                request_id = (b"x-request-id", timeline.id.encode())
                message["headers"] = [*message.get("headers", ()), request_id]
            await send(message)

        try:
            return await self._app(scope, receive, sending)
        finally:
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
            route = getattr(scope.get("route"), "path", "")
            traceparent = Headers(scope=scope).get("traceparent", "")
            self._observer.request(timeline, method, route, status, traceparent)
            CURRENT.reset(token)


def behind_proxies(app: ASGIApp, proxies: list[str]) -> ASGIApp:
    """Takes the client's address from these proxies' X-Forwarded-For, if an address is there."""

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope.get("client"):  # An IPv6 zone can be any text.
                scope["client"] = str(ip_address(scope["client"][0].partition("%")[0])), 0
        except ValueError:
            scope["client"] = None
        await app(scope, receive, send)

    return cast(ASGIApp, ProxyHeadersMiddleware(cast(Any, checked), proxies))
