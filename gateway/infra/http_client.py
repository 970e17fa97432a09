"""The HTTP client for one external service."""

import os
import ssl
from collections.abc import Mapping
from functools import cached_property
from urllib.request import getproxies, proxy_bypass

import aiohttp
import certifi
from yarl import URL

LOOPBACK = ("localhost", "127.0.0.1", "::1")
UNSENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
)
"""After these errors, no byte of the request has left."""


class HttpClient:
    """A connection pool that follows no redirect, keeps no cookie, and never retries or inflates.

    The caller sets the timeout. With a `keep_alive` of 0, each request has a new connection.
    """

    def __init__(
        self, base: str, *, keep_alive: float = 15, connect_within: float | None = None
    ) -> None:
        self._base = URL(base)
        self._keep_alive = keep_alive
        self._connect_within = connect_within

    async def send(
        self,
        method: str,
        url: str | URL,
        headers: Mapping[str, str],
        body: bytes | aiohttp.FormData | None,
    ) -> aiohttp.ClientResponse:
        return await self._session.request(
            method, url, headers=headers, data=body, allow_redirects=False
        )

    async def aclose(self) -> None:
        if session := vars(self).pop("_session", None):
            await session.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        tls = trusted_roots() if self._base.scheme == "https" else None
        connector = aiohttp.TCPConnector(
            limit=0,
            ssl=tls or True,
            keepalive_timeout=self._keep_alive or None,
            force_close=not self._keep_alive,
        )
        return aiohttp.ClientSession(
            connector=connector,
            # aiohttp can read the proxy variables itself, but does so in a thread for each request.
            proxy=proxy_for(self._base),
            headers={"Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=self._connect_within),
            middlewares=[_never_retry],
            auto_decompress=False,
        )


def trusted_roots() -> ssl.SSLContext:
    return ssl.create_default_context(cafile=os.getenv("SSL_CERT_FILE") or certifi.where())


def proxy_for(url: URL) -> str | None:
    host = url.host or ""
    if host in LOOPBACK or proxy_bypass(host):
        return None
    return getproxies().get(url.scheme)


async def _never_retry(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Replaces the two errors after which aiohttp would send a GET, PUT or DELETE again."""
    try:
        return await send(request)
    except UNSENT:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError("The connection was cut.") from error
