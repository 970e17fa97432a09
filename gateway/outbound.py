"""Connections to one outside service."""

import os
import ssl
from collections.abc import Mapping
from functools import cached_property
from urllib.request import getproxies, proxy_bypass

import aiohttp
import certifi
from yarl import URL


class Outbound:
    """It follows no redirect, keeps no cookie and inflates nothing. The caller keeps the time."""

    def __init__(self, base: str) -> None:
        self._base = URL(base)

    async def send(
        self, method: str, url: str | URL, headers: Mapping[str, str], body: bytes | None
    ) -> aiohttp.ClientResponse:
        return await self._session.request(
            method, url, headers=headers, data=body, allow_redirects=False
        )

    async def aclose(self) -> None:
        if session := vars(self).pop("_session", None):
            await session.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """aiohttp would read the proxy variables too, but on a thread for every request."""
        scheme, tls = self._base.scheme, None
        if scheme == "https":
            tls = ssl.create_default_context(cafile=os.getenv("SSL_CERT_FILE") or certifi.where())
        host = self._base.host or ""
        direct = host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(host)
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=tls or True),
            proxy=None if direct else getproxies().get(scheme),
            headers={"Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
        )
